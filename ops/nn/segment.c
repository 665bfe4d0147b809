/* Whatever does not depend on the previous step is one product over the whole segment. For the
 * rest the rows are divided into groups, and a thread takes its group through all the steps with no
 * barrier. A row's bits do not depend on its group, and sums over rows are made afterwards, in
 * order, so there can be one group for each thread. */
#include "ops/nn/segment.h"

#include "ops/gemm.h"
#include "ops/nn/kernels.h"
#include "src/core/error.h"
#include "src/core/tensor.h"

#define LEAST_GROUP 4     /* fewer rows spend their time fetching weights */
#define WORTH_SHARING 1e6 /* multiplications */
#define PANELS_A_TILE 4
#define MOST_PRODUCTS 4

/* What each row has in the scratch memory. Going back, the first three hold gradients, and the
 * others the row's share of the gradients that all rows add to. */
enum { H, C, RECURRENT, RESET_H, RESET_C, BIAS_IH, BIAS_HH, PARTS };

typedef struct job {
    usp_segment s;
    const usp_nn_kernels *kernels;
    bool back;
    size_t size;          /* of an element */
    size_t gates;         /* their number times `hidden` */
    size_t depth, width;  /* of the packed weights */
    size_t at[PARTS + 1]; /* where each part of a row starts, and the next row, in elements */
    size_t groups;
    void *packed, *rows, *room;
    size_t *active;              /* by group, the rows that are not padding in its step */
    void *d_input, *d_recurrent; /* [batch, steps, gates]; the same for an LSTM */
} job;

static size_t panels_for(size_t count)
{
    return (count + USP_PANEL - 1) / USP_PANEL;
}

static void *part(const job *j, size_t row, int which)
{
    return (char *)j->rows + (row * j->at[PARTS] + j->at[which]) * j->size;
}

/* A row of a matrix that may be NULL. */
static void *row_of(const job *j, void *matrix, size_t row, size_t width)
{
    return matrix ? (char *)matrix + row * width * j->size : NULL;
}

static void *hidden_at(const job *j, usp_rnn_role role, size_t row)
{
    return row_of(j, j->s.data[role], row, j->s.hidden);
}

/* Copies to what is wanted, and takes what is not given for zeros. */
static void set(const job *j, void *to, const void *from, size_t count)
{
    if (to && from)
        memcpy(to, from, count * j->size);
    else if (to)
        memset(to, 0, count * j->size);
}

static bool is_padding(const usp_segment *s, size_t row, size_t step)
{
    const int32_t *length = s->data[RNN_LENGTH], *position = s->data[RNN_POSITION];
    return (length && step >= (size_t)length[row]) ||
           (position && position[row * s->steps + step] < 0);
}

static bool is_reset(const usp_segment *s, size_t row, size_t step)
{
    const int32_t *position = s->data[RNN_POSITION];
    return position && position[row * s->steps + step] == 0;
}

/* Forward the product is with the transpose of weight_hh. */
static void pack_tile(void *context, size_t tile)
{
    const job *j = context;
    size_t k_stride = j->back ? j->s.hidden : 1, j_stride = j->back ? 1 : j->s.hidden;
    size_t column = tile * PANELS_A_TILE * USP_PANEL;
    size_t most = (size_t)PANELS_A_TILE * USP_PANEL, left = j->width - column;
    j->kernels->pack(row_of(j, j->packed, column, j->depth),
                     row_of(j, j->s.data[RNN_WEIGHT_HH], column, j_stride), j->depth,
                     left < most ? left : most, k_stride, j_stride);
}

/* The products over the whole segment: one before the steps, or those wanted after them. */
static size_t list_products(const job *j, usp_product *out)
{
    const usp_segment *s = &j->s;
    size_t all = s->batch * s->steps, count = 0;
    void *x = s->data[RNN_X], *weight_ih = s->data[RNN_WEIGHT_IH];
    if (!j->back)
        out[count++] =
            (usp_product){ s->dtype, all,       j->gates,           s->features,
                           x,        weight_ih, s->data[RNN_GATES], .transpose_b = true };
    if (s->gradient[RNN_X])
        out[count++] = (usp_product){
            s->dtype, all, s->features, j->gates, j->d_input, weight_ih, .c = s->gradient[RNN_X]
        };
    if (s->gradient[RNN_WEIGHT_IH])
        out[count++] = (usp_product){ s->dtype,
                                      j->gates,
                                      s->features,
                                      all,
                                      j->d_input,
                                      x,
                                      s->gradient[RNN_WEIGHT_IH],
                                      .transpose_a = true };
    if (s->gradient[RNN_WEIGHT_HH])
        out[count++] = (usp_product){ s->dtype,
                                      j->gates,
                                      s->hidden,
                                      all,
                                      j->d_recurrent,
                                      s->data[RNN_OLD_H],
                                      s->gradient[RNN_WEIGHT_HH],
                                      .transpose_a = true };
    return count;
}

static size_t room_for_products(const usp_call *call, const job *j)
{
    usp_product products[MOST_PRODUCTS];
    size_t most = 0;
    for (size_t i = list_products(j, products); i-- > 0;) {
        size_t bytes = usp_gemm_room(call->run->pool, &products[i]);
        most = bytes > most ? bytes : most;
    }
    return most;
}

static void run_products(const usp_call *call, const job *j)
{
    usp_product products[MOST_PRODUCTS];
    for (size_t i = list_products(j, products); i-- > 0;)
        usp_gemm(call->run->pool, &products[i], j->room);
}

static usp_status take_scratch(const usp_call *call, job *j, usp_error *err)
{
    size_t terms = j->back ? j->s.batch * j->s.steps * j->gates * j->size : 0;
    size_t bytes[] = { panels_for(j->width) * USP_PANEL * j->depth * j->size,
                       j->s.batch * j->at[PARTS] * j->size,
                       terms,
                       j->s.lstm ? 0 : terms,
                       j->s.batch * sizeof *j->active,
                       room_for_products(call, j) };
    enum { COUNT = sizeof bytes / sizeof *bytes };
    size_t at[COUNT + 1] = { 0 };
    for (size_t i = 0; i < COUNT; i++)
        at[i + 1] = at[i] + (bytes[i] + USP_TENSOR_ALIGN - 1) / USP_TENSOR_ALIGN * USP_TENSOR_ALIGN;
    usp_status st = usp_call_scratch(call, at[COUNT], &j->packed, err);
    if (st != USP_OK)
        return st;
    char *base = j->packed;
    j->rows = base + at[1];
    j->d_input = base + at[2];
    j->d_recurrent = j->s.lstm ? j->d_input : base + at[3];
    j->active = (size_t *)(base + at[4]);
    j->room = base + at[5];
    return USP_OK;
}

/* Lays out the scratch memory, packs the weights, and takes every group through its steps. */
static usp_status run_groups(const usp_call *call, job *j, usp_tile_work *work, usp_error *err)
{
    const usp_segment *s = &j->s;
    j->depth = j->back ? j->gates : s->hidden;
    j->width = j->back ? s->hidden : j->gates;
    for (int i = 0; i < PARTS; i++) {
        size_t count = i == RECURRENT || i >= BIAS_IH ? j->gates : s->hidden;
        j->at[i + 1] = j->at[i] + (j->back || i <= RECURRENT ? panels_for(count) * USP_PANEL : 0);
    }
    j->at[PARTS] |= USP_PANEL; /* an odd number of panels, so that rows use different cache sets */
    usp_status st = take_scratch(call, j, err);
    if (st != USP_OK)
        return st;

    size_t threads = (size_t)usp_pool_threads(call->run->pool), most = s->batch / LEAST_GROUP;
    double cost = (double)(s->batch * s->steps) * (double)(j->gates * s->hidden);
    j->groups = cost < WORTH_SHARING || !most ? 1 : most < threads ? most : threads;
    size_t tiles = (panels_for(j->width) + PANELS_A_TILE - 1) / PANELS_A_TILE;
    if (!j->back)
        run_products(call, j);
    usp_call_parallel(call, tiles, pack_tile, j);
    usp_call_parallel(call, j->groups, work, j);
    return USP_OK;
}

static job job_for(const usp_segment *s, bool back)
{
    return (job){ .s = *s,
                  .kernels = usp_nn_kernels_for(s->dtype),
                  .back = back,
                  .size = usp_dtype_size(s->dtype),
                  .gates = (s->lstm ? 4 : 3) * s->hidden };
}

static size_t first_row(const job *j, size_t group)
{
    return group * j->s.batch / j->groups;
}

static void multiply(const job *j, int from, int to, const size_t *rows, size_t count)
{
    j->kernels->multiply(&(usp_step_product){ .a = part(j, 0, from),
                                              .packed = j->packed,
                                              .c = part(j, 0, to),
                                              .depth = j->depth,
                                              .panels = panels_for(j->width),
                                              .stride = j->at[PARTS],
                                              .rows = rows,
                                              .row_count = count });
}

static void start_row(const job *j, size_t row, usp_rnn_role h, usp_rnn_role c)
{
    set(j, part(j, row, H), NULL, j->at[PARTS]);
    set(j, part(j, row, H), hidden_at(j, h, row), j->s.hidden);
    set(j, part(j, row, C), hidden_at(j, c, row), j->s.hidden);
}

static void end_row(const job *j, size_t row, void *h, void *c)
{
    set(j, row_of(j, h, row, j->s.hidden), part(j, row, H), j->s.hidden);
    set(j, row_of(j, c, row, j->s.hidden), part(j, row, C), j->s.hidden);
}

static void step_forward(const job *j, size_t first, size_t end, size_t step)
{
    const usp_segment *s = &j->s;
    size_t *active = j->active + first, count = 0;
    for (size_t row = first; row < end; row++) {
        size_t at = row * s->steps + step;
        if (is_padding(s, row, step)) {
            for (usp_rnn_role role = RNN_MEMO; role <= RNN_Y; role++)
                set(j, hidden_at(j, role, at), NULL, s->hidden);
            continue;
        }
        if (is_reset(s, row, step)) {
            set(j, part(j, row, H), s->data[RNN_RESET_H], s->hidden);
            set(j, part(j, row, C), s->data[RNN_RESET_C], s->hidden);
        }
        set(j, hidden_at(j, RNN_OLD_H, at), part(j, row, H), s->hidden);
        set(j, part(j, row, RECURRENT), s->data[RNN_BIAS_HH], j->gates);
        active[count++] = row;
    }
    multiply(j, H, RECURRENT, active, count);
    for (size_t i = 0; i < count; i++) {
        size_t row = active[i], at = row * s->steps + step;
        usp_cell_step cell = { .hidden = s->hidden,
                               .gates = row_of(j, s->data[RNN_GATES], at, j->gates),
                               .recurrent = part(j, row, RECURRENT),
                               .bias_ih = s->data[RNN_BIAS_IH],
                               .memo = hidden_at(j, RNN_MEMO, at),
                               .h = part(j, row, H),
                               .c = part(j, row, C) };
        (s->lstm ? j->kernels->lstm : j->kernels->gru)(&cell);
        set(j, hidden_at(j, RNN_Y, at), cell.h, s->hidden);
    }
}

static void group_forward(void *context, size_t group)
{
    const job *j = context;
    size_t first = first_row(j, group), end = first_row(j, group + 1);
    for (size_t row = first; row < end; row++)
        start_row(j, row, RNN_H, RNN_C);
    for (size_t step = 0; first < end && step < j->s.steps; step++)
        step_forward(j, first, end, step);
    for (size_t row = first; row < end; row++)
        end_row(j, row, j->s.data[RNN_LAST_H], j->s.data[RNN_LAST_C]);
}

usp_status usp_segment_forward(const usp_call *call, const usp_segment *segment, usp_error *err)
{
    job j = job_for(segment, false);
    return run_groups(call, &j, group_forward, err);
}

static void cell_back(const job *j, size_t row, size_t at)
{
    const usp_segment *s = &j->s;
    usp_cell_step_back cell = { .hidden = s->hidden,
                                .gates = row_of(j, s->data[RNN_GATES], at, j->gates),
                                .memo = hidden_at(j, RNN_MEMO, at),
                                .old_h = hidden_at(j, RNN_OLD_H, at),
                                .dh = part(j, row, H),
                                .dc = part(j, row, C),
                                .d_input = row_of(j, j->d_input, at, j->gates),
                                .d_recurrent = part(j, row, RECURRENT) };
    if (s->data[RNN_Y])
        j->kernels->add(cell.dh, hidden_at(j, RNN_Y, at), s->hidden);
    (s->lstm ? j->kernels->lstm_back : j->kernels->gru_back)(&cell);
    j->kernels->add(part(j, row, BIAS_HH), cell.d_recurrent, j->gates);
    if (!s->lstm) {
        j->kernels->add(part(j, row, BIAS_IH), cell.d_input, j->gates);
        set(j, row_of(j, j->d_recurrent, at, j->gates), cell.d_recurrent, j->gates);
    }
}

static void step_back(const job *j, size_t first, size_t end, size_t step)
{
    const usp_segment *s = &j->s;
    size_t *active = j->active + first, count = 0;
    for (size_t row = first; row < end; row++) {
        size_t at = row * s->steps + step;
        if (is_padding(s, row, step)) {
            set(j, row_of(j, j->d_input, at, j->gates), NULL, j->gates);
            set(j, row_of(j, j->d_recurrent, at, j->gates), NULL, j->gates);
        } else {
            cell_back(j, row, at);
            active[count++] = row;
        }
    }
    multiply(j, RECURRENT, H, active, count);
    for (size_t i = 0; i < count; i++) {
        size_t row = active[i];
        if (!is_reset(s, row, step))
            continue;
        j->kernels->add(part(j, row, RESET_H), part(j, row, H), s->hidden);
        j->kernels->add(part(j, row, RESET_C), part(j, row, C), s->hidden);
        set(j, part(j, row, H), NULL, s->hidden);
        set(j, part(j, row, C), NULL, s->hidden);
    }
}

static void group_back(void *context, size_t group)
{
    const job *j = context;
    size_t first = first_row(j, group), end = first_row(j, group + 1);
    for (size_t row = first; row < end; row++)
        start_row(j, row, RNN_LAST_H, RNN_LAST_C);
    for (size_t step = j->s.steps; first < end && step-- > 0;)
        step_back(j, first, end, step);
    for (size_t row = first; row < end; row++)
        end_row(j, row, j->s.gradient[RNN_H], j->s.gradient[RNN_C]);
}

static void sum_rows(const job *j, usp_rnn_role role, int which, size_t count)
{
    void *sum = j->s.gradient[role];
    set(j, sum, NULL, count);
    for (size_t row = 0; sum && row < j->s.batch; row++)
        j->kernels->add(sum, part(j, row, which), count);
}

usp_status usp_segment_back(const usp_call *call, const usp_segment *segment, usp_error *err)
{
    job j = job_for(segment, true);
    const usp_segment *s = segment;
    usp_status st = run_groups(call, &j, group_back, err);
    if (st != USP_OK)
        return st;
    sum_rows(&j, RNN_RESET_H, RESET_H, s->hidden);
    sum_rows(&j, RNN_RESET_C, RESET_C, s->hidden);
    sum_rows(&j, RNN_BIAS_IH, s->lstm ? BIAS_HH : BIAS_IH, j.gates);
    sum_rows(&j, RNN_BIAS_HH, BIAS_HH, j.gates);
    run_products(call, &j);
    return USP_OK;
}
