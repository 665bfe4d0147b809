#include "readers/flat.h"

#include <inttypes.h>
#include <stdlib.h>

#include "src/core/error.h"

enum { MAGIC_SIZE = sizeof USP_NPY_MAGIC - 1, FEWEST_PAIRS = 16 };

/* What follows a key of the header, which is a Python dict; "" if there is none. */
static const char *value_of(const char *header, const char *key)
{
    const char *at = strstr(header, key);
    return at ? at + strlen(key) + strspn(at + strlen(key), "'\": ") : "";
}

static usp_status take_dtype(usp_flat *flat, const char *text, usp_error *err)
{
    size_t size = strcspn(text, "'\"");
    if (size != 3 || !strchr("iu", text[1]) || !strchr("1248", text[2]) ||
        (text[0] != '<' && (text[2] != '1' || !strchr("|>", text[0]))))
        return usp_fail(err, USP_EDATA,
                        "%s: the array's dtype is '%.*s', but token ids are little-endian integers",
                        flat->name, size < 20 ? (int)size : 20, text);
    flat->is_signed = text[1] == 'i';
    flat->width = (uint8_t)(text[2] - '0');
    return USP_OK;
}

/* A shape such as (1, N) or (N, 1) is flat too. */
static usp_status take_shape(usp_flat *flat, const char *text, usp_error *err)
{
    uint64_t count = 1;
    bool is_flat = text[0] == '(';
    const char *at = text + is_flat;
    while (is_flat && *at >= '0' && *at <= '9') {
        char *after;
        uint64_t size = strtoull(at, &after, 10);
        is_flat = (count == 1 || size == 1) && size < UINT64_C(1) << 58;
        count *= size;
        at = after + strspn(after, "L, ");
    }
    if (!is_flat || *at != ')')
        return usp_fail(err, USP_EDATA,
                        "%s: the array's shape %.*s) is not flat; save its ravel(), with an end "
                        "token after each record",
                        flat->name, (int)strnlen(text, strcspn(text, ")") % 64), text);
    flat->end = flat->begin + count * flat->width;
    return USP_OK;
}

static usp_status take_header(usp_flat *flat, const uint8_t *head, size_t size, usp_error *err)
{
    uint8_t version = size > MAGIC_SIZE ? head[MAGIC_SIZE] : 1;
    size_t length_size = version == 1 ? 2 : 4, start = MAGIC_SIZE + 2 + length_size;
    uint32_t length = 0;
    if (version < 1 || version > 3)
        return usp_fail(err, USP_EDATA, "%s: version %d of the .npy format is not supported",
                        flat->name, version);
    if (size >= start)
        memcpy(&length, head + MAGIC_SIZE + 2, length_size);
    flat->begin = start + length;
    if (flat->begin > USP_NPY_LONGEST_HEADER)
        return usp_fail(err, USP_EDATA, "%s: the .npy header is over %d bytes", flat->name,
                        USP_NPY_LONGEST_HEADER);
    if (flat->begin > size)
        return usp_fail(err, USP_EDATA, "%s: the file ends inside its .npy header", flat->name);

    char header[USP_NPY_LONGEST_HEADER];
    *(char *)mempcpy(header, head + start, length) = '\0';
    const char *dtype = value_of(header, "descr"), *shape = value_of(header, "shape");
    if (!dtype[0] || !shape[0] || flat->begin % sizeof(uint64_t))
        return usp_fail(err, USP_EDATA, "%s: the .npy header is damaged", flat->name);
    usp_status st = take_dtype(flat, dtype, err);
    return st == USP_OK ? take_shape(flat, shape, err) : st;
}

usp_status usp_flat_describe(usp_flat *flat, int64_t tokens, const uint8_t *head, size_t size,
                             usp_error *err)
{
    bool npy = size >= MAGIC_SIZE && memcmp(head, USP_NPY_MAGIC, MAGIC_SIZE) == 0;
    if (npy != (tokens == USP_TOKENS_NPY))
        return usp_fail(err, USP_EDATA,
                        npy ? "%s: this is a .npy file; read it with --tokens npy"
                            : "%s: not a .npy file; read bare ids with --tokens uint16 or uint32",
                        flat->name);
    flat->width = tokens == USP_TOKENS_UINT16 ? 2 : 4;
    return npy ? take_header(flat, head, size, err) : USP_OK;
}

usp_status usp_flat_check_start(const usp_flat *flat, const uint8_t *head, size_t size,
                                usp_error *err)
{
    if (flat->begin || size < MAGIC_SIZE || memcmp(head, USP_NPY_MAGIC, MAGIC_SIZE) != 0)
        return USP_OK;
    return usp_fail(err, USP_EDATA,
                    "%s: this is a .npy file; read it with --tokens npy, and not from a pipe",
                    flat->name);
}

const char *usp_flat_doubt_width(const usp_flat *flat, const uint8_t *head, size_t size)
{
    /* Few vocabularies pass 2^18 entries, which bounds the upper half of an id. */
    const uint32_t most_upper = flat->width == 2 ? 3 : 0, most_id = 1 << 20;
    size_t pairs = flat->begin ? 0 : size / 2 / flat->width, split = 0, joined = 0;
    bool all_small = true;
    for (size_t i = 0; i < pairs; i++) {
        uint32_t lower = 0, upper = 0;
        memcpy(&lower, head + 2 * i * flat->width, flat->width);
        memcpy(&upper, head + (2 * i + 1) * flat->width, flat->width);
        all_small &= upper <= most_upper;
        split += lower > most_upper;
        joined += lower > most_id;
    }
    if (pairs < FEWEST_PAIRS)
        return NULL;
    if (all_small && split > pairs / 2)
        return "every second id is 0 or close to it, as if the ids were wider";
    return joined > pairs / 2 ? "most ids are over a million, as if they were narrower" : NULL;
}

usp_status usp_flat_check_size(const usp_flat *flat, uint64_t size, usp_error *err)
{
    if (flat->end && size < flat->end)
        return usp_fail(err, USP_EDATA,
                        "%s: the file is cut short at byte %" PRIu64
                        ", and its header promises %" PRIu64,
                        flat->name, size, flat->end);
    if (flat->end && size > flat->end)
        return usp_fail(err, USP_EDATA,
                        "%s: more follows the array at byte %" PRIu64
                        "; the file is unfinished, or holds several arrays",
                        flat->name, flat->end);
    if (size % flat->width)
        return usp_fail(err, USP_EDATA,
                        "%s: the file ends inside an id, at byte %" PRIu64
                        "; it is cut short, or its ids are not uint%d",
                        flat->name, size, 8 * flat->width);
    return USP_OK;
}

size_t usp_flat_find_end(const usp_flat *flat, const uint8_t *ids, size_t size)
{
    for (size_t at = flat->width; flat->has_end_token && at <= size; at += flat->width)
        if (usp_flat_id(flat, ids + at - flat->width) == flat->end_token)
            return at;
    return 0;
}

size_t usp_flat_count_ends(const usp_flat *flat, const uint8_t *ids, size_t size)
{
    size_t count = 0;
    for (size_t at = 0, used; (used = usp_flat_find_end(flat, ids + at, size - at)); at += used)
        count++;
    return count;
}
