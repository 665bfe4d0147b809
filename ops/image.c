/* Cropping images, which are the last three axes: [height, width, depth]. */
#include "ops/axis.h"

enum { CENTRAL_CROP, UNCROP };

/* In this order and in float64: 100 * 0.56 is just over 56, so 58 of 100 are kept. */
static int64_t kept(int64_t size, double fraction)
{
    double n = (double)size;
    int64_t margin = (int64_t)((n - n * fraction) / 2);
    return size == USP_ANY ? USP_ANY : size - 2 * (margin < size / 2 ? margin : size / 2);
}

static usp_tensor cropped(const usp_call *call, const usp_tensor *image)
{
    usp_tensor type = *image;
    for (int i = type.rank - 3; i < type.rank - 1; i++)
        type.shape[i] = kept(type.shape[i], *(const double *)call->attrs);
    return type;
}

static usp_status crop_shape(const usp_call *call, usp_error *err)
{
    double fraction = *(const double *)call->attrs;
    if (!(fraction > 0 && fraction <= 1))
        return usp_fail(err, USP_EINVAL, "the fraction %g is not above 0 and at most 1", fraction);
    if (call->in[0]->rank != 3 && call->in[0]->rank != 4)
        return usp_wrong_type("[height, width, depth] or a batch of those", call->in[0], err);
    *call->out = cropped(call, call->in[0]);
    return USP_OK;
}

static void copy_centre(const usp_tensor *whole, const usp_tensor *centre, bool into_whole)
{
    if (!usp_tensor_count(centre))
        return;
    usp_lines w = usp_lines_of(whole, -3), c = usp_lines_of(centre, -3);
    size_t width = usp_dtype_size(whole->dtype), step = w.inner * width, row = c.inner * width;
    for (size_t i = 0; i < w.outer; i++) {
        char *corner =
            (char *)whole->data + (i * w.size + (w.size - c.size) / 2) * step + (step - row) / 2;
        char *first = (char *)centre->data + i * c.size * row;
        if (into_whole)
            usp_copy_rows(corner, step, first, row, c.size, row);
        else
            usp_copy_rows(first, row, corner, step, c.size, row);
    }
}

static usp_status crop_run(usp_call *call, usp_error *err)
{
    (void)err;
    copy_centre(call->in[0], call->out, false);
    return USP_OK;
}

static usp_status uncrop_shape(const usp_call *call, usp_error *err)
{
    usp_take_like(call, 1);
    usp_tensor centre = cropped(call, call->out);
    if (!usp_types_fit(call->in[0], &centre))
        return usp_mismatch("the gradient and its value differ", call->in[0], &centre, err);
    return USP_OK;
}

static usp_status uncrop_run(usp_call *call, usp_error *err)
{
    (void)err;
    memset(call->out->data, 0, usp_tensor_bytes(call->out));
    copy_centre(call->out, call->in[0], true);
    return USP_OK;
}

static void crop_grad(const usp_grad_call *call)
{
    usp_node_spec spec = { .op = &usp_image_ops[UNCROP],
                           .inputs = USP_LIST(call->dy[0]),
                           .attrs = call->node->attrs,
                           .attrs_size = sizeof(double) };
    call->dx[0] = usp_node_like(spec, call->node->inputs[0]);
}

const usp_op usp_image_ops[] = {
    [CENTRAL_CROP] = { .name = "central_crop",
                       .flags = USP_OP_PURE,
                       .shape = crop_shape,
                       .run = crop_run,
                       .grad = crop_grad },
    [UNCROP] = { .name = "uncrop",
                 .flags = USP_OP_PURE | USP_OP_BACKWARD,
                 .shape = uncrop_shape,
                 .run = uncrop_run },
    { 0 },
};

usp_value *usp_central_crop(usp_value *image, double fraction)
{
    return usp_node_add(&(usp_node_spec){ .op = &usp_image_ops[CENTRAL_CROP],
                                          .inputs = USP_LIST(image),
                                          .attrs = &fraction,
                                          .attrs_size = sizeof fraction });
}
