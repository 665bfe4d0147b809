#include <errno.h>

#include "src/core/json.h"
#include "tests/support/support.h"

static long calls, refused;
static bool lasting;

static void *allocate(size_t size)
{
    calls++;
    if (calls != refused && !(lasting && calls > refused))
        return malloc(size);
    errno = ENOMEM;
    return NULL;
}

static void any_allocation_may_fail_at_any_length_of_token(void **state)
{
    (void)state;
    json_set_alloc_funcs(allocate, free);
    for (int trial = 0; trial < 2 * 140; trial++) {
        char text[512];
        int length = trial / 2;
        int size = snprintf(text, sizeof text, "{\"n\": 1, \"a\": \"\\\"%*s\"}", length, "");
        json_t *root = NULL;
        lasting = trial % 2;
        for (refused = 1; !root; refused++) {
            json_error_t error;
            bool no_memory;
            calls = 0;
            root = usp_json_parse(text, (size_t)size, 0, &error, &no_memory);
            assert_int_equal(no_memory, calls >= refused);
            assert_true(no_memory == !root);
        }
        assert_int_equal(json_string_length(json_object_get(root, "a")), length + 1);
        json_decref(root);
    }
    json_set_alloc_funcs(malloc, free);
}

static void the_verdict_and_its_place_are_janssons(void **state)
{
    (void)state;
    static const char *const texts[] = { "",     "{}",     "[1]",  "1",     "{},{}",      "{}]",
                                         "{} x", "{}],[{", "{\"a", "{\"\\", "{\n\"a\": }" };
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++) {
        json_error_t got, want;
        bool no_memory;
        json_t *ours = usp_json_parse(texts[i], strlen(texts[i]), 0, &got, &no_memory);
        json_t *theirs = json_loads(texts[i], 0, &want);
        assert_false(no_memory);
        assert_true(theirs ? json_equal(ours, theirs) : !ours);
        if (!theirs) {
            assert_string_equal(got.text, want.text);
            assert_int_equal(got.position, want.position);
        }
        json_decref(ours);
        json_decref(theirs);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_allocation_may_fail_at_any_length_of_token),
        cmocka_unit_test(the_verdict_and_its_place_are_janssons),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
