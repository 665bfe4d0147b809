/* The ops that the LinearClassifier is made of. All take float32 or float64. */
#ifndef USP_OPS_CLASSIFIER_H
#define USP_OPS_CLASSIFIER_H

#include <unspool/graph.h>

/* Row i of the result is the sum of the rows of the matrix `x` from starts[i] up to starts[i + 1].
 * The int32 `starts` rise from 0 to the number of rows. */
usp_value *usp_sum_runs(usp_value *x, usp_value *starts);

/* `logits` is [examples, classes], or [examples, 1] for two classes of which the first has the
 * logit 0. These yield each example's cross-entropy with its int32 label, and [examples, classes].
 * The probabilities have no gradient. */
usp_value *usp_class_losses(usp_value *logits, usp_value *labels);
usp_value *usp_class_probabilities(usp_value *logits);

#endif
