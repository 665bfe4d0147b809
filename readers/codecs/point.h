/* The inside of an access point, for the decoder that makes and uses them. */
#ifndef USP_READERS_CODECS_POINT_H
#define USP_READERS_CODECS_POINT_H

#include <stdatomic.h>

#include "readers/codecs/source.h"

struct usp_point {
    atomic_size_t references;
    usp_codec file_codec;
    usp_codec frame_codec; /* USP_CODEC_PLAIN between frames */
    uint64_t decoded_offset;
    uint64_t stored_offset;
    usp_buffer saved; /* by the frame's codec */
};

/* All zeros, with one reference. NULL if out of memory. */
usp_point *usp_point_new(void);

#endif
