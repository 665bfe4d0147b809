/* What the builders of the parsing ops hand to their kernel. */
#ifndef USP_OPS_PARSE_H
#define USP_OPS_PARSE_H

#include <unspool/parsing.h>

#include "ops/family.h"

enum { USP_PARSE_BATCH, USP_PARSE_SINGLE, USP_PARSE_SEQUENCE };
enum { USP_PARSED_VALUES, USP_PARSED_INDICES, USP_PARSED_SHAPE };

/* protobuf-c counts a message's bytes in an int. */
#define USP_EXAMPLE_LIMIT ((size_t)INT32_MAX)

typedef struct usp_wanted {
    char *key;
    size_t key_size;
    bool is_list;
    usp_feature_kind kind;
    bool allow_missing;
    usp_tensor type;     /* of one record's values, or one step's */
    usp_tensor fallback; /* the default; its dtype is 0 if there is none */
    size_t output;       /* the first of its one or three */
} usp_wanted;

typedef struct usp_parse_attrs {
    usp_wanted *wanted; /* in the order of usp_wanted_order() */
    size_t count;
} usp_parse_attrs;

int usp_wanted_order(const void *left, const void *right);

usp_status usp_parse_run(usp_call *call, usp_error *err);
void usp_parse_release(usp_call *call, bool run_succeeded);

static inline bool usp_is_feature_dtype(usp_dtype dtype)
{
    return dtype == USP_FLOAT32 || dtype == USP_INT64 || dtype == USP_STRING;
}

#endif
