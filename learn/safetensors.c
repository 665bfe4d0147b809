#include "learn/safetensors.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <xxhash.h>

#include "src/core/error.h"
#include "src/core/file.h"
#include "src/core/json.h"
#include "src/core/tensor.h"

#define METADATA "__metadata__"
#define VERSION_KEY "unspool"
#define FILE_VERSION "1"
#define CHECKSUM_KEY "checksum"
#define LONGEST_HEADER (4 << 20)
#define PLAINLY (JSON_COMPACT | JSON_SORT_KEYS)

static const char *const dtype_names[] = {
    [USP_FLOAT32] = "F32", [USP_FLOAT64] = "F64", [USP_UINT8] = "U8", [USP_INT64] = "I64"
};
#define DTYPE_COUNT (sizeof dtype_names / sizeof *dtype_names)

const char *usp_metadata_text(const json_t *metadata, const char *key)
{
    const char *text = json_string_value(json_object_get(metadata, key));
    return text ? text : "";
}

/* The checksum is a sum over the entries, so it holds whatever order another writer gives them. */
static uint64_t hash_entry(const char *name, const void *data, size_t size)
{
    return XXH3_64bits_withSeed(data, size, XXH3_64bits(name, strlen(name)));
}

static uint64_t hash_metadata(json_t *metadata)
{
    uint64_t sum = 0;
    const char *key;
    json_t *value;
    json_object_foreach (metadata, key, value) {
        if (strcmp(key, CHECKSUM_KEY) != 0)
            sum += hash_entry(key, json_string_value(value), json_string_length(value));
    }
    return sum;
}

static json_t *describe(const usp_tensor *tensor, size_t offset)
{
    json_t *shape = json_array();
    for (int axis = 0; axis < tensor->rank; axis++) {
        if (json_array_append_new(shape, json_integer(tensor->shape[axis])) != 0) {
            json_decref(shape);
            return NULL;
        }
    }
    return json_pack("{ss so s[II]}", "dtype", dtype_names[tensor->dtype], "shape", shape,
                     "data_offsets", (json_int_t)offset,
                     (json_int_t)offset + (json_int_t)usp_tensor_bytes(tensor));
}

/* Wider dtypes come first, so that every tensor is aligned with no gap. */
static size_t offset_of(const usp_named_tensor *tensors, size_t count, size_t index)
{
    size_t offset = 0, width = usp_dtype_size(tensors[index].tensor.dtype);
    for (size_t i = 0; i < count; i++) {
        size_t other = usp_dtype_size(tensors[i].tensor.dtype);
        if (other > width || (other == width && i < index))
            offset += usp_tensor_bytes(&tensors[i].tensor);
    }
    return offset;
}

static char *make_header(json_t *given, const usp_named_tensor *tensors, size_t count)
{
    json_t *header = json_object(),
           *metadata = json_pack("{ss ss}", VERSION_KEY, FILE_VERSION, "format", "pt");
    bool ok = json_object_update(metadata, given) == 0;
    uint64_t sum = hash_metadata(metadata);
    for (size_t i = 0; ok && i < count; i++) {
        const usp_tensor *tensor = &tensors[i].tensor;
        sum += hash_entry(tensors[i].name, tensor->data, usp_tensor_bytes(tensor));
        ok = json_object_set_new(header, tensors[i].name,
                                 describe(tensor, offset_of(tensors, count, i))) == 0;
    }
    ok = ok && json_object_set_new(metadata, CHECKSUM_KEY, json_sprintf("%016" PRIx64, sum)) == 0 &&
         json_object_set(header, METADATA, metadata) == 0;
    char *text = ok ? usp_json_print(header, PLAINLY) : NULL;
    json_decref(metadata);
    json_decref(header);
    return text;
}

usp_status usp_safetensors_write(const char *path, json_t *metadata,
                                 const usp_named_tensor *tensors, size_t count, usp_error *err)
{
    char *header = make_header(metadata, tensors, count);
    if (!header)
        return usp_no_memory(err);
    size_t length = strlen(header);
    uint64_t padded = (length + 7) / 8 * 8;
    size_t start = sizeof padded + padded, size = start;
    for (size_t i = 0; i < count; i++)
        size += usp_tensor_bytes(&tensors[i].tensor);

    char *bytes = malloc(size);
    if (bytes) {
        memcpy(bytes, &padded, sizeof padded);
        memset(mempcpy(bytes + sizeof padded, header, length), ' ', padded - length);
        for (size_t i = 0; i < count; i++)
            memcpy(bytes + start + offset_of(tensors, count, i), tensors[i].tensor.data,
                   usp_tensor_bytes(&tensors[i].tensor));
    }
    usp_status st = bytes ? usp_file_replace(path, bytes, size, err) : usp_no_memory(err);
    free(bytes);
    free(header);
    return st;
}

#define DAMAGED(why, ...) usp_fail(err, USP_EDATA, "%s: damaged: " why, file->path, ##__VA_ARGS__)

/* False unless the entry describes a whole, aligned tensor. `out` then has all but its data. */
static bool parse_entry(json_t *entry, usp_tensor *out, size_t *begin, size_t *end)
{
    /* Not json_unpack(), which allocates, and fails in the same way if it cannot. */
    const char *dtype = json_string_value(json_object_get(entry, "dtype"));
    const json_t *shape = json_object_get(entry, "shape"),
                 *range = json_object_get(entry, "data_offsets");
    const json_t *from = json_array_get(range, 0), *to = json_array_get(range, 1);
    json_int_t first = json_integer_value(from), last = json_integer_value(to);
    if (!dtype || json_array_size(range) != 2 || !json_is_integer(from) || !json_is_integer(to) ||
        !json_is_array(shape) || json_array_size(shape) > USP_MAX_RANK || first < 0 || last < first)
        return false;
    *out = (usp_tensor){ .rank = (int)json_array_size(shape) };
    for (size_t i = 0; i < DTYPE_COUNT; i++)
        if (dtype_names[i] && strcmp(dtype_names[i], dtype) == 0)
            out->dtype = (usp_dtype)i;
    for (int axis = 0; axis < out->rank; axis++)
        out->shape[axis] = json_integer_value(json_array_get(shape, (size_t)axis));
    *begin = (size_t)first;
    *end = (size_t)last;
    size_t bytes;
    return usp_shape_check("", out->dtype, out->rank, out->shape, &bytes, NULL) == USP_OK &&
           bytes == *end - *begin && *begin % usp_dtype_size(out->dtype) == 0;
}

static usp_status read_header(usp_safetensors *file, int fd, int64_t size, usp_error *err)
{
    uint64_t length = 0;
    if (size < (int64_t)sizeof length)
        return DAMAGED("it is too short for a safetensors file");
    usp_status st = usp_file_read_at(file->path, fd, &length, sizeof length, 0, err);
    if (st != USP_OK)
        return st;
    if (length > (uint64_t)size - sizeof length || length > LONGEST_HEADER)
        return DAMAGED("it is cut short or is no safetensors file: its header would have %" PRIu64
                       " bytes, %s",
                       length,
                       length > LONGEST_HEADER ? "over the limit of 4 MiB" : "more than it has");
    file->size = (size_t)size - sizeof length - length;

    char *text = malloc(length + 1);
    if (!text)
        return usp_no_memory(err);
    json_error_t cause;
    bool no_memory;
    st = usp_file_read_at(file->path, fd, text, length, sizeof length, err);
    if (st == USP_OK &&
        !(file->header = usp_json_parse(text, length, JSON_REJECT_DUPLICATES, &cause, &no_memory)))
        st = no_memory
                 ? usp_no_memory(err)
                 : DAMAGED("byte %d: its header is not JSON: %s", cause.position + 8, cause.text);
    free(text);
    return st;
}

static usp_status check_header(usp_safetensors *file, usp_error *err)
{
    file->metadata = json_incref(json_object_get(file->header, METADATA));
    json_object_del(file->header, METADATA);
    const char *version = usp_metadata_text(file->metadata, VERSION_KEY);
    if (!version[0])
        return usp_fail(err, USP_EDATA, "%s: damaged or not unspool's: its metadata has no version",
                        file->path);
    if (strcmp(version, FILE_VERSION) != 0)
        return usp_fail(
            err, USP_EDATA,
            "%s: it has version %.20s, but this unspool reads up to version " FILE_VERSION,
            file->path, version);

    size_t total = 0, furthest = 0;
    const char *name;
    json_t *entry;
    json_object_foreach (file->header, name, entry) {
        usp_tensor tensor;
        size_t begin, end;
        if (!parse_entry(entry, &tensor, &begin, &end) ||
            __builtin_add_overflow(total, end - begin, &total))
            return DAMAGED("the header's entry for '%.100s' is wrong", name);
        furthest = end > furthest ? end : furthest;
    }
    if (total != furthest)
        return DAMAGED("its tensors overlap or leave a gap");
    if (total != file->size)
        return DAMAGED("%s: it has %zu bytes of tensors, and should have %zu",
                       total > file->size ? "cut short" : "too long", file->size, total);
    return USP_OK;
}

static usp_status verify(const usp_safetensors *file, usp_error *err)
{
    uint64_t sum = hash_metadata(file->metadata);
    const char *name;
    json_t *entry;
    json_object_foreach (file->header, name, entry) {
        usp_tensor tensor;
        size_t begin, end;
        if (parse_entry(entry, &tensor, &begin, &end))
            sum += hash_entry(name, file->data + begin, end - begin);
    }
    char text[17];
    (void)snprintf(text, sizeof text, "%016" PRIx64, sum);
    if (strcmp(text, usp_metadata_text(file->metadata, CHECKSUM_KEY)) != 0)
        return DAMAGED("its checksum is wrong");
    return USP_OK;
}

usp_status usp_safetensors_read(const char *path, usp_safetensors *out, usp_error *err)
{
    *out = (usp_safetensors){ .path = path };
    int fd;
    int64_t size;
    usp_status st = usp_file_open(AT_FDCWD, path, &fd, &size, err);
    if (st != USP_OK)
        return st;
    st = read_header(out, fd, size, err);
    if (st == USP_OK)
        st = check_header(out, err);
    if (st == USP_OK && !(out->data = malloc(out->size + 1)))
        st = usp_no_memory(err);
    if (st == USP_OK)
        st = usp_file_read_at(path, fd, out->data, out->size, (uint64_t)size - out->size, err);
    close(fd);
    return st == USP_OK ? verify(out, err) : st;
}

void usp_safetensors_clear(usp_safetensors *file)
{
    json_decref(file->header);
    json_decref(file->metadata);
    free(file->data);
    *file = (usp_safetensors){ 0 };
}

usp_status usp_safetensors_find(const usp_safetensors *file, const char *name,
                                const usp_tensor *type, usp_tensor *out, usp_error *err)
{
    size_t begin, end;
    if (!parse_entry(json_object_get(file->header, name), out, &begin, &end))
        return DAMAGED("it has no tensor '%s'", name);
    bool fits = out->dtype == type->dtype && out->rank == type->rank;
    for (int axis = 0; fits && axis < type->rank; axis++)
        fits = type->shape[axis] < 0 || type->shape[axis] == out->shape[axis];
    if (!fits)
        return DAMAGED("'%s' is %s, and should be %s", name, usp_tensor_text(out).text,
                       usp_tensor_text(type).text);
    out->data = file->data + begin;
    return USP_OK;
}
