#include "server/batcher.h"

#include "base/machine.h"
#include "base/size.h"
#include "server/job.h"
#include "server/readers.h"
#include "server/rota.h"

#include <pthread.h>
#include <sys/eventfd.h>

struct job_handle {
    reader_task reading; /* first, so that it leads to the handle */
    route kind;
    buffer body; /* until it has been read */
    job_handle *next;
    api_job job;
    size_t unsent;

    /* Under the lock. The thread that is the last to finish with the handle frees it. */
    job_output output;
    bool has_output;
    bool released;
};

struct batcher {
    const catalog *models;
    rota turns;
    size_t max_queue;
    int wake;
    readers *readers;
    pthread_t thread;
    bool started;
    job_handle *active; /* oldest first */
    batch_metrics totals;

    pthread_mutex_t lock; /* of the rest */
    pthread_cond_t arrival;
    job_handle *submitted;
    size_t requests;
    batch_metrics published;
    lq_error fault; /* only the batcher's thread writes it */
    bool closing;
};

static void append_handles(job_handle **list, job_handle *added) {
    while (*list) list = &(*list)->next;
    *list = added;
}

static void free_handle(job_handle *handle) {
    buffer_free(&handle->output.bytes);
    free(handle);
}

/* Moves the job's output to where the other thread collects it, and says whether there was any. */
static bool move_output(job_handle *each) {
    api_job *job = &each->job;
    job_output *output = &each->output;
    bool fresh = job->output.size || job->status != output->status || job->done;
    if (output->bytes.data) {
        buffer_append(&output->bytes, buffer_span(&job->output));
        output->bytes.failed |= job->output.failed;
        job->output.size = 0;
    } else {
        output->bytes = job->output;
        job->output = (buffer){0};
    }
    output->status = job->status;
    output->streams = job->request.stream && job->status == 200;
    output->done = job->done;
    each->unsent = output->bytes.size;
    each->has_output |= fresh;
    return fresh;
}

/* Under the lock. */
static void retire(batcher *self, job_handle *handle) {
    self->requests -= route_runs_model(handle->kind);
    api_job_free(&handle->job);
    if (handle->released) free_handle(handle);
}

/* On a reader's thread. A request that is refused, or that needs no model, ends here. */
static void read_body(void *context, reader_task *task) {
    batcher *self = context;
    job_handle *handle = (job_handle *)task;
    pthread_mutex_lock(&self->lock);
    bool wanted = !handle->released;
    pthread_mutex_unlock(&self->lock);
    if (wanted)
        api_job_read(&handle->job, self->models, handle->kind, buffer_span(&handle->body),
                     job_stamp_draw());
    buffer_free(&handle->body);

    pthread_mutex_lock(&self->lock);
    bool ends = handle->released || handle->job.done;
    if (ends) {
        move_output(handle);
        retire(self, handle);
    } else {
        append_handles(&self->submitted, handle);
        pthread_cond_signal(&self->arrival);
    }
    pthread_mutex_unlock(&self->lock);
    if (ends) eventfd_write(self->wake, 1);
}

/* Publishes new output and metrics, and drops the jobs that are done or released. */
static void publish(batcher *self) {
    bool fresh = false;
    pthread_mutex_lock(&self->lock);
    for (job_handle **link = &self->active, *each; (each = *link);) {
        if (!each->released) fresh |= move_output(each);
        if (!each->released && !each->job.done) {
            link = &each->next;
            continue;
        }
        *link = each->next;
        retire(self, each);
    }
    self->published = self->totals;
    pthread_mutex_unlock(&self->lock);
    if (fresh) eventfd_write(self->wake, 1);
}

static void note_state(batcher *self) {
    self->totals.scheduler = rota_state(&self->turns);
}

/* Takes the submitted jobs, and sleeps while there are none. False once it is time to end. */
static bool admit(batcher *self) {
    if (!self->active) note_state(self);
    pthread_mutex_lock(&self->lock);
    self->published = self->totals;
    while (!self->active && !self->submitted && !self->closing)
        pthread_cond_wait(&self->arrival, &self->lock);
    append_handles(&self->active, self->submitted);
    self->submitted = NULL;
    pthread_mutex_unlock(&self->lock);
    return self->active != NULL;
}

static void note_fault(batcher *self, const lq_error *fault) {
    pthread_mutex_lock(&self->lock);
    self->fault = *fault;
    pthread_mutex_unlock(&self->lock);
}

static rota_entry *turn_of(batcher *self, const job_handle *handle) {
    const service *served = handle->job.request.served;
    return &self->turns.entries[(served->base ? served->base : served) - self->models->items];
}

/* A failure is in the results of the jobs that it hit. Only a device's outlasts the step. */
static void step(batcher *self) {
    for (job_handle *each = self->active; each; each = each->next) turn_of(self, each)->busy = true;
    rota_entry *turn = rota_choose(&self->turns);
    double begun = machine_seconds();
    lq_error error;
    if (lq_scheduler_step(turn->scheduler, &error) == LQ_ERROR_DEVICE) note_fault(self, &error);
    double seconds = machine_seconds() - begun;
    turn->seconds += seconds;
    self->totals.busy_seconds += seconds;
    self->totals.steps++;
    for (job_handle *each = self->active; each; each = each->next)
        if (turn_of(self, each) == turn) api_job_report(&each->job, each->unsent, &self->totals);
    note_state(self);
}

static void *run(void *context) {
    batcher *self = context;
    while (admit(self)) {
        for (job_handle *each = self->active; each; each = each->next) {
            const rota_entry *turn = turn_of(self, each);
            if (self->fault.status != LQ_OK)
                api_job_fail(&each->job, &self->fault);
            else
                api_job_feed(&each->job, turn->scheduler, turn->batch_size);
        }
        publish(self);
        if (self->active) step(self);
        publish(self);
    }
    return NULL;
}

static lq_status start(batcher *self, const lq_scheduler_options *options, lq_error *error) {
    TRY(rota_open(&self->turns, self->models, *options, error));
    note_state(self);
    self->published = self->totals;
    TRY(readers_open(self, &self->readers, error));
    int failure = pthread_create(&self->thread, NULL, run, self);
    self->started = !failure;
    if (self->started) return LQ_OK;
    return fail(error, LQ_ERROR_MEMORY, "can't start a thread: %s", strerror(failure));
}

lq_status batcher_open(const catalog *models, lq_scheduler_options options, size_t max_queue,
                       int wake, batcher **opened, lq_error *error) {
    *opened = NULL;
    batcher *self = malloc(sizeof *self);
    if (!self) return fail_memory(error);
    *self = (batcher){.models = models,
                      .max_queue = max_queue,
                      .wake = wake,
                      .lock = PTHREAD_MUTEX_INITIALIZER,
                      .arrival = PTHREAD_COND_INITIALIZER};
    lq_status status = start(self, &options, error);
    if (status == LQ_OK)
        *opened = self;
    else
        batcher_close(self);
    return status;
}

void batcher_close(batcher *self) {
    if (!self) return;
    readers_close(self->readers);
    pthread_mutex_lock(&self->lock);
    self->closing = true;
    pthread_cond_signal(&self->arrival);
    pthread_mutex_unlock(&self->lock);
    if (self->started) pthread_join(self->thread, NULL);
    rota_close(&self->turns);
    free(self);
}

batch_metrics batcher_get_metrics(batcher *self) {
    pthread_mutex_lock(&self->lock);
    batch_metrics copy = self->published;
    copy.requests = self->requests;
    pthread_mutex_unlock(&self->lock);
    return copy;
}

lq_status batcher_check_device(batcher *self, lq_error *error) {
    pthread_mutex_lock(&self->lock);
    lq_status status = self->fault.status;
    if (status != LQ_OK) *error = self->fault;
    pthread_mutex_unlock(&self->lock);
    return status;
}

bool batcher_has_room(batcher *self) {
    batch_metrics now = batcher_get_metrics(self);
    // While rows wait, the batch is as large as it can be, perhaps because the cache is full.
    size_t places =
        now.scheduler.waiting ? max_size(now.scheduler.running, 1) : now.scheduler.batch_size;
    return now.requests < places + self->max_queue;
}

lq_status batcher_submit(batcher *self, route kind, buffer *body, job_handle **handle,
                         lq_error *error) {
    job_handle *made = *handle = malloc(sizeof *made);
    if (!made) return fail_memory(error);
    *made = (job_handle){
        .reading.run = read_body, .kind = kind, .body = *body, .job.admitted = machine_seconds()};
    *body = (buffer){0};
    pthread_mutex_lock(&self->lock);
    self->requests += route_runs_model(kind);
    pthread_mutex_unlock(&self->lock);
    readers_add(self->readers, &made->reading, made->body.size);
    return LQ_OK;
}

void batcher_release(batcher *self, job_handle *handle) {
    if (!handle) return;
    pthread_mutex_lock(&self->lock);
    handle->released = true;
    bool last = handle->output.done;
    pthread_mutex_unlock(&self->lock);
    if (last) free_handle(handle);
}

bool batcher_has_output(batcher *self, const job_handle *handle) {
    pthread_mutex_lock(&self->lock);
    bool fresh = handle->has_output;
    pthread_mutex_unlock(&self->lock);
    return fresh;
}

void batcher_collect(batcher *self, job_handle *handle, job_output *output) {
    buffer_free(&output->bytes);
    pthread_mutex_lock(&self->lock);
    *output = handle->output;
    handle->output.bytes = (buffer){0};
    handle->has_output = false;
    pthread_mutex_unlock(&self->lock);
}
