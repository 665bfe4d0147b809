/* The checkpoint holds everything, so one rename commits it. The model file follows from it. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "learn/folder.h"
#include "learn/trainer.h"
#include "src/core/error.h"
#include "src/core/file.h"
#include "src/core/tensor.h"

enum { STREAM, MONITORS, VALIDATIONS, EXTRAS };

static const usp_named_tensor extras[EXTRAS] = {
    [STREAM] = { "stream", { .dtype = USP_UINT8, .rank = 1, .shape = { USP_ANY } } },
    [MONITORS] = { "monitors", { .dtype = USP_UINT8, .rank = 1, .shape = { USP_ANY } } },
    [VALIDATIONS] = { "validations", { .dtype = USP_FLOAT64, .rank = 1, .shape = { 4 } } },
};

/* As for the training files, the directory is no part of the validation file's identity. */
static json_t *describe_option(const usp_trainer *trainer, const char *name)
{
    char text[1024];
    if (strcmp(name, "valid") != 0 || !trainer->valid) {
        usp_train_options_get(&trainer->settings.train, name, text, sizeof text);
        return json_string(text);
    }
    const char *base = usp_file_base_name(trainer->valid);
    usp_escape(base, strlen(base), text, sizeof text);
    return json_sprintf("%s (%" PRId64 " bytes)", text, trainer->valid_bytes);
}

usp_status usp_trainer_describe(usp_trainer *trainer, usp_error *err)
{
    trainer->metadata = usp_model_settings_pack(&trainer->settings);
    trainer->recipe = usp_model_settings_pack(&trainer->settings);
    int failed = !trainer->metadata;
    const usp_option_info *option;
    for (size_t i = 0; (option = usp_train_option_at(i)); i++)
        failed |= json_object_set_new(trainer->recipe, option->name,
                                      describe_option(trainer, option->name));
    return failed ? usp_no_memory(err) : USP_OK;
}

static usp_status compare_option(const usp_trainer *trainer, const usp_safetensors *checkpoint,
                                 const char *name, const char *now, usp_error *err)
{
    const char *then = usp_metadata_text(checkpoint->metadata, name);
    if (strcmp(then, now) == 0)
        return USP_OK;
    return usp_fail(err, USP_EMISMATCH,
                    "%s: made with --%s %s, but this run has --%s %s; resume with the same flags, "
                    "or use another --model-dir",
                    trainer->files.folder, name, then[0] ? then : "unset", name,
                    now[0] ? now : "unset");
}

/* The stream's own checkpoint compares its other options, once the tokens let it be opened. */
usp_status usp_trainer_compare(const usp_trainer *trainer, const usp_safetensors *checkpoint,
                               usp_error *err)
{
    char tokens[16];
    usp_options_get(&trainer->settings.stream, "tokens", tokens, sizeof tokens);
    usp_status st = compare_option(trainer, checkpoint, "tokens", tokens, err);
    const usp_option_info *option;
    for (size_t i = 0; st == USP_OK && (option = usp_train_option_at(i)); i++) {
        json_t *now = describe_option(trainer, option->name);
        st = now ? compare_option(trainer, checkpoint, option->name, json_string_value(now), err)
                 : usp_no_memory(err);
        json_decref(now);
    }
    return st;
}

usp_status usp_checkpoint_step(const usp_safetensors *checkpoint, int64_t *step, usp_error *err)
{
    usp_tensor view;
    usp_status st =
        usp_safetensors_find(checkpoint, "step", &(usp_tensor){ .dtype = USP_INT64 }, &view, err);
    if (st == USP_OK)
        *step = *(const int64_t *)view.data;
    return st;
}

static usp_status publish(usp_trainer *trainer, const usp_named_tensor *weights, usp_error *err)
{
    if (json_object_set_new(trainer->metadata, "step", json_sprintf("%" PRId64, trainer->step)) !=
        0)
        return usp_no_memory(err);
    usp_status st = usp_safetensors_write(trainer->files.weights, trainer->metadata, weights,
                                          trainer->network.weight_count, err);
    if (st == USP_OK)
        trainer->published_step = trainer->step;
    return st;
}

static usp_status restore_stream(usp_trainer *trainer, const usp_tensor *saved, usp_error *err)
{
    static const char unnamed[] = "data: ";
    usp_error cause;
    usp_status st =
        usp_pipeline_restore(trainer->pipeline, saved->data, (size_t)saved->shape[0], &cause);
    if (st == USP_OK)
        return st;
    bool own = strncmp(cause.message, unnamed, strlen(unnamed)) == 0;
    return usp_fail(err, st, "%s: %s", trainer->files.checkpoint,
                    cause.message + (own ? strlen(unnamed) : 0));
}

usp_status usp_trainer_restore(usp_trainer *trainer, const usp_safetensors *checkpoint,
                               usp_error *err)
{
    usp_tensor views[EXTRAS];
    usp_status st = USP_OK;
    for (size_t i = 0; st == USP_OK && i < EXTRAS; i++)
        st = usp_safetensors_find(checkpoint, extras[i].name, &extras[i].tensor, &views[i], err);
    if (st == USP_OK)
        st = restore_stream(trainer, &views[STREAM], err);
    if (st == USP_OK)
        st = usp_variables_load(trainer->graph, trainer->session, usp_trainer_variables(trainer),
                                checkpoint, err);
    usp_tensor epoch;
    if (st == USP_OK)
        st = usp_safetensors_find(checkpoint, "epoch", &(usp_tensor){ .dtype = USP_INT64 }, &epoch,
                                  err);
    if (st != USP_OK)
        return st;
    if (!usp_buffer_append(&trainer->monitors_saved, views[MONITORS].data,
                           (size_t)views[MONITORS].shape[0]))
        return usp_no_memory(err);
    memcpy(&trainer->validations, views[VALIDATIONS].data, sizeof trainer->validations);
    trainer->progress.epoch = *(const int64_t *)epoch.data;
    trainer->saved_step = trainer->step;

    /* A kill between the two writes leaves the model file a save behind. */
    usp_named_tensor weights[USP_MAX_WEIGHTS];
    for (size_t i = 0; st == USP_OK && i < trainer->network.weight_count; i++) {
        const usp_value *weight = trainer->network.weights[i];
        weights[i].name = usp_value_name(weight);
        st = usp_safetensors_find(checkpoint, weights[i].name, usp_value_type(weight),
                                  &weights[i].tensor, err);
    }
    return st == USP_OK ? publish(trainer, weights, err) : st;
}

static usp_status write_files(usp_trainer *trainer, const usp_tensor *values,
                              usp_named_tensor *named, usp_error *err)
{
    usp_list variables = usp_trainer_variables(trainer);
    for (size_t i = 0; i < variables.count; i++) {
        named[i] = (usp_named_tensor){ usp_value_name(variables.items[i]), values[i] };
        if (values[i].dtype == USP_FLOAT32 && !usp_all_finite(&values[i]))
            return usp_trainer_diverged(trainer, named[i].name, err);
    }
    usp_bytes stream = { 0 }, monitors = { 0 };
    usp_status st = usp_pipeline_checkpoint(trainer->pipeline, &stream, err);
    if (st == USP_OK)
        st = usp_monitor_set_save(trainer->set, &monitors, err);

    usp_named_tensor *more = memcpy(named + variables.count, extras, sizeof extras);
    more[STREAM].tensor.data = stream.data;
    more[STREAM].tensor.shape[0] = (int64_t)stream.size;
    more[MONITORS].tensor.data = monitors.data;
    more[MONITORS].tensor.shape[0] = (int64_t)monitors.size;
    more[VALIDATIONS].tensor.data = &trainer->validations;
    if (st == USP_OK)
        st = usp_safetensors_write(trainer->files.checkpoint, trainer->recipe, named,
                                   variables.count + EXTRAS, err);
    usp_bytes_free(&stream);
    usp_bytes_free(&monitors);
    if (st != USP_OK)
        return st;
    trainer->saved_step = trainer->step;
    return trainer->published_step == trainer->step ? USP_OK : publish(trainer, named, err);
}

usp_status usp_trainer_commit(usp_trainer *trainer, usp_error *err)
{
    const usp_run run = { .fetches = usp_trainer_variables(trainer) };
    usp_tensor *values = calloc(run.fetches.count, sizeof *values);
    usp_named_tensor *named = calloc(run.fetches.count + EXTRAS, sizeof *named);
    usp_status st = values && named
                        ? usp_session_run(trainer->session, &run, USP_FOREVER, values, err)
                        : usp_no_memory(err);
    if (st == USP_OK)
        st = write_files(trainer, values, named, err);
    for (size_t i = 0; values && i < run.fetches.count; i++)
        usp_tensor_free(&values[i]);
    free(values);
    free(named);
    return st;
}

usp_status usp_trainer_export(const usp_trainer *trainer, const char *folder, usp_error *err)
{
    const usp_vocab *vocab = usp_pipeline_vocab(trainer->pipeline);
    usp_model_files to;
    usp_status st = usp_model_files_name(folder, &to, err);
    if (st == USP_OK)
        st = usp_folder_make(folder, err);
    if (st == USP_OK && vocab)
        st = usp_vocab_save(vocab, usp_model_vocab_path(&to, trainer->settings.stream.tokens), err);
    if (st == USP_OK)
        st = usp_file_copy(trainer->files.weights, to.weights, err);
    usp_model_files_clear(&to);
    return st;
}
