#include "bench/figures.h"

#include "io/report.h"
#include "io/stats.h"

#include "base/names.h"

#include <stdio.h>

/* Each is not finite where it does not apply. */
typedef struct phase_rates {
    double tokens_per_second;
    double share_of_f32_peak;
    double share_of_bandwidth;
} phase_rates;

static phase_rates rates_of(const figures *found, const phase *part) {
    const lq_model_info *info = found->run->info;
    if (!part->tokens)
        return (phase_rates){
            .tokens_per_second = NAN, .share_of_f32_peak = NAN, .share_of_bandwidth = NAN};
    phase_rates rates = {.tokens_per_second = (double)part->tokens / part->seconds,
                         .share_of_f32_peak = NAN,
                         .share_of_bandwidth = NAN};
    // Beams and an encoder do work that the count of new tokens does not show.
    if (found->run->task == LQ_TASK_TRANSLATE) return rates;
    size_t predictions = part == &found->median.decode ? part->tokens : found->median.rows;
    double flops = (double)info->body_flops * (double)part->tokens +
                   (double)info->head_flops * (double)predictions;
    double bytes = (double)info->step_bytes * (double)part->steps;
    rates.share_of_f32_peak = flops / part->seconds / found->limits.f32_flops;
    rates.share_of_bandwidth = bytes / part->seconds / found->limits.read_bytes_per_second;
    return rates;
}

static double rows_per_second(const timing *median) {
    return (double)median->rows / (median->prefill.seconds + median->decode.seconds);
}

static void record_phase(const figures *found, const char *name, const phase *part) {
    phase_rates rates = rates_of(found, part);
    const struct {
        const char *suffix;
        double value;
    } members[] = {
        {"seconds", part->seconds},
        {"tokens_per_second", rates.tokens_per_second},
        {"share_of_f32_peak", rates.share_of_f32_peak},
        {"share_of_bandwidth", rates.share_of_bandwidth},
    };
    char key[64];
    snprintf(key, sizeof key, "%s_tokens", name);
    stats_count(key, part->tokens);
    for (size_t i = 0; i < COUNT_OF(members); i++) {
        snprintf(key, sizeof key, "%s_%s", name, members[i].suffix);
        stats_number(key, members[i].value);
    }
}

static void record_profile(const figures *found) {
    buffer *out = stats_object();
    json_write_key(out, "profile");
    buffer_append_byte(out, '{');
    for (size_t i = 0; i < found->state->profile_count; i++) {
        json_write_key(out, found->state->profile[i].op);
        json_write_double(out, found->state->profile[i].seconds / (double)found->runs);
    }
    buffer_append_byte(out, '}');
    const lq_scheduler_state *state = found->state;
    if (!state->narrowest_op) return;
    stats_number("steps", (double)state->steps / (double)found->runs);
    stats_number("serial_share", state->serial_seconds / state->step_seconds);
    stats_number("barriers", (double)state->barriers / (double)state->steps);
    stats_text("narrowest_op", state->narrowest_op);
    stats_count("narrowest_loop", state->narrowest_loop);
    stats_count("narrowest_matmul", state->narrowest_matmul);
}

static void record(const figures *found) {
    const lq_model_info *info = found->run->info;
    stats_text("architecture", info->architecture);
    stats_text("task", task_names[found->run->task]);
    stats_text("precision", precision_names[info->precision]);
    stats_text("kernels", info->kernels);
    stats_count("threads", found->state->threads);
    stats_count("batch_size", found->run->batch_size);
    stats_count("rows", found->median.rows);
    record_phase(found, "prefill", &found->median.prefill);
    record_phase(found, "decode", &found->median.decode);
    stats_number("rows_per_second", rows_per_second(&found->median));
    stats_number("load_seconds", found->load_seconds);
    stats_count("peak_bytes", found->peak_bytes);
    stats_count("weight_bytes", info->weight_bytes);
    stats_count("cache_bytes", found->state->cache_peak);
    if (found->limits.f32_flops > 0) {
        stats_number("read_bytes_per_second", found->limits.read_bytes_per_second);
        stats_number("f32_flops", found->limits.f32_flops);
        stats_number("bf16_flops", found->limits.bf16_flops);
        stats_number("int8_ops", found->limits.int8_ops);
    }
    if (found->state->profile_count) record_profile(found);
}

static void describe_phase(const figures *found, const char *name, const phase *part, buffer *out) {
    if (!part->tokens) return;
    phase_rates rates = rates_of(found, part);
    buffer_printf(out, "%-9s%zu token%s in %.3f s: %.1f tokens/s", name, part->tokens,
                  plural(part->tokens), part->seconds, rates.tokens_per_second);
    if (isfinite(rates.share_of_f32_peak))
        buffer_printf(out, ", %.0f%% of the f32 peak, %.0f%% of the read bandwidth",
                      100 * rates.share_of_f32_peak, 100 * rates.share_of_bandwidth);
    buffer_append_byte(out, '\n');
}

static void describe_memory(const figures *found, buffer *out) {
    buffer_append_string(out, "memory   ");
    append_bytes(out, (double)found->peak_bytes);
    buffer_append_string(out, " at the peak; weights ");
    append_bytes(out, (double)found->run->info->weight_bytes);
    buffer_append_string(out, ", cache ");
    append_bytes(out, (double)found->state->cache_peak);
    buffer_append_byte(out, '\n');
}

static void describe_profile(const figures *found, buffer *out) {
    const lq_op_time *ops = found->state->profile;
    double total = 0;
    for (size_t i = 0; i < found->state->profile_count; i++) total += ops[i].seconds;
    for (size_t i = 0; i < found->state->profile_count; i++)
        buffer_printf(out, "%-9s%-20s%10.2f ms %5.1f%%\n", i ? "" : "profile", ops[i].op,
                      1e3 * ops[i].seconds / (double)found->runs, 100 * ops[i].seconds / total);
    const lq_scheduler_state *state = found->state;
    if (!state->narrowest_op) return;
    double steps = (double)state->steps;
    buffer_printf(out,
                  "a step   %.3f ms are serial (%.2f%%); %.0f barriers\n"
                  "tasks    %zu in the narrowest loop, of %s; at least %zu in each matmul\n",
                  1e3 * state->serial_seconds / steps,
                  100 * state->serial_seconds / state->step_seconds,
                  (double)state->barriers / steps, state->narrowest_loop, state->narrowest_op,
                  state->narrowest_matmul);
}

static void describe(const figures *found, buffer *out) {
    const lq_model_info *info = found->run->info;
    const lq_limits *limits = &found->limits;
    buffer_printf(out, "model    %s, %s, %s kernels, %zu thread%s\n", info->architecture,
                  precision_names[info->precision], info->kernels, found->state->threads,
                  plural(found->state->threads));
    buffer_printf(out, "load     %.3f s\n", found->load_seconds);
    describe_phase(found, "prefill", &found->median.prefill, out);
    describe_phase(found, "decode", &found->median.decode, out);
    buffer_printf(out, "rows     %zu, in batches of %zu: %.2f rows/s\n", found->median.rows,
                  found->run->batch_size, rows_per_second(&found->median));
    describe_memory(found, out);
    if (limits->f32_flops > 0)
        buffer_printf(out, "limits   %.1f GB/s; f32 %.0f, bf16 %.0f, int8 %.0f billion ops/s\n",
                      limits->read_bytes_per_second / 1e9, limits->f32_flops / 1e9,
                      limits->bf16_flops / 1e9, limits->int8_ops / 1e9);
    describe_profile(found, out);
}

lq_status figures_write(const figures *found, lq_error *error) {
    record(found);
    TRY(buffer_status(stats_object(), error));
    buffer out = {0};
    if (output_settings.json) {
        buffer_append(&out, buffer_span(stats_object()));
        buffer_append_string(&out, "}\n");
    } else {
        describe(found, &out);
    }
    return output_and_free(&out, error);
}
