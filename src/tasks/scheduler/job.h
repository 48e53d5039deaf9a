/* A job, as its task and the scheduler share it. The task says which tokens the model is to see and
 * which results it wants; the scheduler decides when, and beside what. */
#pragma once

#include "tasks/adapter.h"
#include "tasks/scheduler/queue.h"
#include "tokenizer/tokenizer.h"

/* A stream of target tokens. A job has one, or one for each beam. Those in use are equally long, no
 * two are the same, and only their last tokens' logits are wanted. */
typedef struct lane {
    id_list tokens;
    uint64_t adapter;     /* the serial of its job's, or 0 */
    size_t first_wanted;  /* logits are wanted after this token, and after each later one */
    size_t prompt_length; /* for rotary embeddings: see rotary.h */
    size_t turn_end;      /* just after the prompt's last end token, or 0 */
    bool idle;            /* it is not in use, as a beam that has ended */
    size_t drafts; /* how many of its last tokens are drafts; only a job's one lane has any */
    /* The scheduler's. It may drop a state to free cache, and feed the tokens anew. */
    sequence *state;
    size_t fed;
    size_t branch_point; /* if not 0, a chunk ends here, for SNAPSHOT_BRANCH */
    size_t turn_point;   /* likewise, for SNAPSHOT_TURN */
    /* Without a state, it waits to fork this lane once that has fed their common tokens. */
    size_t leader;
    size_t fork_point; /* 0 until it is known */
} lane;

typedef ARRAY(size_t) size_list;

/* Of texts that lie end to end, and end at these places. */
static inline stretch part_at(const size_list *ends, size_t index) {
    size_t begin = index ? ends->items[index - 1] : 0;
    return (stretch){.begin = begin, .count = ends->items[index] - begin};
}

/* The tokens for the model's source side, which come before any lane runs. Without lanes, they may
 * be several parts that the model sees apart, such as the windows of a long text. */
typedef struct job_source {
    id_list ids;
    id_list types;  /* empty for zeros */
    size_list ends; /* of the parts; the scheduler makes it one part if this is empty */
    size_t part;    /* the next to be read */
    head_kind head;
    head_rows rows;
    bool pending;
} job_source;

/* The model's output after one token of a lane. */
typedef struct prediction {
    size_t lane;
    size_t token;
    logit_row logits; /* unless the engine `chooses` */
    int32_t choice;
    const float *alignment; /* see batch_result */
    void *scratch;          /* PREDICTION_SCRATCH bytes for each word of the vocabulary */
} prediction;

enum { PREDICTION_SCRATCH = 20 };

/* Drafts may bring a lane's tokens that are not yet fed up to this many. */
typedef struct draft_room {
    size_t free_rows; /* if they may be wrong */
    size_t sure_rows; /* if they can't, and so cost only rows that later steps would have had */
} draft_room;

enum { MOST_SURE_ROWS = 16 };

/* A hook that fails ends the job with its error. A hook may end it itself, with job_finish. */
typedef struct task {
    /* Reads the request, which it may not keep, and sets up the source and the lanes. */
    lq_status (*start)(lq_job *job, const lq_request *request, lq_encoder *encoder,
                       lq_error *error);
    /* Receives the wanted rows of the source's next part. */
    lq_status (*on_source)(lq_job *job, operand rows, size_t width, lq_error *error);
    /* Comes before each step of a job that `is_guided`. It runs on any thread. */
    void (*prepare)(lq_job *job);
    /* Says what it will need of the logits after one token of a lane. */
    logit_request (*request)(const lq_job *job, size_t lane_index, size_t token);
    /* Reads one prediction. It runs on any thread, beside others of the same job. */
    void (*on_logits)(lq_job *job, const prediction *output);
    /* Follows once every lane's tokens have all been fed. */
    lq_status (*advance)(lq_job *job, draft_room room, lq_error *error);
    /* Adds to the lane the draft that the draft model's logits suggest, unless none is of use. */
    lq_status (*draft)(lq_job *job, const prediction *output, lq_error *error);
    /* Frees what `progress` holds outside the job's arena. */
    void (*release)(lq_job *job);
    bool shares_prefix; /* later jobs may start from what its first lane has computed */
} task;

extern const task generate_task, score_task, classify_task, embed_task, tag_task, answer_task,
    fill_task;

/* Where a token of a window came from. */
typedef struct token_origin {
    lq_offsets bytes; /* in the input's `text` */
    uint32_t word;    /* its number there, if words were asked for */
    bool in_text;     /* and not of the template, or of the other text */
} token_origin;

struct lq_input {
    const lq_model *model;
    id_list ids;
    id_list types;  /* empty for zeros */
    size_t tokens;  /* as a result counts them */
    size_list ends; /* see job_source */
    buffer text;    /* that is read in windows */
    ARRAY(token_origin) origins;
    size_t padded, leading_pads; /* the width and the padding that a factory gave the ids */
    bool truncated;
    bool dropped;
    const struct reply_plan *plan; /* of a chat's answer, as a reference of its own; or NULL */
};

struct lq_job {
    const lq_model *model;
    lq_adapter *adapter; /* a reference of its own, or NULL */
    const task *hooks;
    void *progress; /* the task's own */
    arena memory;
    lq_input input; /* until it has started, unless the request brought one */
    job_source source;
    lane *lanes; /* in the arena */
    size_t lane_count;
    head_kind lane_head; /* that they run through */
    size_t accepted_drafts;
    size_t room_for_drafts; /* from the draft model, as `advance` leaves it */
    bool is_guided;         /* by a grammar */

    /* job_publish points the result at these. */
    id_list ids;
    ARRAY(float) logprobs;
    id_list top_ids;
    ARRAY(float) top_logprobs;
    lq_result result;
    lq_error error;

    /* While it is queued. */
    lq_scheduler *owner;
    session *session;
    queue_entry queued;
    struct prefix_entry *listed; /* in the prefix cache, or NULL */
    sequence *shadow;            /* what the draft model holds of its lane, or NULL */
    size_t shadow_fed;
    bool has_model_drafts;
    size_t narrow_step; /* if not 0, the most tokens in a step for which it alone has the cache */
    bool in_step;       /* it is among the scheduler's `running` */
    size_t turn;        /* the tokens that this step takes of its source, or of each lane */
};

/* How a task wants its input read. */
typedef struct input_rules {
    /* If not NULL, it fills in the input in place of the usual one row. */
    lq_status (*read)(const lq_request *request, lq_encoder *encoder, struct input_rules rules,
                      size_t limit, lq_input *input, lq_error *error);
    size_t limit;    /* unless the request has a lower one; 0: none */
    bool soft_limit; /* the request may have a higher one too */
    lq_overflow overflow;
    size_t room;   /* a row that has to be cut leaves this much of the limit free */
    bool answers;  /* a row that only fills the limit is too long as well */
    bool windowed; /* any length will do */
    span prefix;   /* goes before the text */
} input_rules;

/* The limit that holds for a request. */
lq_status input_limit(const lq_request *request, input_rules rules, size_t *limit, lq_error *error);
/* Tokenizes and checks the input. `types` may be NULL. A row that is dropped finishes the job. */
lq_status job_read_input(lq_job *job, const lq_request *request, lq_encoder *encoder,
                         input_rules rules, id_list *ids, id_list *types, lq_error *error);

/* For a `read` whose input has too many `tokens`: refuses it, or marks it dropped or truncated. */
lq_status input_overflows(const lq_request *request, input_rules rules, size_t limit,
                          lq_input *input, lq_error *error);
/* Makes the encoder's one row of a text or a pair, with `options`, to which it adds the request's.
 * Its type ids are NULL unless the model takes them. */
lq_status input_encode(const lq_model *model, const lq_request *request, lq_encoder *encoder,
                       const span texts[2], lq_encode_options options, const lq_encoding **row,
                       lq_error *error);

/* Only while the job starts. */
static inline const lq_input *job_input(const lq_job *job, const lq_request *request) {
    return request->input ? request->input : &job->input;
}

void input_free(lq_input *input);

bool id_list_append(id_list *list, const int32_t *ids, size_t count);

lq_status job_make_lanes(lq_job *job, size_t count, lq_error *error);
/* Appends a token whose logits alone are wanted. False if memory ran out. */
bool lane_continue(lq_job *job, lane *stream, int32_t id);
/* Takes its state back to `length` tokens, or to the resume point before. It keeps its tokens. */
void lane_rewind(lq_job *job, lane *stream, size_t length);
/* Makes `copy`, which has no state, the same as `parent`. False if memory ran out. */
bool lane_fork(lq_job *job, const lane *parent, lane *copy);
/* Its drafts go too. */
void lane_drop_state(lq_job *job, lane *stream);

/* The first lane that is in use, or NULL. Every lane that has a state has fed as many as it has. */
static inline lane *job_first_lane(const lq_job *job) {
    for (size_t i = 0; i < job->lane_count; i++)
        if (!job->lanes[i].idle) return &job->lanes[i];
    return NULL;
}

/* How many tokens the model has yet to see: of the source if that is pending, or of each lane. */
static inline size_t job_unread(const lq_job *job) {
    const lane *first = job_first_lane(job);
    const job_source *source = &job->source;
    if (!source->pending) return first->tokens.count - first->fed;
    return source->ids.count - part_at(&source->ends, source->part).begin;
}

void job_publish(lq_job *job);
/* Follows a hook: publishes, and ends the job if the hook failed. */
void job_conclude(lq_job *job, lq_status status);
/* Only marks it. The scheduler takes it off its queue. */
void job_finish(lq_job *job, lq_finish reason);

static inline bool job_finished(const lq_job *job) {
    return job->result.finish != LQ_FINISH_NONE;
}

/* What a row of NaN or infinite logits means. */
lq_status fail_not_finite(const lq_job *job, lq_error *error);
