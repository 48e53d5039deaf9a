/* The text of a generation as it grows. What may be the start of a stop text is held back, so that
 * text once shown is never taken away. A zeroed transcript has no tokenizer, and stays absent. */
#pragma once

#include "constraint/token_trie.h"
#include "tasks/generation/settings.h"

typedef struct stop_text {
    span text;
    size_t *fallback; /* for each matched length, the next shorter one that also matches */
    size_t matched;
    size_t *places; /* where in the text each of the last bytes that it read came, in a ring */
    size_t read;
} stop_text;

/* A special token that the text leaves out, and that marks a part of a chat's answer. */
typedef struct hidden_marker {
    size_t place;
    int32_t id;
} hidden_marker;

typedef struct transcript {
    const lq_tokenizer *tokenizer;
    lq_decoder *decoder;
    buffer text;
    size_t shown;
    stop_text *stops;
    size_t stop_count;
    bool hides_special;
    int64_t skipped_id;
    int32_t last_shown_id;    /* or -1 */
    const stop_text *stopped; /* the one that has come, or NULL */

    id_set end_ids;
    size_t answer_start, answer_end; /* after any echo, and before any end token */
    id_set markers;                  /* those to note in `hidden` */
    ARRAY(hidden_marker) hidden;

    /* Under a grammar the text is the very bytes that it was given, whatever a decoder would do. */
    const token_trie *spelling;
    bool drops_space;  /* from the first token */
    buffer unfinished; /* a character's first bytes */
} transcript;

/* Keeps its stop texts in the job's arena. It needs transcript_close even after a failure. */
lq_status transcript_open(transcript *self, lq_job *job, const lq_request *request,
                          const id_list *prompt, lq_error *error);
/* From here on, takes the tokens' bytes from the trie. */
lq_status transcript_spell_with(transcript *self, const token_trie *tokens, bool drops_space,
                                lq_error *error);
lq_status transcript_push(transcript *self, int32_t id, lq_error *error);
lq_status transcript_finish(transcript *self, lq_error *error);
void transcript_close(transcript *self);

lq_text transcript_text(const transcript *self);
