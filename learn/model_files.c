#include "learn/model_files.h"

#include <inttypes.h>
#include <stdlib.h>
#include <xxhash.h>

#include "learn/folder.h"
#include "src/core/error.h"

static const char *const architecture[] = { "cell", "layers", "hidden", "embed", NULL };

usp_status usp_model_files_name(const char *folder, usp_model_files *out, usp_error *err)
{
    *out = (usp_model_files){ 0 };
    if (!folder || !folder[0])
        return usp_fail(err, USP_EINVAL, "a model needs a directory: --model-dir DIR");
    bool named = (out->folder = strdup(folder)) &&
                 (out->weights = usp_path_join(folder, "model.safetensors")) &&
                 (out->vocab = usp_path_join(folder, "vocab.txt")) &&
                 (out->tokenizer = usp_path_join(folder, "tokenizer.json")) &&
                 (out->checkpoint = usp_path_join(folder, "checkpoint")) &&
                 (out->best = usp_path_join(folder, "best"));
    return named ? USP_OK : usp_no_memory(err);
}

void usp_model_files_clear(usp_model_files *files)
{
    free(files->folder);
    free(files->weights);
    free(files->vocab);
    free(files->tokenizer);
    free(files->checkpoint);
    free(files->best);
    *files = (usp_model_files){ 0 };
}

uint64_t usp_vocab_hash(const usp_vocab *vocab, int64_t tokens)
{
    if (tokens == USP_TOKENS_BPE)
        return usp_vocab_digest(vocab);
    uint64_t hash = 0;
    for (int32_t id = 0; vocab && id < usp_vocab_size(vocab); id++) {
        usp_string token = usp_vocab_token(vocab, id);
        hash = XXH3_64bits_withSeed(token.data, token.size, hash);
    }
    return hash;
}

/* The vocabulary's path may differ from run to run, so its hash stands for it. */
static bool is_stored(const usp_option_info *option)
{
    return option->shapes_stream && strcmp(option->name, "vocab") != 0;
}

json_t *usp_model_settings_pack(const usp_model_settings *settings)
{
    json_t *all = json_pack("{so so}", "classes", json_sprintf("%" PRId64, settings->classes),
                            "vocab-hash", json_sprintf("%016" PRIx64, settings->vocab_hash));
    char text[256], shown[4 * sizeof text];
    int failed = !all;
    for (const char *const *name = architecture; *name; name++) {
        usp_train_options_get(&settings->train, *name, text, sizeof text);
        failed |= json_object_set_new(all, *name, json_string(text));
    }
    const usp_option_info *option;
    for (size_t i = 0; (option = usp_option_at(i)); i++) {
        usp_options_get(&settings->stream, option->name, text, sizeof text);
        usp_escape(text, strlen(text), shown, sizeof shown);
        if (is_stored(option))
            failed |= json_object_set_new(all, option->name, json_string(shown));
    }
    if (!failed)
        return all;
    json_decref(all);
    return NULL;
}

usp_status usp_model_settings_unpack(const usp_safetensors *file, usp_model_settings *out,
                                     usp_error *err)
{
    const json_t *all = file->metadata;
    usp_options_init(&out->stream, sizeof out->stream);
    usp_train_options_init(&out->train, sizeof out->train);
    out->classes = strtoll(usp_metadata_text(all, "classes"), NULL, 10);
    out->vocab_hash = strtoull(usp_metadata_text(all, "vocab-hash"), NULL, 16);

    usp_error cause = { .message = "the number of classes is wrong" };
    usp_status st = out->classes > 0 && out->classes <= USP_MAX_CLASSES ? USP_OK : USP_EDATA;
    for (const char *const *name = architecture; st == USP_OK && *name; name++)
        st = usp_train_options_set(&out->train, *name, usp_metadata_text(all, *name), &cause);
    const usp_option_info *option;
    for (size_t i = 0; st == USP_OK && (option = usp_option_at(i)); i++) {
        const char *text = usp_metadata_text(all, option->name);
        if (is_stored(option) && text[0])
            st = usp_options_set(&out->stream, option->name, text, &cause);
    }
    if (st != USP_OK)
        return usp_fail(err, USP_EDATA, "%s: damaged: in its metadata, %s", file->path,
                        cause.message);
    return USP_OK;
}
