/* What the parts of test_parsing share. */
#ifndef USP_TESTS_GRAPH_PARSING_H
#define USP_TESTS_GRAPH_PARSING_H

#include <unspool/parsing.h>

#include "tests/graph/recorded.h"

#define S USP_SHAPE
#define I64(shape, ...) usp_constant(graph, TENSOR(USP_INT64, shape, __VA_ARGS__))
#define ONE(...) ((usp_features){ &(usp_feature){ __VA_ARGS__ }, 1 })
#define NO_FEATURES ((usp_features){ 0 })

/* Those that record_parsing.py asks for. */
enum { AGE, BOX, IDS, NAME, NONE, PATH, TAGS, TEXT, FEATURES };
enum { CONTEXTS = 3, LISTS = 5 };
extern const usp_features example_features, context_features, list_features;

static inline usp_string recorded_string(const char *name, size_t index)
{
    return ((const usp_string *)recorded(name)->data)[index];
}

static inline usp_value *string_scalar(usp_string string)
{
    return usp_constant(graph, &(usp_tensor){ .dtype = USP_STRING, .data = &string });
}

/* parsing_output.c */
void records_are_written_as_tensorflow_writes_them(void **state);
void wrong_features_are_not_written(void **state);
void files_are_written_as_tensorflow_writes_them(void **state);
void sequences_go_into_a_saver(void **state);
void wrong_inserts_are_refused(void **state);

/* parsing_limits.c */
void mutated_records_parse_or_fail(void **state);
void memory_is_linear_and_reused(void **state);
void any_allocation_may_fail(void **state);

#endif
