#include <pthread.h>
#include <unspool/assertions.h>
#include <unspool/handles.h>

#include "ops/family.h"
#include "tests/graph/fixture.h"

#define S USP_SHAPE
#define THREADS 4
#define ROUNDS 200

/* A placeholder that is fed the last result, as it is until the end of the test. */
static usp_value *fed_back(void)
{
    usp_tensor *copy = &results[15];
    usp_tensor_free(copy);
    assert_ok(usp_tensor_copy(results, copy, &test_err));
    return feed(usp_placeholder(graph, NULL, USP_STRING, USP_SCALAR), copy);
}

static usp_value *text(const char *bytes)
{
    return usp_squeeze(usp_constant(graph, STRINGS(bytes)), 0);
}

static void a_tensor_stays_until_it_is_deleted(void **state)
{
    (void)state;
    usp_value *v = usp_variable(graph, "v", USP_INT32, S(2));
    usp_value *step = usp_constant(graph, TENSOR(USP_INT32, S(2), 3, 4));
    usp_value *store = usp_get_session_handle(v);
    assert_ok(RUN(usp_assign(v, step)));
    assert_ok(FETCH(store));
    usp_value *handle = fed_back(), *read = usp_get_session_tensor(handle, USP_INT32, S(USP_ANY));
    assert_ok(RUN(usp_assign_add(v, step)));
    assert_value(usp_equal(store, handle), "bool[]", 0);
    assert_value(read, "int32[2]", 3, 4);
    assert_value(usp_get_session_tensor(store, USP_INT32, S(2)), "int32[2]", 6, 8);

    assert_fails(FETCH(usp_get_session_tensor(handle, USP_FLOAT32, S(2))), USP_EINVAL,
                 "holds int32[2], not float32[2]");
    assert_fails(FETCH(usp_get_session_tensor(handle, USP_INT32, S(3))), USP_EINVAL,
                 "not int32[3]");
    assert_fails(FETCH(usp_get_session_tensor(handle, USP_INT32, USP_SCALAR)), USP_EINVAL,
                 "not int32[]");

    usp_value *delete = usp_delete_session_tensor(handle);
    assert_value(usp_with_dependencies(USP_LIST(delete), read), "int32[2]", 3, 4);
    assert_fails(FETCH(read), USP_EINVAL, "is a stale handle");
    assert_fails(RUN(delete), USP_EINVAL, "is a stale handle");
}

static void strings_and_empty_tensors_are_stored(void **state)
{
    (void)state;
    char word[] = "mine";
    assert_ok(FETCH(usp_get_session_handle(
        feed(usp_placeholder(graph, NULL, USP_STRING, S(2)), STRINGS(word, "")))));
    word[0] = 'n';
    assert_ok(FETCH(usp_get_session_tensor(fed_back(), USP_STRING, S(2))));
    assert_string_equal(joined(results), "mine||");
    usp_value *none = usp_get_session_handle(usp_zeros(usp_sizes(graph, S(0, 2)), USP_BOOL));
    assert_empty(usp_get_session_tensor(none, USP_BOOL, S(USP_ANY, 2)), "bool[0,2]");
}

static void other_handles_are_refused(void **state)
{
    (void)state;
    usp_value *one = usp_scalar(graph, USP_INT8, 1), *store = usp_get_session_handle(one);
    assert_ok(FETCH(store));
    usp_value *handle = fed_back();
    usp_session_free(session);
    assert_ok(usp_session_new(graph, &session, &test_err));
    assert_ok(FETCH(store)); /* with the same number */
    assert_fails(FETCH(usp_get_session_tensor(handle, USP_INT8, USP_SCALAR)), USP_EINVAL,
                 "is a handle of another session");
    assert_fails(RUN(usp_delete_session_tensor(handle)), USP_EINVAL, "another session");

    char huge[5000] = { 0 };
    assert_fails(RUN(usp_delete_session_tensor(text(""))), USP_EINVAL, "\"\" is not a handle");
    assert_fails(RUN(usp_delete_session_tensor(text(memset(huge, '\n', sizeof huge - 1)))),
                 USP_EINVAL, "\\n...\" is not a handle");
    assert_refused(usp_delete_session_tensor(one), "a string scalar as the handle, not int8[]");
    assert_refused(usp_get_session_tensor(handle, 0, USP_SCALAR), "0 is not a dtype");
    assert_refused(usp_get_session_tensor(handle, USP_INT8, S(-2)), "not a full shape");
    assert_refused(usp_get_session_handle(usp_group(graph, NOTHING)), "is not a tensor");
}

static void a_failed_run_stores_nothing(void **state)
{
    (void)state;
    usp_value *one = usp_scalar(graph, USP_INT8, 1),
              *v = usp_variable(graph, "v", USP_STRING, USP_SCALAR);
    usp_value *keep = usp_assign(v, usp_get_session_handle(one));
    assert_fails(RUN(keep, usp_assert_negative(one, NULL)), USP_EINVAL, "1 < 0");
    assert_fails(FETCH(usp_get_session_tensor(v, USP_INT8, USP_SCALAR)), USP_EINVAL, "stale");
}

typedef struct racer {
    pthread_t thread;
    usp_value *handle, *read, *delete, *number, *store;
    const usp_tensor *shared; /* ROUNDS handles, which hold their indexes */
    int deleted, wrong;
} racer;

static usp_status run_with(usp_value *input, const usp_tensor *tensor, usp_value *root,
                           usp_tensor *result)
{
    usp_run request = { &(usp_feed){ input, tensor }, 1, { &root, result != NULL }, { &root, 1 } };
    return usp_session_run(session, &request, USP_FOREVER, result, NULL);
}

static void *race(void *context)
{
    racer *r = context;
    usp_tensor own = { 0 }, got = { 0 };
    for (int32_t i = 0; i < ROUNDS; i++) {
        usp_status st = run_with(r->handle, &r->shared[i], r->read, &got);
        r->wrong += st == USP_OK ? *(int32_t *)got.data != i : st != USP_EINVAL;
        r->deleted += run_with(r->handle, &r->shared[i], r->delete, NULL) == USP_OK;

        r->wrong += run_with(r->number, &(usp_tensor){ USP_INT32, .data = &i }, r->store, &own) ||
                    run_with(r->handle, &own, r->read, &got) || *(int32_t *)got.data != i ||
                    run_with(r->handle, &own, r->delete, NULL);
    }
    usp_tensor_free(&own);
    usp_tensor_free(&got);
    return NULL;
}

static void threads_store_read_and_delete_at_once(void **state)
{
    (void)state;
    usp_tensor shared[ROUNDS] = { 0 };
    racer racers[THREADS], r = { .shared = shared };
    r.handle = usp_placeholder(graph, NULL, USP_STRING, USP_SCALAR);
    r.number = usp_placeholder(graph, NULL, USP_INT32, USP_SCALAR);
    r.store = usp_get_session_handle(r.number);
    r.read = usp_get_session_tensor(r.handle, USP_INT32, USP_SCALAR);
    r.delete = usp_delete_session_tensor(r.handle);
    for (int32_t i = 0; i < ROUNDS; i++)
        assert_ok(run_with(r.number, &(usp_tensor){ USP_INT32, .data = &i }, r.store, &shared[i]));
    for (int i = 0; i < THREADS; i++) {
        racers[i] = r;
        assert_int_equal(pthread_create(&racers[i].thread, NULL, race, &racers[i]), 0);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(racers[i].thread, NULL);
        r.deleted += racers[i].deleted;
        r.wrong += racers[i].wrong;
    }
    for (int i = 0; i < ROUNDS; i++)
        usp_tensor_free(&shared[i]);
    assert_int_equal(r.wrong, 0);
    assert_int_equal(r.deleted, ROUNDS);
}

static void every_row_is_tested(void **state)
{
    (void)state;
    assert_family_tested(usp_session_tensor_ops);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        graph_test(a_tensor_stays_until_it_is_deleted),
        graph_test(strings_and_empty_tensors_are_stored),
        graph_test(other_handles_are_refused),
        graph_test(a_failed_run_stores_nothing),
        graph_test(threads_store_read_and_delete_at_once),
        cmocka_unit_test(every_row_is_tested),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
