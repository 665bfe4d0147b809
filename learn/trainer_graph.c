/* The graph of one training step, built from the public ops. */
#include <unspool/optimizers.h>

#include "learn/trainer.h"
#include "src/core/error.h"

/* The halves overlap when the size is odd. */
static usp_value *highest_of(usp_value *vector, int64_t size)
{
    for (int64_t half; size > 1; size = half) {
        half = (size + 1) / 2;
        vector =
            usp_maximum(usp_slice(vector, 0, 0, half), usp_slice(vector, 0, size - half, half));
    }
    return usp_at(vector, 0, 0);
}

/* The summed loss of the next batch. `saved` is the target that saves its states. */
static usp_loss predict(usp_trainer *trainer, usp_value *batch, usp_value *step, usp_value **saved)
{
    const usp_network *network = &trainer->network;
    const usp_model_settings *settings = &trainer->settings;
    usp_segment_values in = { .tokens = usp_sequences_of(batch, "tokens"),
                              .step = step,
                              .seed = settings->stream.seed };
    if (settings->stream.pack)
        in.position = usp_position_of(batch);
    else
        in.length = usp_length_of(batch);
    if (settings->train.dropout > 0)
        in.dropout = usp_scalar(trainer->graph, USP_FLOAT64, settings->train.dropout);
    for (size_t i = 0; i < network->state_count; i++)
        in.states[i] = usp_state_of(batch, usp_network_state_name(network, i).text);

    usp_value *after[USP_MAX_STATES];
    usp_value *logits = usp_network_logits(network, &in, after);
    for (size_t i = 0; i < network->state_count; i++)
        after[i] = usp_save_state(batch, usp_network_state_name(network, i).text, after[i]);
    *saved = usp_group(trainer->graph, (usp_list){ after, network->state_count });
    return usp_softmax_cross_entropy(
        logits, usp_reshape(usp_sequences_of(batch, "targets"), USP_SHAPE(USP_ANY)));
}

usp_status usp_trainer_build(usp_trainer *trainer, usp_error *err)
{
    usp_graph *graph = trainer->graph;
    const usp_options *stream = &trainer->settings.stream;
    const usp_train_options *train = &trainer->settings.train;
    usp_value *batch = usp_pipeline_batch(graph, trainer->pipeline);
    usp_value *step = usp_variable(graph, "step", USP_INT64, USP_SCALAR);
    usp_value *epoch = usp_variable(graph, "epoch", USP_INT64, USP_SCALAR);
    usp_value *reached = usp_maximum(
        epoch, usp_cast(highest_of(usp_epoch_of(batch), stream->batch_size), USP_INT64));
    usp_value *saved;
    usp_loss loss = predict(trainer, batch, step, &saved);

    /* Padding counts in the divisor, so that a token weighs the same in every batch: otherwise the
     * few rows that are left at the end of the input would take full steps. */
    usp_value *places =
        usp_scalar(graph, USP_FLOAT32, (double)(stream->batch_size * stream->unroll));
    usp_value *g[USP_MAX_WEIGHTS], *clipped[USP_MAX_WEIGHTS];
    const usp_list weights = { trainer->network.weights, trainer->network.weight_count };
    usp_gradients(usp_div(loss.sum, places), weights, g);
    usp_value *norm = usp_clip_by_global_norm((usp_list){ g, weights.count },
                                              train->clip > 0 ? train->clip : 1, clipped);
    const usp_list gradients = { train->clip > 0 ? clipped : g, weights.count };
    usp_value *rate = usp_decayed_rate(train->lr, train->decay, reached, train->decay_after - 1, 1);
    usp_value *optimizer = train->optimizer == USP_OPTIMIZER_SGD
                               ? usp_sgd(weights, gradients, rate)
                               : usp_adam("adam", weights, gradients, rate, NULL);

    usp_value *zero = usp_scalar(graph, USP_INT64, 0), *one = usp_scalar(graph, USP_INT64, 1);
    trainer->learn = usp_group(
        graph, USP_LIST(optimizer, saved, usp_assign(epoch, reached), usp_assign_add(step, one)));
    trainer->reset = usp_group(graph, USP_LIST(usp_optimizer_reset(optimizer),
                                               usp_assign(step, zero), usp_assign(epoch, zero)));
    trainer->summary = usp_merge_summaries(
        USP_LIST(usp_scalar_summary("train/loss", usp_named("loss", usp_div(loss.sum, loss.count))),
                 usp_scalar_summary("train/gradient_norm", usp_named("gradient_norm", norm)),
                 usp_scalar_summary("train/learning_rate", usp_named("learning_rate", rate))));
    trainer->fetches[USP_FETCH_SUM] = loss.sum;
    trainer->fetches[USP_FETCH_COUNT] = loss.count;
    trainer->fetches[USP_FETCH_NORM] = norm;
    trainer->fetches[USP_FETCH_EPOCH] = reached;

    const usp_list kept[] = { weights, usp_optimizer_state(optimizer), USP_LIST(step, epoch) };
    for (size_t i = 0; i < sizeof kept / sizeof *kept; i++)
        if (kept[i].count && !usp_buffer_append(&trainer->variables, kept[i].items,
                                                kept[i].count * sizeof(usp_value *)))
            return usp_no_memory(err);
    usp_status st = usp_session_new(graph, &trainer->session, err);
    return st == USP_OK ? usp_share_arithmetic(trainer->session, stream->threads, err) : st;
}
