/* safetensors files, and the models in them. */
#include "learn/safetensors.h"

#include <inttypes.h>
#include <stdio.h>
#include <unspool/model.h>
#include <xxhash.h>

#include "tests/fuzz/fuzz.h"

static uint64_t hash(const char *name, const void *data, size_t size)
{
    return XXH3_64bits_withSeed(data, size, XXH3_64bits(name, strlen(name)));
}

/* As docs/models.md defines it. */
static uint64_t checksum(json_t *header, usp_string data)
{
    uint64_t sum = 0;
    const char *name;
    json_t *entry;
    json_object_foreach (json_object_get(header, "__metadata__"), name, entry) {
        if (strcmp(name, "checksum") != 0)
            sum += hash(name, json_string_value(entry), json_string_length(entry));
    }
    json_object_foreach (header, name, entry) {
        json_int_t begin, end;
        if (json_unpack(entry, "{s[II]}", "data_offsets", &begin, &end) == 0 && begin >= 0 &&
            begin <= end && (size_t)end <= data.size)
            sum += hash(name, data.data + begin, (size_t)(end - begin));
    }
    return sum;
}

/* If the input has a header, it also gets that header's length. */
void fuzz_write_tensors(const char *path, usp_string bytes)
{
    static const char key[] = "\"checksum\":\"";
    usp_buffer file = fuzz_copy(bytes);
    json_error_t end;
    uint64_t length;
    json_t *header = file.size < sizeof length
                         ? NULL
                         : json_loadb(bytes.data + sizeof length, bytes.size - sizeof length,
                                      JSON_DISABLE_EOF_CHECK, &end);
    char *text = (char *)file.data + sizeof length, *at = header ? strstr(text, key) : NULL;
    if (at) {
        memcpy(&length, file.data, sizeof length);
        if (length > file.size || length < (size_t)end.position || text[length - 1] != ' ')
            length = (size_t)end.position + strspn(text + end.position, " ");
        memcpy(file.data, &length, sizeof length);
        char digits[17];
        usp_string data = { text + length, file.size - sizeof length - length };
        snprintf(digits, sizeof digits, "%016" PRIx64, checksum(header, data));
        memcpy(at + sizeof key - 1, digits, sizeof digits - 1);
    }
    fuzz_write(path, view_of(file));
    json_decref(header);
    usp_buffer_clear(&file);
}

static void prepare_tensors(void)
{
    static int64_t data[] = { 1, 2, 3, 4 };
    const usp_named_tensor tensors[] = {
        { "a", { .dtype = USP_UINT8, .rank = 1, .shape = { 3 }, .data = data } },
        { "b", { .dtype = USP_FLOAT32, .rank = 2, .shape = { 2, 2 }, .data = data } },
        { "c", { .dtype = USP_INT64, .data = data } },
        { "d", { .dtype = USP_FLOAT64, .rank = 2, .shape = { 0, 5 }, .data = data } },
    };
    json_t *metadata = json_pack("{ss}", "note", "text");
    for (size_t count = 1; count <= COUNT(tensors); count++) {
        must(usp_safetensors_write("tensors", metadata, tensors, count, &fuzz_err));
        fuzz_seed_file(0, "tensors");
    }
    json_decref(metadata);
}

/* The first few tensors, each of which must be found as exactly one dtype and rank. */
static size_t find_tensors(const usp_safetensors *file, usp_named_tensor *found, size_t most)
{
    static const usp_dtype dtypes[] = { USP_FLOAT32, USP_FLOAT64, USP_UINT8, USP_INT64 };
    size_t count = 0;
    const char *name;
    json_t *entry;
    json_object_foreach (file->header, name, entry) {
        usp_tensor type = { .rank = (int)json_array_size(json_object_get(entry, "shape")) }, view;
        memset(type.shape, -1, sizeof type.shape);
        size_t before = count;
        for (size_t i = 0; count < most && i < COUNT(dtypes); i++) {
            type.dtype = dtypes[i];
            if (works(usp_safetensors_find(file, name, &type, &view, &fuzz_err)))
                found[count++] = (usp_named_tensor){ name, view };
        }
        require(count == most || count == before + 1);
    }
    return count;
}

static usp_string bytes_of(const usp_tensor *tensor)
{
    return (usp_string){ tensor->data, usp_tensor_count(tensor) * usp_dtype_size(tensor->dtype) };
}

static bool run_tensors(unsigned raw, usp_string input)
{
    usp_safetensors file, again = { 0 };
    (raw % 2 ? fuzz_write : fuzz_write_tensors)("tensors", input);
    bool ok = works(usp_safetensors_read("tensors", &file, &fuzz_err));
    if (ok) {
        usp_named_tensor found[16];
        size_t count = find_tensors(&file, found, COUNT(found));
        must(usp_safetensors_write("again", file.metadata, found, count, &fuzz_err));
        must(usp_safetensors_read("again", &again, &fuzz_err));
        for (size_t i = 0; i < count; i++) {
            usp_tensor view;
            must(usp_safetensors_find(&again, found[i].name, &found[i].tensor, &view, &fuzz_err));
            require(same(bytes_of(&view), bytes_of(&found[i].tensor)));
        }
    }
    usp_safetensors_clear(&again);
    usp_safetensors_clear(&file);
    return ok;
}

const fuzz_part fuzz_tensor_file = { prepare_tensors, run_tensors };

static void prepare_model(void)
{
    require(fuzz_train("model", 0, 1) && fuzz_train("other", 1, 1));
    fuzz_seed_file(0, "model/model.safetensors");
    fuzz_seed_file(1, "other/model.safetensors");
}

static bool take_text(void *context, const char *text, size_t size)
{
    return usp_buffer_append(context, text, size);
}

static bool run_model(unsigned variant, usp_string input)
{
    usp_model *model;
    fuzz_write_tensors("model/model.safetensors", input);
    if (!works(usp_model_open("model", &model, &fuzz_err)))
        return false;
    usp_buffer text = { 0 };
    const usp_sample_options sample = { .size = sizeof sample,
                                        .prompt = "a",
                                        .length = 3,
                                        .temperature = variant % 2,
                                        .top_k = variant / 2 % 4,
                                        .write = take_text,
                                        .context = &text };
    works(usp_model_sample(model, &sample, &fuzz_err));

    /* A batch's size is the user's to choose, and the model only suggests one. */
    usp_options options = *usp_model_get_options(model);
    options.batch_size = options.unroll = 4, options.threads = 1;
    usp_evaluation result;
    if (works(usp_model_evaluate(model, &(const char *){ "train.txt" }, 1, &options, NULL, NULL,
                                 &result, &fuzz_err)))
        require(result.loss >= 0);
    usp_buffer_clear(&text);
    usp_model_free(model);
    return true;
}

const fuzz_part fuzz_model_file = { prepare_model, run_model };
