/* A compressed file is a row of frames (gzip calls them members). A codec decodes one frame at a
 * time; what may lie between frames is the decoder's business. */
#ifndef USP_READERS_CODECS_CODEC_H
#define USP_READERS_CODECS_CODEC_H

#include <unspool/source.h>

#include "readers/codecs/input.h"
#include "src/core/wire.h"

enum { USP_CODEC_COUNT = USP_CODEC_ZLIB + 1 };

typedef struct usp_codec_ops {
    const char *name;
    uint64_t point_spacing; /* decoded bytes between access points, at least */

    /* The state starts as zeros, which must mean "before a frame", and is reused for each frame. */
    size_t state_size;
    void (*clear)(void *state);

    /* Does some work on the frame and sets *size, which starts as 0, if that gave bytes. They count
     * whatever the status is. USP_END follows the frame's last byte. A step asks for input only
     * while it has made nothing, and can be repeated if that request times out. */
    usp_status (*step)(void *state, usp_input *in, uint8_t *out, size_t capacity, size_t *size,
                       usp_error *err);

    /* Access points inside a frame; all NULL if there are none. `check` parses what `save` wrote
     * and fails the parser on nonsense; `resume` gets only what has passed it. */
    bool (*can_save)(const void *state);
    void (*save)(void *state, usp_writer *out);
    void (*check)(usp_parser *saved);
    usp_status (*resume)(void *state, usp_parser *saved, usp_error *err);
} usp_codec_ops;

extern const usp_codec_ops usp_gzip_ops, usp_lz4_ops, usp_zstd_ops, usp_zlib_ops;

const usp_codec_ops *usp_codec_ops_of(usp_codec codec);

/* Whether a file may have frames of this codec. The zstd command also reads the others' frames. */
static inline bool usp_codec_may_hold(usp_codec file, usp_codec frame)
{
    return frame != USP_CODEC_PLAIN &&
           (frame == file || (file == USP_CODEC_ZSTD && frame != USP_CODEC_ZLIB));
}

/* What the next bytes of a file announce. All zeros is "nothing that we know". */
typedef struct usp_magic {
    usp_codec codec;
    bool skippable;
    const char *unsupported; /* the format's name */
    bool may_come;           /* the file ends with what could yet become a frame's magic */
} usp_magic;

/* Takes no bytes, and waits on a pipe only while those that it has could still be a magic. */
usp_status usp_magic_read(usp_input *in, usp_magic *out, usp_error *err);

#endif
