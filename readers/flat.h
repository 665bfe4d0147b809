/* Flat token files: little-endian ids of one width, in which the end token plays the part of a line
 * end. Offsets are in bytes, and a block's size is a multiple of every width. */
#ifndef USP_READERS_FLAT_H
#define USP_READERS_FLAT_H

#include <string.h>
#include <unspool/base.h>
#include <unspool/text.h>

#define USP_NPY_LONGEST_HEADER 10000 /* as for numpy.load */
#define USP_NPY_MAGIC "\x93NUMPY"

typedef struct usp_flat {
    const char *name; /* of the file, for messages */
    uint8_t width;    /* of an id */
    bool is_signed;
    bool has_end_token;
    int32_t end_token;
    uint64_t begin; /* of the ids; a multiple of `width` */
    uint64_t end;   /* of the ids, if a header says so; otherwise 0 */
} usp_flat;

static inline bool usp_tokens_are_flat(int64_t tokens)
{
    return tokens == USP_TOKENS_UINT16 || tokens == USP_TOKENS_UINT32 || tokens == USP_TOKENS_NPY;
}

/* Fills in the width, sign, begin and end from the file's first decoded bytes: all of it, or at
 * least USP_NPY_LONGEST_HEADER. */
usp_status usp_flat_describe(usp_flat *flat, int64_t tokens, const uint8_t *head, size_t size,
                             usp_error *err);

/* USP_EDATA if bare ids begin like a .npy file. For a pipe, whose start is seen only when read. */
usp_status usp_flat_check_start(const usp_flat *flat, const uint8_t *head, size_t size,
                                usp_error *err);

/* Why a file of bare ids that begins so seems to have another width, or NULL. */
const char *usp_flat_doubt_width(const usp_flat *flat, const uint8_t *head, size_t size);

/* USP_EDATA unless the file may end after so many decoded bytes. */
usp_status usp_flat_check_size(const usp_flat *flat, uint64_t size, usp_error *err);

/* An unsigned id of 2^63 or more, which is far out of range, comes out as INT64_MAX. */
static inline int64_t usp_flat_id(const usp_flat *flat, const uint8_t *at)
{
    uint64_t bits, unused = 64 - 8U * flat->width;
    memcpy(&bits, at, sizeof bits); /* a usp_buffer has the slack */
    bits <<= unused;
    if (flat->is_signed)
        return (int64_t)bits >> unused;
    return bits >> unused > INT64_MAX ? INT64_MAX : (int64_t)(bits >> unused);
}

/* The bytes up to and with the first end token among whole ids, or 0 if there is none. */
size_t usp_flat_find_end(const usp_flat *flat, const uint8_t *ids, size_t size);
size_t usp_flat_count_ends(const usp_flat *flat, const uint8_t *ids, size_t size);

#endif
