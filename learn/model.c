/* Opening a trained model, and scoring text with it. */
#include "learn/model.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "src/core/error.h"
#include "src/core/sized.h"

#define REPORT_MS 50

static void build_pass(usp_model *model, bool packed, usp_pass *pass)
{
    usp_graph *graph = model->graph;
    const usp_shape matrix = USP_SHAPE(USP_ANY, USP_ANY);
    pass->in.tokens = usp_placeholder(graph, NULL, USP_INT32, matrix);
    pass->targets = usp_placeholder(graph, NULL, USP_INT32, matrix);
    if (packed)
        pass->in.position = usp_placeholder(graph, NULL, USP_INT32, matrix);
    else
        pass->in.length = usp_placeholder(graph, NULL, USP_INT32, USP_SHAPE(USP_ANY));
    for (size_t i = 0; i < model->network.state_count; i++)
        pass->in.states[i] =
            usp_placeholder(graph, NULL, USP_FLOAT32, USP_SHAPE(USP_ANY, model->network.hidden));
    pass->logits = usp_network_logits(&model->network, &pass->in, pass->after);
    pass->loss =
        usp_softmax_cross_entropy(pass->logits, usp_reshape(pass->targets, USP_SHAPE(USP_ANY))).sum;
}

static usp_status load_vocab(usp_model *model, usp_error *err)
{
    usp_model_settings *settings = &model->settings;
    int64_t tokens = settings->stream.tokens;
    int64_t classes = tokens == USP_TOKENS_BYTES ? 256 : settings->classes;
    if (usp_tokens_have_vocab(tokens)) {
        const char *path = settings->stream.vocab = usp_model_vocab_path(&model->files, tokens);
        usp_status st = usp_model_vocab_load(path, tokens, &model->vocab, err);
        if (st != USP_OK)
            return st;
        if (usp_vocab_hash(model->vocab, tokens) != settings->vocab_hash)
            return usp_fail(err, USP_EMISMATCH, "%s: not the vocabulary that %s was trained with",
                            path, model->files.weights);
        classes = usp_vocab_size(model->vocab);
    }
    if (classes != settings->classes || tokens == USP_TOKENS_FLOATS || tokens == USP_TOKENS_CUSTOM)
        return usp_fail(err, USP_EDATA, "%s: damaged: its classes do not fit its tokens",
                        model->files.weights);
    return USP_OK;
}

static usp_status load(usp_model *model, const usp_safetensors *file, usp_error *err)
{
    usp_model_settings *settings = &model->settings;
    usp_network *network = &model->network;
    model->metadata = json_incref(file->metadata);
    usp_status st = usp_model_settings_unpack(file, settings, err);
    settings->stream.shuffle = false;
    settings->stream.shards = 1;
    if (st == USP_OK)
        st = load_vocab(model, err);
    if (st == USP_OK)
        st = usp_graph_new(&model->graph, err);
    if (st == USP_OK)
        st = usp_network_declare(network, model->graph, &settings->train, settings->classes, err);
    if (st != USP_OK)
        return st;
    build_pass(model, false, &model->padded);
    build_pass(model, true, &model->packed);
    st = usp_session_new(model->graph, &model->session, err);
    if (st != USP_OK)
        return st;
    return usp_variables_load(model->graph, model->session,
                              (usp_list){ network->weights, network->weight_count }, file, err);
}

usp_status usp_model_open(const char *model_dir, usp_model **out, usp_error *err)
{
    usp_model *model = calloc(1, sizeof *model);
    *out = NULL;
    if (!model)
        return usp_no_memory(err);
    usp_safetensors file = { 0 };
    usp_status st = usp_model_files_name(model_dir, &model->files, err);
    if (st == USP_OK)
        st = usp_safetensors_read(model->files.weights, &file, err);
    if (st == USP_OK)
        st = load(model, &file, err);
    usp_safetensors_clear(&file);
    if (st == USP_OK)
        *out = model;
    else
        usp_model_free(model);
    return st;
}

void usp_model_free(usp_model *model)
{
    if (!model)
        return;
    usp_session_free(model->session);
    usp_graph_free(model->graph);
    usp_vocab_free(model->vocab);
    json_decref(model->metadata);
    usp_model_files_clear(&model->files);
    free(model);
}

const usp_options *usp_model_get_options(const usp_model *model)
{
    return &model->settings.stream;
}

usp_status usp_model_run(usp_model *model, const usp_pass *pass, const usp_tensor *tokens,
                         const usp_tensor *rows, const usp_tensor *targets,
                         const usp_tensor *const *states, usp_tensor *results, usp_error *err)
{
    usp_feed feeds[3 + USP_MAX_STATES] = {
        { pass->in.tokens, tokens }, { pass->in.length ? pass->in.length : pass->in.position, rows }
    };
    usp_value *fetches[1 + USP_MAX_STATES] = { targets ? pass->loss : pass->logits };
    usp_run run = { feeds, 2, .fetches = { fetches, 1 } };
    if (targets)
        feeds[run.feed_count++] = (usp_feed){ pass->targets, targets };
    for (size_t i = 0; i < model->network.state_count; i++) {
        feeds[run.feed_count++] = (usp_feed){ pass->in.states[i], states[i] };
        fetches[run.fetches.count++] = pass->after[i];
    }
    return usp_session_run(model->session, &run, USP_FOREVER, results, err);
}

usp_status usp_batch_check_ids(usp_batch *batch, int64_t classes, int32_t *highest, usp_error *err)
{
    const int32_t *tokens = usp_batch_sequences(batch, "tokens")->data;
    const int32_t *targets = usp_batch_sequences(batch, "targets")->data;
    int64_t unroll = usp_batch_num_unroll(batch);
    for (int64_t row = 0; row < usp_batch_size(batch); row++) {
        for (int64_t i = row * unroll, end = i + usp_batch_length(batch)[row]; i < end; i++) {
            int32_t id = targets[i] < 0 || (tokens[i] >= 0 && targets[i] > tokens[i]) ? targets[i]
                                                                                      : tokens[i];
            *highest = id > *highest ? id : *highest;
            if (id >= 0 && id < classes)
                continue;
            const usp_string *keys;
            usp_status st = usp_batch_key(batch, &keys, err);
            if (st != USP_OK)
                return st;
            bool packed = usp_batch_position(batch);
            return usp_fail(err, USP_ERECORD, "%s%s: the id %d is not from 0 to %" PRId64,
                            keys[row].data + (packed ? 0 : strcspn(keys[row].data, ":") + 1),
                            packed ? " or a record soon after" : "", id, classes - 1);
        }
    }
    return USP_OK;
}

/* Adds the batch's loss to `sum`, and saves its states. */
static usp_status score(usp_model *model, usp_batch *batch, usp_tensor *results, double *sum,
                        usp_error *err)
{
    const usp_network *network = &model->network;
    const int32_t *position = usp_batch_position(batch);
    const usp_tensor rows = { .dtype = USP_INT32,
                              .rank = position ? 2 : 1,
                              .shape = { usp_batch_size(batch),
                                         position ? usp_batch_num_unroll(batch) : 0 },
                              .data = (void *)(position ? position : usp_batch_length(batch)) };
    const usp_tensor *states[USP_MAX_STATES] = { 0 };
    for (size_t i = 0; i < network->state_count; i++)
        states[i] = usp_batch_state(batch, usp_network_state_name(network, i).text);

    int32_t highest = 0;
    usp_status st = usp_batch_check_ids(batch, model->settings.classes, &highest, err);
    if (st == USP_OK)
        st = usp_model_run(model, position ? &model->packed : &model->padded,
                           usp_batch_sequences(batch, "tokens"), &rows,
                           usp_batch_sequences(batch, "targets"), states, results, err);
    if (st == USP_OK)
        *sum += *(const float *)results[0].data;
    for (size_t i = 0; st == USP_OK && i < network->state_count; i++)
        st = usp_batch_save_state(batch, usp_network_state_name(network, i).text, &results[1 + i],
                                  err);
    return st;
}

static usp_status check_options(const usp_model *model, const usp_options *options, usp_error *err)
{
    static const char *const fixed[] = { "tokens", "end-token", NULL };
    for (const char *const *name = fixed; *name; name++) {
        char then[32], now[32];
        usp_options_get(&model->settings.stream, *name, then, sizeof then);
        usp_options_get(options, *name, now, sizeof now);
        if (strcmp(then, now) != 0)
            return usp_fail(err, USP_EMISMATCH,
                            "%s: trained with --%s %s, but this run has --%s %s",
                            model->files.weights, *name, then[0] ? then : "unset", *name,
                            now[0] ? now : "unset");
    }
    if (!options->epochs)
        return usp_fail(err, USP_EINVAL, "an evaluation with --epochs 0 would never end");
    if (!options->targets)
        return usp_fail(err, USP_EINVAL, "an evaluation needs --targets");
    return USP_OK;
}

static usp_status open_stream(usp_model *model, const char *const *paths, size_t path_count,
                              const usp_options *options, usp_pipeline **out, usp_error *err)
{
    usp_status st = check_options(model, options, err);
    if (st == USP_OK)
        st = usp_pipeline_open(paths, path_count, options, out, err);
    if (st == USP_OK &&
        usp_vocab_hash(usp_pipeline_vocab(*out), options->tokens) != model->settings.vocab_hash)
        st = usp_fail(err, USP_EMISMATCH, "%s: not the vocabulary that %s was trained with",
                      options->vocab, model->files.weights);
    if (st == USP_OK)
        st = usp_share_arithmetic(model->session, options->threads, err);
    return st == USP_OK ? usp_network_add_states(&model->network, *out, err) : st;
}

usp_status usp_model_evaluate(usp_model *model, const char *const *paths, size_t path_count,
                              const usp_options *options,
                              bool (*report)(void *context, const usp_progress *progress),
                              void *context, usp_evaluation *out, usp_error *err)
{
    usp_pipeline *pipeline = NULL;
    usp_tensor results[1 + USP_MAX_STATES] = { 0 };
    double sum = 0;
    usp_options stream = model->settings.stream;
    usp_status st = USP_TAKE_INITIALISED(usp_options, warn_context, options, &stream, err);
    if (st == USP_OK)
        st = open_stream(model, paths, path_count, &stream, &pipeline, err);
    while (st == USP_OK || st == USP_ETIMEOUT) {
        usp_batch *batch;
        st = usp_pipeline_next(pipeline, REPORT_MS, &batch, err);
        if (st == USP_OK) {
            st = score(model, batch, results, &sum, err);
            usp_batch_release(batch);
        }
        if ((st == USP_OK || st == USP_ETIMEOUT) && report &&
            !report(context, usp_pipeline_progress(pipeline)))
            st = usp_fail(err, USP_ECANCELLED, "the evaluation was stopped");
    }
    if (st == USP_END) {
        const usp_progress *totals = usp_pipeline_progress(pipeline);
        *out = (usp_evaluation){ .loss = sum / (double)totals->tokens,
                                 .tokens = totals->tokens,
                                 .steps = totals->steps,
                                 .sequences = totals->sequences,
                                 .skipped = totals->skipped,
                                 .replaced = totals->replaced };
        st = !totals->tokens
                 ? usp_fail(err, USP_EDATA, "%s: there is no text to evaluate", paths[0])
             : !isfinite(sum) ? usp_fail(err, USP_EDATA, "%s: the model's loss is not finite",
                                         model->files.weights)
                              : USP_OK;
    }
    for (size_t i = 0; i <= model->network.state_count; i++)
        usp_tensor_free(&results[i]);
    usp_pipeline_free(pipeline);
    return st;
}
