/* TensorFlow's Example and SequenceExample records: ops that parse them and insert them into a
 * saver, and calls that write them. Link with libunspool-graph. docs/parsing.md is the guide, and
 * <unspool/graph.h> says how builders fail. */
#ifndef UNSPOOL_PARSING_H
#define UNSPOOL_PARSING_H

#include <unspool/ops.h>

/* ---- Parsing ---- */

typedef enum usp_feature_kind {
    /* Exactly the values of `shape`. Not for a feature list. */
    USP_FIXED_LEN,
    /* Any number of values, as a sparse tensor. An absent feature has none. */
    USP_VAR_LEN,
    /* Any number of steps, each with the values of `shape`. */
    USP_FIXED_LEN_SEQUENCE,
} usp_feature_kind;

/* What to take from each record. Leave zero what the kind does not use. All of it is copied. */
typedef struct usp_feature {
    const char *key;
    usp_feature_kind kind;
    usp_dtype dtype; /* float32, int64 or string; values are never converted */
    usp_shape shape; /* with no USP_ANY */
    /* USP_FIXED_LEN: as many values as `shape` has, for a record that lacks the feature. Without
     * them such a record fails the run.
     * USP_FIXED_LEN_SEQUENCE: the one value that pads a batch. NULL means zero or "". */
    const usp_tensor *default_value;
    bool allow_missing; /* USP_FIXED_LEN_SEQUENCE: an absent feature has no steps */
} usp_feature;

typedef struct usp_features {
    const usp_feature *items; /* with different keys */
    size_t count;
} usp_features;

/* A dense tensor has only `values`. A sparse one has values[n], their int64 indices[n, rank] in
 * row-major order, and the int64 dense_shape[rank]. All are NULL after a failure. */
typedef struct usp_parsed {
    usp_value *values, *indices, *dense_shape;
} usp_parsed;

/* Each stores one result per feature, of which there must be one. `names` may be NULL, or strings
 * in the shape of `serialized`, such as a reader's keys, for errors to quote. A record that is
 * malformed or does not fit the features fails the run with USP_EINVAL. There is no gradient.
 *
 *                           string[batch]               string[]            a feature list
 *   USP_FIXED_LEN           [batch, shape...]           [shape...]
 *   USP_FIXED_LEN_SEQUENCE  [batch, longest, shape...]  [steps, shape...]   [steps, shape...]
 *   USP_VAR_LEN             [batch, longest]            [count]             [steps, longest] */
USP_API void usp_parse_example(usp_value *serialized, usp_value *names, usp_features features,
                               usp_parsed *out);
USP_API void usp_parse_single_example(usp_value *serialized, usp_value *name, usp_features features,
                                      usp_parsed *out);

/* The context is parsed as a single Example is. */
USP_API void usp_parse_single_sequence_example(usp_value *serialized, usp_value *name,
                                               usp_features context, usp_parsed *context_out,
                                               usp_features lists, usp_parsed *lists_out);

/* The dense form of a sparse tensor of any dtype. `fill` is a scalar for the other places, or NULL
 * for zero or "". Indices come in any order; one that repeats or is out of range fails the run. The
 * length of `dense_shape` must be known while building. The values and `fill` have gradients. */
USP_API usp_value *usp_sparse_to_dense(usp_parsed sparse, usp_value *fill);

/* ---- Into a saver ---- */

/* A target that does usp_saver_insert(), waiting for room within the run's timeout. `key` is a
 * string scalar with no NUL, and the lists have one tensor per declared field, in order. `length`
 * may be NULL, or an int32 or int64 scalar: the steps after it are your own padding. The insert
 * stands even if its run fails later.
 * Ownership: the saver must outlive the runs and builders that use it. */
USP_API usp_value *usp_insert_sequence(usp_saver *saver, usp_value *key, usp_list sequences,
                                       usp_list context, usp_value *length);

/* ---- Writing ---- */

/* A feature: a UTF-8 key, and a float32, int64 or string tensor of any shape. In a feature list the
 * first axis is the steps, unless `lengths` says how many of the values each step takes. */
typedef struct usp_feature_data {
    const char *key;
    usp_tensor values;
    const int64_t *lengths;
    size_t length_count;
} usp_feature_data;

/* Serialize an Example or a SequenceExample, with the features in the order given.
 * Ownership: `out` is yours until usp_bytes_free(); it is left empty on failure.
 * Errors:    USP_EINVAL for a wrong or repeated feature, or a record of 2 GiB or more. */
USP_API usp_status usp_example_serialize(const usp_feature_data *features, size_t count,
                                         usp_bytes *out, usp_error *err);
USP_API usp_status usp_sequence_example_serialize(const usp_feature_data *context,
                                                  size_t context_count,
                                                  const usp_feature_data *lists, size_t list_count,
                                                  usp_bytes *out, usp_error *err);

typedef struct usp_tfrecord_writer usp_tfrecord_writer;

/* Creates or empties an uncompressed TFRecord file.
 * Ownership: yours until usp_tfrecord_writer_free().
 * Threads:   one caller at a time.
 * Errors:    USP_EINVAL; USP_ENOTFOUND for a missing folder; USP_EIO; USP_ENOMEM. */
USP_API usp_status usp_tfrecord_writer_open(const char *path, usp_tfrecord_writer **out,
                                            usp_error *err);

/* Append one record of any bytes, and wait until all of them are on the disk. Writes are buffered,
 * so only a flush tells you that the file is whole.
 * Errors: USP_EINVAL; USP_EIO, which every later call repeats. */
USP_API usp_status usp_tfrecord_writer_add(usp_tfrecord_writer *writer, const void *data,
                                           size_t size, usp_error *err);
USP_API usp_status usp_tfrecord_writer_flush(usp_tfrecord_writer *writer, usp_error *err);
USP_API void usp_tfrecord_writer_free(usp_tfrecord_writer *writer);

#endif
