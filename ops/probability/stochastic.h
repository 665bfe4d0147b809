/* A stochastic tensor, as its graph keeps it. */
#ifndef USP_OPS_PROBABILITY_STOCHASTIC_H
#define USP_OPS_PROBABILITY_STOCHASTIC_H

#include <unspool/stochastic.h>

#include "ops/probability/distribution.h"

struct usp_stochastic {
    const usp_distribution *distribution;
    usp_param inputs[USP_MAX_PARAMS];
    size_t input_count;
    usp_stochastic_options options; /* with the name and the type that it has */
    size_t number;                  /* of the tensors that the graph had before */
    bool has_loss;
    usp_value *value;
    usp_value *draws; /* as they were before a reshape, or NULL if there was none */
    usp_value *average;
};

/* The graph's tensors, newest first, starting from NULL. Hold its lock. */
const usp_stochastic *usp_stochastic_before(usp_graph *graph, const usp_stochastic *t);

#endif
