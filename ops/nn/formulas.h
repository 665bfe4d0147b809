/* The kernels that are the same formula for a number and for a vector of them. The including file
 * has defined `real`; `vec`, which is LANES of them; TARGET, the functions' attribute; KERNELS, the
 * name of the table; and the functions used below. load() and store() touch at most `left`
 * elements, and load() gives -infinity for the rest. */
#include "ops/nn/kernels.h"

TARGET static void add(void *sum, const void *x, size_t count)
{
    for (size_t j = 0; j < count; j += LANES) {
        real *to = (real *)sum + j;
        store(to, count - j, load(to, count - j) + load((const real *)x + j, count - j));
    }
}

TARGET static void sigmoids(size_t count, const void *x, void *y)
{
    for (size_t j = 0; j < count; j += LANES)
        store((real *)y + j, count - j, sigmoid_of(load((const real *)x + j, count - j)));
}

TARGET static void tanhs(size_t count, const void *x, void *y)
{
    for (size_t j = 0; j < count; j += LANES)
        store((real *)y + j, count - j, tanh_of(load((const real *)x + j, count - j)));
}

/* Elements j and on of one gate's part of an array. */
#define GET(array, gate) load((const real *)s.array + s.hidden * (gate) + j, s.hidden - j)
#define PUT(array, gate, value) store((real *)s.array + s.hidden * (gate) + j, s.hidden - j, value)
#define INPUT(gate) (GET(gates, gate) + GET(bias_ih, gate))

/* The gates get loops of their own, short enough for the processor to overlap their turns. */
TARGET static inline void sigmoid_gate(usp_cell_step s, size_t gate)
{
    for (size_t j = 0; j < s.hidden; j += LANES)
        PUT(gates, gate, sigmoid_of(INPUT(gate) + GET(recurrent, gate)));
}

TARGET static void lstm(const usp_cell_step *step)
{
    const usp_cell_step s = *step;
    sigmoid_gate(s, 0);
    sigmoid_gate(s, 1);
    for (size_t j = 0; j < s.hidden; j += LANES)
        PUT(gates, 2, tanh_of(INPUT(2) + GET(recurrent, 2)));
    sigmoid_gate(s, 3);
    for (size_t j = 0; j < s.hidden; j += LANES) {
        vec i = GET(gates, 0), f = GET(gates, 1), g = GET(gates, 2), o = GET(gates, 3);
        vec old_c = GET(c, 0), c = f * old_c + i * g;
        PUT(memo, 0, old_c);
        PUT(c, 0, c);
        PUT(h, 0, o * tanh_of(c));
    }
}

TARGET static void lstm_back(const usp_cell_step_back *step)
{
    const usp_cell_step_back s = *step;
    for (size_t j = 0; j < s.hidden; j += LANES) {
        vec i = GET(gates, 0), f = GET(gates, 1), g = GET(gates, 2), o = GET(gates, 3);
        vec old_c = GET(memo, 0), t = tanh_of(f * old_c + i * g);
        vec dh = GET(dh, 0), dc = GET(dc, 0) + dh * o * (1 - t * t);
        PUT(d_recurrent, 0, dc * g * i * (1 - i));
        PUT(d_recurrent, 1, dc * old_c * f * (1 - f));
        PUT(d_recurrent, 2, dc * i * (1 - g * g));
        PUT(d_recurrent, 3, dh * t * o * (1 - o));
        PUT(dc, 0, dc * f);
        PUT(dh, 0, splat(0));
    }
    memcpy(s.d_input, s.d_recurrent, 4 * s.hidden * sizeof(real));
}

TARGET static void gru(const usp_cell_step *step)
{
    const usp_cell_step s = *step;
    sigmoid_gate(s, 0);
    sigmoid_gate(s, 1);
    for (size_t j = 0; j < s.hidden; j += LANES) {
        vec r = GET(gates, 0), z = GET(gates, 1), term = GET(recurrent, 2);
        vec n = tanh_of(INPUT(2) + r * term);
        PUT(gates, 2, n);
        PUT(memo, 0, term);
        PUT(h, 0, (1 - z) * n + z * GET(h, 0));
    }
}

TARGET static void gru_back(const usp_cell_step_back *step)
{
    const usp_cell_step_back s = *step;
    for (size_t j = 0; j < s.hidden; j += LANES) {
        vec r = GET(gates, 0), z = GET(gates, 1), n = GET(gates, 2), dh = GET(dh, 0);
        vec dn = dh * (1 - z) * (1 - n * n);
        PUT(d_recurrent, 0, dn * GET(memo, 0) * r * (1 - r));
        PUT(d_recurrent, 1, dh * (GET(old_h, 0) - n) * z * (1 - z));
        PUT(d_recurrent, 2, dn * r);
        PUT(d_input, 2, dn);
        PUT(dh, 0, dh * z);
    }
    memcpy(s.d_input, s.d_recurrent, 2 * s.hidden * sizeof(real));
}

/* A NaN is passed over by the maximum, and then shows in the sum. */
TARGET static usp_softmax_scale softmax_scale(const void *logits, size_t count)
{
    const real *x = logits;
    vec most = splat(-INFINITY), other = most;
    size_t done = 0;
    for (; done + 2 * (size_t)LANES <= count; done += 2 * (size_t)LANES) {
        most = larger(load(x + done, LANES), most);
        other = larger(load(x + done + LANES, LANES), other);
    }
    most = larger(other, most);
    for (; done < count; done += LANES)
        most = larger(load(x + done, count - done), most);
    real max = largest_lane(most);

    double sum = 0;
    for (size_t j = 0; j < count;) {
        vec parts[SUM_VECTORS] = { 0 }; /* of so few terms that their roundings do not pile up */
        for (int terms = 0; terms < 16 && j < count; terms++) {
            usp_prefetch_to_write(x + j, count * sizeof *x); /* the next row */
#pragma GCC unroll 2
            for (int i = 0; i < SUM_VECTORS && j < count; i++, j += LANES)
                parts[i] += exp_of(load(x + j, count - j) - max);
        }
        sum += sum_of_lanes(parts);
    }
    return (usp_softmax_scale){ max, sum };
}

TARGET static void scaled_exp(void *y, const void *x, size_t count, double max, double factor)
{
    for (size_t j = 0; j < count; j += LANES)
        store((real *)y + j, count - j,
              (real)factor * exp_of(load((const real *)x + j, count - j) - (real)max));
}

const usp_nn_kernels KERNELS = {
    .pack = pack_panels,
    .multiply = multiply,
    .add = add,
    .sigmoid = sigmoids,
    .tanh = tanhs,
    .lstm = lstm,
    .gru = gru,
    .lstm_back = lstm_back,
    .gru_back = gru_back,
    .softmax_scale = softmax_scale,
    .scaled_exp = scaled_exp,
};
