/* From TFRecord files to a trained recurrent model:
 *
 *     files -> reader op -> SequenceExample -> saver, with context -> GRU
 *
 * It first writes the files. Each record has random tokens, targets that repeat them `delay` steps
 * later, and that delay as its context. So a model gets them right only if it is given each row's
 * own context, and its state is carried from one batch to the next.
 *
 *     cc sequence_example.c $(pkg-config --cflags --libs unspool-graph)
 *     ./a.out
 */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <unspool/input_ops.h>
#include <unspool/nn.h>
#include <unspool/optimizers.h>
#include <unspool/parsing.h>
#include <unspool/runner.h>

enum { FILES = 4, RECORDS = 500, LONGEST = 40, VOCAB = 4, DELAYS = 3 };
enum { BATCH = 16, UNROLL = 8, EMBEDDING = 16, HIDDEN = 32, GATES = 3 * HIDDEN };

#define PASS_MARK 0.98 /* guessing gets 1 / VOCAB */

static int64_t random_below(uint32_t bound)
{
    static uint64_t seed = 1;
    seed = seed * 6364136223846793005U + 1442695040888963407U;
    return (int64_t)((seed >> 32) * bound >> 32);
}

/* ---- The files ---- */

typedef struct corpus {
    char paths[FILES][1100];
    long long targets; /* in all of the files */
} corpus;

static usp_status write_record(usp_tfrecord_writer *writer, corpus *c, usp_error *err)
{
    int64_t tokens[LONGEST], targets[LONGEST];
    int64_t steps = 1 + random_below(LONGEST), delay = random_below(DELAYS);
    for (int64_t t = 0; t < steps; t++) {
        tokens[t] = random_below(VOCAB);
        targets[t] = t < delay ? USP_NO_TARGET : tokens[t - delay];
        c->targets += t >= delay;
    }
    usp_feature_data context = { "delay", .values = { USP_INT64, .data = &delay } };
    usp_feature_data lists[] = {
        { "tokens", .values = { USP_INT64, 1, { steps }, .data = tokens } },
        { "targets", .values = { USP_INT64, 1, { steps }, .data = targets } },
    };
    usp_bytes record;
    usp_status st = usp_sequence_example_serialize(&context, 1, lists, 2, &record, err);
    if (st == USP_OK)
        st = usp_tfrecord_writer_add(writer, record.data, record.size, err);
    usp_bytes_free(&record);
    return st;
}

static usp_status write_files(const char *folder, corpus *c, usp_error *err)
{
    usp_status st = USP_OK;
    for (int file = 0; st == USP_OK && file < FILES; file++) {
        usp_tfrecord_writer *writer;
        snprintf(c->paths[file], sizeof c->paths[file], "%s/%d.tfrecord", folder, file);
        st = usp_tfrecord_writer_open(c->paths[file], &writer, err);
        for (int i = 0; st == USP_OK && i < RECORDS; i++)
            st = write_record(writer, c, err);
        if (st == USP_OK)
            st = usp_tfrecord_writer_flush(writer, err);
        usp_tfrecord_writer_free(writer);
    }
    return st;
}

/* ---- The input: one run reads a record, parses it and inserts it ---- */

static usp_status new_saver(usp_saver **saver, usp_error *err)
{
    usp_field sequences[] = { { "tokens", .dtype = USP_INT64 },
                              { "targets", USP_INT32, .fill = &(int32_t){ USP_NO_TARGET } } };
    usp_saver_options options = {
        .size = sizeof options,
        .batch_size = BATCH,
        .num_unroll = UNROLL,
        .capacity = 4 * BATCH,
        .sequences = sequences,
        .sequence_count = 2,
        .context = &(usp_field){ "delay", .dtype = USP_INT64 },
        .context_count = 1,
        .states = &(usp_field){ "h", USP_FLOAT32, 1, .shape = { HIDDEN } },
        .state_count = 1,
    };
    return usp_saver_new(&options, saver, err);
}

/* Returns the queue, and stores the target that fills and closes it. */
static usp_value *name_queue(usp_graph *graph, const corpus *c, usp_value **fill)
{
    usp_string paths[FILES];
    for (int file = 0; file < FILES; file++)
        paths[file] = (usp_string){ c->paths[file], strlen(c->paths[file]) };
    usp_queue_options options = { .size = sizeof options,
                                  .components = &(usp_component){ .dtype = USP_STRING },
                                  .component_count = 1 };
    usp_value *names = usp_graph_queue(graph, &options);
    usp_value *all = usp_constant(graph, &(usp_tensor){ USP_STRING, 1, { FILES }, .data = paths });
    usp_value *add = usp_enqueue_many(names, USP_LIST(all));
    *fill = usp_close_queue(usp_after(USP_LIST(add), names), false);
    return names;
}

static usp_value *insert_record(usp_value *names, usp_saver *saver)
{
    usp_reader_options tfrecord = { .kind = USP_READER_TFRECORD };
    usp_value *key = usp_read(usp_file_reader(names, &tfrecord));

    usp_feature context = { "delay", USP_FIXED_LEN, .dtype = USP_INT64 };
    usp_feature lists[] = { { "tokens", USP_FIXED_LEN_SEQUENCE, .dtype = USP_INT64 },
                            { "targets", USP_FIXED_LEN_SEQUENCE, .dtype = USP_INT64 } };
    usp_parsed delay, steps[2];
    usp_parse_single_sequence_example(usp_output_of(key, 1), key, (usp_features){ &context, 1 },
                                      &delay, (usp_features){ lists, 2 }, steps);
    return usp_insert_sequence(saver, key,
                               USP_LIST(steps[0].values, usp_cast(steps[1].values, USP_INT32)),
                               USP_LIST(delay.values), NULL);
}

typedef struct input {
    usp_session *session;
    usp_value *insert;
} input;

static usp_status insert_one(void *context, size_t thread, usp_error *err)
{
    (void)thread;
    const input *in = context;
    usp_run run = { .targets = USP_LIST(in->insert) };
    return usp_session_run(in->session, &run, USP_FOREVER, NULL, err);
}

/* ---- The model ---- */

enum { TOKEN_TABLE, DELAY_TABLE, WEIGHT_IH, WEIGHT_HH, BIAS_IH, BIAS_HH, WEIGHT, BIAS, WEIGHTS };

typedef struct model {
    usp_value *start, *logits, *targets, *insertion_index, *step;
} model;

static void add_weights(usp_graph *graph, usp_value **weights, usp_value **assigns)
{
    static float numbers[GATES * HIDDEN];
    const usp_shape shapes[WEIGHTS] = {
        USP_SHAPE(VOCAB, EMBEDDING),
        USP_SHAPE(DELAYS, EMBEDDING),
        USP_SHAPE(GATES, EMBEDDING),
        USP_SHAPE(GATES, HIDDEN),
        USP_SHAPE(GATES),
        USP_SHAPE(GATES),
        USP_SHAPE(VOCAB, HIDDEN),
        USP_SHAPE(VOCAB),
    };
    for (int i = 0; i < WEIGHTS; i++) {
        usp_tensor first = { USP_FLOAT32, shapes[i].rank, .data = numbers };
        memcpy(first.shape, shapes[i].sizes, sizeof first.shape);
        for (size_t j = 0; j < usp_tensor_count(&first); j++)
            numbers[j] = (float)(random_below(2001) - 1000) / (i <= DELAY_TABLE ? 1000.F : 5000.F);
        weights[i] = usp_variable(graph, NULL, USP_FLOAT32, shapes[i]);
        assigns[i] = usp_assign(weights[i], usp_constant(graph, &first));
    }
}

static model new_model(usp_graph *graph, usp_saver *saver)
{
    usp_value *w[WEIGHTS], *gradients[WEIGHTS], *starts[WEIGHTS + 1];
    add_weights(graph, w, starts);

    usp_value *batch = usp_saver_batch(graph, saver);
    usp_value *delay = usp_reshape(usp_context_of(batch, "delay"), USP_SHAPE(BATCH, 1));
    usp_value *x = usp_add(usp_gather(w[TOKEN_TABLE], usp_sequences_of(batch, "tokens")),
                           usp_gather(w[DELAY_TABLE], delay));
    usp_rnn_outputs gru =
        usp_gru(&(usp_rnn_inputs){ x, w[WEIGHT_IH], w[WEIGHT_HH], w[BIAS_IH], w[BIAS_HH],
                                   .h = usp_state_of(batch, "h"), .length = usp_length_of(batch) });

    model m = { .insertion_index = usp_insertion_index_of(batch) };
    m.logits = usp_linear(usp_reshape(gru.y, USP_SHAPE(USP_ANY, HIDDEN)), w[WEIGHT], w[BIAS]);
    m.targets = usp_reshape(usp_sequences_of(batch, "targets"), USP_SHAPE(USP_ANY));
    usp_value *loss = usp_softmax_cross_entropy(m.logits, m.targets).sum;
    usp_gradients(loss, (usp_list){ w, WEIGHTS }, gradients);
    usp_value *adam = usp_adam("adam", (usp_list){ w, WEIGHTS }, (usp_list){ gradients, WEIGHTS },
                               usp_scalar(graph, USP_FLOAT32, 0.01), NULL);
    starts[WEIGHTS] = usp_optimizer_reset(adam);
    m.start = usp_group(graph, (usp_list){ starts, WEIGHTS + 1 });
    m.step = usp_group(graph, USP_LIST(adam, usp_save_state(batch, "h", gru.h)));
    return m;
}

/* ---- Training. Each record is seen once, and scored before the model learns from it. ---- */

typedef struct score {
    long long right, count;
} score;

typedef struct scores {
    score by_file[FILES];
    score carried; /* the last file's targets that come first in a batch */
} scores;

enum { LOGITS, TARGETS, INSERTION_INDEX, FETCHES };

static void score_batch(const usp_tensor *results, scores *s)
{
    for (size_t i = 0; i < BATCH * UNROLL; i++) {
        const float *logits = (const float *)results[LOGITS].data + i * VOCAB;
        int32_t target = ((const int32_t *)results[TARGETS].data)[i], best = 0;
        if (target == USP_NO_TARGET)
            continue;
        for (int32_t token = 1; token < VOCAB; token++)
            best = logits[token] > logits[best] ? token : best;
        int64_t file = ((const int64_t *)results[INSERTION_INDEX].data)[i / UNROLL] / RECORDS;
        s->by_file[file].count++;
        s->by_file[file].right += best == target;
        if (file == FILES - 1 && i % UNROLL == 0) {
            s->carried.count++;
            s->carried.right += best == target;
        }
    }
}

static usp_status train(usp_graph *graph, usp_saver *saver, const corpus *c, scores *s,
                        usp_error *err)
{
    usp_value *fill = NULL;
    input in = { .insert = insert_record(name_queue(graph, c, &fill), saver) };
    model m = new_model(graph, saver);
    usp_run start = { .targets = USP_LIST(fill, m.start) };
    usp_run step = { .fetches = USP_LIST(m.logits, m.targets, m.insertion_index),
                     .targets = USP_LIST(m.step) };
    usp_tensor results[FETCHES] = { 0 };

    /* One thread keeps the records in order. At their end it closes the saver, and if it fails, the
     * training run gets its error. */
    usp_coordinator *coordinator = NULL;
    usp_status st = usp_session_new(graph, &in.session, err);
    if (st == USP_OK)
        st = usp_session_run(in.session, &start, USP_FOREVER, NULL, err);
    if (st == USP_OK)
        st = usp_coordinator_new(&coordinator, err);
    if (st == USP_OK)
        st = usp_runner_feed_saver(coordinator, saver, 1, insert_one, &in, err);
    while (st == USP_OK) {
        st = usp_session_run(in.session, &step, USP_FOREVER, results, err);
        if (st == USP_OK)
            score_batch(results, s);
    }

    usp_coordinator_free(coordinator);
    usp_session_free(in.session);
    for (int i = 0; i < FETCHES; i++)
        usp_tensor_free(&results[i]);
    return st == USP_END ? USP_OK : st;
}

static usp_status write_and_train(corpus *c, scores *s, usp_error *err)
{
    char folder[1024];
    const char *temporary = getenv("TMPDIR");
    snprintf(folder, sizeof folder, "%s/unspool-XXXXXX",
             temporary && *temporary ? temporary : "/tmp");
    if (!mkdtemp(folder))
        return usp_error_set(err, USP_EIO, "%s: cannot create: %s", folder, strerror(errno));

    usp_saver *saver = NULL;
    usp_graph *graph = NULL;
    usp_status st = write_files(folder, c, err);
    if (st == USP_OK)
        st = new_saver(&saver, err);
    if (st == USP_OK)
        st = usp_graph_new(&graph, err);
    if (st == USP_OK)
        st = train(graph, saver, c, s, err);
    usp_graph_free(graph);
    usp_saver_free(saver);
    for (int file = 0; file < FILES; file++)
        unlink(c->paths[file]);
    rmdir(folder);
    return st;
}

static double share(score s)
{
    return s.count ? (double)s.right / (double)s.count : 0;
}

int main(void)
{
    static corpus c;
    scores s = { 0 };
    usp_error err;
    if (write_and_train(&c, &s, &err) != USP_OK) {
        fprintf(stderr, "sequence_example: %s\n", err.message);
        return 1;
    }

    long long seen = 0;
    for (int file = 0; file < FILES; file++) {
        printf("file %d: %.1f%% right\n", file, 100 * share(s.by_file[file]));
        seen += s.by_file[file].count;
    }
    printf("on the first step of a batch: %.1f%% right\n", 100 * share(s.carried));
    printf("%lld of %lld targets arrived\n", seen, c.targets);
    bool learnt = share(s.by_file[FILES - 1]) >= PASS_MARK && share(s.carried) >= PASS_MARK;
    printf("the model %s the task\n", learnt ? "learnt" : "DID NOT LEARN");
    return learnt && seen == c.targets ? 0 : 1;
}
