/* Turns stored bytes into decoded ones: walks the frames, hands each to its codec, and leaves
 * access points on the way. */
#ifndef USP_READERS_CODECS_DECODER_H
#define USP_READERS_CODECS_DECODER_H

#include "readers/codecs/codec.h"
#include "readers/codecs/source.h"

/* Set `input`, leave the rest zero, and start it. */
typedef struct usp_decoder {
    usp_input input;
    usp_codec file_codec;
    usp_codec frame_codec;         /* USP_CODEC_PLAIN between frames */
    void *states[USP_CODEC_COUNT]; /* each made when its codec is first needed */
    uint64_t offset;               /* of the next decoded byte */
    bool leaves_points;
    usp_point *point;
} usp_decoder;

/* Finds the file's codec. */
usp_status usp_decoder_start(usp_decoder *decoder, const usp_source_spec *spec, usp_error *err);
void usp_decoder_clear(usp_decoder *decoder);

/* Moves a decoder that has just started, over a regular file, to the point. */
usp_status usp_decoder_resume(usp_decoder *decoder, usp_point *point, usp_error *err);

/* Fills `out`, or from a pipe gives what has arrived. *size counts whatever the status is, and any
 * status but USP_OK is final. */
usp_status usp_decoder_read(usp_decoder *decoder, uint8_t *out, size_t capacity, size_t *size,
                            usp_error *err);

#endif
