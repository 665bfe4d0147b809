/* From a directory and options to a trainer that is ready for its next step. A refusal loses no
 * step that was saved, and leaves nothing that stands in the way of the corrected command. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "learn/folder.h"
#include "learn/trainer.h"
#include "src/core/error.h"
#include "src/core/sized.h"

typedef struct opening {
    usp_trainer *trainer;
    const char *const *paths;
    size_t path_count;
    usp_safetensors checkpoint; /* with no header if there is none */
    bool new_vocab;             /* was written for a training that has yet to begin */
} opening;

static bool builds_vocab(const usp_options *stream)
{
    return usp_tokens_have_vocab(stream->tokens) && stream->tokens != USP_TOKENS_BPE &&
           !stream->vocab;
}

static const char *own_vocab(const usp_trainer *trainer)
{
    return usp_model_vocab_path(&trainer->files, trainer->settings.stream.tokens);
}

static usp_status take_options(usp_trainer *trainer, const usp_options *given,
                               const usp_train_options *options, usp_error *err)
{
    usp_options *stream = &trainer->settings.stream;
    usp_train_options *train = &trainer->settings.train;
    usp_options_init(stream, sizeof *stream);
    usp_status st = USP_TAKE_INITIALISED(usp_options, warn_context, given, stream, err);
    stream->targets = true;
    if (st == USP_OK)
        st = usp_train_options_take(options, train, err);
    if (st != USP_OK)
        return st;
    if ((train->valid && !(train->valid = trainer->valid = strdup(train->valid))) ||
        (stream->encoding && !(stream->encoding = trainer->encoding = strdup(stream->encoding))) ||
        (stream->field && !(stream->field = trainer->field = strdup(stream->field))))
        return usp_no_memory(err);

    if (stream->tokens == USP_TOKENS_BPE && !stream->vocab &&
        access(trainer->files.tokenizer, F_OK) == 0)
        stream->vocab = trainer->files.tokenizer;
    bool builds = builds_vocab(stream);
    if (stream->tokens == USP_TOKENS_CUSTOM)
        return usp_fail(err, USP_EINVAL, "a model must know its tokens, so not --tokens custom");
    if (stream->tokens == USP_TOKENS_FLOATS)
        return usp_fail(err, USP_EINVAL, "a language model needs ids, so not --tokens floats");
    if (train->vocab_size && !builds && !usp_tokens_are_ids(stream->tokens))
        return usp_fail(
            err, USP_EINVAL,
            "--vocab-size is for --tokens ints, token files, or chars and words with no --vocab");
    if (builds && train->vocab_size == 1)
        return usp_fail(err, USP_EINVAL, "--vocab-size must be at least 2, for <unk> and <eos>");
    return USP_OK;
}

/* Finds the files without a vocabulary, and reads none of them. */
static usp_status probe(const usp_trainer *trainer, const char *const *paths, size_t count,
                        int64_t *bytes, usp_error *err)
{
    usp_options options = trainer->settings.stream;
    options.warn = NULL;
    if (builds_vocab(&options))
        options.tokens = USP_TOKENS_BYTES;
    usp_pipeline *pipeline;
    usp_status st = usp_pipeline_open(paths, count, &options, &pipeline, err);
    if (st != USP_OK)
        return st;
    *bytes = usp_pipeline_progress(pipeline)->bytes_total;
    int64_t world = usp_pipeline_get_options(pipeline)->world;
    usp_pipeline_free(pipeline);
    if (world > 1)
        return usp_fail(err, USP_EINVAL, "training runs in one process, not in --world %" PRId64,
                        world);
    if (*bytes < 0)
        return usp_fail(err, USP_EINVAL, "%s: training reads its text again, so it takes no pipe",
                        count == 1 ? paths[0] : "an input");
    return *bytes ? USP_OK : usp_fail(err, USP_EDATA, "%s: there is no text in it", paths[0]);
}

static usp_status read_folder(opening *o, usp_error *err)
{
    usp_trainer *trainer = o->trainer;
    const usp_model_files *files = &trainer->files;
    usp_safetensors model;
    usp_error cause;
    usp_status found = usp_safetensors_read(files->weights, &model, &cause);
    bool trained = found == USP_OK && strcmp(usp_metadata_text(model.metadata, "step"), "0") != 0;
    usp_safetensors_clear(&model);

    usp_status st = usp_safetensors_read(files->checkpoint, &o->checkpoint, err);
    if (st == USP_ENOTFOUND && found == USP_ENOTFOUND)
        return USP_OK;
    if (st == USP_ENOTFOUND && (found == USP_EIO || found == USP_ENOMEM))
        return usp_repeat(err, &cause);
    if (st == USP_OK)
        st = usp_checkpoint_step(&o->checkpoint, &trainer->step, err);
    if (st == USP_ENOTFOUND || (st == USP_OK && trained && !trainer->step))
        return usp_fail(
            err, USP_EMISMATCH,
            "%s: it has a model but no checkpoint to resume from; use another --model-dir",
            files->folder);
    if (st != USP_OK)
        return st;
    if (found != USP_OK && found != USP_ENOTFOUND)
        return usp_fail(err, found, "%s; if you remove it, the checkpoint gives it back",
                        cause.message);
    return USP_OK;
}

static bool checkpoint_has_vocab(const opening *o, const usp_vocab *vocab)
{
    usp_model_settings saved;
    return o->checkpoint.header &&
           usp_model_settings_unpack(&o->checkpoint, &saved, NULL) == USP_OK &&
           saved.vocab_hash == usp_vocab_hash(vocab, o->trainer->settings.stream.tokens);
}

/* Before the first step, a vocabulary in the directory may be the user's. */
static usp_status keep_vocab(opening *o, const usp_vocab *vocab, usp_error *err)
{
    const char *path = own_vocab(o->trainer);
    int64_t tokens = o->trainer->settings.stream.tokens;
    usp_vocab *there = NULL;
    usp_status st =
        o->trainer->step ? USP_ENOTFOUND : usp_model_vocab_load(path, tokens, &there, err);
    bool differs = st == USP_OK && usp_vocab_hash(there, tokens) != usp_vocab_hash(vocab, tokens);
    if (st == USP_ENOTFOUND || (differs && checkpoint_has_vocab(o, there))) {
        st = usp_vocab_save(vocab, path, err);
        o->new_vocab = st == USP_OK && !o->trainer->step;
    } else if (differs) {
        st = usp_fail(err, USP_EMISMATCH,
                      "%s: it is not this run's vocabulary; name it with --vocab, or remove it",
                      path);
    }
    usp_vocab_free(there);
    return st;
}

static usp_status choose_vocab(opening *o, usp_error *err)
{
    usp_trainer *trainer = o->trainer;
    usp_model_settings *settings = &trainer->settings;
    const usp_train_options *train = &settings->train;
    const char *given = settings->stream.vocab, *path = given ? given : own_vocab(trainer);
    int64_t tokens = settings->stream.tokens;
    usp_vocab *vocab = NULL;
    usp_status st =
        given || trainer->step ? usp_model_vocab_load(path, tokens, &vocab, err) : USP_ENOTFOUND;
    bool builds = !given && st == USP_ENOTFOUND;
    usp_options quiet = settings->stream;
    quiet.warn = NULL; /* training will give the same warnings */
    if (builds)
        st = usp_vocab_build(o->paths, o->path_count, &quiet, train->vocab_size, train->report,
                             train->context, &vocab, err);
    if (st != USP_OK)
        return st;
    uint64_t hash = usp_vocab_hash(vocab, tokens);
    if (trainer->step && hash != settings->vocab_hash)
        st = usp_fail(err, USP_EMISMATCH, "%s: %s the vocabulary that %s was made with", path,
                      builds ? "it is missing, and the text does not give" : "not",
                      trainer->files.folder);
    else if (usp_vocab_size(vocab) > USP_MAX_CLASSES)
        st = usp_fail(err, USP_EINVAL, "the vocabulary has %d entries, over the limit of 2^24",
                      usp_vocab_size(vocab));
    else if (tokens == USP_TOKENS_BPE && (settings->stream.end_token < 0 ||
                                          settings->stream.end_token >= usp_vocab_size(vocab)))
        st = usp_fail(err, USP_EINVAL, "--end-token must be an id of %s, from 0 to %d", path,
                      usp_vocab_size(vocab) - 1);
    else if (given || builds)
        st = keep_vocab(o, vocab, err);
    settings->classes = usp_vocab_size(vocab);
    settings->vocab_hash = hash;
    settings->stream.vocab = own_vocab(trainer);
    usp_vocab_free(vocab);
    return st;
}

/* One pass over the files, so that a fault in them is named before any training. `highest` is their
 * highest id, or -1 if they have no token. */
static usp_status scan_ids(const usp_trainer *trainer, const char *const *paths, size_t count,
                           int64_t classes, int32_t *highest, usp_error *err)
{
    const usp_train_options *train = &trainer->settings.train;
    usp_options options = trainer->settings.stream;
    options.pack = options.shuffle = false;
    options.epochs = options.shards = 1;
    options.warn = NULL;
    *highest = -1;
    usp_pipeline *pipeline;
    usp_status st = usp_pipeline_open(paths, count, &options, &pipeline, err);
    for (usp_batch *batch; st == USP_OK; usp_batch_release(batch)) {
        st = usp_pipeline_next(pipeline, USP_FOREVER, &batch, err);
        if (st != USP_OK)
            break;
        st = usp_batch_check_ids(batch, classes, highest, err);
        if (st == USP_OK && train->report &&
            !train->report(train->context, usp_pipeline_progress(pipeline)))
            st = usp_fail(err, USP_ECANCELLED, "the check of the text was stopped");
    }
    usp_pipeline_free(pipeline);
    return st == USP_END ? USP_OK : st;
}

static usp_status count_ids(const opening *o, usp_error *err)
{
    usp_model_settings *settings = &o->trainer->settings;
    int64_t given = settings->train.vocab_size;
    int32_t highest;
    usp_status st = scan_ids(o->trainer, o->paths, o->path_count, given ? given : USP_MAX_CLASSES,
                             &highest, err);
    settings->classes = given ? given : highest < 0 ? 1 : (int64_t)highest + 1;
    return st;
}

/* A resume cannot change this file, so a fault that the first validation met would be for good. */
static usp_status check_valid(const usp_trainer *trainer, usp_error *err)
{
    const usp_model_settings *settings = &trainer->settings;
    int32_t highest;
    usp_error cause;
    usp_status st =
        scan_ids(trainer, &settings->train.valid, 1, settings->classes, &highest, &cause);
    if (st != USP_OK)
        return usp_fail(err, st, "%s%s", cause.message,
                        highest >= settings->classes ? "; raise --vocab-size" : "");
    return highest < 0 ? usp_fail(err, USP_EDATA, "%s: there is no text in it", trainer->valid)
                       : USP_OK;
}

static usp_status find_classes(opening *o, usp_error *err)
{
    usp_trainer *trainer = o->trainer;
    usp_model_settings *settings = &trainer->settings, saved = { .classes = 256 };
    usp_status st = trainer->step ? usp_trainer_compare(trainer, &o->checkpoint, err) : USP_OK;
    if (st == USP_OK && trainer->step)
        st = usp_model_settings_unpack(&o->checkpoint, &saved, err);
    if (st != USP_OK)
        return st;
    settings->classes = saved.classes;
    settings->vocab_hash = saved.vocab_hash;
    if (usp_tokens_have_vocab(settings->stream.tokens))
        return choose_vocab(o, err);
    return usp_tokens_are_ids(settings->stream.tokens) && !trainer->step ? count_ids(o, err)
                                                                         : USP_OK;
}

static usp_status assemble(const opening *o, usp_error *err)
{
    usp_trainer *trainer = o->trainer;
    const usp_model_settings *settings = &trainer->settings;
    usp_status st =
        usp_pipeline_open(o->paths, o->path_count, &settings->stream, &trainer->pipeline, err);
    if (st == USP_OK)
        st = usp_trainer_describe(trainer, err);
    if (st == USP_OK)
        st = usp_graph_new(&trainer->graph, err);
    if (st == USP_OK)
        st = usp_network_declare(&trainer->network, trainer->graph, &settings->train,
                                 settings->classes, err);
    if (st == USP_OK)
        st = usp_network_add_states(&trainer->network, trainer->pipeline, err);
    if (st == USP_OK)
        st = usp_trainer_build(trainer, err);
    if (st != USP_OK)
        return st;
    if (trainer->step)
        return usp_trainer_restore(trainer, &o->checkpoint, err);
    st = usp_network_draw(&trainer->network, trainer->graph, trainer->session,
                          settings->stream.seed, settings->train.init, err);
    const usp_run reset = { .targets = USP_LIST(trainer->reset) };
    return st == USP_OK ? usp_session_run(trainer->session, &reset, USP_FOREVER, NULL, err) : st;
}

usp_status usp_trainer_open(const char *model_dir, const char *const *paths, size_t path_count,
                            const usp_options *stream, const usp_train_options *options,
                            usp_trainer **out, usp_error *err)
{
    usp_trainer *trainer = calloc(1, sizeof *trainer);
    *out = NULL;
    if (!trainer)
        return usp_no_memory(err);
    trainer->lock = -1;
    trainer->saved_step = trainer->published_step = USP_NO_STEP;
    trainer->validations = (usp_validations){ USP_NO_STEP, NAN, USP_NO_STEP, NAN };

    opening o = { .trainer = trainer, .paths = paths, .path_count = path_count };
    int64_t bytes;
    usp_status st = usp_model_files_name(model_dir, &trainer->files, err);
    if (st == USP_OK)
        st = take_options(trainer, stream, options, err);
    if (st == USP_OK)
        st = probe(trainer, paths, path_count, &bytes, err);
    if (st == USP_OK && trainer->valid)
        st = probe(trainer, &trainer->settings.train.valid, 1, &trainer->valid_bytes, err);
    if (st == USP_OK)
        st = usp_folder_lock(trainer->files.folder, &trainer->lock, err);
    if (st == USP_OK)
        st = read_folder(&o, err);
    if (st == USP_OK)
        st = find_classes(&o, err);
    if (st == USP_OK && trainer->valid && !trainer->step)
        st = check_valid(trainer, err);
    if (st == USP_OK)
        st = assemble(&o, err);
    if (st == USP_OK)
        st = usp_trainer_watch(trainer, err);
    if (st != USP_OK && o.new_vocab)
        (void)unlink(own_vocab(trainer));
    usp_safetensors_clear(&o.checkpoint);
    if (st == USP_OK)
        *out = trainer;
    else
        usp_trainer_free(trainer);
    return st;
}

void usp_trainer_free(usp_trainer *trainer)
{
    if (!trainer)
        return;
    usp_monitor_set_free(trainer->set);
    for (size_t i = 0; i < USP_OWN_MONITORS; i++)
        usp_monitor_free(trainer->own[i]);
    usp_event_writer_free(trainer->events);
    usp_buffer_clear(&trainer->monitors);
    usp_buffer_clear(&trainer->monitors_saved);
    usp_session_free(trainer->session);
    usp_graph_free(trainer->graph);
    usp_buffer_clear(&trainer->variables);
    usp_pipeline_free(trainer->pipeline);
    json_decref(trainer->metadata);
    json_decref(trainer->recipe);
    free(trainer->valid);
    free(trainer->encoding);
    free(trainer->field);
    usp_model_files_clear(&trainer->files);
    if (trainer->lock >= 0)
        close(trainer->lock);
    free(trainer);
}
