#include "bulk/feeder.h"

#include "bulk/digest.h"

#include "base/size.h"

#include <pthread.h>

enum { WINDOW_BYTES = 4 << 20, SKIPPED_AT_ONCE = 4096 };

static lq_status read_batch(feeder *feed, size_t most, size_t repeat, lq_error *error) {
    size_t count = 0;
    int before = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, &before);
    lq_status status =
        lq_rows_read(feed->rows, max_size(most / repeat, 1), &feed->batch, &count, error);
    pthread_setcancelstate(before, NULL);
    TRY(status);
    feed->batch_items = count * repeat;
    feed->batch_given = 0;
    feed->progress_before = feed->progress_after;
    feed->progress_after = lq_rows_get_info(feed->rows)->progress;
    return LQ_OK;
}

static lq_status start_row(feeder *feed, const lq_row *row, lq_error *error) {
    const row_task *task = feed->task;
    feed->row = *row;
    feed->kept = lq_rows_kept(feed->rows, row);
    feed->attachment.size = 0;
    if (!task->attach) return LQ_OK;
    lq_status status = task->attach(task->context, row, &feed->attachment, error);
    if (status == LQ_OK) return buffer_status(&feed->attachment, error);
    if (status != LQ_ERROR_INPUT) return status;
    feed->row_error = *error;
    feed->row = (lq_row){
        .line = row->line, .json = row->json, .error = row->error ? row->error : &feed->row_error};
    return LQ_OK;
}

static lq_status cut_window(feeder *feed, size_t most, window *rows, lq_error *error) {
    size_t repeat = max_size(feed->task->repeat, 1);
    rows->first = feed->given;
    rows->count = rows->rows.size = 0;
    if (feed->batch_given == feed->batch_items) TRY(read_batch(feed, most, repeat, error));
    while (feed->batch_given < feed->batch_items && rows->count < most &&
           rows->rows.size < WINDOW_BYTES) {
        if (feed->batch_given % repeat == 0)
            TRY(start_row(feed, &feed->batch[feed->batch_given / repeat], error));
        span bytes =
            window_append_row(rows, &feed->row, feed->kept, buffer_span(&feed->attachment));
        TRY(buffer_status(&rows->rows, error));
        if (feed->hashes) digest_add(&feed->mark.hash, bytes);
        feed->batch_given++;
        feed->given++;
    }
    double share = (double)feed->batch_given / (double)max_size(feed->batch_items, 1);
    feed->mark.progress =
        feed->progress_before + share * (feed->progress_after - feed->progress_before);
    return LQ_OK;
}

lq_status feeder_fill(feeder *feed, size_t most, marked_window *next, lq_error *error) {
    if (feed->ahead_given < feed->ahead.count) {
        buffer_free(&next->rows.rows);
        *next = feed->ahead.items[feed->ahead_given++];
        return LQ_OK;
    }
    TRY(cut_window(feed, most, &next->rows, error));
    next->mark = feed->mark;
    return LQ_OK;
}

lq_status feeder_skip(feeder *feed, size_t count, lq_error *error) {
    window rows = {.count = 1};
    lq_status status = LQ_OK;
    for (; status == LQ_OK && count && rows.count; count -= rows.count)
        status = cut_window(feed, min_size(count, SKIPPED_AT_ONCE), &rows, error);
    buffer_free(&rows.rows);
    return status;
}

lq_status feeder_look_ahead(feeder *feed, size_t count, size_t most, lq_error *error) {
    while (count) {
        window rows = {0};
        lq_status status = cut_window(feed, min_size(count, most), &rows, error);
        if (status == LQ_OK && rows.count &&
            !array_push(&feed->ahead, (marked_window){.rows = rows, .mark = feed->mark}))
            status = fail_memory(error);
        if (status != LQ_OK || !rows.count) {
            buffer_free(&rows.rows);
            return status;
        }
        count -= rows.count;
    }
    return LQ_OK;
}

void feeder_drop_ahead(feeder *feed) {
    for (size_t i = feed->ahead_given; i < feed->ahead.count; i++)
        buffer_free(&feed->ahead.items[i].rows.rows);
    feed->ahead.count = feed->ahead_given = 0;
}

void feeder_free(feeder *feed) {
    feeder_drop_ahead(feed);
    array_free(&feed->ahead);
    buffer_free(&feed->attachment);
}
