/* Compares with the values that a recorder took from TensorFlow 1.14: see recording.py. A name that
 * was not recorded fails the test. */
#ifndef USP_TESTS_GRAPH_RECORDED_H
#define USP_TESTS_GRAPH_RECORDED_H

#include "tests/graph/fixture.h"

/* `path` starts at the repository's root. The file and its tensors last until the next load. */
void recorded_load(const char *path);

const usp_tensor *recorded(const char *name);

/* The tensor in the fixture's graph: as a constant, or as a fed placeholder of unknown sizes. */
usp_value *recorded_constant(const char *name);
usp_value *recorded_input(const char *name);

/* Dtype, shape and elements must agree. A float may be off by `slack` times 1 + its size, which is
 * 1e-6 for float32 and 1e-13 for float64 if `slack` is 0. */
#define assert_recorded_tensor(tensor, name, slack) \
    check_recorded_tensor(tensor, name, slack, __FILE__, __LINE__)
#define assert_recorded(value, name) \
    (assert_ok(FETCH(value)), assert_recorded_tensor(results, name, 0))
void check_recorded_tensor(const usp_tensor *tensor, const char *name, double slack,
                           const char *file, int line);

/* TensorFlow failed, and so must building or running the value, with USP_EINVAL and `text`. */
#define assert_recorded_failure(value, name, text) \
    check_recorded_failure(value, name, text, __FILE__, __LINE__)
void check_recorded_failure(usp_value *value, const char *name, const char *text, const char *file,
                            int line);

#endif
