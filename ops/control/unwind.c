/* Runs the gradient of a loop or a branch: one region for each record of its tape, last first. */
#include "ops/control/control.h"

usp_status usp_unwind_shape(const usp_call *call, usp_error *err)
{
    (void)err;
    const usp_unwinding *plan = call->attrs;
    size_t first = plan->carried;
    for (size_t i = 0; !call->run && i + 1 < call->out_count; i++)
        call->out[i] = *call->in[1 + i];
    for (size_t r = 0; !call->run && r < USP_MOST_REGIONS && call->node->regions[r]; r++) {
        for (size_t i = 0; i < plan->joined[r]; i++)
            call->out[first + i].shape[0] = USP_ANY;
        first += usp_result_count(call->node->regions[r]) - plan->carried;
    }
    return USP_OK;
}

/* The piece's last axes are those of one row. It is the first of the `pieces` that are left, and if
 * it is as large as the one before, they are all taken to be. */
static usp_status join(const usp_call *call, usp_tensor *all, const usp_tensor *piece,
                       size_t pieces, usp_error *err)
{
    int lead = piece->rank - (all->rank - 1);
    int64_t rows = 1;
    for (int i = 0; i < piece->rank; i++) {
        if (i < lead)
            rows *= piece->shape[i];
        else if (piece->shape[i] != all->shape[1 + i - lead])
            return usp_mismatch("a gradient's rows have changed their shape", all, piece, err);
    }
    size_t used = usp_tensor_bytes(all), more = usp_tensor_bytes(piece);
    if (more > usp_call_room(all->data) - used) {
        void *larger;
        bool regular = used == more && more <= PTRDIFF_MAX / pieces;
        size_t wanted = regular ? used + more * pieces : 2 * used + more;
        usp_status st = usp_call_alloc(call, wanted, &larger, err);
        if (st != USP_OK)
            return st;
        memcpy(larger, all->data, used);
        usp_call_free(call, all->data);
        all->data = larger;
    }
    if (more)
        memcpy((char *)all->data + used, piece->data, more);
    all->shape[0] += rows;
    return USP_OK;
}

static usp_status add(const usp_tensor *sum, const usp_tensor *term, usp_error *err)
{
    if (!usp_tensor_alike(sum, term))
        return usp_mismatch("a gradient has changed its shape", sum, term, err);
    usp_add_tensors(sum, term, sum);
    return USP_OK;
}

static usp_status collect(usp_call *call, const usp_tape_record *record, usp_error *err)
{
    const usp_unwinding *plan = call->attrs;
    usp_frame *body = call->bodies[record->region];
    size_t count = usp_result_count(call->node->regions[record->region]);
    /* Only a branch has a second region, and it carries nothing. */
    usp_tensor *out = call->out + (record->region ? usp_result_count(call->node->regions[0]) : 0);
    usp_status st = USP_OK;
    for (size_t i = plan->carried; st == USP_OK && i < count; i++)
        st = i - plan->carried < plan->joined[record->region]
                 ? join(call, &out[i], usp_body_result(body, i), record->number + 1, err)
                 : add(&out[i], usp_body_result(body, i), err);
    return st == USP_OK ? usp_carry_on(call, body, plan->carried, err) : st;
}

static usp_status step_back(usp_call *call, const usp_tape_record *record, usp_error *err)
{
    const usp_unwinding *plan = call->attrs;
    const usp_region *region = call->node->regions[record->region];
    usp_frame *body = call->bodies[record->region];
    usp_tensor *arguments = usp_body_arguments(body);
    memcpy(arguments, call->out, plan->carried * sizeof *arguments);
    for (size_t i = plan->carried; i < usp_argument_count(region); i++)
        if (usp_argument_at(region, i)->saved != USP_NOT_SAVED)
            arguments[i] = record->saved[usp_argument_at(region, i)->saved];
    usp_status st = usp_call_may_go_on(call, err);
    if (st != USP_OK || (st = usp_body_run(body, err)) != USP_OK)
        return st;
    st = collect(call, record, err);
    usp_body_release(body, st == USP_OK);
    return st;
}

usp_status usp_unwind_run(usp_call *call, usp_error *err)
{
    usp_status st = usp_carry_in(call, 1, call->out_count - 1, err);
    usp_bodies_enter(call);
    for (const usp_tape_record *at = call->in[0]->data; st == USP_OK && at; at = at->previous)
        st = step_back(call, at, err);
    usp_bodies_leave(call);
    return st;
}
