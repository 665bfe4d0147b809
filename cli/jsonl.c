#include "cli/jsonl.h"

#include <stdlib.h>
#include <string.h>

#include "cli/json_text.h"
#include "cli/numbers.h"
#include "cli/output.h"

static void put_name(const char *name)
{
    output_text(",\"");
    output_text(name);
    output_text("\":");
}

/* A path as a JSON string. Rows mostly share one, and encoding it for each took half the time. */
static usp_string encoded_path(usp_string path)
{
    static char *last, *encoded;
    static size_t last_size, encoded_size;
    if (!encoded || last_size != path.size || memcmp(last, path.data, path.size) != 0) {
        free(last);
        free(encoded);
        last = strndup(path.data, last_size = path.size);
        encoded = last ? json_text_dump(json_text_of_path(path.data, path.size), 0) : NULL;
        encoded_size = encoded ? strlen(encoded) : 0;
    }
    if (!encoded)
        output_out_of_memory();
    return encoded ? (usp_string){ encoded + 1, encoded_size - 2 } : (usp_string){ "", 0 };
}

/* Around its path a key has only digits and ASCII words of ours. */
static void put_key(usp_string key, bool packed)
{
    size_t start = packed || !key.size ? 0 : strcspn(key.data, ":"), end = key.size;
    while (end > start && key.data[end - 1] >= '0' && key.data[end - 1] <= '9')
        end--;
    usp_string path = encoded_path((usp_string){ key.data + start, end - start });
    output_bytes(key.data, start);
    output_bytes(path.data, path.size);
    output_bytes(key.data + end, key.size - end);
}

static void put_keys(const char *name, const usp_string *keys, size_t rows, bool packed)
{
    put_name(name);
    for (size_t row = 0; row < rows; row++) {
        output_text(row ? "\",\"" : "[\"");
        put_key(keys[row], packed);
    }
    output_text("\"]");
}

/* Elements [first, first + count) of an array, in brackets. `count` is at least 1. */
static void put_list(usp_dtype dtype, const void *data, size_t first, size_t count)
{
    char *to = output_reserve(1 + count * NUMBERS_ROOM);
    if (!to)
        return;
    *to++ = '[';
    if (dtype == USP_INT32) {
        to = numbers_int32_list(to, (const int32_t *)data + first, count);
    } else {
        for (size_t i = first; i < first + count; i++) {
            to = dtype == USP_INT64 ? numbers_int(to, ((const int64_t *)data)[i])
                                    : numbers_float(to, ((const float *)data)[i]);
            *to++ = ',';
        }
    }
    to[-1] = ']';
    output_commit(to);
}

/* A field that this kind of batch does not have is NULL, and is left out. */
static void put_vector(const char *name, usp_dtype dtype, const void *data, size_t rows)
{
    if (!data)
        return;
    put_name(name);
    put_list(dtype, data, 0, rows);
}

/* [rows, steps], or [rows, steps, values]. */
static void put_matrix(const char *name, const usp_tensor *matrix)
{
    if (!matrix || !matrix->data)
        return;
    size_t width = (size_t)matrix->shape[matrix->rank - 1];
    size_t lists = matrix->rank == 3 ? (size_t)matrix->shape[1] : 1;
    put_name(name);
    for (size_t row = 0; row < (size_t)matrix->shape[0]; row++) {
        output_bytes(row ? "," : "[", 1);
        for (size_t list = 0; list < lists; list++) {
            if (matrix->rank == 3)
                output_bytes(list ? "," : "[", 1);
            put_list(matrix->dtype, matrix->data, (row * lists + list) * width, width);
        }
        if (matrix->rank == 3)
            output_text("]");
    }
    output_text("]");
}

usp_status jsonl_gather(usp_batch *batch, usp_error *err)
{
    size_t rows = (size_t)usp_batch_size(batch);
    const usp_tensor *tokens = usp_batch_sequences(batch, "tokens");
    const int32_t *position = usp_batch_position(batch);
    const usp_string *keys, *next_keys = NULL;
    usp_status st = usp_batch_key(batch, &keys, err);
    if (st == USP_OK && !position)
        st = usp_batch_next_key(batch, &next_keys, err);
    if (st != USP_OK)
        return st;

    char step[NUMBERS_ROOM];
    output_text("{\"step\":");
    output_bytes(step, (size_t)(numbers_int(step, usp_batch_step(batch)) - step));
    put_keys("key", keys, rows, position != NULL);
    if (next_keys)
        put_keys("next_key", next_keys, rows, position != NULL);
    put_vector("sequence", USP_INT32, usp_batch_sequence(batch), rows);
    put_vector("sequence_count", USP_INT32, usp_batch_sequence_count(batch), rows);
    put_vector("length", USP_INT32, usp_batch_length(batch), rows);
    put_vector("total_length", USP_INT32, usp_batch_total_length(batch), rows);
    put_vector("insertion_index", USP_INT64, usp_batch_insertion_index(batch), rows);
    put_vector("epoch", USP_INT32, usp_batch_epoch(batch), rows);
    put_matrix("tokens", tokens);
    put_matrix("targets", usp_batch_sequences(batch, "targets"));
    put_matrix("position", &(usp_tensor){ .dtype = USP_INT32,
                                          .rank = 2,
                                          .shape = { tokens->shape[0], tokens->shape[1] },
                                          .data = (void *)position });
    output_text("}\n");
    return USP_OK;
}
