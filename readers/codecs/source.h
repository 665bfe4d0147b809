/* Sources over an open descriptor, and the access points that let one start midway. */
#ifndef USP_READERS_CODECS_SOURCE_H
#define USP_READERS_CODECS_SOURCE_H

#include <unspool/source.h>

#include "src/core/cancel.h"
#include "src/core/wire.h"

/* A place where decoding can start again, as plain data. Immutable and reference-counted, so any
 * thread may hold one. NULL is the start of the file, and every call below accepts it. */
typedef struct usp_point usp_point;

usp_point *usp_point_ref(usp_point *point);
void usp_point_unref(usp_point *point);
uint64_t usp_point_offset(const usp_point *point); /* in decoded bytes */

/* Little-endian and not compressed. Reading checks every field: it fails `in` on nonsense, and
 * returns an error only when out of memory. */
void usp_point_write(const usp_point *point, usp_writer *out);
usp_status usp_point_read(usp_parser *in, usp_point **out, usp_error *err);

/* The points that someone who reads ahead of their position may yet need, since the source's
 * latest can be too late. Start from zeros, and add the point that the source was opened at. */
typedef struct usp_point_trail {
    usp_buffer points; /* oldest first */
} usp_point_trail;

bool usp_point_trail_add(usp_point_trail *trail, usp_point *point); /* false if out of memory */
void usp_point_trail_advance(usp_point_trail *trail, uint64_t offset);
usp_point *usp_point_trail_first(const usp_point_trail *trail); /* the last up to that offset */
void usp_point_trail_clear(usp_point_trail *trail);

#define USP_SIZE_OF_PIPE INT64_C(-1)

typedef struct usp_source_spec {
    const char *name;            /* for messages; copied */
    int fd;                      /* the source closes it, even if opening fails */
    int64_t size;                /* bytes to read, with pread; a shorter file is an error */
    const char *encoding;        /* NULL for no conversion */
    const usp_cancel *cancel;    /* may be NULL; ends a wait on a pipe or a long skip */
    usp_compression compression; /* the default is AUTO */
    bool tfrecord; /* the decoded bytes are TFRecord frames, which AUTO makes use of */
    bool growing;  /* a cut inside a compressed frame is USP_END, not an error */
} usp_source_spec;

/* The codec of a regular file. Looks past skippable frames, which lz4 and zstd share. */
usp_status usp_codec_sniff(const char *name, int fd, int64_t size, usp_codec *out, usp_error *err);

/* USP_EINVAL unless iconv converts from this encoding to UTF-8. */
usp_status usp_encoding_check(const char *encoding, usp_error *err);

/* Opens a source whose first byte is the decoded byte `offset`, by decoding from `point`, which
 * lies at or before it. A plain file without conversion needs no point and seeks at once. */
usp_status usp_source_open_at(const usp_source_spec *spec, usp_point *point, uint64_t offset,
                              usp_source **out, usp_error *err);

/* A recent point at or before the next byte to be read; borrowed until the next read. Cheap. */
usp_point *usp_source_point(const usp_source *source);

/* A point of a few bytes from which appended frames can be read, if a compressed file has ended
 * cleanly at the decoded byte `offset`. The reference is yours. NULL if there is none to be had. */
usp_point *usp_source_end_point(const usp_source *source, uint64_t offset);

/* Whether a growing file has ended inside a compressed frame. */
bool usp_source_cut_short(const usp_source *source);

/* Passes over up to `count` bytes if that takes no reading, and returns how many. */
uint64_t usp_source_jump(usp_source *source, uint64_t count);

/* How many bytes of the stored file the decoder has used. */
uint64_t usp_source_consumed(const usp_source *source);

#endif
