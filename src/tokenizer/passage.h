/* Text on its way through the pipeline, and the means to rewrite it. */
#pragma once

#include "base/array.h"
#include "base/buffer.h"
#include "tokenizer/scan/scan.h"

/* A chain of stages could double a text again and again. It may grow to so many times its size, and
 * the margin on top. */
enum { MAX_TEXT_SIZE = INT32_MAX, MAX_GROWTH = 64, GROWTH_MARGIN = 1 << 20 };

/* Valid UTF-8 that a stage may change in place. The byte and the origin before it may be written,
 * and SCAN_SLACK bytes after it may be read. */
typedef struct passage {
    char *data;
    size_t size;
    lq_offsets *origins; /* each byte's character in the caller's text; NULL unless asked for */
    size_t head;         /* how many bytes came from the caller's first character */
} passage;

typedef struct page {
    ARRAY(char) bytes;
    ARRAY(lq_offsets) origins;
} page;

/* Edits a passage from left to right. Nothing is copied unless there is an edit, and a failed
 * allocation is remembered until rewrite_end. A zeroed rewriter is ready. */
typedef struct rewriter {
    page pages[2]; /* the text may be on one while the other is written */
    size_t turn;
    size_t first_size; /* of the text before any stage, for the owner to set */
    passage *text;
    size_t passed; /* the bytes of `text` before this are dealt with */
    size_t size;   /* of the result so far */
    size_t head;
    bool edited;
    bool failed;
    bool overgrown;
} rewriter;

static inline span passage_span(const passage *text) {
    return (span){text->data, text->size};
}

static inline passage passage_slice(const passage *text, size_t begin, size_t end) {
    size_t head = text->head < end ? text->head : end;
    return (passage){text->data + begin, end - begin, text->origins ? text->origins + begin : NULL,
                     head > begin ? head - begin : 0};
}

/* Copies text onto the page, with no origins yet. */
lq_status passage_open(page *paper, span text, passage *opened, lq_error *error);
/* Gives a passage just opened, and found valid, the origins of a text at this offset. */
lq_status passage_trace(page *paper, size_t offset, passage *text, lq_error *error);
void page_free(page *paper);

void rewrite_begin(rewriter *edit, passage *text);
/* Keeps what lies before `begin`, and leaves out the bytes from there to `end`. */
void rewrite_remove(rewriter *edit, size_t begin, size_t end);
/* Appends to the result, as coming from the passage's byte at `source`. */
void rewrite_put(rewriter *edit, span addition, size_t source);
/* Keeps the rest, and makes the result the passage. */
lq_status rewrite_end(rewriter *edit, lq_error *error);
void rewriter_free(rewriter *edit);

/* One character of a result, in the tokenizers library's account of where it came from. */
typedef struct change {
    uint32_t code;
    int32_t added; /* 1 if it is new; otherwise it replaces one character and -added more */
} change;

typedef ARRAY(change) change_list;

/* Replaces the bytes from `begin` to `end`. */
void rewrite_changes(rewriter *edit, size_t begin, size_t end, const change_list *changes);
