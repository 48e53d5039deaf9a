#include "backends/cpu/linear.h"

enum {
    READS_TO_EXPAND = 4, /* of a panel, from which it pays to decode it first */
    SLICE_ROWS = 6,
    FEW_ROWS = 64, /* up to here, the weights in use should fit the first cache */
    OWN_ROWS =
        64, /* for each thread, from which sharing out rows moves less than sharing weights */
    MOST_ROWS = 256,
    MOST_DEPTH = 1024,
    EXPANDED_BYTES = sizeof(float) * MOST_DEPTH * PANEL,
};

/* A task is a block of rows times one panel of one part. Each thread has `whole` tasks, and perhaps
 * a slice of one of those that are left over. */
typedef struct blocking {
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
    size_t places; /* the most tasks that a thread has */
} blocking;

typedef struct task {
    const linear_part *part;
    size_t panel;
    size_t first_row;
    size_t rows;
} task;

size_t linear_scratch_bytes(void) {
    return EXPANDED_BYTES + sizeof(float) * MOST_ROWS * PANEL;
}

/* A prepared row ends with the float that its outputs start from. An odd number of cache lines
 * keeps the rows out of each other's cache sets. */
size_t linear_prepared_stride(const kernels *set, const matrix *weights) {
    const multiplier *kernel = &set->formats[weights->format];
    size_t bytes = kernel->input_bytes(weights->source->columns) + sizeof(float);
    return kernel->prepare ? (divide_up(bytes, CACHE_LINE) | 1) * CACHE_LINE : 0;
}

void linear_prepare(const kernels *set, const matrix *weights, const float *row, char *prepared) {
    size_t depth = weights->source->columns;
    const multiplier *kernel = &set->formats[weights->format];
    kernel->prepare(&(preparation){row, depth, prepared, weights->balance, kernel->short_sum});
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

static blocking choose_blocking(const kernels *set, size_t threads, const linear_job *job) {
    size_t blocks = divide_up(job->rows, MOST_ROWS);
    if (job->rows / threads >= OWN_ROWS) blocks = round_up(blocks, threads);
    blocking plan = {set, job, threads, .rows = divide_up(job->rows, blocks)};
    plan.depth = job_depth(job);
    if (job->rows > set->streamed_rows)
        plan.depth =
            even_depth(plan.depth, job->rows <= FEW_ROWS ? set->shallow_depth : MOST_DEPTH);
    for (size_t i = 0; i < job->part_count; i++)
        plan.panels += matrix_panels(job->parts[i].main.weights);
    size_t tasks = plan.panels * divide_up(job->rows, plan.rows);
    plan.whole = tasks / threads;
    plan.left_over = tasks % threads;
    plan.places = plan.whole + (plan.left_over > 0);
    plan.slices =
        plan.left_over ? min_size(threads / plan.left_over, divide_up(plan.rows, SLICE_ROWS)) : 1;
    return plan;
}

static size_t tasks_of(const blocking *plan, size_t owner) {
    return plan->whole + (owner < plan->left_over * plan->slices);
}

static task task_at(const blocking *plan, size_t owner, size_t place) {
    bool sliced = place == plan->whole;
    size_t index =
        sliced ? plan->threads * plan->whole + owner / plan->slices : owner * plan->whole + place;
    task found = {plan->job->parts, index % plan->panels, index / plan->panels * plan->rows};
    found.rows = min_size(plan->rows, plan->job->rows - found.first_row);
    while (found.panel >= matrix_panels(found.part->main.weights))
        found.panel -= matrix_panels(found.part++->main.weights);
    if (sliced) {
        size_t slice = owner % plan->slices;
        size_t before = found.rows * slice / plan->slices;
        found.first_row += before;
        found.rows = found.rows * (slice + 1) / plan->slices - before;
    }
    return found;
}

/* Weights to prefetch. */
typedef struct preview {
    const char *data;
    size_t bytes;
} preview;

static preview preview_of(const blocking *plan, const matrix *weights, size_t panel, size_t k) {
    return (preview){matrix_at(weights, panel, k),
                     panel_bytes(weights->format, min_size(plan->depth, job_depth(plan->job) - k))};
}

static preview preview_task(const blocking *plan, size_t owner, size_t place) {
    if (place >= tasks_of(plan, owner)) return (preview){0};
    task work = task_at(plan, owner, place);
    return preview_of(plan, work.part->main.weights, work.panel, 0);
}

/* `block` comes with its columns and output. */
static void multiply_panel(const blocking *plan, const task *work, const matrix *weights,
                           product block, preview after, char *scratch) {
    const linear_job *job = plan->job;
    const multiplier *kernel = &plan->set->formats[weights->format];
    const char *input = job->input + work->first_row * job->input_stride;
    bool expands = kernel->expand && work->rows >= READS_TO_EXPAND * plan->set->streamed_rows;
    block.input_stride = job->input_stride;
    block.rows = work->rows;
    if (weights->center) block.start = input + job->input_stride - sizeof(float);
    for (size_t k = 0; k < job_depth(job); k += block.depth) {
        block.input = input + kernel->input_bytes(k);
        block.panel = matrix_at(weights, work->panel, k);
        block.depth = min_size(plan->depth, job_depth(job) - k);
        block.resume = k > 0;
        preview next = k + block.depth < job_depth(job)
                           ? preview_of(plan, weights, work->panel, k + block.depth)
                           : after;
        block.next = next.data;
        block.next_bytes = next.bytes;
        if (expands) {
            kernel->expand(block.panel, block.depth, scratch);
            block.panel = scratch;
        }
        (expands ? kernel->multiply_expanded : kernel->multiply)(&block);
    }
}

static void run_task(const blocking *plan, const task *work, preview after, char *scratch) {
    const linear_part *part = work->part;
    size_t first = work->panel * PANEL;
    size_t columns = min_size(PANEL, part->main.weights->source->rows - first);
    float *output = part->output + work->first_row * part->output_stride + first;
    combination last = {work->rows,
                        columns,
                        {output, part->output_stride},
                        part->main.bias ? part->main.bias + first : NULL,
                        part->activate,
                        .output = output,
                        .output_stride = part->output_stride};
    const matrix *second = part->factor.weights;
    multiply_panel(
        plan, work, part->main.weights,
        (product){.columns = columns, .output = output, .output_stride = part->output_stride},
        second ? preview_of(plan, second, work->panel, 0) : after, scratch);
    if (second) {
        float *factors = (float *)(scratch + EXPANDED_BYTES);
        multiply_panel(plan, work, second,
                       (product){.columns = columns, .output = factors, .output_stride = PANEL},
                       after, scratch);
        last.factor = (operand){factors, PANEL};
        if (part->factor.bias)
            plan->set->combine(&(combination){work->rows, columns, last.factor,
                                              part->factor.bias + first, .output = factors,
                                              .output_stride = PANEL});
    }
    if (part->addend.data)
        last.addend = (operand){part->addend.data + work->first_row * part->addend.stride + first,
                                part->addend.stride};
    if (last.bias || last.activate || last.factor.data || last.addend.data)
        plan->set->combine(&last);
}

/* The pool gives each thread a range of its own, so it is known what to prefetch. */
static void run_place(void *context, size_t index, size_t thread) {
    const blocking *plan = context;
    size_t owner = index / plan->places;
    size_t place = index % plan->places;
    if (place >= tasks_of(plan, owner)) return;
    task work = task_at(plan, owner, place);
    run_task(plan, &work, preview_task(plan, owner, place + 1), plan->scratch[thread]);
}

void linear_run(const kernels *set, pool *workers, char *const *scratch, const linear_job *job) {
    blocking plan = choose_blocking(set, pool_threads(workers), job);
    plan.scratch = scratch;
    pool_run(workers, plan.whole ? plan.threads * plan.places : plan.left_over * plan.slices,
             run_place, &plan);
}
