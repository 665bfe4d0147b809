/* The iconv stage: a decoder's bytes, converted to UTF-8. */
#ifndef USP_READERS_CODECS_RECODER_H
#define USP_READERS_CODECS_RECODER_H

#include "readers/codecs/decoder.h"

typedef struct usp_recoder usp_recoder;

usp_status usp_recoder_new(const char *encoding, usp_recoder **out, usp_error *err);
void usp_recoder_free(usp_recoder *recoder);

/* As usp_decoder_read(). The decoder's last status is returned only after the text before it, so
 * `err` must be the same in every call. */
usp_status usp_recoder_read(usp_recoder *recoder, usp_decoder *decoder, uint8_t *out,
                            size_t capacity, size_t *size, usp_error *err);

#endif
