/* A fresh graph and session for each test, and short ways to give and check values. */
#ifndef USP_TESTS_GRAPH_FIXTURE_H
#define USP_TESTS_GRAPH_FIXTURE_H

#include <unspool/ops.h>

#include "tests/support/support.h"

extern usp_graph *graph;
extern usp_session *session;

int graph_setup(void **state);
int graph_teardown(void **state);

#define graph_test(name) cmocka_unit_test_setup_teardown(name, graph_setup, graph_teardown)

#define NUMBERS(...) (const double[]){ __VA_ARGS__ }, USP_COUNT_OF(double, __VA_ARGS__)

/* These tensors last until the end of the test. */
usp_tensor *tensor_of(usp_dtype dtype, usp_shape shape, const double *numbers, size_t count);
usp_tensor *strings_of(const char *const *texts, size_t count);
double number_at(const usp_tensor *tensor, size_t index);

#define TENSOR(dtype, shape, ...) tensor_of(dtype, shape, NUMBERS(__VA_ARGS__))
#define STRINGS(...) \
    strings_of((const char *[]){ __VA_ARGS__ }, USP_COUNT_OF(const char *, __VA_ARGS__))

/* Feeds a value in all later runs below, and returns it. */
usp_value *feed(usp_value *value, const usp_tensor *tensor);
void feed_nothing(void);

/* Runs that never wait. The results last until the next one. */
extern usp_tensor results[16];
usp_status run(usp_list fetches, usp_list targets);

#define NOTHING ((usp_list){ 0 })
#define FETCH(...) run(USP_LIST(__VA_ARGS__), NOTHING)
#define RUN(...) run(NOTHING, USP_LIST(__VA_ARGS__))

/* `type` is such as "int32[2,3]". Floats may be off by a few roundings. */
#define assert_tensor(tensor, type, ...) \
    check_tensor(tensor, type, NUMBERS(__VA_ARGS__), __FILE__, __LINE__)
#define assert_value(value, type, ...) \
    (assert_ok(FETCH(value)), assert_tensor(results, type, __VA_ARGS__))
#define assert_empty(value, type) \
    (assert_ok(FETCH(value)), check_tensor(results, type, NULL, 0, __FILE__, __LINE__))
void check_tensor(const usp_tensor *tensor, const char *type, const double *numbers, size_t count,
                  const char *file, int line);

/* The strings, each followed by '|'. It lasts until the next call. */
const char *joined(const usp_tensor *strings);

/* A value's static type as text. It lasts until the next call. */
const char *type_of(const usp_value *value);

/* The builder must fail with `text` in its message. */
#define assert_refused(value, text) \
    (assert_null(value), assert_fails(usp_graph_check(graph, &test_err), USP_EINVAL, text))

/* Fails unless each row of the op table has been in the graph of an earlier test: the rows of
 * streams, or all the others. */
void assert_rows_tested(bool streams);

/* The same for one family: those of queues and readers are checked only by this. */
struct usp_op;
void assert_family_tested(const struct usp_op *family);

/* The families that test_recorded_ops answers for, and then NULL. */
extern const struct usp_op *const recorded_families[];

#endif
