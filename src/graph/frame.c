/* Executes a plan. Results are staged before the commits and written after them, so nothing is
 * committed by a run that could not deliver, and a failed run leaves the results alone. */
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "src/core/error.h"
#include "src/core/tensor.h"
#include "src/graph/chain.h"
#include "src/graph/pool.h"
#include "src/graph/region.h"

/* A saver or pipeline can be woken only by cancelling it for good, so a waiting run comes up this
 * often to see whether the session has closed. */
#define WAIT_SLICE_MS 20

#define HUGE_PAGE ((size_t)2 << 20)
#define COPY_TILE ((size_t)256 << 10)

typedef struct delivery {
    usp_tensor replacement; /* for a result whose memory will not do */
    usp_tensor spare;       /* holds a fetched feed, which writing the results could overwrite */
    const void *from;
} delivery;

struct usp_frame {
    const usp_plan *plan;
    usp_run_context context;   /* unused in the frame of a region, whose calls share the run's */
    usp_call *calls;           /* by step */
    usp_tensor *slots;         /* own no memory */
    const usp_tensor **inputs; /* point into `slots` */
    usp_tensor *buffers;       /* the workspace's during a run, or a region's own */
    bool owns_buffers;
    usp_tensor *kept; /* what the steps that run once made for the others */
    bool warm;        /* those steps have run, and their inputs are still the same */
    usp_frame *(*bodies)[USP_MOST_REGIONS]; /* by step */
    delivery *deliveries;                   /* by fetch */
};

/* `outer` is NULL at the top. Returns NULL when out of memory. */
static usp_frame *make_frame(const usp_plan *plan, void *const *states, usp_run_context *outer)
{
    usp_frame *frame = calloc(1, sizeof *frame);
    if (!frame)
        return NULL;
    usp_run_context *run = outer ? outer : &frame->context;
    frame->plan = plan;
    frame->owns_buffers = outer != NULL;
    frame->buffers = outer ? calloc(plan->buffer_count + 1, sizeof *frame->buffers) : NULL;
    frame->kept = calloc(plan->kept_count + 1, sizeof *frame->kept);
    frame->bodies = calloc(plan->step_count + 1, sizeof *frame->bodies);
    frame->calls = calloc(plan->step_count + 1, sizeof *frame->calls);
    frame->slots = calloc(plan->slot_count + 1, sizeof *frame->slots);
    frame->inputs = calloc(plan->input_count + 1, sizeof(usp_tensor *));
    frame->deliveries = calloc(plan->fetch_count + 1, sizeof *frame->deliveries);
    if (!frame->calls || !frame->slots || !frame->inputs || !frame->deliveries || !frame->bodies ||
        !frame->kept || (outer && !frame->buffers)) {
        usp_frame_free(frame);
        return NULL;
    }

    for (size_t i = 0; i < plan->input_count; i++)
        frame->inputs[i] = &frame->slots[plan->inputs[i]];
    for (size_t s = 0; s < plan->step_count; s++) {
        const usp_node *node = plan->nodes[s];
        frame->calls[s] = (usp_call){ .node = node,
                                      .attrs = node->attrs,
                                      .in = &frame->inputs[plan->steps[s].first_input],
                                      .in_count = node->input_count,
                                      .out = &frame->slots[plan->steps[s].first_output],
                                      .out_count = node->output_count,
                                      .run = run,
                                      .bodies = frame->bodies[s],
                                      .state = states[node->owner->id],
                                      .outer_state = states[node->owner->owner->id],
                                      .observed = plan->steps[s].observed };
        for (size_t i = 0; i < node->output_count; i++)
            frame->calls[s].out[i] = node->outputs[i].type;
        for (size_t r = 0; r < USP_MOST_REGIONS && plan->steps[s].bodies[r]; r++) {
            if (!(frame->bodies[s][r] = make_frame(plan->steps[s].bodies[r], states, run))) {
                usp_frame_free(frame);
                return NULL;
            }
        }
    }
    return frame;
}

usp_status usp_frame_new(const usp_plan *plan, void *const *states, const atomic_bool *closed,
                         usp_pool *pool, usp_frame **out, usp_error *err)
{
    *out = make_frame(plan, states, NULL);
    if (!*out)
        return usp_no_memory(err);
    (*out)->context = (usp_run_context){
        .nodes = plan->nodes, .node_count = plan->step_count, .closed = closed, .pool = pool
    };
    return USP_OK;
}

void usp_frame_free(usp_frame *frame)
{
    if (!frame)
        return;
    for (size_t i = 0; frame->deliveries && i < frame->plan->fetch_count; i++)
        usp_tensor_free(&frame->deliveries[i].spare);
    for (size_t s = 0; frame->bodies && s < frame->plan->step_count; s++)
        for (size_t r = 0; r < USP_MOST_REGIONS; r++)
            usp_frame_free(frame->bodies[s][r]);
    if (frame->owns_buffers) {
        for (size_t i = 0; frame->buffers && i < frame->plan->buffer_count; i++)
            usp_tensor_free(&frame->buffers[i]);
        free(frame->buffers);
    }
    for (size_t i = 0; frame->kept && i < frame->plan->kept_count; i++)
        usp_tensor_free(&frame->kept[i]);
    free(frame->kept);
    free(frame->bodies);
    free(frame->calls);
    free(frame->slots);
    free(frame->inputs);
    free(frame->deliveries);
    free(frame);
}

static usp_status check_open(const usp_run_context *run, usp_error *err)
{
    if (atomic_load_explicit(run->closed, memory_order_relaxed))
        return usp_fail(err, USP_ECANCELLED, "the session was closed during the run");
    return USP_OK;
}

usp_status usp_call_wait(const usp_call *call, usp_attempt *attempt, void *context, usp_error *err)
{
    usp_deadline *deadline = &call->run->deadline;
    for (;;) {
        int64_t left = usp_deadline_left(deadline);
        bool last = left != USP_FOREVER && left <= WAIT_SLICE_MS;
        usp_status st = attempt(context, last ? left : WAIT_SLICE_MS, err);
        if (st != USP_ETIMEOUT)
            return st;
        if (last)
            return usp_fail(err, USP_ETIMEOUT, "%s '%s': timed out after %" PRId64 " ms",
                            call->node->op->name, call->node->name, deadline->timeout_ms);
        st = check_open(call->run, err);
        if (st != USP_OK)
            return st;
    }
}

/* A product walks down the columns of a large buffer, and would meet a new page in every row. */
static void ask_for_huge_pages(char *data, size_t bytes)
{
    size_t head = -(uintptr_t)data % HUGE_PAGE;
    if (bytes >= head + HUGE_PAGE) /* refusal costs only time */
        madvise(data + head, (bytes - head) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
}

/* The old content is not kept. */
static usp_status reserve(usp_tensor *buffer, size_t bytes, usp_error *err)
{
    int64_t size = (int64_t)bytes;
    if (buffer->data && buffer->shape[0] >= size)
        return USP_OK;
    usp_tensor_free(buffer);
    if (usp_tensor_new(USP_UINT8, 1, &size, buffer, NULL) != USP_OK)
        return usp_fail(err, USP_ENOMEM, "out of memory for %zu bytes", bytes);
    ask_for_huge_pages(buffer->data, bytes);
    return USP_OK;
}

usp_status usp_call_scratch(const usp_call *call, size_t bytes, void **out, usp_error *err)
{
    usp_status st =
        bytes > PTRDIFF_MAX ? usp_no_memory(err) : reserve(call->run->scratch, bytes, err);
    *out = call->run->scratch->data;
    return st;
}

/* Gives memory to the outputs that the plan has placed. Their shapes are set. */
static usp_status place_outputs(usp_frame *frame, size_t step, usp_error *err)
{
    const usp_call *call = &frame->calls[step];
    const usp_slot *slots = &frame->plan->slots[frame->plan->steps[step].first_output];
    usp_status st = USP_OK;
    for (size_t i = 0; st == USP_OK && i < call->out_count; i++) {
        usp_tensor *out = &call->out[i];
        size_t bytes = slots[i].bytes;
        if (slots[i].buffer == USP_NO_BUFFER && !slots[i].kept)
            continue;
        usp_tensor *buffer =
            slots[i].kept ? &frame->kept[slots[i].kept - 1] : &frame->buffers[slots[i].buffer];
        if (!call->node->settled)
            st = usp_shape_check("output", out->dtype, out->rank, out->shape, &bytes, err);
        if (st == USP_OK)
            st = reserve(buffer, bytes, err);
        out->data = buffer->data;
    }
    return st;
}

static void tell_unneeded(usp_frame *frame, size_t step)
{
    const usp_step *steps = frame->plan->steps;
    for (size_t s = steps[step].first_unneeded; s; s = steps[s - 1].next_unneeded)
        frame->calls[s - 1].node->op->unneeded(&frame->calls[s - 1]);
}

static usp_status run_step(usp_frame *frame, size_t step, usp_error *err)
{
    usp_call *call = &frame->calls[step];
    const usp_op *op = call->node->op;
    usp_status st = call->node->settled || !op->shape ? USP_OK : op->shape(call, err);
    if (op->flags & USP_OP_VIEW)
        call->out->data = call->in[0]->data;
    if (st == USP_OK)
        st = place_outputs(frame, step, err);
    if (st != USP_OK)
        return usp_node_blame(call->node, st, err);
    if (op->run)
        st = op->run(call, err);
    if (st == USP_OK)
        tell_unneeded(frame, step);
    return st == USP_OK || (op->flags & USP_OP_WAITS) ? st : usp_node_blame(call->node, st, err);
}

/* Sets `count` to the number of steps that it ran: all, or none, to leave them to run one by one.
 */
static usp_status run_chain(usp_frame *frame, size_t first, size_t *count, usp_error *err)
{
    const usp_plan *plan = frame->plan;
    size_t last = first + plan->steps[first].chain - 1;
    if (!usp_chain_shape(plan, first, &frame->calls[first]))
        return USP_OK;
    for (size_t s = first; s <= last; s++) {
        bool placed = plan->slots[plan->steps[s].first_output].home == USP_IN_BUFFER;
        usp_status st = placed ? place_outputs(frame, s, err) : USP_OK;
        if (st != USP_OK)
            return st == USP_ENOMEM ? usp_node_blame(frame->calls[s].node, st, err) : USP_OK;
    }
    if (usp_chain_run(plan, first, &frame->calls[first])) {
        tell_unneeded(frame, last);
        *count = plan->steps[first].chain;
    }
    return USP_OK;
}

static usp_status run_steps(usp_frame *frame, size_t *done, usp_error *err)
{
    const usp_plan *plan = frame->plan;
    for (*done = 0; *done < plan->step_count;) {
        const usp_step *step = &plan->steps[*done];
        size_t count = step->once && frame->warm;
        usp_status st = count ? USP_OK : check_open(frame->calls[*done].run, err);
        if (st == USP_OK && !count && step->chain)
            st = run_chain(frame, *done, &count, err);
        if (st == USP_OK && !count)
            st = run_step(frame, *done, err);
        if (st != USP_OK)
            return st;
        *done += count ? count : 1;
    }
    frame->warm = true;
    return USP_OK;
}

static void release_steps(usp_frame *frame, size_t done, bool succeeded)
{
    while (done-- > 0) {
        usp_call *call = &frame->calls[done];
        if (call->node->op->release)
            call->node->op->release(call, succeeded);
    }
}

void usp_bodies_enter(const usp_call *call)
{
    const usp_tensor *const *in = call->in + call->in_count;
    for (size_t r = USP_MOST_REGIONS; r-- > 0;) {
        const usp_region *region = call->node->regions[r];
        if (region)
            call->bodies[r]->warm = false;
        for (size_t i = region ? usp_argument_count(region) : 0; i-- > 0;)
            if (usp_is_captured(usp_argument_at(region, i)))
                call->bodies[r]->slots[i] = **--in;
    }
}

void usp_bodies_leave(const usp_call *call)
{
    for (size_t r = 0; r < USP_MOST_REGIONS && call->bodies[r]; r++) {
        for (size_t s = 0; s < call->bodies[r]->plan->step_count; s++) {
            usp_call_free(call, call->bodies[r]->calls[s].memo);
            call->bodies[r]->calls[s].memo = NULL;
        }
    }
}

usp_tensor *usp_body_arguments(usp_frame *body)
{
    return body->slots;
}

usp_status usp_body_run(usp_frame *body, usp_error *err)
{
    size_t done;
    usp_status st = run_steps(body, &done, err);
    if (st != USP_OK)
        release_steps(body, done, false);
    return st;
}

const usp_tensor *usp_body_result(const usp_frame *body, size_t index)
{
    return &body->slots[body->plan->fetches[index]];
}

bool usp_body_saves(const usp_frame *body, size_t *count)
{
    *count = body->plan->saved_count;
    return body->plan->saves;
}

void usp_body_release(usp_frame *body, bool succeeded)
{
    release_steps(body, body->plan->step_count, succeeded);
}

usp_status usp_call_may_go_on(const usp_call *call, usp_error *err)
{
    usp_deadline *deadline = &call->run->deadline;
    if (deadline->timeout_ms > 0 && !usp_deadline_left(deadline))
        return usp_fail(err, USP_ETIMEOUT, "timed out after %" PRId64 " ms", deadline->timeout_ms);
    return check_open(call->run, err);
}

static usp_status stage_result(usp_frame *frame, size_t i, const usp_tensor *result, usp_error *err)
{
    const usp_plan *plan = frame->plan;
    const usp_tensor *value = &frame->slots[plan->fetches[i]];
    delivery *d = &frame->deliveries[i];
    size_t bytes = usp_tensor_bytes(value);
    d->from = bytes ? value->data : NULL;
    if (bytes && plan->slots[plan->fetches[i]].root < plan->feed_count) {
        usp_status st = reserve(&d->spare, bytes, err);
        if (st != USP_OK)
            return st;
        d->from = memcpy(d->spare.data, value->data, bytes);
    }

    if (result->data && value->dtype != USP_STRING && usp_tensor_alike(result, value))
        return USP_OK;
    if (result->data && !result->owner)
        return usp_fail(err, USP_EINVAL, "result %zu: %s cannot go to your memory for %s", i,
                        usp_tensor_text(value).text, usp_tensor_text(result).text);
    return usp_tensor_copy(value, &d->replacement, err);
}

typedef struct copy {
    char *to;
    const char *from;
    size_t bytes;
} copy;

static void copy_tile(void *context, size_t tile)
{
    const copy *c = context;
    const size_t at = tile * COPY_TILE, left = c->bytes - at;
    memcpy(c->to + at, c->from + at, left < COPY_TILE ? left : COPY_TILE);
}

static void deliver(usp_pool *pool, delivery *d, usp_tensor *result)
{
    if (d->replacement.owner) {
        usp_tensor_free(result);
        *result = d->replacement;
        d->replacement = (usp_tensor){ 0 };
    } else if (d->from) {
        copy c = { result->data, d->from, usp_tensor_bytes(result) };
        usp_pool_for(pool, (c.bytes + COPY_TILE - 1) / COPY_TILE, copy_tile, &c);
    }
}

static usp_status commit(usp_frame *frame, usp_error *err)
{
    for (size_t s = 0; s < frame->plan->step_count; s++) {
        usp_call *call = &frame->calls[s];
        usp_status st = call->node->op->commit ? call->node->op->commit(call, err) : USP_OK;
        if (st != USP_OK)
            return usp_node_blame(call->node, st, err);
    }
    return USP_OK;
}

usp_status usp_frame_run(usp_frame *frame, usp_workspace *workspace, const usp_feed *feeds,
                         usp_tensor *results, int64_t timeout_ms, usp_error *err)
{
    const usp_plan *plan = frame->plan;
    frame->context.deadline = (usp_deadline){ .timeout_ms = timeout_ms };
    usp_deadline_left(&frame->context.deadline); /* starts the clock */
    frame->context.scratch = &workspace->scratch;
    frame->context.arena = &workspace->arena;
    frame->buffers = workspace->buffers;
    frame->context.borrowed = false;
    frame->context.enqueued = 0;
    for (size_t i = 0; i < plan->feed_count; i++)
        frame->slots[i] = *feeds[i].tensor;

    size_t done;
    usp_status st = run_steps(frame, &done, err);
    for (size_t i = 0; st == USP_OK && i < plan->fetch_count; i++)
        st = stage_result(frame, i, &results[i], err);
    if (st == USP_OK)
        st = commit(frame, err);

    for (size_t i = 0; i < plan->fetch_count; i++) {
        if (st == USP_OK)
            deliver(frame->context.pool, &frame->deliveries[i], &results[i]);
        else
            usp_tensor_free(&frame->deliveries[i].replacement);
    }
    release_steps(frame, done, st == USP_OK);
    usp_arena_reclaim(&workspace->arena);
    if (st != USP_OK && err && frame->context.borrowed && frame->context.enqueued)
        usp_error_set(err, st,
                      "%s; the run's input was given back, but the %" PRId64
                      " item(s) that it enqueued stay",
                      err->message, frame->context.enqueued);
    return st;
}
