/* The saved states of monitors, of the trainer, and of the linear classifier. */
#include <unspool/linear.h>
#include <unspool/trainer.h>

#include "tests/fuzz/fuzz.h"

static usp_status latest(void *context, int64_t *step, usp_error *err)
{
    (void)err;
    *step = *(int64_t *)context;
    return USP_OK;
}

static usp_status evaluate(void *context, int64_t step, void *data, usp_metrics *out,
                           usp_error *err)
{
    static usp_metric loss = { "loss", 0 };
    (void)context, (void)data, (void)err;
    loss.value = (double)(step % 5);
    *out = (usp_metrics){ &loss, 1 };
    return USP_OK;
}

/* Restores the state unless it is empty, takes four steps, and replaces it. */
static bool watch(usp_bytes *state, int64_t step)
{
    const usp_validation_monitor_options options = { .size = sizeof options,
                                                     .data = &step,
                                                     .every_n = 2,
                                                     .early_stopping = true,
                                                     .early_stopping_rounds = 3 };
    const usp_trainee trainee = {
        .size = sizeof trainee, .context = &step, .latest_checkpoint = latest, .evaluate = evaluate
    };
    usp_monitor *monitor;
    usp_list fetches;
    bool stop;
    must(usp_validation_monitor_new(&options, &monitor, &fuzz_err));
    bool ok = (!state->size ||
               works(usp_monitor_restore(monitor, state->data, state->size, &fuzz_err))) &&
              works(usp_monitor_begin(monitor, &trainee, USP_NO_STEP, &stop, &fuzz_err));
    for (int i = 0; ok && i < 4; i++)
        ok = works(usp_monitor_step_begin(monitor, ++step, &fetches, &fuzz_err)) &&
             works(usp_monitor_step_end(monitor, step, NULL, &stop, &fuzz_err)) &&
             works(usp_monitor_post_step(monitor, step, &stop, &fuzz_err));
    usp_bytes_free(state);
    if (ok) {
        must(usp_monitor_save(monitor, state, &fuzz_err));
        works(usp_monitor_end(monitor, &fuzz_err));
    }
    usp_monitor_free(monitor);
    return ok;
}

static void prepare_monitor(void)
{
    usp_bytes state = { 0 };
    require(watch(&state, 0));
    fuzz_seed_body(0, (usp_string){ state.data, state.size });
    usp_bytes_free(&state);
}

static bool run_monitor(unsigned variant, usp_string body)
{
    usp_bytes state = fuzz_seal("USPMONIT", body);
    bool ok = watch(&state, 4 + variant);
    require(!ok || watch(&state, 8 + variant));
    usp_bytes_free(&state);
    return ok;
}

const fuzz_part fuzz_monitor_state = { prepare_monitor, run_monitor };

bool fuzz_train(const char *folder, unsigned variant, int steps)
{
    const char *path = "train.txt";
    fuzz_write(path, text_of("a b a\nb b a a\na\nb a\na b b\n"));
    usp_train_options options;
    usp_train_options_init(&options, sizeof options);
    options.layers = options.hidden = options.embed = 1;
    if (variant % 2) {
        options.cell = USP_CELL_GRU, options.optimizer = USP_OPTIMIZER_SGD, options.decay = 0.5;
        options.valid = path, options.valid_every = 2, options.patience = 1;
    }
    usp_trainer *trainer;
    if (!works(usp_trainer_open(folder, &path, 1,
                                fuzz_options("batch-size=2 unroll=2 tokens=words epochs=9"),
                                &options, &trainer, &fuzz_err)))
        return false;
    while (steps-- && works(usp_trainer_step(trainer, &fuzz_err)))
        continue;
    works(usp_trainer_finish(trainer, &fuzz_err));
    usp_trainer_free(trainer);
    return true;
}

static const char *const folders[] = { "lstm", "gru" };
static const char *const checkpoints[] = { "lstm/checkpoint", "gru/checkpoint" };
static const char *const vocabs[] = { "lstm/vocab.txt", "gru/vocab.txt" };
static usp_buffer vocab;

static void prepare_trainer(void)
{
    for (unsigned i = 0; i < COUNT(folders); i++) {
        require(fuzz_train(folders[i], i, 2));
        fuzz_seed_file(i, checkpoints[i]);
    }
    vocab = fuzz_read(vocabs[0]);
}

static bool run_trainer(unsigned variant, usp_string input)
{
    fuzz_write(vocabs[variant % 2], view_of(vocab));
    fuzz_write_tensors(checkpoints[variant % 2], input);
    return fuzz_train(folders[variant % 2], variant, 2);
}

const fuzz_part fuzz_trainer_state = { prepare_trainer, run_trainer };

static usp_string words[] = { { "a", 1 }, { "b", 1 } };
static float sizes[] = { 0.5F, -1 };
static const usp_linear_feature features[] = {
    { "word", .values = { .dtype = USP_STRING, .rank = 1, .shape = { 2 }, .data = words } },
    { "size", .values = { .dtype = USP_FLOAT32, .rank = 1, .shape = { 2 }, .data = sizes } },
};
static const usp_linear_batch examples = { 2, features, 2, .labels = (const int32_t[]){ 0, 1 } };

static usp_status next_examples(void *left, usp_linear_batch *out, usp_error *err)
{
    (void)err;
    *out = examples;
    return (*(int *)left)-- > 0 ? USP_OK : USP_END;
}

static bool fit(unsigned pass)
{
    const usp_column columns[] = { usp_sparse_column_with_hash_bucket("word", 2),
                                   usp_real_valued_column("size", 1) };
    const usp_linear_options options = {
        .size = sizeof options, .columns = columns, .column_count = 2, .threads = 1
    };
    const usp_linear_input input = { .size = sizeof input,
                                     .context = &(int){ 2 },
                                     .next = next_examples };
    usp_linear_classifier *classifier;
    int32_t classes[2];
    if (!works(usp_linear_open("linear", &options, &classifier, &fuzz_err)))
        return false;
    works(usp_linear_fit(
        classifier, &input,
        &(usp_linear_fit_options){ .size = sizeof(usp_linear_fit_options), .pass = pass },
        &fuzz_err));
    if (works(usp_linear_predict(classifier, &examples, classes, &fuzz_err)))
        require((classes[0] | classes[1] | 1) == 1);
    usp_linear_free(classifier);
    return true;
}

static void prepare_linear(void)
{
    require(fit(0));
    fuzz_seed_file(0, "linear/linear.safetensors");
}

static bool run_linear(unsigned variant, usp_string input)
{
    fuzz_write_tensors("linear/linear.safetensors", input);
    return fit(variant % 2);
}

const fuzz_part fuzz_linear_state = { prepare_linear, run_linear };
