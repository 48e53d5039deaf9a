/* A tiling is timed in its place, among the launches of a few layers. Alone, it would find its
 * weights in the L2 cache, and would not show how it overlaps its neighbours. */
#include "backends/cuda/tuning.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { LEAST_TUNED_BYTES = 128 << 10 }; /* any tiling does a smaller matrix in a launch's time */

/* ---- The tilings of either kind of linear instruction ---- */

typedef struct tiled_site {
    bool exact;
    exact_linear_job exact_job;
    matmul_arguments job;
    matmul_site matmul;
} tiled_site;

static void find_site(const cuda_pass *run, size_t shape, tiled_site *site) {
    const instruction *subject =
        &run->code->instructions.items[run->code->shapes.items[shape].first];
    *site = (tiled_site){.exact = subject->kind == RUN_EXACT_LINEAR,
                         .matmul = {.card = run->model->card, .job = &site->job}};
    if (site->exact) {
        site->exact_job = subject->exact;
    } else {
        site->job = subject->matmul.job;
        site->matmul.bits = subject->matmul.bits;
    }
    site->job.rows = site->exact_job.rows = (int)max_size(rows_of(run, subject), 1);
}

static size_t tiling_count(const tiled_site *site) {
    return site->exact ? exact_tiling_count() : matmul_tiling_count();
}

static const char *tiling_name(const tiled_site *site, size_t tiling) {
    return site->exact ? exact_tiling_name(tiling) : matmul_tiling_name(tiling);
}

static bool tiling_fits(const tiled_site *site, size_t tiling) {
    return site->exact ? exact_tiling_fits(site->matmul.card, &site->exact_job, tiling)
                       : matmul_tiling_fits(&site->matmul, tiling);
}

static bool tiling_suits(const tiled_site *site, size_t tiling) {
    return site->exact ? exact_tiling_suits(site->matmul.card, &site->exact_job, tiling)
                       : matmul_tiling_suits(&site->matmul, tiling);
}

static size_t default_tiling(const tiled_site *site) {
    return site->exact ? exact_default_tiling(site->matmul.card, &site->exact_job)
                       : matmul_default_tiling(&site->matmul);
}

/* ---- Timing ---- */

typedef struct instruction_range {
    size_t begin, end;
} instruction_range;

/* Outside a whole pass, a buffer may hold another temporary's rows. That does no harm unless they
 * are taken for indices, so a range begins early enough to make each route that it follows. */
static instruction_range with_its_routes(const program *code, instruction_range range) {
    for (size_t i = range.end; i-- > range.begin;) {
        value_id route = code->instructions.items[i].follows;
        for (size_t k = 0; route && k < range.begin; k++)
            if (code->instructions.items[k].follows == route) range.begin = k;
    }
    return range;
}

/* From before a shape's first use to after a later one, with more weights than the L2 cache holds.
 */
static instruction_range range_around(const cuda_pass *run, size_t shape, size_t rows) {
    const program *code = run->code;
    size_t first = code->shapes.items[shape].first;
    size_t least_uses = rows <= 256 ? 4 : 2;
    size_t least_bytes = 4 * gpu_get_info(run->model->card)->l2_bytes;
    size_t last = first;
    size_t uses = 0;
    size_t bytes = 0;
    for (size_t i = first; i < code->instructions.count; i++) {
        const instruction *subject = &code->instructions.items[i];
        if (subject->kind != RUN_MATMUL && subject->kind != RUN_EXACT_LINEAR) continue;
        bytes += code->shapes.items[subject->shape].weight_bytes;
        if (subject->shape != shape) continue;
        last = i;
        if (++uses >= least_uses && bytes >= least_bytes) break;
    }
    // A lone use before or after the narrowing would find its weights in the cache.
    while (first > 0 && bytes < least_bytes) {
        const instruction *subject = &code->instructions.items[--first];
        if (subject->kind == RUN_MATMUL || subject->kind == RUN_EXACT_LINEAR)
            bytes += code->shapes.items[subject->shape].weight_bytes;
    }
    return with_its_routes(
        code, (instruction_range){.begin = first ? first - 1 : 0,
                                  .end = min_size(last + 3, code->instructions.count)});
}

/* Whatever updates a state in place is left out. */
static void rehearse(const cuda_pass *run, instruction_range range) {
    for (size_t i = range.begin; i < range.end; i++) {
        const instruction *subject = &run->code->instructions.items[i];
        instruction_kind kind = subject->kind;
        if (kind != RUN_LSTM && kind != RUN_CONVOLVE && kind != RUN_LINEAR_ATTENTION)
            pass_launch(run, subject);
    }
}

static double time_once(const cuda_pass *run, instruction_range range, const gpu_graph *recorded,
                        size_t repeats) {
    gpu_timer_start(run->stream);
    for (size_t i = 0; i < repeats; i++) {
        if (recorded)
            gpu_graph_launch(run->stream, recorded);
        else
            rehearse(run, range);
    }
    return gpu_timer_seconds(run->stream) / (double)repeats;
}

/* Spends little on a tiling that is far slower than the best so far. */
static double time_range(const cuda_pass *run, instruction_range range, double best) {
    enum { TRIALS = 3, MOST_REPEATS = 4 };
    const double trial_seconds = 1e-3;
    gpu_graph *recorded = NULL;
    if (run->model->tricks & TRICK_GRAPHS) {
        gpu_capture_begin(run->stream);
        rehearse(run, range);
        recorded = gpu_capture_end(run->stream);
    }
    double least = time_once(run, range, recorded, 1);
    size_t repeats = (size_t)fmax(1, fmin(MOST_REPEATS, trial_seconds / least));
    for (size_t i = 0; i < TRIALS && (i == 0 || least < 1.1 * best); i++)
        least = fmin(least, time_once(run, range, recorded, repeats));
    if (recorded) gpu_graph_free(run->stream, recorded);
    return least;
}

static void time_tilings(cuda_pass *run, size_t shape, const tiled_site *site) {
    instruction_range range = range_around(run, shape, (size_t)site->job.rows);
    size_t fastest = run->tilings[shape];
    double best = INFINITY;
    for (size_t tiling = 0; tiling < tiling_count(site); tiling++) {
        if (!tiling_suits(site, tiling)) continue;
        run->tilings[shape] = tiling;
        double seconds = time_range(run, range, best);
        if (seconds >= best) continue;
        best = seconds;
        fastest = tiling;
    }
    run->tilings[shape] = fastest;
}

/* ---- Choosing ---- */

typedef struct tuning_key {
    char text[2 * SHAPE_NAME_SIZE];
} tuning_key;

static tuning_key key_of(const cuda_pass *run, size_t shape, const tiled_site *site) {
    enum { MOST_ROWS = 4096 }; // more change nothing
    size_t rows = min_size((size_t)site->job.rows, MOST_ROWS);
    tuning_key key;
    snprintf(key.text, sizeof key.text, "%s, %zu rows, tricks %u",
             run->code->shapes.items[shape].name,
             site->exact ? size_class(rows) : OCTET * size_class(divide_up(rows, OCTET)),
             run->model->tricks);
    return key;
}

/* Sets the tiling to the remembered one or else the default, and tells whether to look further. */
static bool recall(tuner *self, cuda_pass *run, size_t shape, const tiled_site *site) {
    const linear_shape *subject = &run->code->shapes.items[shape];
    run->tilings[shape] = default_tiling(site);
    if (!(run->model->tricks & TRICK_TUNING) || subject->weight_bytes < LEAST_TUNED_BYTES ||
        !rows_of(run, &run->code->instructions.items[subject->first]))
        return false;
    if (!self->loaded) tuning_load(&self->record, run->model->card);
    self->loaded = true;
    const char *name = tuning_find(&self->record, key_of(run, shape, site).text);
    for (size_t tiling = 0; name && tiling < tiling_count(site); tiling++) {
        if (strcmp(name, tiling_name(site, tiling)) != 0 || !tiling_fits(site, tiling)) continue;
        run->tilings[shape] = tiling;
        return false;
    }
    return true;
}

lq_status tuner_choose(tuner *self, cuda_pass *run, lq_error *error) {
    tiled_site site;
    bool unknown = false;
    for (size_t shape = 0; shape < run->code->shapes.count; shape++) {
        find_site(run, shape, &site);
        unknown |= recall(self, run, shape, &site);
    }
    if (!unknown) return LQ_OK;
    // A card's speed depends on its data, so the temporaries get real values first.
    rehearse(run, (instruction_range){.end = run->code->instructions.count});
    for (size_t shape = 0; shape < run->code->shapes.count; shape++) {
        find_site(run, shape, &site);
        if (!recall(self, run, shape, &site)) continue;
        time_tilings(run, shape, &site);
        TRY(gpu_wait(run->stream, error));
        if (!tuning_put(&self->record, key_of(run, shape, &site).text,
                        tiling_name(&site, run->tilings[shape])))
            return fail_memory(error);
    }
    gpu_fill(run->stream, run->overflows, 0, run->tokens * sizeof *run->overflows);
    tuning_save(&self->record);
    return LQ_OK;
}

void tuner_free(tuner *self) {
    tuning_free(&self->record);
}
