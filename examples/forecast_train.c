/* The schedules: learning from scratch, and adapting to a few series without overfitting them. */
#include "examples/forecast.h"

#define FIRST_RATE 0.015
#define ADAPTING_RATE 0.005
#define LEAST_GAIN 2 /* in log-likelihood; less is often luck */

enum {
    FEWEST_TARGETS = 16, /* in the validation pieces: fewer cannot tell better from lucky */
    MOST_STEPS = 20000,  /* of those pieces that are scored each time, about */
    VALIDATE_EVERY = 10,
    PATIENCE = 80, /* steps without a better score */
};

usp_status train(model *m, const piece_list *pieces, int steps, usp_error *err)
{
    usp_status st = USP_OK;
    for (int step = 0; st == USP_OK && step < steps; step++)
        st = model_learn(m, pieces, FIRST_RATE * (steps - step) / steps, err);
    return st;
}

usp_status adapt(model *m, const piece_list *pieces, const piece_list *validation, int steps,
                 int *kept, usp_error *err)
{
    *kept = 0;
    if (!pieces->count || validation->targets < FEWEST_TARGETS)
        return USP_OK;
    size_t length = 0;
    for (size_t i = 0; i < validation->count; i++)
        length += validation->items[i].length;
    size_t stride = length / MOST_STEPS + 1;

    score best, now;
    usp_status st = model_score(m, validation, stride, &best, err);
    if (st == USP_OK)
        st = model_keep(m, err);
    for (int step = 1; st == USP_OK && step <= steps && step <= *kept + PATIENCE; step++) {
        st = model_learn(m, pieces, ADAPTING_RATE * (steps + 1 - step) / steps, err);
        if (st != USP_OK || (step % VALIDATE_EVERY && step < steps))
            continue;
        st = model_score(m, validation, stride, &now, err);
        if (st == USP_OK && now.loss < best.loss - LEAST_GAIN) {
            best = now;
            *kept = step;
            st = model_keep(m, err);
        }
    }
    return st == USP_OK ? model_revert(m, err) : st;
}
