/* Completes each instruction's arguments for a step, and launches it. */
#include "backends/cuda/pass.h"

#include "backends/cuda/exact_attention.h"
#include "backends/cuda/flash.h"

static void *address_of(const cuda_pass *run, rows_ref rows) {
    if (!rows.id) return NULL;
    return run->slots[run->code->buffers.slot_of[rows.id]] + (size_t)rows.column * sizeof(float);
}

float_rows pass_floats(const cuda_pass *run, rows_ref rows) {
    return (float_rows){.data = address_of(run, rows),
                        .stride = run->code->temporaries.items[rows.id].stride};
}

static sliced_rows sliced(const cuda_pass *run, rows_ref rows) {
    const temporary *held = &run->code->temporaries.items[rows.id];
    return (sliced_rows){.data = address_of(run, rows),
                         .stride = held->stride,
                         .slices = held->slices,
                         .slice_stride =
                             (held->narrowed ? run->outputs : run->tokens) * (size_t)held->stride};
}

static void run_embed(const cuda_pass *run, const instruction *subject, int rows) {
    embed_arguments job = subject->embed.job;
    job.indices = run->inputs[subject->embed.index];
    job.output = pass_floats(run, subject->writes[WRITES_FLOATS]);
    job.rows = rows;
    launch_embed(run->stream, &job);
}

static void run_norm(const cuda_pass *run, const instruction *subject, int rows) {
    norm_arguments job = subject->norm;
    job.input = pass_floats(run, subject->reads[READS_INPUT]);
    job.output = pass_floats(run, subject->writes[WRITES_FLOATS]);
    job.rows = rows;
    launch_norm(run->stream, &job);
}

static void run_elementwise(const cuda_pass *run, const instruction *subject, int rows) {
    elementwise_arguments job = subject->elementwise;
    job.input = pass_floats(run, subject->reads[READS_INPUT]);
    job.factor = pass_floats(run, subject->reads[READS_SECOND]);
    job.output = pass_floats(run, subject->writes[WRITES_FLOATS]);
    job.rows = rows;
    launch_elementwise(run->stream, &job);
}

static void run_concat(const cuda_pass *run, const instruction *subject, int rows) {
    concat_arguments job = subject->concat;
    job.left = pass_floats(run, subject->reads[READS_INPUT]);
    job.right = pass_floats(run, subject->reads[READS_SECOND]);
    job.output = pass_floats(run, subject->writes[WRITES_FLOATS]);
    job.rows = rows;
    launch_concat(run->stream, &job);
}

static void run_finish(const cuda_pass *run, const instruction *subject, int rows) {
    finish_arguments job = subject->finish.job;
    job.terms = sliced(run, subject->reads[READS_INPUT]);
    job.addend = pass_floats(run, subject->reads[READS_ADDEND]);
    job.chosen = subject->finish.gathers ? run->chosen : NULL;
    job.rows = rows;
    job.sums = pass_floats(run, subject->writes[WRITES_FLOATS]);
    job.normalized = pass_floats(run, subject->writes[WRITES_NORMALIZED]);
    job.operand = address_of(run, subject->writes[WRITES_OPERAND]);
    job.row_offsets = address_of(run, subject->writes[WRITES_OFFSETS]);
    launch_finish(run->stream, &job);
}

static void run_heads(const cuda_pass *run, const instruction *subject, int rows) {
    heads_arguments job = subject->heads.job;
    job.rows = rows;
    job.overflows = run->overflows;
    for (int i = 0; i < job.count; i++) {
        head_tensor *target = &job.tensors[i];
        target->from = sliced(run, subject->reads[i]);
        target->angles = run->angles[subject->heads.rotaries[i]];
        target->rows = address_of(run, subject->writes[i]);
        if (!target->rows) {
            target->pages = run->pages;
            target->places = run->places[subject->heads.pages[i]];
        }
    }
    launch_heads(run->stream, &job);
}

static void run_matmul(const cuda_pass *run, const instruction *subject, int rows) {
    matmul_arguments job = subject->matmul.job;
    job.input = address_of(run, subject->reads[READS_INPUT]);
    job.row_offsets = address_of(run, subject->reads[READS_OFFSETS]);
    job.rows = rows;
    job.operand = address_of(run, subject->writes[WRITES_OPERAND]);
    job.floats = pass_floats(run, subject->writes[WRITES_FLOATS]);
    job.slice_stride = (size_t)rows * (size_t)job.floats.stride;
    products_place(&job.products, address_of(run, subject->reads[READS_PRODUCTS]), (size_t)rows);
    if (subject->kind == RUN_GROUPED)
        launch_grouped(run->stream, &job, subject->matmul.bits);
    else
        launch_matmul(run->stream, &job, run->tilings[subject->shape]);
}

static void run_exact_linear(const cuda_pass *run, const instruction *subject, int rows) {
    exact_linear_job job = subject->exact;
    job.input = pass_floats(run, subject->reads[READS_INPUT]);
    job.rows = rows;
    for (int i = 0; i < job.part_count; i++) {
        job.parts[i].addend = pass_floats(run, subject->reads[READS_ADDEND + i]);
        job.parts[i].output = pass_floats(run, subject->writes[i]);
    }
    if (subject->coded)
        coded_linear(run->stream, &job, subject->coded);
    else
        exact_linear(run->stream, &job, run->tilings[subject->shape]);
}

static void run_route(const cuda_pass *run, const instruction *subject, int rows) {
    route_arguments job = subject->route;
    job.logits = pass_floats(run, subject->reads[READS_INPUT]);
    job.route = pass_floats(run, subject->writes[WRITES_FLOATS]);
    job.rows = rows;
    launch_route(run->stream, &job);
}

static void run_sort(const cuda_pass *run, const instruction *subject, size_t rows) {
    static size_t (*const heights[])(const product_list *,
                                     size_t) = {[GROUPED_TILED] = grouped_height,
                                                [GROUPED_EXACT] = exact_grouped_height,
                                                [GROUPED_CODED] = coded_height};
    product_list list = subject->sort.products;
    products_place(&list, address_of(run, subject->writes[0]), rows);
    launch_sort(run->stream, pass_floats(run, subject->reads[READS_INPUT]), list, rows,
                heights[subject->sort.kernel](&list, rows));
}

static void run_exact_grouped(const cuda_pass *run, const instruction *subject, int rows) {
    exact_linear_job job = subject->exact;
    job.input = pass_floats(run, subject->reads[READS_INPUT]);
    job.rows = rows;
    job.parts[0].output = pass_floats(run, subject->writes[WRITES_FLOATS]);
    products_place(&job.products, address_of(run, subject->reads[READS_PRODUCTS]), (size_t)rows);
    if (subject->coded)
        coded_linear(run->stream, &job, subject->coded);
    else
        exact_grouped(run->stream, &job);
}

static void run_weighted_sum(const cuda_pass *run, const instruction *subject, int rows) {
    weighted_arguments job = subject->weighted;
    job.parts = pass_floats(run, subject->reads[READS_INPUT]);
    job.route = pass_floats(run, subject->reads[READS_SECOND]);
    job.output = pass_floats(run, subject->writes[WRITES_FLOATS]);
    job.rows = rows;
    launch_weighted_sum(run->stream, &job);
}

static attention_arguments sized_attention(const cuda_pass *run, const instruction *subject) {
    attention_arguments job = subject->attention.job;
    job.rows = (int)run->tokens;
    job.block_count = (int)run->blocks[subject->attention.sharing].count;
    job.most_keys = (int)run->most_keys;
    return job;
}

static void run_attention(const cuda_pass *run, const instruction *subject) {
    const query_blocks *blocks = &run->blocks[subject->attention.sharing];
    attention_arguments job = sized_attention(run, subject);
    job.queries = address_of(run, subject->reads[READS_INPUT]);
    job.keys.pages = job.values.pages = run->pages;
    job.places = run->places[subject->attention.pages];
    job.blocks = blocks->items;
    if (job.bucket_count) {
        job.by_query = pass_floats(run, subject->reads[1]);
        job.by_key = pass_floats(run, subject->reads[2]);
    }
    job.output = pass_floats(run, subject->writes[WRITES_FLOATS]);
    job.scratch = run->scratch;
    if (run->model->exact)
        exact_attention(run->stream, &job, blocks->queries);
    else
        launch_flash(run->stream, &job, blocks->queries,
                     address_of(run, subject->writes[WRITES_OPERAND]));
}

static void run_additive(const cuda_pass *run, const instruction *subject, int rows) {
    additive_arguments job = subject->additive.job;
    job.queries = pass_floats(run, subject->reads[READS_INPUT]);
    job.keys.pages = job.values.pages = run->pages;
    job.places = run->places[subject->additive.pages];
    job.alignments = run->alignments;
    job.output = pass_floats(run, subject->writes[WRITES_FLOATS]);
    job.rows = rows;
    job.most_keys = (int)run->most_keys;
    launch_additive_attention(run->stream, &job);
}

static void run_lstm(const cuda_pass *run, const instruction *subject) {
    launch_lstm(run->stream,
                &(lstm_pass){.segments = run->segments,
                             .device_segments = run->recurrents[subject->lstm.index],
                             .segment_count = run->segment_count,
                             .width = subject->lstm.width,
                             .reverse = subject->lstm.reverse,
                             .recurrent = subject->lstm.recurrent,
                             .format = subject->lstm.format,
                             .input = pass_floats(run, subject->reads[READS_INPUT]),
                             .output = pass_floats(run, subject->writes[WRITES_FLOATS]),
                             .scratch = run->scratch});
}

static void run_convolution(const cuda_pass *run, const instruction *subject) {
    convolve_arguments job = subject->convolve;
    job.runs = run->runs;
    job.input = pass_floats(run, subject->reads[READS_INPUT]);
    job.output = pass_floats(run, subject->writes[WRITES_FLOATS]);
    launch_convolution(run->stream, &job);
}

static void run_linear_attention(const cuda_pass *run, const instruction *subject) {
    linear_attention_arguments job = subject->linear_attention;
    float_rows *inputs[] = {&job.queries, &job.keys, &job.values, &job.steps, &job.rates};
    for (size_t i = 0; i < COUNT_OF(inputs); i++) *inputs[i] = pass_floats(run, subject->reads[i]);
    job.runs = run->runs;
    job.output = pass_floats(run, subject->writes[WRITES_FLOATS]);
    launch_linear_attention(run->stream, &job);
}

void pass_launch(const cuda_pass *run, const instruction *subject) {
    int rows = (int)rows_of(run, subject);
    if (!rows) return;
    switch (subject->kind) {
    case RUN_EMBED: run_embed(run, subject, rows); break;
    case RUN_NORM: run_norm(run, subject, rows); break;
    case RUN_ELEMENTWISE: run_elementwise(run, subject, rows); break;
    case RUN_CONCAT: run_concat(run, subject, rows); break;
    case RUN_FINISH: run_finish(run, subject, rows); break;
    case RUN_HEADS: run_heads(run, subject, rows); break;
    case RUN_GROUPED:
    case RUN_MATMUL: run_matmul(run, subject, rows); break;
    case RUN_CODED_LINEAR:
    case RUN_EXACT_LINEAR: run_exact_linear(run, subject, rows); break;
    case RUN_ATTENTION: run_attention(run, subject); break;
    case RUN_ADDITIVE: run_additive(run, subject, rows); break;
    case RUN_LSTM: run_lstm(run, subject); break;
    case RUN_ROUTE: run_route(run, subject, rows); break;
    case RUN_SORT: run_sort(run, subject, (size_t)rows); break;
    case RUN_CODED_GROUPED:
    case RUN_EXACT_GROUPED: run_exact_grouped(run, subject, rows); break;
    case RUN_WEIGHTED_SUM: run_weighted_sum(run, subject, rows); break;
    case RUN_CONVOLVE: run_convolution(run, subject); break;
    case RUN_LINEAR_ATTENTION: run_linear_attention(run, subject); break;
    case INSTRUCTION_KINDS: break;
    }
}

static size_t scratch_bytes(const cuda_pass *run, const instruction *subject) {
    if (subject->kind == RUN_LSTM)
        return lstm_scratch_bytes((size_t)subject->lstm.width, run->segment_count);
    if (subject->kind != RUN_ATTENTION) return 0;
    attention_arguments job = sized_attention(run, subject);
    size_t queries = run->blocks[subject->attention.sharing].queries;
    return run->model->exact ? exact_attention_scratch_bytes(run->model->card, &job, queries)
                             : flash_scratch_bytes(run->model->card, &job, queries);
}

size_t pass_scratch_bytes(const cuda_pass *run) {
    size_t most = logits_scratch_bytes((size_t)run->reduction.rows);
    for (size_t i = 0; i < run->code->instructions.count; i++)
        most = max_size(most, scratch_bytes(run, &run->code->instructions.items[i]));
    return most;
}
