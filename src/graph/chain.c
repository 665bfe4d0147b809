#include "src/graph/chain.h"

#include <stdalign.h>
#include <string.h>

#include "src/core/size.h"
#include "src/core/tensor.h"
#include "src/graph/pool.h"

#define OUT USP_MAX_OPERANDS /* the output's place among a link's operands */

/* Strides are in bytes, and 0 where it repeats. One that lives in a strip has no `data`. */
typedef struct operand {
    char *data;
    size_t strip, row_stride, column_stride;
} operand;

typedef struct link {
    usp_loop *loop;
    const usp_node *node;
    size_t in_count;
    bool by_rows; /* some operand does not run on from one row to the next */
    operand operands[OUT + 1];
} link;

/* The shape is seen as rows and columns, and cut into pieces of whole rows or of part of one. */
typedef struct job {
    size_t rows, columns;
    size_t piece_rows, piece_columns, across;
    size_t pieces, tile_pieces;
    size_t length;
    link links[USP_LONGEST_CHAIN];
} job;

static bool same_shape(const usp_tensor *a, const usp_tensor *b)
{
    bool same = a->rank == b->rank;
    for (int i = 0; same && i < a->rank; i++)
        same = a->shape[i] == b->shape[i];
    return same;
}

static bool has_flag(const usp_call *call, unsigned flag)
{
    return call->node->op->flags & flag;
}

bool usp_chain_shape(const usp_plan *plan, size_t first, const usp_call *calls)
{
    for (const usp_call *call = calls; call < calls + plan->steps[first].chain; call++)
        if ((!call->node->settled && call->node->op->shape(call, NULL) != USP_OK) ||
            (call == calls ? usp_tensor_count(call->out) < USP_LEAST_CHAINED
                           : !has_flag(call, USP_OP_JOINS) && !same_shape(call->out, calls->out)))
            return false;
    return true;
}

/* One bit, from the last axis up, for each axis along which `x` varies; or ~0 if it is larger. */
static unsigned varying_axes(const usp_tensor *x, const usp_tensor *shape)
{
    unsigned axes = 0;
    if (x->rank > shape->rank)
        return ~0U;
    for (int back = 0; back < x->rank; back++) {
        int64_t size = x->shape[x->rank - 1 - back];
        if (size != 1 && size != shape->shape[shape->rank - 1 - back])
            return ~0U;
        axes |= (unsigned)(size != 1) << back;
    }
    return axes;
}

/* How a chain's steps lie in memory in this run. */
typedef struct layout {
    const usp_plan *plan;
    const usp_step *steps;
    const usp_call *calls;
    size_t length;
    unsigned all, columns;                              /* axes, as varying_axes() gives them */
    unsigned axes[USP_LONGEST_CHAIN][USP_MAX_OPERANDS]; /* for a split or a join, a part's own */
} layout;

/* The columns are all the axes, unless something runs on unbroken along only the last few. */
static bool agree_on_columns(layout *l, unsigned inner)
{
    unsigned outer = l->all & ~inner;
    if (!outer)
        return true;
    if (!inner || (outer & -outer) < inner || (l->columns != l->all && l->columns != inner))
        return false;
    l->columns = inner;
    return true;
}

/* The axis that was cut, and those after it. */
static unsigned axes_of_part(const layout *l, const usp_tensor *whole)
{
    const usp_tensor *part = l->calls->out;
    int axis = 0;
    while (axis < part->rank && part->shape[axis] == whole->shape[axis])
        axis++;
    return axis == part->rank ? l->all : l->all & ((1U << (part->rank - axis)) - 1);
}

static bool find_columns(layout *l)
{
    l->columns = l->all = varying_axes(l->calls->out, l->calls->out);
    for (size_t k = 0; k < l->length; k++) {
        const usp_call *call = &l->calls[k];
        if (!l->steps[k].loop) {
            l->axes[k][0] = axes_of_part(l, k ? call->out : call->in[0]);
            if (!agree_on_columns(l, l->axes[k][0]))
                return false;
            continue;
        }
        for (size_t i = 0; i < call->in_count; i++) {
            unsigned own = l->axes[k][i] = varying_axes(call->in[i], l->calls->out);
            bool innermost = own & l->all & -l->all;
            if (own == ~0U || !agree_on_columns(l, innermost ? own : l->all & ~own))
                return false;
        }
    }
    return true;
}

static operand operand_of(const job *j, const layout *l, size_t slot, const usp_tensor *tensor,
                          unsigned axes)
{
    const usp_slot *s = &l->plan->slots[slot];
    size_t width = usp_dtype_size(tensor->dtype), row = j->columns * width;
    if (s->home == USP_IN_STRIP)
        return (operand){ .strip = s->part, .row_stride = row, .column_stride = width };
    if (s->home == USP_IN_BUFFER)
        return (operand){ .data = tensor->data,
                          .row_stride = !(axes & ~l->columns) ? 0
                                        : axes & l->columns   ? row
                                                              : width,
                          .column_stride = axes & l->columns ? width : 0 };

    size_t k = s->home == USP_IN_SOURCE ? 0 : l->length - 1;
    const usp_call *call = &l->calls[k];
    bool unbroken = l->axes[k][0] == l->all;
    char *whole = k ? call->out->data : call->in[0]->data;
    return (operand){ .data = whole + s->part * row * (unbroken ? j->rows : 1),
                      .row_stride = row * (unbroken ? 1
                                           : k      ? call->in_count
                                                    : call->out_count),
                      .column_stride = width };
}

static bool needs_rows(const job *j, const operand *o)
{
    return j->rows > 1 && o->row_stride != j->columns * o->column_stride;
}

/* Returns the widest element's size. */
static size_t link_steps(job *j, const layout *l)
{
    size_t widest = 1;
    j->length = 0;
    for (size_t k = 0; k < l->length; k++) {
        const usp_step *step = &l->steps[k];
        const usp_call *call = &l->calls[k];
        if (!step->loop)
            continue;
        link *to = &j->links[j->length++];
        to->loop = step->loop;
        to->node = call->node;
        to->in_count = call->in_count;
        to->operands[OUT] = operand_of(j, l, step->first_output, call->out, l->all);
        to->by_rows = needs_rows(j, &to->operands[OUT]);
        for (size_t i = 0; i < call->in_count; i++) {
            to->operands[i] = operand_of(j, l, l->plan->inputs[step->first_input + i], call->in[i],
                                         l->axes[k][i]);
            to->by_rows |= needs_rows(j, &to->operands[i]);
        }
        if (widest < to->operands[OUT].column_stride)
            widest = to->operands[OUT].column_stride;
    }
    return widest;
}

typedef struct piece {
    size_t row, rows, column, columns;
    char (*strips)[USP_STRIP_BYTES];
} piece;

static inline char *address(const operand *o, const piece *p, size_t row)
{
    return o->data ? o->data + (p->row + row) * o->row_stride + p->column * o->column_stride
                   : p->strips[o->strip] + row * o->row_stride;
}

static void run_piece(const job *j, const piece *p)
{
    usp_strip strip = { 0 };
    for (const link *l = j->links; l < j->links + j->length; l++) {
        strip.node = l->node;
        strip.count = l->by_rows ? p->columns : p->rows * p->columns;
        for (size_t row = 0; row < (l->by_rows ? p->rows : 1); row++) {
            for (size_t i = 0; i < l->in_count; i++) {
                strip.in[i] = address(&l->operands[i], p, row);
                strip.step[i] = l->operands[i].column_stride != 0;
            }
            strip.out = address(&l->operands[OUT], p, row);
            l->loop(&strip);
        }
    }
}

static void run_tile(void *context, size_t tile)
{
    alignas(USP_TENSOR_ALIGN) char strips[USP_STRIPS][USP_STRIP_BYTES];
    const job *j = context;
    size_t first = tile * j->tile_pieces;
    for (size_t i = first; i < usp_least(first + j->tile_pieces, j->pieces); i++) {
        piece p = { .row = i / j->across * j->piece_rows,
                    .column = i % j->across * j->piece_columns,
                    .strips = strips };
        p.rows = usp_least(j->piece_rows, j->rows - p.row);
        p.columns = usp_least(j->piece_columns, j->columns - p.column);
        run_piece(j, &p);
    }
}

bool usp_chain_run(const usp_plan *plan, size_t first, const usp_call *calls)
{
    layout l = { plan, &plan->steps[first], calls, .length = plan->steps[first].chain };
    job j; /* large, so not zeroed */
    if (!find_columns(&l))
        return false;

    const usp_tensor *shape = calls->out;
    j.rows = j.columns = 1;
    for (int back = 0; back < shape->rank; back++)
        *(l.columns >> back & 1 ? &j.columns : &j.rows) *=
            (size_t)shape->shape[shape->rank - 1 - back];
    size_t most = USP_STRIP_BYTES / link_steps(&j, &l);
    if (!most)
        return false;
    j.piece_columns = usp_least(most, j.columns);
    j.piece_rows = j.columns < most ? most / j.columns : 1;
    j.across = (j.columns - 1) / j.piece_columns + 1;
    j.pieces = ((j.rows - 1) / j.piece_rows + 1) * j.across;
    size_t tiles = j.rows * j.columns * j.length / USP_CHAIN_TILE;
    j.tile_pieces = (j.pieces - 1) / (tiles ? tiles : 1) + 1;
    usp_call_parallel(calls, (j.pieces - 1) / j.tile_pieces + 1, run_tile, &j);
    return true;
}
