/* Grouped linear layers. A step's products are sorted by their matrix, so that each chosen matrix
 * is read once, for all the rows that chose it, and no other is read at all. */
#include "backends/cpu/pass.h"

enum { GATHERED_ROWS = 8 };

/* Products of one matrix, in consecutive places of the sorted order. */
typedef struct product_block {
    size_t member; /* of the stack */
    size_t first;
    size_t count;
} product_block;

/* A product's number is row · `per_row` + its place in the row. */
typedef struct grouped_job {
    const pass *run;
    const step *planned;
    value_id route;
    const matrix *stack;
    size_t per_row;
    size_t input_stride;
    size_t block_count;
    size_t gathered_rows; /* in a task */
    size_t slices;        /* of each panel's columns */
    /* These lie in the pass's shared memory. */
    char *inputs;   /* prepared, in the sorted order */
    size_t *places; /* of each product in that order */
    size_t *sorted; /* the product at each place */
    size_t *ends;   /* for each matrix */
    product_block *blocks;
} grouped_job;

static grouped_job lay_out(const pass *run, const step *planned, size_t rows,
                           bump_allocator *from) {
    const graph_node *main = &run->nodes[planned->parts[0].main];
    const matrix *stack = &run->model->matrices[planned->reader];
    grouped_job job = {.run = run,
                       .planned = planned,
                       .route = main->inputs[1],
                       .stack = stack,
                       .per_row = main->width / stack->source->rows,
                       .input_stride = linear_prepared_stride(run->set, stack)};
    if (!job.input_stride) job.input_stride = padded_width(stack->source->columns) * sizeof(float);
    size_t products = rows * job.per_row;
    job.inputs = bump(from, products, job.input_stride);
    job.places = bump(from, products, sizeof *job.places);
    job.sorted = bump(from, products, sizeof *job.sorted);
    job.ends = bump(from, stack->source->stack, sizeof *job.ends);
    job.blocks = bump(from, stack->source->stack + products / LINEAR_MOST_ROWS, sizeof *job.blocks);
    return job;
}

size_t grouped_shared_bytes(const pass *run, const step *planned, size_t rows) {
    bump_allocator sizes = {0};
    lay_out(run, planned, rows, &sizes);
    return sizes.used;
}

size_t grouped_scratch_bytes(void) {
    return linear_scratch_bytes() + sizeof(float) * LINEAR_MOST_ROWS * PANEL;
}

static size_t member_of(const grouped_job *job, size_t row, size_t index) {
    return job->route ? (size_t)row_of(job->run, job->route, row)[index] : index;
}

/* A counting sort. A matrix's products are cut into even blocks. */
static void sort_products(grouped_job *job) {
    size_t members = job->stack->source->stack;
    memset(job->ends, 0, members * sizeof *job->ends);
    for (size_t row = 0; row < job->run->rows; row++)
        for (size_t i = 0; i < job->per_row; i++) job->ends[member_of(job, row, i)]++;
    for (size_t member = 0, first = 0; member < members; member++) {
        size_t left = job->ends[member];
        job->ends[member] = first;
        for (size_t blocks = divide_up(left, LINEAR_MOST_ROWS); blocks; blocks--) {
            size_t count = divide_up(left, blocks);
            job->blocks[job->block_count++] =
                (product_block){.member = member, .first = first, .count = count};
            first += count;
            left -= count;
        }
    }
    for (size_t row = 0, number = 0; row < job->run->rows; row++) {
        for (size_t i = 0; i < job->per_row; i++, number++) {
            job->places[number] = job->ends[member_of(job, row, i)]++;
            job->sorted[job->places[number]] = number;
        }
    }
}

static void gather_row(const grouped_job *job, size_t row) {
    const pass *run = job->run;
    size_t depth = job->stack->source->columns;
    bool shared = run->nodes[job->planned->subject].width == depth;
    const float *input = row_of(run, job->planned->subject, row);
    const size_t *places = job->places + row * job->per_row;
    for (size_t i = 0; i < job->per_row; i++) {
        char *to = job->inputs + places[i] * job->input_stride;
        const float *own = shared ? input : input + i * depth;
        matrix reader =
            job->stack->order ? matrix_from_stack(job->stack, member_of(job, row, i)) : *job->stack;
        if (shared && i && !reader.order)
            memcpy(to, job->inputs + places[0] * job->input_stride, job->input_stride);
        else if (linear_prepared_stride(run->set, &reader))
            linear_prepare(run->set, &reader, own, to);
        else
            memcpy(to, own, depth * sizeof *input);
    }
}

static void gather_rows(void *context, size_t index, size_t thread) {
    (void)thread;
    const grouped_job *job = context;
    size_t end = min_size(job->run->rows, (index + 1) * job->gathered_rows);
    for (size_t row = index * job->gathered_rows; row < end; row++) gather_row(job, row);
}

/* One matrix of an OP_GROUPED_LINEAR, which it keeps in `*one`. */
static layer member_layer(const pass *run, value_id x, size_t member, matrix *one) {
    layer whole = layer_of(run, x);
    if (!x) return whole;
    *one = matrix_from_stack(whole.weights, member);
    return (layer){.weights = one,
                   .bias = whole.bias ? whole.bias + member * one->source->rows : NULL};
}

/* The first panel that a task reads. */
static const char *weights_of_task(const grouped_job *job, size_t index) {
    size_t panels = matrix_panels(job->stack);
    if (index == job->block_count * panels) return NULL;
    return matrix_at(job->stack, job->blocks[index / panels].member * panels + index % panels, 0);
}

/* Where a panel of the product at some place in the sorted order belongs. */
static float *result_at(const grouped_job *job, size_t place, size_t panel) {
    size_t number = job->sorted[place];
    float *row = row_of(job->run, job->planned->parts[0].result, number / job->per_row);
    return row + number % job->per_row * job->stack->source->rows + panel * PANEL;
}

static void multiply_block(void *context, size_t index, size_t thread) {
    const grouped_job *job = context;
    const pass *run = job->run;
    const fusion *fused = &job->planned->parts[0];
    column_slice slice = {index % job->slices, job->slices};
    index /= job->slices;
    const product_block *block = &job->blocks[index / matrix_panels(job->stack)];
    size_t panel = index % matrix_panels(job->stack);
    float *results = (float *)(run->scratch[thread] + linear_scratch_bytes());
    matrix main, factor;
    linear_job products = {
        .input = job->inputs + block->first * job->input_stride,
        .input_stride = job->input_stride,
        .rows = block->count,
        .parts = {{.main = member_layer(run, fused->main, block->member, &main),
                   .activate = fused->activate,
                   .factor = member_layer(run, fused->factor, block->member, &factor),
                   .output = results,
                   .output_stride = PANEL}},
        .part_count = 1};
    column_range own = slice_of_panel(job->stack, panel, slice);
    size_t bytes = own.count * sizeof *results;
    float *places[LINEAR_MOST_ROWS];
    for (size_t i = 0; i < block->count; i++) {
        places[i] = result_at(job, block->first + i, panel) + own.begin;
        prefetch_bytes(places[i], bytes);
    }
    linear_run_panel(run->set,
                     (panel_task){.job = &products,
                                  .panel = panel,
                                  .columns = slice,
                                  .next = weights_of_task(job, index + 1)},
                     run->scratch[thread]);
    for (size_t i = 0; i < block->count; i++)
        memcpy(places[i], results + i * PANEL + own.begin, bytes);
}

size_t run_grouped(const pass *run, const step *planned) {
    grouped_job job =
        lay_out(run, planned, run->rows, &(bump_allocator){.memory = (char *)run->shared});
    sort_products(&job);
    size_t threads = pool_threads(run->workers),
           panels = job.block_count * matrix_panels(job.stack);
    job.gathered_rows = min_size(GATHERED_ROWS, divide_up(run->rows, threads));
    job.slices = column_slices_for(threads / panels);
    pool_run(run->workers, divide_up(run->rows, job.gathered_rows), gather_rows, &job);
    pool_run(run->workers, panels * job.slices, multiply_block, &job);
    return job.block_count * divide_up(job.stack->source->rows, LANES);
}
