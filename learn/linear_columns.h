/* A LinearClassifier's columns, and how a batch becomes the tensors that its graph is fed. */
#ifndef USP_LEARN_LINEAR_COLUMNS_H
#define USP_LEARN_LINEAR_COLUMNS_H

#include <unspool/linear.h>

#include "src/core/buffer.h"

typedef struct usp_column_name {
    char text[USP_MAX_COLUMN_NAME + 1];
} usp_column_name;

typedef struct usp_model_column {
    usp_column_name name;
    usp_column_kind kind;
    int64_t size;
    uint64_t hash_key;
    size_t parts[USP_MAX_CROSSED], part_count; /* its features, in the list of them all */
} usp_model_column;

/* Both lists are in byte order, so the order that the user gave plays no part. */
typedef struct usp_columns {
    usp_model_column *items;
    size_t count;
    usp_column_name *features;
    size_t feature_count;
    int32_t classes, logits;
} usp_columns;

/* Checks and copies them. Clear `out` whether this succeeds or not. */
usp_status usp_columns_take(const usp_linear_options *options, usp_columns *out, usp_error *err);
void usp_columns_clear(usp_columns *columns);

/* A bucket is a hash modulo their count. A cross folds its values' hashes into its key. */
uint64_t usp_value_hash(usp_string value);
uint64_t usp_cross_hash(uint64_t so_far, uint64_t value_hash);

/* A list for each example: example i has items starts[i] up to starts[i + 1], which are int32. */
typedef struct usp_runs {
    usp_buffer items, starts;
} usp_runs;

typedef struct usp_encoded_feature {
    const usp_linear_feature *given;
    bool hashed; /* in this batch, for an earlier column */
    usp_runs hashes;
} usp_encoded_feature;

typedef struct usp_encoded_column {
    usp_runs memory;
    usp_tensor values; /* int32 ids, or float32 [examples, dimension] */
    usp_tensor starts; /* of the ids */
} usp_encoded_column;

/* Starts as zeros, and keeps its memory from batch to batch. */
typedef struct usp_encoding {
    usp_encoded_feature *features;
    usp_encoded_column *columns;
    usp_buffer label_memory, weight_memory;
    usp_tensor labels, weights;
} usp_encoding;

/* Checks the batch and copies what the graph needs of it, with or without labels and weights. */
usp_status usp_encode(const usp_columns *columns, const usp_linear_batch *batch, bool labelled,
                      usp_encoding *encoding, usp_error *err);
void usp_encoding_clear(const usp_columns *columns, usp_encoding *encoding);

/* For bsearch() and qsort(), on a name or a struct that starts with one. */
int usp_compare_names(const void *a, const void *b);

#endif
