/* magic[8], u32 version, u64 body size, the body as one lz4 frame, u64 XXH3-64 of all before. */
#include <fcntl.h>
#include <lz4frame.h>
#include <stdlib.h>
#include <unistd.h>
#include <xxhash.h>

#include "src/core/error.h"
#include "src/core/file.h"
#include "src/core/wire.h"

enum { MAGIC = 8, HEADER = MAGIC + 4 + 8, CHECKSUM = 8, LZ4_BEST_RATIO = 255 };

usp_status usp_seal(const usp_format *format, usp_writer *body, usp_bytes *out, usp_error *err)
{
    const LZ4F_preferences_t preferences = { .frameInfo.blockSizeID = LZ4F_max4MB };
    size_t bound = LZ4F_compressFrameBound(body->buffer.size, &preferences);
    usp_writer whole = { .failed = body->failed };
    usp_put_raw(&whole, format->magic, MAGIC);
    usp_put_u32(&whole, format->version);
    usp_put_u64(&whole, body->buffer.size);

    bool ok = !whole.failed && usp_buffer_reserve(&whole.buffer, bound + CHECKSUM);
    size_t packed = !ok ? 0
                        : LZ4F_compressFrame(whole.buffer.data + HEADER, bound, body->buffer.data,
                                             body->buffer.size, &preferences);
    usp_buffer_clear(&body->buffer);
    *out = (usp_bytes){ 0 };
    if (!ok || LZ4F_isError(packed)) {
        usp_buffer_clear(&whole.buffer);
        return usp_no_memory(err);
    }
    whole.buffer.size += packed;
    usp_put_u64(&whole, XXH3_64bits(whole.buffer.data, whole.buffer.size));
    *out = (usp_bytes){ whole.buffer.data, whole.buffer.size };
    return USP_OK;
}

static usp_status check_magic(const usp_format *format, const char *name, const void *data,
                              size_t size, usp_error *err)
{
    if (size && memcmp(data, format->magic, size < MAGIC ? size : MAGIC) != 0)
        return usp_fail(err, USP_EDATA, "%s: not an unspool %s, or a damaged one", name,
                        format->kind);
    if (size < HEADER + CHECKSUM)
        return usp_fail(err, USP_EDATA, "%s: damaged %s: it is %s", name, format->kind,
                        size ? "cut short" : "empty");
    return USP_OK;
}

usp_status usp_unseal(const usp_format *format, const char *name, const void *data, size_t size,
                      usp_buffer *body, uint32_t *version, usp_error *err)
{
    usp_status st = check_magic(format, name, data, size, err);
    if (st != USP_OK)
        return st;

    usp_parser in = { .at = (const uint8_t *)data + MAGIC, .left = size - MAGIC };
    *version = usp_get_u32(&in);
    size_t body_size = usp_get_u64(&in), packed = in.left - CHECKSUM;
    const uint8_t *frame = usp_get_raw(&in, packed);
    if (usp_get_u64(&in) != XXH3_64bits(data, size - CHECKSUM))
        return usp_fail(err, USP_EDATA, "%s: damaged %s: its checksum is wrong", name,
                        format->kind);
    if (*version < 1 || *version > format->version)
        return usp_fail(err, USP_EDATA, "%s: %s of version %u; this unspool reads up to version %u",
                        name, format->kind, *version, format->version);

    if (body_size / LZ4_BEST_RATIO <= packed) {
        LZ4F_dctx *context = NULL;
        if (!usp_buffer_reserve(body, body_size) ||
            LZ4F_isError(LZ4F_createDecompressionContext(&context, LZ4F_VERSION)))
            return usp_no_memory(err);
        size_t made = body_size, used = packed;
        errno = 0; /* the library's error codes are not in its stable interface */
        size_t more = LZ4F_decompress(context, body->data, &made, frame, &used, NULL);
        bool no_memory = LZ4F_isError(more) && errno == ENOMEM;
        LZ4F_freeDecompressionContext(context);
        if (no_memory)
            return usp_no_memory(err);
        body->size = made;
        if (more == 0 && made == body_size && used == packed)
            return USP_OK;
    }
    return usp_fail(err, USP_EDATA, "%s: damaged %s: it does not decompress", name, format->kind);
}

usp_status usp_unseal_file(const usp_format *format, const char *path, usp_buffer *body,
                           uint32_t *version, usp_error *err)
{
    int fd;
    int64_t stored = 0;
    usp_status st = usp_file_open(AT_FDCWD, path, &fd, &stored, err);
    if (st != USP_OK)
        return st;

    uint8_t magic[MAGIC], *data = NULL;
    size_t size = (size_t)stored;
    if (stored < 0)
        st = usp_fail(err, USP_EIO, "%s: the %s must be a regular file", path, format->kind);
    if (st == USP_OK)
        st = usp_file_read_at(path, fd, magic, size < MAGIC ? size : MAGIC, 0, err);
    if (st == USP_OK)
        st = check_magic(format, path, magic, size, err);
    if (st == USP_OK) {
        data = malloc(size);
        st = data ? usp_file_read_at(path, fd, data, size, 0, err) : usp_no_memory(err);
    }
    if (st == USP_OK)
        st = usp_unseal(format, path, data, size, body, version, err);
    free(data);
    close(fd);
    return st;
}
