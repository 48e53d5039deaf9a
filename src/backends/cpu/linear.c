#include "backends/cpu/linear.h"

#include <stdlib.h>

enum {
    MOST_ROWS = 1024,
    MOST_PANELS = 8,
    MOST_DEPTH = 4096,
    EXPANDED_BYTES = MOST_DEPTH * PANEL * sizeof(float),
};

/* A task is a block of rows times a few panels of one part. */
typedef struct blocking {
    const kernels *set;
    const multiplier *kernel;
    workspace *spaces;
    size_t threads;
    const linear_job *job;
    size_t rows;   /* in a task */
    size_t panels; /* likewise */
    size_t depth;  /* in one product */
    bool expands;
    size_t column_tasks;
    size_t tasks;
} blocking;

typedef struct task {
    const linear_part *part;
    size_t first_row;
    size_t rows;
    size_t first_panel;
    size_t panels;
} task;

size_t linear_scratch_bytes(void) {
    return EXPANDED_BYTES + MOST_ROWS * (MOST_PANELS * PANEL + LANES) * sizeof(float);
}

static size_t job_depth(const linear_job *job) {
    return job->parts[0].main.weights->source->columns;
}

static size_t even_share(size_t total, size_t most, size_t multiple) {
    return round_up(divide_up(total, divide_up(total, most)), multiple);
}

static size_t knob(const char *name, size_t fallback) {
    const char *text = getenv(name);
    return text ? (size_t)atoi(text) : fallback;
}

static blocking choose_blocking(const kernels *set, size_t threads, const linear_job *job) {
    panel_format format = job->parts[0].main.weights->format;
    blocking plan = {set, &set->formats[format], NULL, threads, job};
    static size_t R, P, D, E;
    if (!R) R = knob("R", 256), P = knob("P", 4), D = knob("D", 512), E = knob("E", 24);
    plan.rows = even_share(job->rows, R, 1);
    plan.expands = plan.kernel->expand && plan.rows >= E;
    bool few = job->rows <= 6;
    plan.depth = few ? job_depth(job) : even_share(job_depth(job), D, DEPTH_STEP);
    plan.panels = job->rows <= 64 ? 1 : P;
    for (;; plan.panels /= 2) {
        plan.column_tasks = 0;
        for (size_t i = 0; i < job->part_count; i++)
            plan.column_tasks += divide_up(matrix_panels(job->parts[i].main.weights), plan.panels);
        plan.tasks = plan.column_tasks * divide_up(job->rows, plan.rows);
        if (plan.panels == 1 || plan.tasks >= 8 * threads) return plan;
    }
}

static task task_at(const blocking *plan, size_t index) {
    task found = {plan->job->parts, index / plan->column_tasks * plan->rows};
    found.rows = min_size(plan->rows, plan->job->rows - found.first_row);
    for (index %= plan->column_tasks;; found.part++) {
        size_t panels = matrix_panels(found.part->main.weights);
        if (index * plan->panels < panels) {
            found.first_panel = index * plan->panels;
            found.panels = min_size(plan->panels, panels - found.first_panel);
            return found;
        }
        index -= divide_up(panels, plan->panels);
    }
}

/* A task's products, in order: for each block of depth, each panel of `main` and then of `factor`.
 */
typedef struct cursor {
    size_t k;
    size_t panel;
    bool factor;
} cursor;

static const char *weights_at(const task *work, cursor at) {
    const layer *read = at.factor ? &work->part->factor : &work->part->main;
    return matrix_at(read->weights, work->first_panel + at.panel, at.k);
}

static cursor advance(const blocking *plan, const task *work, cursor at) {
    if (!at.factor && work->part->factor.weights) return (cursor){at.k, at.panel, true};
    if (at.panel + 1 < work->panels) return (cursor){at.k, at.panel + 1, false};
    return (cursor){at.k + plan->depth, 0, false};
}

static void finish_part(const kernels *set, const task *work, operand factors) {
    const linear_part *part = work->part;
    size_t first = work->first_panel * PANEL;
    size_t columns = min_size(work->panels * PANEL, part->main.weights->source->rows - first);
    if (part->factor.bias) {
        set->combine(&(combination){work->rows, columns, factors, part->factor.bias + first,
                                    .output = (float *)factors.data,
                                    .output_stride = factors.stride});
    }
    float *output = part->output + work->first_row * part->output_stride + first;
    combination last = {work->rows,
                        columns,
                        {output, part->output_stride},
                        .activate = part->activate,
                        .output = output,
                        .output_stride = part->output_stride};
    if (part->main.bias) last.bias = part->main.bias + first;
    if (part->factor.weights) last.factor = factors;
    if (part->addend.data)
        last.addend = (operand){part->addend.data + work->first_row * part->addend.stride + first,
                                part->addend.stride};
    if (last.bias || last.activate || last.factor.data || last.addend.data) set->combine(&last);
}

/* `after` is where the thread's next task will begin to read. */
static void run_task(const blocking *plan, const task *work, const char *after, char *scratch) {
    const linear_job *job = plan->job;
    const linear_part *part = work->part;
    const matrix *weights = part->main.weights;
    float *factors = (float *)(scratch + EXPANDED_BYTES);
    size_t factor_stride = work->panels * PANEL + LANES;
    for (cursor at = {0}, next; at.k < job_depth(job); at = next) {
        next = advance(plan, work, at);
        size_t column = (work->first_panel + at.panel) * PANEL;
        bool last = next.k >= job_depth(job);
        product block = {
            .input =
                job->input + work->first_row * job->input_stride + plan->kernel->input_bytes(at.k),
            .input_stride = job->input_stride,
            .rows = work->rows,
            .panel = weights_at(work, at),
            .depth = min_size(plan->depth, job_depth(job) - at.k),
            .columns = min_size(PANEL, weights->source->rows - column),
            .output = at.factor ? factors + at.panel * PANEL
                                : part->output + work->first_row * part->output_stride + column,
            .output_stride = at.factor ? factor_stride : part->output_stride,
            .resume = at.k > 0,
            .next = last ? after : weights_at(work, next),
            .next_bytes = panel_bytes(weights->format,
                                      min_size(plan->depth, job_depth(job) - (last ? 0 : next.k)))};
        if (plan->expands) {
            plan->kernel->expand(block.panel, block.depth, scratch);
            block.panel = scratch;
        }
        (plan->expands ? plan->kernel->multiply_expanded : plan->kernel->multiply)(&block);
    }
    finish_part(plan->set, work, (operand){factors, factor_stride});
}

static size_t first_task(const blocking *plan, size_t thread) {
    return plan->tasks * thread / plan->threads;
}

static const char *first_weights(const blocking *plan, size_t index) {
    task work = task_at(plan, index);
    return weights_at(&work, (cursor){0});
}

/* A thread works through a range of its own, so that it knows what to prefetch, and then helps with
 * the others'. */
static void run_ranges(void *context, size_t unused, size_t thread) {
    (void)unused;
    const blocking *plan = context;
    for (size_t turn = 0; turn < plan->threads; turn++) {
        size_t owner = (thread + turn) % plan->threads;
        atomic_size_t *next = &plan->spaces[owner].next_task;
        size_t end = first_task(plan, owner + 1);
        for (size_t index;
             atomic_load_explicit(next, memory_order_relaxed) < end &&
             (index = atomic_fetch_add_explicit(next, 1, memory_order_relaxed)) < end;) {
            task work = task_at(plan, index);
            const char *after = index + 1 < end ? first_weights(plan, index + 1) : NULL;
            run_task(plan, &work, after, plan->spaces[thread].scratch);
        }
    }
}

void linear_run(const kernels *set, pool *workers, workspace *spaces, const linear_job *job) {
    blocking plan = choose_blocking(set, pool_threads(workers), job);
    plan.spaces = spaces;
    for (size_t thread = 0; thread < plan.threads; thread++)
        atomic_store_explicit(&spaces[thread].next_task, first_task(&plan, thread),
                              memory_order_relaxed);
    pool_run(workers, min_size(plan.threads, plan.tasks), run_ranges, &plan);
}
