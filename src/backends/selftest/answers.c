#include "backends/selftest/answers.h"

#include "base/half.h"

#include <math.h>
#include <stdlib.h>

/* Errors as shares of the root mean square of what is expected. */
typedef struct tolerance {
    double overall; /* their root mean square */
    double single;  /* of any one value, which may also be off by this share of itself */
} tolerance;

/* Rounding a matrix and its input costs about 0.25%, 1.3% and 9% overall. */
static const tolerance tolerances[] = {
    [LQ_PRECISION_BF16] = {.overall = 0.012, .single = 0.06},
    [LQ_PRECISION_INT8] = {.overall = 0.035, .single = 0.2},
    [LQ_PRECISION_INT4] = {.overall = 0.22, .single = 1},
};

static const char *const column_names[] = {
    [PART_VALUES] = "channel", [PART_ALIGNMENTS] = "alignment"};

static const size_t *lengths_of(const answers *self) {
    return self->subject->lengths[head_side(self->subject->head)];
}

static size_t row_index(const answers *self, size_t stream, size_t token) {
    for (size_t i = 0; i < stream; i++) token += lengths_of(self)[i];
    return token;
}

/* The columns that a stream fills. */
static size_t columns_of(const answers *self, answer_part part, size_t stream) {
    size_t width = self->parts[part].width;
    return part == PART_VALUES ? width
                               : min_size(width, self->subject->lengths[SIDE_SOURCE][stream]);
}

lq_status answers_start(answers *self, const specimen *subject, lq_error *error) {
    const graph *network = &subject->network;
    *self = (answers){.subject = subject};
    self->count = row_index(self, SPECIMEN_STREAMS, 0);
    self->parts[PART_VALUES].width = specimen_width(subject, network->heads[subject->head].value);
    if (graph_find(network, OP_ATTEND_ADDITIVE, SIDE_TARGET))
        self->parts[PART_ALIGNMENTS].width = subject->lengths[SIDE_SOURCE][0];
    for (answer_part part = 0; part < ANSWER_PARTS; part++) {
        answer_rows *rows = &self->parts[part];
        rows->values = calloc(self->count * rows->width + 1, sizeof *rows->values);
        rows->given = calloc(self->count, sizeof *rows->given);
        if (!rows->values || !rows->given) return fail_memory(error);
    }
    return LQ_OK;
}

void answers_free(answers *self) {
    for (answer_part part = 0; part < ANSWER_PARTS; part++) {
        free(self->parts[part].values);
        free(self->parts[part].given);
    }
}

const float *answers_row(const answers *self, answer_part part, size_t stream, size_t token) {
    return self->parts[part].values + row_index(self, stream, token) * self->parts[part].width;
}

typedef struct answer_place {
    answer_part part;
    size_t stream, token, column;
} answer_place;

static lq_status fail_at(answer_place place, float got, const char *whence, float expected,
                         lq_error *error) {
    return fail(error, LQ_ERROR_DEVICE,
                "stream %zu, token %zu, %s %zu is %.9g (%08x), and %s %.9g (%08x)", place.stream,
                place.token, column_names[place.part], place.column, got, float_bits(got), whence,
                expected, float_bits(expected));
}

lq_status answers_give(answers *self, answer_part part, size_t stream, size_t token,
                       const float *row, lq_error *error) {
    answer_rows *rows = &self->parts[part];
    size_t index = row_index(self, stream, token);
    float *kept = rows->values + index * rows->width;
    answer_place place = {.part = part, .stream = stream, .token = token};
    for (size_t count = columns_of(self, part, stream); place.column < count; place.column++) {
        size_t i = place.column;
        if (!rows->given[index]) kept[i] = row[i];
        if (float_bits(row[i]) != float_bits(kept[i]))
            return fail_at(place, row[i], "was first", kept[i], error);
    }
    rows->given[index] = true;
    return LQ_OK;
}

/* Of `a`, less `b` if that is not NULL. */
static double root_mean_square(const float *a, const float *b, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i++) {
        double value = b ? (double)a[i] - b[i] : a[i];
        sum += value * value;
    }
    return sqrt(sum / (double)max_size(count, 1));
}

/* `allowed` is NULL if the bits must be equal. */
static lq_status compare_part(const answers *got, const answers *expected, answer_part part,
                              const tolerance *allowed, lq_error *error) {
    size_t count = expected->count * expected->parts[part].width;
    double size = root_mean_square(expected->parts[part].values, NULL, count);
    answer_place at = {.part = part};
    for (at.stream = 0; at.stream < SPECIMEN_STREAMS; at.stream++) {
        for (at.token = 0; at.token < lengths_of(got)[at.stream]; at.token++) {
            const float *row = answers_row(got, part, at.stream, at.token);
            const float *wanted = answers_row(expected, part, at.stream, at.token);
            for (at.column = 0; at.column < columns_of(got, part, at.stream); at.column++) {
                float a = row[at.column], b = wanted[at.column];
                bool agrees = allowed ? fabsf(a - b) <= allowed->single * (size + fabsf(b))
                                      : float_bits(a) == float_bits(b);
                if (!agrees) return fail_at(at, a, "the portable kernels give", b, error);
            }
        }
    }
    double off = root_mean_square(got->parts[part].values, expected->parts[part].values, count);
    if (allowed && off > allowed->overall * size)
        return fail(error, LQ_ERROR_DEVICE,
                    "its %ss are %.2f%% from those of the portable kernels, and may be %g%%",
                    column_names[part], 100 * off / size, 100 * allowed->overall);
    return LQ_OK;
}

static tolerance tolerance_of(const graph *network, lq_precision precision) {
    size_t matrices = 0;
    for (value_id x = 1; x < network->nodes.count; x++)
        matrices += op_traits_of(network->nodes.items[x].kind)->multiplies;
    // Only matrices become integers. Whatever else is rounded keeps 16 bits.
    tolerance one = tolerances[matrices ? precision : LQ_PRECISION_BF16];
    // Errors add up through a whole layer.
    double growth = matrices > 3 ? 2 : 1;
    return (tolerance){.overall = growth * one.overall, .single = growth * one.single};
}

lq_status answers_compare(const answers *got, const answers *expected, lq_precision precision,
                          lq_error *error) {
    tolerance lossy = tolerance_of(&got->subject->network, precision);
    const tolerance *allowed = precision == LQ_PRECISION_EXACT ? NULL : &lossy;
    for (answer_part part = 0; part < ANSWER_PARTS; part++)
        TRY(compare_part(got, expected, part, allowed, error));
    return LQ_OK;
}
