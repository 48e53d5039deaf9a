#include "backends/cpu/linear.h"

#include "backends/cpu/adapted.h"

enum {
    READS_TO_EXPAND = 4, /* a panel that is read more often is worth decoding first */
    SLICE_ROWS = 6,
    FEW_ROWS = 64, /* up to here, the weights in use should fit the L1 cache */
    OWN_ROWS = 64, /* with this many for each thread, dividing rows moves less than panels */
    MOST_ROWS = LINEAR_MOST_ROWS,
    MOST_DEPTH = 1024,
    EXPANDED_BYTES = sizeof(float) * MOST_DEPTH * PANEL,
};

/* A task is a block of rows times one panel of one part. Each thread has `whole` tasks, and perhaps
 * a slice of one of those that are left over: some of its rows, and some of its vectors. */
typedef struct linear_blocking {
    const kernels *set;
    const linear_job *job;
    size_t threads;
    char *const *scratch;
    size_t rows;  /* in a task */
    size_t depth; /* in one product */
    size_t panels;
    size_t whole;
    size_t left_over;
    size_t slices;
    size_t column_slices; /* among those */
    size_t places;        /* the most tasks that a thread has */
} linear_blocking;

typedef struct linear_task {
    const linear_part *part;
    size_t panel;
    size_t first_row;
    size_t rows;
    column_slice columns;
    size_t output_column; /* where the panel's results go */
} linear_task;

size_t linear_scratch_bytes(void) {
    return EXPANDED_BYTES + sizeof(float) * MOST_ROWS * PANEL;
}

/* A prepared row ends with the float that its outputs start from. An odd number of cache lines
 * keeps the rows out of each other's cache sets. */
size_t linear_prepared_stride(const kernels *set, const matrix *weights) {
    const multiplier *kernel = &set->formats[weights->format];
    size_t bytes = kernel->input_bytes(weights->source->columns) + sizeof(float);
    return kernel->prepare || weights->order ? (divide_up(bytes, CACHE_LINE) | 1) * CACHE_LINE : 0;
}

void linear_prepare(const kernels *set, const matrix *weights, const float *row, char *prepared) {
    size_t depth = weights->source->columns;
    const multiplier *kernel = &set->formats[weights->format];
    if (!kernel->prepare) {
        for (size_t k = 0; k < depth; k++) ((float *)prepared)[k] = row[weights->order[k]];
        return;
    }
    kernel->prepare(&(preparation){.row = row,
                                   .depth = depth,
                                   .prepared = prepared,
                                   .factors = weights->balance,
                                   .short_sum = kernel->short_sum,
                                   .order = weights->order});
    if (!weights->center) return;
    float start = set->dot(row, weights->center, depth);
    memcpy(prepared + linear_prepared_stride(set, weights) - sizeof start, &start, sizeof start);
}

static size_t job_depth(const linear_job *job) {
    return job->parts[0].main.weights->source->columns;
}

static size_t even_depth(size_t total, size_t most) {
    return round_up(divide_up(total, divide_up(total, most)), DEPTH_STEP);
}

static size_t product_depth(const kernels *set, const linear_job *job) {
    if (job->rows <= set->streamed_rows) return job_depth(job);
    return even_depth(job_depth(job), job->rows <= FEW_ROWS ? set->shallow_depth : MOST_DEPTH);
}

static bool has_updates(const linear_job *job) {
    for (size_t i = 0; i < job->part_count; i++)
        if (job->parts[i].main.update || job->parts[i].factor.update) return true;
    return false;
}

static linear_blocking choose_blocking(const kernels *set, size_t threads, const linear_job *job) {
    size_t blocks = divide_up(job->rows, MOST_ROWS);
    if (job->rows / threads >= OWN_ROWS) blocks = round_up(blocks, threads);
    linear_blocking blocking = {
        .set = set, .job = job, .threads = threads, .rows = divide_up(job->rows, blocks)};
    blocking.depth = product_depth(set, job);
    for (size_t i = 0; i < job->part_count; i++)
        blocking.panels += matrix_panels(job->parts[i].main.weights);
    size_t tasks = blocking.panels * divide_up(job->rows, blocking.rows);
    blocking.whole = tasks / threads;
    blocking.left_over = tasks % threads;
    blocking.places = blocking.whole + (blocking.left_over > 0);
    size_t helpers = blocking.left_over ? threads / blocking.left_over : 1;
    size_t row_slices = min_size(helpers, divide_up(blocking.rows, SLICE_ROWS));
    // A slice reads its panel less evenly, which pays only where it is much of the work.
    blocking.column_slices =
        blocking.whole <= 1 && !has_updates(job) ? column_slices_for(helpers / row_slices) : 1;
    blocking.slices = row_slices * blocking.column_slices;
    return blocking;
}

static size_t tasks_of(const linear_blocking *blocking, size_t owner) {
    return blocking->whole + (owner < blocking->left_over * blocking->slices);
}

static linear_task task_at(const linear_blocking *blocking, size_t owner, size_t place) {
    bool sliced = place == blocking->whole;
    size_t index = sliced ? blocking->threads * blocking->whole + owner / blocking->slices
                          : owner * blocking->whole + place;
    linear_task found = {.part = blocking->job->parts,
                         .panel = index % blocking->panels,
                         .first_row = index / blocking->panels * blocking->rows};
    found.rows = min_size(blocking->rows, blocking->job->rows - found.first_row);
    for (; found.panel >= matrix_panels(found.part->main.weights); found.part++)
        found.panel -= matrix_panels(found.part->main.weights);
    found.output_column = found.panel * PANEL;
    found.columns = (column_slice){.count = 1};
    if (sliced) {
        size_t slice = owner % blocking->slices / blocking->column_slices;
        size_t row_slices = blocking->slices / blocking->column_slices;
        size_t before = found.rows * slice / row_slices;
        found.first_row += before;
        found.rows = found.rows * (slice + 1) / row_slices - before;
        found.columns = (column_slice){owner % blocking->column_slices, blocking->column_slices};
    }
    return found;
}

/* Weights to prefetch. */
typedef struct prefetch_range {
    const char *data;
    size_t bytes;
} prefetch_range;

/* The depth of the product that begins at k. The kernels for codes cut a panel up themselves. */
static size_t depth_from(const linear_blocking *blocking, const matrix *weights, size_t k) {
    size_t rest = job_depth(blocking->job) - k;
    return weights->scheme ? rest : min_size(blocking->depth, rest);
}

static prefetch_range panel_prefetch(const linear_blocking *blocking, const matrix *weights,
                                     size_t panel, size_t k) {
    return (prefetch_range){.data = matrix_at(weights, panel, k),
                            .bytes = matrix_panel_bytes(weights, depth_from(blocking, weights, k))};
}

static prefetch_range task_prefetch(const linear_blocking *blocking, size_t owner, size_t place) {
    if (place >= tasks_of(blocking, owner)) return (prefetch_range){0};
    linear_task work = task_at(blocking, owner, place);
    return panel_prefetch(blocking, work.part->main.weights, work.panel, 0);
}

/* `block` comes with its columns and output. */
static void multiply_panel(const linear_blocking *blocking, const linear_task *work,
                           const matrix *weights, product block, prefetch_range after,
                           char *scratch) {
    const linear_job *job = blocking->job;
    const multiplier *kernel = &blocking->set->formats[weights->format];
    const char *input = job->input + work->first_row * job->input_stride;
    size_t streamed = blocking->set->streamed_rows;
    bool many_rows =
        kernel->expand ? work->rows > READS_TO_EXPAND * streamed : work->rows > streamed;
    block.input_stride = job->input_stride;
    block.rows = work->rows;
    block.scheme = weights->scheme;
    if (weights->center) block.start = input + job->input_stride - sizeof(float);
    for (size_t k = 0; k < job_depth(job); k += block.depth) {
        block.input = input + kernel->input_bytes(k);
        block.panel = matrix_at(weights, work->panel, k);
        block.depth = depth_from(blocking, weights, k);
        block.resume = k > 0;
        prefetch_range next = k + block.depth < job_depth(job)
                                  ? panel_prefetch(blocking, weights, work->panel, k + block.depth)
                                  : after;
        block.next = work->columns.count == 1 ? next.data : NULL;
        block.next_bytes = next.bytes;
        multiply_panel_with(kernel, many_rows, block, scratch);
    }
}

static void update_sums(const layer *own, const linear_task *work, const product *block) {
    if (own->update)
        adapted_update_panel(own->update, &(panel_sums){.panel = work->panel,
                                                        .columns = block->columns,
                                                        .first_row = work->first_row,
                                                        .rows = work->rows,
                                                        .output = block->output,
                                                        .output_stride = block->output_stride});
}

static void run_task(const linear_blocking *blocking, const linear_task *work, prefetch_range after,
                     char *scratch) {
    const linear_part *part = work->part;
    size_t first = work->panel * PANEL;
    column_range own = slice_of_panel(part->main.weights, work->panel, work->columns);
    if (!own.count) return;
    product block = {.columns = own.begin + own.count,
                     .first_vector = own.begin / LANES,
                     .output =
                         part->output + work->first_row * part->output_stride + work->output_column,
                     .output_stride = part->output_stride};
    combination last = {.rows = work->rows,
                        .columns = own.count,
                        .input = {.data = block.output + own.begin, .stride = part->output_stride},
                        .bias = part->main.bias ? part->main.bias + first + own.begin : NULL,
                        .activate = part->activate,
                        .output = block.output + own.begin,
                        .output_stride = part->output_stride};
    const matrix *second = part->factor.weights;
    multiply_panel(blocking, work, part->main.weights, block,
                   second ? panel_prefetch(blocking, second, work->panel, 0) : after, scratch);
    update_sums(&part->main, work, &block);
    if (second) {
        block.output = (float *)(scratch + EXPANDED_BYTES);
        block.output_stride = PANEL;
        multiply_panel(blocking, work, second, block, after, scratch);
        update_sums(&part->factor, work, &block);
        last.factor = (operand){block.output + own.begin, PANEL};
        if (part->factor.bias)
            blocking->set->combine(&(combination){.rows = work->rows,
                                                  .columns = own.count,
                                                  .input = last.factor,
                                                  .bias = part->factor.bias + first + own.begin,
                                                  .output = block.output + own.begin,
                                                  .output_stride = PANEL});
    }
    if (part->addend.data)
        last.addend =
            (operand){part->addend.data + work->first_row * part->addend.stride + first + own.begin,
                      part->addend.stride};
    if (last.bias || last.activate || last.factor.data || last.addend.data)
        blocking->set->combine(&last);
}

/* The pool gives each thread a range of its own, so it is known what to prefetch. */
static void run_place(void *context, size_t index, size_t thread) {
    const linear_blocking *blocking = context;
    size_t owner = index / blocking->places;
    size_t place = index % blocking->places;
    if (place >= tasks_of(blocking, owner)) return;
    linear_task work = task_at(blocking, owner, place);
    run_task(blocking, &work, task_prefetch(blocking, owner, place + 1), blocking->scratch[thread]);
}

size_t linear_run(const kernels *set, pool *workers, char *const *scratch, const linear_job *job) {
    linear_blocking blocking = choose_blocking(set, pool_threads(workers), job);
    blocking.scratch = scratch;
    pool_run(workers,
             blocking.whole ? blocking.threads * blocking.places
                            : blocking.left_over * blocking.slices,
             run_place, &blocking);
    size_t vectors = 0;
    for (size_t i = 0; i < job->part_count; i++)
        vectors +=
            divide_up(job->parts[i].main.weights->source->rows, has_updates(job) ? PANEL : LANES);
    return vectors * divide_up(job->rows, SLICE_ROWS);
}

void linear_run_panel(const kernels *set, panel_task task, char *scratch) {
    const linear_job *job = task.job;
    linear_blocking blocking = {.set = set, .job = job, .depth = product_depth(set, job)};
    linear_task work = {
        .part = job->parts, .panel = task.panel, .rows = job->rows, .columns = task.columns};
    prefetch_range after = panel_prefetch(&blocking, job->parts->main.weights, 0, 0);
    after.data = task.next;
    run_task(&blocking, &work, after, scratch);
}
