/* Evaluation. Its memory does not grow with the input: the curves come from a histogram. */
#include <inttypes.h>
#include <math.h>

#include "learn/linear.h"
#include "src/core/error.h"
#include "src/core/sized.h"

#define THRESHOLDS 200
#define CURVE_EPSILON 1e-6 /* gives a curve its ends, where a rate would be 0 / 0 */

/* Sums of example weights, or weighted by them. The rest after `right` is for two classes. */
typedef struct tally {
    double weight, loss, right;
    double probability, labelled[2];
    double right_at_half, above_half[2];
    double bins[THRESHOLDS][2]; /* by the last threshold that is below the probability, and label */
} tally;

/* The first threshold is below 0 and the last above 1. The others are rounded as probabilities
 * are. */
static size_t bin_of(float probability)
{
    size_t bin = (size_t)(probability * (THRESHOLDS - 1)) + 1;
    while (bin && !(probability > (float)((double)bin / (THRESHOLDS - 1))))
        bin--;
    return bin;
}

static void add_batch(tally *t, const usp_linear_classifier *c, size_t examples)
{
    const int32_t *labels = c->feeder.encoding.labels.data;
    const float *weights = c->feeder.encoding.weights.data;
    const float *losses = c->outputs[USP_LINEAR_LOSSES].data;
    const float *probabilities = c->outputs[USP_LINEAR_PROBABILITIES].data;
    for (size_t i = 0; i < examples; i++) {
        double weight = weights[i];
        int32_t label = labels[i];
        t->weight += weight;
        t->loss += weight * losses[i];
        t->right += weight * (usp_linear_class(c, i) == label);
        if (c->columns.classes > 2)
            continue;
        float p = probabilities[2 * i + 1];
        t->probability += weight * p;
        t->labelled[label] += weight;
        t->right_at_half += weight * ((p >= 0.5F) == label);
        t->above_half[label] += weight * (p > 0.5F);
        t->bins[bin_of(p)][label] += weight;
    }
}

static double share(double part, double whole)
{
    return whole > 0 ? part / whole : 0;
}

/* By trapezoids, from the highest threshold down. */
static double area(const tally *t, bool precision_recall)
{
    double above[2] = { 0, 0 }, sum = 0, last_x = 0, last_y = 0;
    for (size_t i = THRESHOLDS; i-- > 0;) {
        above[0] += t->bins[i][0];
        above[1] += t->bins[i][1];
        double hits = above[1] + CURVE_EPSILON, recall = hits / (t->labelled[1] + CURVE_EPSILON);
        double x = precision_recall ? recall : above[0] / (t->labelled[0] + CURVE_EPSILON);
        double y = precision_recall ? hits / (hits + above[0]) : recall;
        if (i < THRESHOLDS - 1)
            sum += (x - last_x) * (y + last_y) / 2;
        last_x = x;
        last_y = y;
    }
    return sum;
}

static usp_metrics report(usp_linear_classifier *c, const tally *t, int64_t step)
{
    double hits = t->above_half[1], label_mean = share(t->labelled[1], t->weight);
    const usp_metric all[USP_LINEAR_METRICS] = {
        { "loss", share(t->loss, t->weight) },
        { "accuracy", share(t->right, t->weight) },
        { "global_step", (double)step },
        { "auc", area(t, false) },
        { "auc_precision_recall", area(t, true) },
        { "labels/prediction_mean", share(t->probability, t->weight) },
        { "labels/actual_label_mean", label_mean },
        { "accuracy/baseline_label_mean", label_mean },
        { "accuracy/threshold_0.500000_mean", share(t->right_at_half, t->weight) },
        { "precision/positive_threshold_0.500000_mean", share(hits, hits + t->above_half[0]) },
        { "recall/positive_threshold_0.500000_mean", share(hits, t->labelled[1]) },
    };
    memcpy(c->metrics, all, sizeof all);
    return (usp_metrics){ c->metrics, c->columns.classes == 2 ? USP_LINEAR_METRICS : 3 };
}

static usp_status tally_input(usp_linear_classifier *c, usp_session *session,
                              const usp_linear_input *input, int64_t steps, tally *t,
                              usp_error *err)
{
    usp_status st = usp_linear_input_start(input, NULL, err);
    for (int64_t done = 0; st == USP_OK && (!steps || done < steps); done++) {
        usp_linear_batch batch;
        usp_error cause;
        bool ended;
        st = usp_linear_input_next(input, &batch, &ended, err);
        if (st != USP_OK || ended)
            break;
        st = usp_linear_infer(c, session, &batch, true, &cause);
        if (st != USP_OK)
            return usp_fail(err, st, "batch %" PRId64 ": %s", done + 1, cause.message);
        add_batch(t, c, batch.examples);
    }
    return st;
}

usp_status usp_linear_score(usp_linear_classifier *c, usp_fitted fitted,
                            const usp_linear_input *input, int64_t steps, usp_metrics *out,
                            usp_error *err)
{
    tally t = { 0 };
    usp_linear_input taken = { 0 };
    usp_status st = USP_TAKE_SIZED(usp_linear_input, restore, input, &taken, err);
    c->busy++;
    if (st == USP_OK)
        st = tally_input(c, fitted.session, &taken, steps, &t, err);
    c->busy--;
    if (st == USP_OK && t.weight == 0)
        st = usp_fail(err, USP_EDATA,
                      "the input has no examples to evaluate, or none with a weight");
    *out = st == USP_OK ? report(c, &t, fitted.step) : (usp_metrics){ 0 };
    return st;
}

usp_status usp_linear_evaluate(usp_linear_classifier *c, const usp_linear_input *input,
                               int64_t steps, usp_metrics *out, usp_error *err)
{
    *out = (usp_metrics){ 0 };
    if (steps < 0)
        return usp_fail(err, USP_EINVAL, "steps is %" PRId64 ", which is negative", steps);
    usp_status st = usp_linear_ready(c, err);
    return st == USP_OK ? usp_linear_score(c, c->fitted, input, steps, out, err) : st;
}

double usp_metric_value(usp_metrics metrics, const char *name)
{
    for (size_t i = 0; name && i < metrics.count; i++)
        if (metrics.items[i].name && strcmp(metrics.items[i].name, name) == 0)
            return metrics.items[i].value;
    return NAN;
}
