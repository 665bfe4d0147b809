/* libzstd cannot save its state, so there are no access points inside a frame.
 *
 * A call that fails does not say how much it wrote first. So no call gets both input and room for
 * output: one decodes a block into libzstd's window, and the next ones copy it out. */
#include <zstd.h>
#include <zstd_errors.h>

#include "readers/codecs/codec.h"

enum { FIRST_BYTES = 5 }; /* libzstd knows a frame of an old version only from this many at once */

typedef enum zstd_stage { BEFORE_FRAME, DECODING, COPYING } zstd_stage;

typedef struct zstd_state {
    ZSTD_DCtx *context;
    zstd_stage stage;
} zstd_state;

static usp_status make_context(zstd_state *s, usp_error *err)
{
    s->context = ZSTD_createDCtx();
    if (!s->context)
        return usp_no_memory(err);
    /* The default refuses what `zstd --long=31` writes. */
    int largest = ZSTD_dParam_getBounds(ZSTD_d_windowLogMax).upperBound;
    ZSTD_DCtx_setParameter(s->context, ZSTD_d_windowLogMax, largest);
    return USP_OK;
}

static usp_status explain(size_t code, const usp_input *in, usp_error *err)
{
    switch (ZSTD_getErrorCode(code)) {
    case ZSTD_error_memory_allocation:
        return usp_fail(err, USP_ENOMEM, "%s: byte %" PRIu64 ": out of memory for the zstd window",
                        in->name, in->offset);
    case ZSTD_error_dictionary_wrong:
        return usp_input_fail(in, err, "%s", "the zstd frame needs a dictionary");
    case ZSTD_error_checksum_wrong:
        return usp_input_fail(in, err, "damaged zstd data: %s", "the checksum is wrong");
    default:
        return usp_input_fail(in, err, "damaged zstd data: %s", ZSTD_getErrorName(code));
    }
}

static usp_status zstd_step(void *state, usp_input *in, uint8_t *out, size_t capacity, size_t *size,
                            usp_error *err)
{
    zstd_state *s = state;
    bool copying = s->stage == COPYING;
    usp_status st = s->context ? USP_OK : make_context(s, err);
    if (st == USP_OK && !copying)
        st = usp_input_need(in, s->stage == BEFORE_FRAME ? FIRST_BYTES : 1, "a zstd frame", err);
    if (st != USP_OK)
        return st;

    ZSTD_inBuffer from = { usp_input_data(in), copying ? 0 : usp_input_ready(in), 0 };
    ZSTD_outBuffer to = { .size = copying ? capacity : 0 };
    to.dst = out;
    size_t code = ZSTD_decompressStream(s->context, &to, &from);
    if (ZSTD_isError(code))
        return explain(code, in, err);
    usp_input_take(in, from.pos);
    *size = to.pos;
    s->stage = code == 0 ? BEFORE_FRAME : to.pos == to.size ? COPYING : DECODING;
    return code == 0 ? USP_END : USP_OK;
}

static void zstd_clear(void *state)
{
    zstd_state *s = state;
    ZSTD_freeDCtx(s->context);
}

const usp_codec_ops usp_zstd_ops = {
    .name = "zstd",
    .point_spacing = 128 << 10,
    .state_size = sizeof(zstd_state),
    .clear = zstd_clear,
    .step = zstd_step,
};
