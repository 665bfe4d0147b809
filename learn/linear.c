/* The classifier's graph, and what it predicts. */
#include "learn/linear.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unspool/optimizers.h>

#include "learn/folder.h"
#include "ops/classifier.h"
#include "ops/family.h"
#include "src/core/sized.h"

static usp_status take_options(usp_linear_classifier *c, const usp_linear_options *options,
                               usp_error *err)
{
    usp_status st = usp_columns_take(options, &c->columns, err);
    if (st != USP_OK)
        return st;
    double *s = c->settings, usual = fmin(0.2, 1 / sqrt((double)c->columns.count));
    s[USP_LINEAR_RATE] = options->rate != 0 ? options->rate : usual;
    s[USP_LINEAR_L1] = options->l1;
    s[USP_LINEAR_L2] = options->l2;
    s[USP_LINEAR_CLIP] = options->clip_norm;
    c->optimizer = options->optimizer;
    c->threads = options->threads;
    for (size_t i = 0; i < USP_LINEAR_SETTINGS; i++)
        if (s[i] < 0 || !isfinite(s[i]))
            return usp_fail(err, USP_EINVAL, "%s is %g, which is negative or not finite",
                            usp_linear_setting_names[i], s[i]);
    if ((unsigned)c->optimizer > USP_LINEAR_ADAM)
        return usp_fail(err, USP_EINVAL, "%d is not an optimizer", (int)c->optimizer);
    if (c->optimizer != USP_LINEAR_FTRL && (options->l1 > 0 || options->l2 > 0))
        return usp_fail(err, USP_EINVAL, "l1 and l2 are only for FTRL");
    if (c->threads < 0 || c->threads > USP_MAX_THREADS)
        return usp_fail(err, USP_EINVAL, "threads is %d, not 0 to %d", c->threads, USP_MAX_THREADS);
    return USP_OK;
}

/* Declares a column's inputs and weights, and returns its share of the logits. */
static usp_value *build_column(usp_linear_classifier *c, size_t i)
{
    const usp_model_column *column = &c->columns.items[i];
    char name[sizeof column->name + sizeof "linear//weights"];
    (void)snprintf(name, sizeof name, "linear/%s/weights", column->name.text);
    usp_value **in = c->inputs[i],
              *weights = c->variables[i] = usp_variable(c->graph, name, USP_FLOAT32,
                                                        USP_SHAPE(column->size, c->columns.logits));
    if (column->kind == USP_COLUMN_REAL) {
        in[0] = usp_placeholder(c->graph, NULL, USP_FLOAT32, USP_SHAPE(USP_ANY, column->size));
        return usp_matmul(in[0], weights);
    }
    in[0] = usp_placeholder(c->graph, NULL, USP_INT32, USP_SHAPE(USP_ANY));
    in[1] = usp_placeholder(c->graph, NULL, USP_INT32, USP_SHAPE(USP_ANY));
    return usp_sum_runs(usp_gather(weights, in[0]), in[1]);
}

static void build_model(usp_linear_classifier *c)
{
    usp_value *sum = c->variables[c->columns.count] =
        usp_variable(c->graph, "linear/bias_weight", USP_FLOAT32, USP_SHAPE(c->columns.logits));
    for (size_t i = 0; i < c->columns.count; i++)
        sum = usp_add(sum, build_column(c, i));
    c->logits = usp_named("logits", sum);
    c->probabilities = usp_named("probabilities", usp_class_probabilities(sum));
    c->labels = usp_placeholder(c->graph, "labels", USP_INT32, USP_SHAPE(USP_ANY));
    c->example_weights =
        usp_placeholder(c->graph, "example_weights", USP_FLOAT32, USP_SHAPE(USP_ANY));
    c->losses = usp_class_losses(sum, c->labels);
    c->loss = usp_named("loss", usp_reduce_mean(usp_mul(c->losses, c->example_weights), 0));
}

/* `room` is for a value per weight. */
static void build_training(usp_linear_classifier *c, usp_value **room)
{
    const double *s = c->settings;
    usp_list weights = { c->variables, c->weight_count }, gradients = { room, c->weight_count };
    usp_gradients(c->loss, weights, room);
    if (s[USP_LINEAR_CLIP] > 0)
        usp_named("gradient_norm", usp_clip_by_global_norm(gradients, s[USP_LINEAR_CLIP], room));
    usp_value *rate = usp_scalar(c->graph, USP_FLOAT64, s[USP_LINEAR_RATE]);
    usp_ftrl_options ftrl = USP_FTRL_DEFAULTS;
    ftrl.l1 = s[USP_LINEAR_L1];
    ftrl.l2 = s[USP_LINEAR_L2];
    if (c->optimizer == USP_LINEAR_FTRL)
        c->learn = usp_ftrl("ftrl", weights, gradients, rate, &ftrl);
    else if (c->optimizer == USP_LINEAR_ADAM)
        c->learn = usp_adam("adam", weights, gradients, rate, NULL);
    else
        c->learn = usp_sgd(weights, gradients, rate);

    for (size_t i = 0; i < c->weight_count; i++)
        room[i] = usp_assign(c->variables[i], usp_zeros_like(c->variables[i]));
    usp_value *zeroed = usp_group(c->graph, (usp_list){ room, c->weight_count });
    c->reset = usp_group(c->graph, USP_LIST(zeroed, usp_optimizer_reset(c->learn)));
}

static usp_status build(usp_linear_classifier *c, usp_error *err)
{
    c->variable_count = c->weight_count = c->columns.count + 1;
    size_t most = 3 * c->weight_count + 1; /* with Adam's state */
    c->inputs = calloc(c->columns.count, sizeof *c->inputs);
    c->variables = calloc(most, sizeof(usp_value *));
    c->loads = calloc(most, sizeof(usp_value *));
    usp_status st =
        c->inputs && c->variables && c->loads ? usp_graph_new(&c->graph, err) : usp_no_memory(err);
    if (st != USP_OK)
        return st;
    build_model(c);
    build_training(c, c->loads);
    usp_list state = usp_optimizer_state(c->learn);
    for (size_t i = 0; i < state.count; i++)
        c->variables[c->variable_count++] = state.items[i];
    for (size_t i = 0; i < c->variable_count; i++)
        c->loads[i] = usp_assign(c->variables[i], c->variables[i]);
    return usp_graph_check(c->graph, err);
}

usp_status usp_linear_session(const usp_linear_classifier *c, usp_session **out, usp_error *err)
{
    usp_status st = usp_session_new(c->graph, out, err);
    return st == USP_OK ? usp_session_set_threads(*out, c->threads, err) : st;
}

usp_status usp_linear_open(const char *model_dir, const usp_linear_options *given,
                           usp_linear_classifier **out, usp_error *err)
{
    *out = NULL;
    usp_linear_options options = { 0 };
    usp_status st = USP_TAKE_SIZED(usp_linear_options, threads, given, &options, err);
    if (st != USP_OK)
        return st;
    if (!model_dir || !model_dir[0])
        return usp_fail(err, USP_EINVAL, "a classifier needs a directory");
    usp_linear_classifier *c = calloc(1, sizeof *c);
    if (!c)
        return usp_no_memory(err);
    c->folder = strdup(model_dir);
    c->path = usp_path_join(model_dir, USP_LINEAR_FILE);
    st = c->folder && c->path ? take_options(c, &options, err) : usp_no_memory(err);
    if (st == USP_OK)
        st = build(c, err);
    if (st == USP_OK)
        st = usp_linear_load(c, &c->fitted, err);
    if (st != USP_OK && st != USP_ENOTFOUND) {
        usp_linear_free(c);
        return st;
    }
    *out = c;
    return USP_OK;
}

void usp_linear_free(usp_linear_classifier *c)
{
    if (!c)
        return;
    for (size_t i = 0; i < USP_LINEAR_OUTPUTS; i++)
        usp_tensor_free(&c->outputs[i]);
    usp_feeder_clear(c, &c->feeder);
    usp_session_free(c->fitted.session);
    usp_graph_free(c->graph);
    usp_columns_clear(&c->columns);
    free(c->inputs);
    free(c->variables);
    free(c->loads);
    free(c->folder);
    free(c->path);
    free(c);
}

usp_graph *usp_linear_graph(usp_linear_classifier *c)
{
    return c->graph;
}

int64_t usp_linear_step(const usp_linear_classifier *c)
{
    return c->fitted.step;
}

usp_status usp_feeder_fill(const usp_linear_classifier *c, const usp_linear_batch *batch,
                           bool labelled, usp_feeder *feeder, usp_error *err)
{
    if (!feeder->feeds)
        feeder->feeds = calloc(2 * c->columns.count + 2, sizeof *feeder->feeds);
    usp_encoding *encoding = &feeder->encoding;
    usp_feed *at = feeder->feeds;
    usp_status st =
        at ? usp_encode(&c->columns, batch, labelled, encoding, err) : usp_no_memory(err);
    if (st != USP_OK)
        return st;
    for (size_t i = 0; i < c->columns.count; i++) {
        *at++ = (usp_feed){ c->inputs[i][0], &encoding->columns[i].values };
        if (c->inputs[i][1])
            *at++ = (usp_feed){ c->inputs[i][1], &encoding->columns[i].starts };
    }
    if (labelled) {
        *at++ = (usp_feed){ c->labels, &encoding->labels };
        *at++ = (usp_feed){ c->example_weights, &encoding->weights };
    }
    feeder->feed_count = (size_t)(at - feeder->feeds);
    return USP_OK;
}

void usp_feeder_clear(const usp_linear_classifier *c, usp_feeder *feeder)
{
    usp_encoding_clear(&c->columns, &feeder->encoding);
    free(feeder->feeds);
    *feeder = (usp_feeder){ 0 };
}

usp_status usp_linear_ready(usp_linear_classifier *c, usp_error *err)
{
    usp_status st = c->fitted.session ? USP_OK : usp_linear_load(c, &c->fitted, err);
    if (st == USP_ENOTFOUND)
        return usp_fail(err, USP_ESTATE, "%s: no model has been fitted there", c->folder);
    return st;
}

usp_status usp_linear_infer(usp_linear_classifier *c, usp_session *session,
                            const usp_linear_batch *batch, bool labelled, usp_error *err)
{
    usp_status st = usp_feeder_fill(c, batch, labelled, &c->feeder, err);
    if (st != USP_OK)
        return st;
    usp_value *fetches[] = { c->logits, c->probabilities, c->losses };
    const usp_run run = { c->feeder.feeds, c->feeder.feed_count,
                          .fetches = { fetches, 2 + labelled } };
    st = usp_session_run(session, &run, USP_FOREVER, c->outputs, err);
    const usp_tensor *logits = &c->outputs[USP_LINEAR_LOGITS];
    for (size_t i = 0, count = st == USP_OK ? usp_tensor_count(logits) : 0; i < count; i++)
        if (!isfinite(((const float *)logits->data)[i]))
            return usp_fail(err, USP_EINVAL,
                            "example %zu: its features are so large that a logit is not finite",
                            i / (size_t)c->columns.logits);
    return st;
}

int32_t usp_linear_class(const usp_linear_classifier *c, size_t example)
{
    int32_t width = c->columns.logits, best = 0;
    const float *logits =
        (const float *)c->outputs[USP_LINEAR_LOGITS].data + example * (size_t)width;
    for (int32_t i = 1; i < width; i++)
        if (logits[i] > logits[best])
            best = i;
    return width == 1 ? logits[0] > 0 : best;
}

static usp_status predict(usp_linear_classifier *c, const usp_linear_batch *batch, const void *out,
                          usp_error *err)
{
    if (!batch || (batch->examples && !out))
        return usp_fail(err, USP_EINVAL, "a prediction needs a batch and room for its results");
    usp_status st = usp_linear_ready(c, err);
    return st == USP_OK && batch->examples
               ? usp_linear_infer(c, c->fitted.session, batch, false, err)
               : st;
}

usp_status usp_linear_predict(usp_linear_classifier *c, const usp_linear_batch *batch, int32_t *out,
                              usp_error *err)
{
    usp_status st = predict(c, batch, out, err);
    for (size_t i = 0; st == USP_OK && i < batch->examples; i++)
        out[i] = usp_linear_class(c, i);
    return st;
}

usp_status usp_linear_predict_proba(usp_linear_classifier *c, const usp_linear_batch *batch,
                                    float *out, usp_error *err)
{
    const usp_tensor *probabilities = &c->outputs[USP_LINEAR_PROBABILITIES];
    usp_status st = predict(c, batch, out, err);
    if (st == USP_OK && batch->examples)
        memcpy(out, probabilities->data, usp_tensor_bytes(probabilities));
    return st;
}

usp_status usp_linear_variable(usp_linear_classifier *c, const char *name, usp_tensor *out,
                               usp_error *err)
{
    *out = (usp_tensor){ 0 };
    for (size_t i = 0; name && i < c->weight_count; i++) {
        if (strcmp(name, usp_value_name(c->variables[i])) != 0)
            continue;
        const usp_run run = { .fetches = { &c->variables[i], 1 } };
        usp_status st = usp_linear_ready(c, err);
        return st == USP_OK ? usp_session_run(c->fitted.session, &run, USP_FOREVER, out, err) : st;
    }
    return usp_fail(err, USP_EINVAL, "the classifier has no variable '%s'", name ? name : "");
}
