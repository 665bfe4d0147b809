#include "learn/network.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <unspool/nn.h>

#include "src/core/error.h"
#include "src/core/random.h"

#define MOST_PARAMETERS (INT64_C(1) << 30)

/* Apart from the keys of a shuffle, which are the epochs. */
#define KEY_WEIGHTS UINT64_MAX
#define KEY_DROPOUT (UINT64_MAX - 1)

static void declare(usp_network *network, usp_graph *graph, const char *name, int64_t layer,
                    usp_shape shape)
{
    char numbered[64];
    (void)snprintf(numbered, sizeof numbered, "%s_l%" PRId64, name, layer);
    network->weights[network->weight_count++] =
        usp_variable(graph, layer < 0 ? name : numbered, USP_FLOAT32, shape);
    network->parameters += shape.sizes[0] * (shape.rank == 2 ? shape.sizes[1] : 1);
}

usp_status usp_network_declare(usp_network *network, usp_graph *graph,
                               const usp_train_options *options, int64_t classes, usp_error *err)
{
    bool gru = options->cell == USP_CELL_GRU;
    int64_t hidden = options->hidden, gates = (gru ? 3 : 4) * hidden;
    *network = (usp_network){ .layers = options->layers,
                              .hidden = hidden,
                              .gru = gru,
                              .state_count = (size_t)options->layers * (gru ? 1 : 2) };
    declare(network, graph, "embedding.weight", -1, USP_SHAPE(classes, options->embed));
    for (int64_t i = 0; i < options->layers; i++) {
        declare(network, graph, "rnn.weight_ih", i, USP_SHAPE(gates, i ? hidden : options->embed));
        declare(network, graph, "rnn.weight_hh", i, USP_SHAPE(gates, hidden));
        declare(network, graph, "rnn.bias_ih", i, USP_SHAPE(gates));
        declare(network, graph, "rnn.bias_hh", i, USP_SHAPE(gates));
    }
    declare(network, graph, "decoder.weight", -1, USP_SHAPE(classes, hidden));
    declare(network, graph, "decoder.bias", -1, USP_SHAPE(classes));
    if (network->parameters > MOST_PARAMETERS)
        return usp_fail(err, USP_EINVAL,
                        "the model would have %" PRId64 " parameters, over the limit of 2^30; "
                        "lower --layers, --hidden, --embed or --vocab-size",
                        network->parameters);
    return usp_graph_check(graph, err);
}

static usp_status assign(usp_graph *graph, usp_session *session, usp_value *variable,
                         const usp_tensor *tensor, usp_error *err)
{
    usp_shape shape = { .rank = tensor->rank };
    memcpy(shape.sizes, tensor->shape, sizeof shape.sizes);
    const usp_feed feed = { usp_placeholder(graph, NULL, tensor->dtype, shape), tensor };
    const usp_run run = { &feed, 1, .targets = USP_LIST(usp_assign(variable, feed.value)) };
    return usp_session_run(session, &run, USP_FOREVER, NULL, err);
}

usp_status usp_variables_load(usp_graph *graph, usp_session *session, usp_list variables,
                              const usp_safetensors *file, usp_error *err)
{
    usp_status st = USP_OK;
    for (size_t i = 0; st == USP_OK && i < variables.count; i++) {
        usp_value *variable = variables.items[i];
        usp_tensor view;
        st = usp_safetensors_find(file, usp_value_name(variable), usp_value_type(variable), &view,
                                  err);
        if (st == USP_OK)
            st = assign(graph, session, variable, &view, err);
    }
    return st;
}

usp_status usp_network_draw(const usp_network *network, usp_graph *graph, usp_session *session,
                            uint64_t seed, double range, usp_error *err)
{
    usp_status st = USP_OK;
    for (size_t i = 0; st == USP_OK && i < network->weight_count; i++) {
        const usp_tensor *type = usp_value_type(network->weights[i]);
        usp_tensor weight;
        st = usp_tensor_new(type->dtype, type->rank, type->shape, &weight, err);
        if (st != USP_OK)
            break;
        /* The embedding has variance 1. */
        double most = range > 0 ? range : i ? 1 / sqrt((double)network->hidden) : sqrt(3);
        uint64_t key = usp_random_key(usp_random_key(seed, KEY_WEIGHTS), i);
        for (size_t k = 0, count = usp_tensor_count(&weight); k < count; k++)
            ((float *)weight.data)[k] =
                (float)((double)(int64_t)usp_random(key, k) * 0x1p-63 * most);
        st = assign(graph, session, network->weights[i], &weight, err);
        usp_tensor_free(&weight);
    }
    return st;
}

usp_state_name usp_network_state_name(const usp_network *network, size_t index)
{
    usp_state_name name;
    size_t each = network->gru ? 1 : 2;
    (void)snprintf(name.text, sizeof name.text, "%c%zu", "hc"[index % each], index / each);
    return name;
}

usp_status usp_network_add_states(const usp_network *network, usp_pipeline *pipeline,
                                  usp_error *err)
{
    usp_tensor zeros;
    usp_status st = usp_tensor_new(USP_FLOAT32, 1, &network->hidden, &zeros, err);
    for (size_t i = 0; st == USP_OK && i < network->state_count; i++)
        st = usp_pipeline_add_state(pipeline, usp_network_state_name(network, i).text, &zeros, err);
    usp_tensor_free(&zeros);
    return st;
}

static usp_value *drop(const usp_segment_values *segment, usp_value *x, int64_t place)
{
    uint64_t seed = usp_random_key(usp_random_key(segment->seed, KEY_DROPOUT), (uint64_t)place);
    return segment->dropout ? usp_dropout(x, segment->dropout, seed, segment->step) : x;
}

usp_value *usp_network_logits(const usp_network *network, const usp_segment_values *segment,
                              usp_value **after)
{
    usp_value *const *w = network->weights, *const *state = segment->states;
    usp_value *x = drop(segment, usp_gather(*w++, segment->tokens), 0);
    for (int64_t i = 0; i < network->layers; i++, w += 4) {
        usp_rnn_inputs in = { .x = x,
                              .weight_ih = w[0],
                              .weight_hh = w[1],
                              .bias_ih = w[2],
                              .bias_hh = w[3],
                              .h = *state++,
                              .length = segment->length,
                              .position = segment->position };
        if (!network->gru)
            in.c = *state++;
        usp_rnn_outputs out = network->gru ? usp_gru(&in) : usp_lstm(&in);
        *after++ = out.h;
        if (!network->gru)
            *after++ = out.c;
        x = drop(segment, out.y, i + 1);
    }
    usp_value *steps = usp_reshape(x, USP_SHAPE(USP_ANY, network->hidden));
    return usp_linear(steps, w[0], w[1]);
}
