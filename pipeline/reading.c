#include "pipeline/reading.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "pipeline/placing.h"
#include "pipeline/scout.h"
#include "pipeline/shards.h"
#include "queues/block_queue.h"
#include "src/core/cpu.h"
#include "src/core/error.h"
#include "src/core/sync.h"

/* A numbered block on its way to the queue. */
typedef struct job {
    usp_parcel *parcel;
    uint64_t number;
} job;

typedef struct worker {
    usp_reading *reading;
    usp_parcel_pool *pool;
    usp_splitter splitter;
    usp_word_table counts;
    usp_plain_file file;
    usp_chunk chunk;
    /* It has reserved room in the queue. Which number that room is for is settled at the claim. */
    bool has_room;

    /* Under the lock, while it is idle. */
    struct worker *next_idle;
    pthread_cond_t wake;
    bool idle;
    job gift; /* a block that another worker has cut into this one's chunk */
} worker;

struct usp_reading {
    const usp_corpus *corpus;
    usp_block_queue *queue;
    usp_cancel *cancel;
    usp_place start;
    usp_cutter *cutters[USP_LANES]; /* each used by the worker that made its lane busy */

    pthread_mutex_t lock; /* guards the next six */
    usp_order order;
    usp_scout scout;
    uint64_t claimed;
    unsigned busy;
    bool over;
    worker *idle;

    usp_place place; /* of the consumer */
    /* The last worker, if it has no thread but is the consumer, at times when that would only wait.
     * Its parcels are its own, so that their memory stays in one core's cache. */
    worker *guest;
    usp_parcel_pool guest_pool;
    int worker_count;
    worker workers[];
};

static worker *wake_one(usp_reading *reading)
{
    worker *other = reading->idle;
    if (other) {
        reading->idle = other->next_idle;
        other->idle = false;
        pthread_cond_signal(&other->wake);
    }
    return other;
}

static void end_claims(usp_reading *reading)
{
    reading->over = true;
    while (wake_one(reading))
        ;
}

static void stop(void *context, const usp_error *cause)
{
    usp_reading *reading = context;
    usp_block_queue_cancel(reading->queue, cause);
    usp_cancel_set(reading->cancel);
    pthread_mutex_lock(&reading->lock);
    end_claims(reading);
    pthread_mutex_unlock(&reading->lock);
}

/* The next task, and the order after it, without claiming it. */
static usp_task look_ahead(const usp_reading *reading, usp_order *after)
{
    *after = reading->order;
    usp_task task = usp_order_next(after, reading->corpus, reading->busy);
    if (usp_scout_is_at(&reading->scout, &task))
        task.kind = USP_TASK_WAIT;
    return task;
}

static void close_block(usp_reading *reading, const usp_parcel *parcel)
{
    int lane = parcel->task.lane;
    reading->busy &= ~(1U << lane);
    reading->order.lanes[lane].open = !parcel->ends_file;
    if (parcel->error.status != USP_OK)
        end_claims(reading);
}

typedef enum duty {
    DUTY_NONE,    /* all is claimed */
    DUTY_TASK,    /* the task, under the job's number */
    DUTY_SCOUT,   /* the scout's task */
    DUTY_GIFT,    /* the job, which is cut */
    DUTY_SCOUTED, /* the job, which is finished */
} duty;

static duty take_task(usp_reading *reading, const usp_task *task, job *out)
{
    out->number = reading->claimed++;
    if (task->kind == USP_TASK_STREAM) {
        reading->busy |= 1U << task->lane;
        out->parcel = usp_scout_hand_over(&reading->scout, task, &reading->cutters[task->lane]);
        if (out->parcel)
            close_block(reading, out->parcel);
    }
    usp_order after;
    if (task->kind == USP_TASK_DONE)
        end_claims(reading);
    else if (reading->idle && look_ahead(reading, &after).kind != USP_TASK_WAIT)
        wake_one(reading);
    return out->parcel ? DUTY_SCOUTED : DUTY_TASK;
}

/* Waits for something to do. */
static duty claim(worker *self, usp_task *task, job *out)
{
    usp_reading *reading = self->reading;
    duty found = DUTY_NONE;
    pthread_mutex_lock(&reading->lock);
    while (!found && !self->gift.parcel && !reading->over) {
        usp_order after;
        *task = look_ahead(reading, &after);
        if (task->kind != USP_TASK_WAIT) {
            reading->order = after;
            found = take_task(reading, task, out);
        } else if (usp_scout_set_out(&reading->scout, &reading->order, reading->corpus)) {
            *task = reading->scout.task;
            found = DUTY_SCOUT;
        } else {
            self->idle = true;
            self->next_idle = reading->idle;
            reading->idle = self;
        }
        while (self->idle)
            pthread_cond_wait(&self->wake, &reading->lock);
    }
    if (self->gift.parcel) {
        *out = self->gift;
        self->gift.parcel = NULL;
        found = DUTY_GIFT;
    }
    pthread_mutex_unlock(&reading->lock);
    self->has_room = found == DUTY_SCOUT;
    return found;
}

static usp_status open_lane(usp_reading *reading, const usp_task *task, usp_cutter **cutter,
                            usp_error *err)
{
    const usp_recipe *recipe = reading->corpus->recipe;
    const usp_input *input = &reading->corpus->inputs[task->file];
    const usp_lane_place fresh = { .cursor.header_left = (uint64_t)recipe->options.skip_header };
    const usp_lane_place *from = task->block ? &reading->start.lanes[task->lane] : &fresh;
    usp_source_spec spec = { .name = input->path,
                             .size = input->size,
                             .encoding = recipe->conversion,
                             .cancel = reading->cancel };
    usp_status st = usp_corpus_open_file(reading->corpus, task->file, &spec.fd, err);
    if (st != USP_OK)
        return st;
    st = usp_cutter_open(&recipe->rules, &spec, &from->cursor, from->point, cutter, err);
    if (st == USP_OK)
        usp_cutter_set_flat(*cutter, usp_input_flat(input));
    return st;
}

static usp_status cut_stream(worker *self, usp_cutter **cutter, usp_parcel *parcel)
{
    usp_reading *reading = self->reading;
    const usp_recipe *recipe = reading->corpus->recipe;
    const usp_task *task = &parcel->task;
    usp_status st = *cutter ? USP_OK : open_lane(reading, task, cutter, &parcel->error);
    if (st != USP_OK)
        return st;

    /* Only shuffling and checkpoints depend on where blocks end. */
    const usp_input *input = &reading->corpus->inputs[task->file];
    bool flows =
        input->size == USP_SIZE_OF_PIPE && !recipe->options.shuffle && !usp_input_flat(input);
    uint64_t limit = flows ? USP_CUT_AVAILABLE : (task->block + 1) * recipe->rules.block_size;
    st = usp_cutter_next(*cutter, limit, &self->chunk, &parcel->error);
    parcel->after = (usp_lane_place){ .cursor = *usp_cutter_cursor(*cutter),
                                      .point = usp_point_ref(usp_cutter_point(*cutter)),
                                      .consumed = usp_cutter_consumed(*cutter) };
    parcel->ends_file = st == USP_END;
    if (st == USP_EDATA && input->size_now > input->size)
        return usp_fail(&parcel->error, st,
                        "%s; this job reads only the %" PRId64
                        " bytes that the file had at first, so start it again without the "
                        "checkpoint to read them all",
                        parcel->error.message, input->size);
    if (!parcel->ends_file)
        return st;
    usp_cutter_free(*cutter);
    *cutter = NULL;
    return USP_OK;
}

static usp_status cut_plain(worker *self, usp_parcel *parcel)
{
    const usp_corpus *corpus = self->reading->corpus;
    /* Opening checks the file, so each epoch does it anew. */
    if (parcel->task.block == 0)
        usp_corpus_leave(&self->file);
    usp_status st = usp_corpus_enter(corpus, parcel->task.file, &self->file, &parcel->error);
    if (st != USP_OK)
        return st;
    st = usp_cut_block(&corpus->recipe->rules, &self->file, parcel->task.block, &self->chunk,
                       &parcel->error);
    if (corpus->recipe->options.shards > 1) /* a rank may run more shards than it may open files */
        usp_corpus_leave(&self->file);
    return st;
}

/* Frees the lane. Decoding is the serial part, so if a worker is idle it gets the block, and this
 * one goes on decoding, in the other's room, with its cache warm. Returns whether it did that. */
static bool leave_lane(worker *self, job cut)
{
    usp_reading *reading = self->reading;
    pthread_mutex_lock(&reading->lock);
    close_block(reading, cut.parcel);
    worker *other = wake_one(reading);
    if (other) {
        usp_chunk spare = other->chunk;
        other->chunk = self->chunk;
        other->gift = cut;
        self->chunk = spare;
        self->has_room = true;
    }
    pthread_mutex_unlock(&reading->lock);
    return other != NULL;
}

static void split(worker *self, usp_parcel *parcel)
{
    usp_reading *reading = self->reading;
    if (parcel->task.foreign)
        usp_pass_chunk(&self->splitter, &self->chunk, &parcel->records);
    else if (parcel->task.kind != USP_TASK_EPOCH_END &&
             usp_split_chunk(&self->splitter, &self->chunk,
                             usp_corpus_by_offset(reading->corpus, parcel->task.file),
                             &parcel->records, NULL) != USP_OK) {
        usp_records_reset(&parcel->records);
        usp_error_set(&parcel->error, USP_ENOMEM, "%s: out of memory",
                      reading->corpus->inputs[parcel->task.file].path);
    }
    usp_chunk_reset(&self->chunk);
}

static void scout_ahead(worker *self, usp_parcel *parcel)
{
    usp_reading *reading = self->reading;
    parcel->error.status = cut_stream(self, &reading->scout.cutter, parcel);
    split(self, parcel);
    const usp_records *made = &parcel->records;
    size_t bytes = made->steps.size + made->records.size + made->offsets.size;
    size_t blocks = bytes / reading->corpus->recipe->rules.block_size;
    pthread_mutex_lock(&reading->lock);
    usp_scout_keep(&reading->scout, parcel, blocks);
    pthread_mutex_unlock(&reading->lock);
}

static usp_status step(void *context, usp_error *err)
{
    worker *self = context;
    usp_reading *reading = self->reading;
    usp_task task;
    job cut = { 0 };
    if (!self->has_room &&
        usp_block_queue_reserve(reading->queue, USP_FOREVER, &cut.number, NULL) != USP_OK)
        return USP_END;
    duty found = claim(self, &task, &cut);
    if (found == DUTY_NONE)
        return USP_END;
    if (found == DUTY_TASK && task.kind == USP_TASK_DONE) {
        usp_block_queue_fail(reading->queue, cut.number, &(usp_error){ USP_END, "end of input" });
        return USP_END;
    }

    if (!cut.parcel) {
        cut.parcel = usp_parcel_get(self->pool);
        if (!cut.parcel)
            return usp_no_memory(err);
        cut.parcel->task = task;
        if (found == DUTY_SCOUT) {
            scout_ahead(self, cut.parcel);
            return USP_OK;
        }
        if (task.kind == USP_TASK_PLAIN)
            cut.parcel->error.status = cut_plain(self, cut.parcel);
        if (task.kind == USP_TASK_STREAM) {
            cut.parcel->error.status = cut_stream(self, &reading->cutters[task.lane], cut.parcel);
            if (leave_lane(self, cut))
                return USP_OK;
        }
    }
    if (found != DUTY_SCOUTED)
        split(self, cut.parcel);
    return usp_block_queue_put(reading->queue, cut.number, cut.parcel, err);
}

/* Each worker keeps a file open. They get half of what the lanes and checkpoints leave. */
static size_t most_workers(void)
{
    enum { RESERVED_FILES = 16 };
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) != 0)
        return SIZE_MAX;
    return files.rlim_cur < RESERVED_FILES + 2 ? 1 : (size_t)(files.rlim_cur - RESERVED_FILES) / 2;
}

size_t usp_reading_threads(const usp_options *options)
{
    enum { MOST = 8 }; /* more would outrun the one thread that assembles batches */
    enum { MOST_A_CORE = 4 };
    int cores = usp_cpu_count();
    size_t wanted = (size_t)(options->threads ? options->threads : cores < MOST ? cores : MOST);
    /* A few to a core overlap their waits for a disk. More only push blocks out of the cache. */
    size_t useful = MOST_A_CORE * (size_t)cores, most = most_workers();
    most = useful < most ? useful : most;
    return ((wanted < most ? wanted : most) - 1) / usp_rank_shards(options) + 1;
}

/* Plain bytes are about as much work for the consumer as for a reader, so it counts as one. */
static bool consumer_reads(const usp_corpus *corpus)
{
    const usp_options *options = &corpus->recipe->options;
    return !options->threads && options->tokens == USP_TOKENS_BYTES && !corpus->other_count;
}

usp_status usp_reading_new(const usp_corpus *corpus, const usp_place *start, usp_parcel_pool *pool,
                           usp_reading **out, usp_error *err)
{
    size_t threads = usp_reading_threads(&corpus->recipe->options);
    usp_reading *reading = calloc(1, sizeof *reading + threads * sizeof(worker));
    *out = NULL;
    if (!reading)
        return usp_no_memory(err);
    pthread_mutex_init(&reading->lock, NULL);
    reading->corpus = corpus;
    usp_parcel_pool_init(&reading->guest_pool);
    if (threads > 1 && consumer_reads(corpus))
        reading->guest = &reading->workers[threads - 1];
    reading->order = start->order;
    usp_place_copy(&reading->start, start);
    usp_place_copy(&reading->place, start);

    usp_status st = usp_block_queue_new(2 * threads + 4, usp_parcel_release, &reading->queue, err);
    if (st == USP_OK)
        st = usp_cancel_new(corpus->pipe != NULL, &reading->cancel, err);
    for (size_t i = 0; st == USP_OK && i < threads; i++) {
        worker *self = &reading->workers[reading->worker_count++];
        self->reading = reading;
        self->pool = self == reading->guest ? &reading->guest_pool : pool;
        usp_cond_init(&self->wake);
        st = usp_recipe_splitter(corpus->recipe, &self->splitter, err);
        self->splitter.tokenizer.counts = corpus->recipe->counting ? &self->counts : NULL;
    }
    if (st == USP_OK)
        *out = reading;
    else
        usp_reading_free(reading);
    return st;
}

void usp_reading_free(usp_reading *reading)
{
    if (!reading)
        return;
    for (worker *self = reading->workers; self < reading->workers + reading->worker_count; self++) {
        usp_splitter_clear(&self->splitter);
        usp_word_table_clear(&self->counts);
        usp_corpus_leave(&self->file);
        usp_chunk_clear(&self->chunk);
        pthread_cond_destroy(&self->wake);
    }
    for (int i = 0; i < USP_LANES; i++)
        usp_cutter_free(reading->cutters[i]);
    usp_scout_clear(&reading->scout);
    usp_block_queue_free(reading->queue);
    usp_parcel_pool_clear(&reading->guest_pool);
    usp_cancel_free(reading->cancel);
    usp_place_clear(&reading->start);
    usp_place_clear(&reading->place);
    pthread_mutex_destroy(&reading->lock);
    free(reading);
}

usp_status usp_reading_start(usp_reading *reading, usp_coordinator *coordinator, usp_error *err)
{
    usp_status st = usp_coordinator_on_stop(coordinator, stop, reading, err);
    for (int i = 0; st == USP_OK && i < reading->worker_count - (reading->guest != NULL); i++)
        st = usp_coordinator_start(coordinator, step, &reading->workers[i], err);
    return st;
}

static usp_status take(usp_reading *reading, int64_t timeout_ms, void **item, usp_error *err)
{
    uint64_t number;
    while (reading->guest && timeout_ms) {
        usp_status st = usp_block_queue_take(reading->queue, 0, item, NULL);
        if (st == USP_OK)
            return st;
        if (st != USP_ETIMEOUT ||
            usp_block_queue_reserve(reading->queue, 0, &number, NULL) != USP_OK)
            break;
        reading->guest->has_room = true;
        st = step(reading->guest, err);
        if (st == USP_END)
            break;
        if (st != USP_OK)
            return st;
    }
    return usp_block_queue_take(reading->queue, timeout_ms, item, err);
}

usp_status usp_reading_next(usp_reading *reading, int64_t timeout_ms, usp_parcel **out,
                            usp_error *err)
{
    void *item = NULL;
    usp_status st = take(reading, timeout_ms, &item, err);
    usp_parcel *parcel = *out = item;
    if (st != USP_OK)
        return st;
    usp_place_parcel(&reading->place, reading->corpus, parcel);
    return USP_OK;
}

bool usp_reading_counts(usp_reading *reading, const usp_word_table **counts)
{
    usp_word_table *sum = &reading->workers[0].counts;
    *counts = sum;
    for (int i = 1; i < reading->worker_count; i++) {
        usp_word_table *part = &reading->workers[i].counts;
        for (int32_t id = 0; id < part->size; id++) {
            usp_string word = usp_word_text(part, id);
            if (usp_word_table_add(sum, word.data, word.size, usp_word_at(part, id)->count) < 0)
                return false;
        }
        usp_word_table_clear(part);
    }
    return true;
}
