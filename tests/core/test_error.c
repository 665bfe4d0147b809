/* Error messages, and the escaping that makes them safe to show. */
#include "tests/support/support.h"

#include "src/core/error.h"

static void set_fills_status_and_message(void **state)
{
    (void)state;
    usp_error err;
    assert_int_equal(usp_error_set(&err, USP_EDATA, "%s:%d: bad", "a.txt", 7), USP_EDATA);
    assert_int_equal(err.status, USP_EDATA);
    assert_string_equal(err.message, "a.txt:7: bad");
    assert_int_equal(usp_error_set(NULL, USP_EIO, "nobody listens"), USP_EIO);

    usp_error_set(&err, USP_EIO, "while resuming: %s", err.message);
    assert_string_equal(err.message, "while resuming: a.txt:7: bad");

    usp_error copy = { 0 };
    assert_int_equal(usp_repeat(&copy, &err), USP_EIO);
    assert_string_equal(copy.message, err.message);
    assert_int_equal(usp_repeat(NULL, &err), USP_EIO);
}

static void a_message_is_one_line_even_when_wrapped_twice(void **state)
{
    (void)state;
    usp_error err;
    usp_error_set(&err, USP_EIO, "%s: gone", "a\nb\x1b[2J\xff");
    usp_error_set(&err, USP_EIO, "%s", err.message);
    assert_string_equal(err.message, "a\\nb\\x1b[2J\\xff: gone");
}

static void a_long_message_keeps_both_ends_and_whole_characters(void **state)
{
    (void)state;
    char middle[6001] = { 0 };
    for (size_t i = 0; i + 1 < sizeof middle; i++)
        middle[i] = "€"[i % 3];
    for (int shift = 0; shift < 3; shift++) {
        usp_error err;
        usp_error_set(&err, USP_EIO, "%.*sfile%s%.*s: the cause", shift, "//", middle, shift, "//");
        size_t size = strlen(err.message);
        assert_in_range(size, sizeof err.message - 8, sizeof err.message - 1);
        assert_memory_equal(err.message + shift, "file€", strlen("file€"));
        assert_non_null(strstr(err.message, "€...€"));
        assert_string_equal(err.message + size - strlen(": the cause"), ": the cause");
    }
}

static void a_message_is_cut_only_when_it_does_not_fit(void **state)
{
    (void)state;
    usp_error err;
    const int most = sizeof err.message - 1;
    for (int size = most - 1; size <= most + 2; size++) {
        usp_error_set(&err, USP_EIO, "%*s", size, "end");
        assert_int_equal(strlen(err.message), size < most ? size : most);
        assert_int_equal(strstr(err.message, "...") != NULL, size > most);
        assert_non_null(strstr(err.message, "end"));
    }
}

static void errno_chooses_the_status(void **state)
{
    (void)state;
    errno = ENOENT;
    assert_fails(usp_fail_errno(&test_err, "a", "open"), USP_ENOTFOUND, "a: cannot open: No such");
    errno = ENOMEM;
    assert_fails(usp_fail_errno(&test_err, "a", "read"), USP_ENOMEM, "a: cannot read: ");
    errno = EACCES;
    assert_fails(usp_fail_errno(&test_err, "a", "open"), USP_EIO, "Permission denied");
}

static void escape_spells_out_what_steers_a_terminal(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        { "", "" },
        { "naïve 日本語 😀 \\ \"", "naïve 日本語 😀 \\ \"" },
        { "\n\r\t", "\\n\\r\\t" },
        { "\x01\x1f \x7f", "\\x01\\x1f \\x7f" },
        { "\xc2\x80\xc2\x9f\xc2\xa0", "\\u0080\\u009f\xc2\xa0" },
        { "\xe2\x80\xa8\xe2\x80\xae\xe2\x80\xac", "\\u2028\\u202e\\u202c" },
        { "\xe2\x81\xa6\xe2\x81\xa9", "\\u2066\\u2069" },
        { "\xd8\x9c\xe2\x80\x8e\xe2\x80\x8f", "\\u061c\\u200e\\u200f" },
        { "\xc0\xaf", "\\xc0\\xaf" },                   /* overlong */
        { "\xed\xa0\x80", "\\xed\\xa0\\x80" },          /* a surrogate */
        { "\xf4\x90\x80\x80", "\\xf4\\x90\\x80\\x80" }, /* past U+10FFFF */
        { "\xe2\x82x\xe2\x82", "\\xe2\\x82x\\xe2\\x82" },
    };
    char out[64];
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        size_t size = usp_escape(cases[i][0], strlen(cases[i][0]), out, sizeof out);
        assert_string_equal(out, cases[i][1]);
        assert_int_equal(size, strlen(cases[i][1]));
    }
    usp_escape("a\0b", 3, out, sizeof out);
    assert_string_equal(out, "a\\x00b");
    usp_escape("€", 2, out, sizeof out);
    assert_string_equal(out, "\\xe2\\x82");
}

static void escape_cuts_between_characters(void **state)
{
    (void)state;
    static const char text[] = "a€\x01z", whole[] = "a€\\x01z";
    static const size_t kept[] = { 0, 0, 1, 1, 1, 4, 4, 4, 4, 8, 9, 9 };
    assert_int_equal(usp_escape(text, strlen(text), NULL, 0), strlen(whole));
    for (size_t capacity = 1; capacity < sizeof kept / sizeof *kept; capacity++) {
        char out[16];
        memset(out, '#', sizeof out);
        assert_int_equal(usp_escape(text, strlen(text), out, capacity), strlen(whole));
        assert_int_equal(strlen(out), kept[capacity]);
        assert_memory_equal(out, whole, kept[capacity]);
        assert_int_equal(out[capacity], '#');
    }
}

static void any_bytes_escape_within_the_bound_and_only_once(void **state)
{
    (void)state;
    test_rng rng = { .seed = 1 };
    for (int round = 0; round < 2000; round++) {
        char text[24], once[4 * sizeof text + 1], twice[sizeof once];
        size_t size = rng_below(&rng, sizeof text + 1);
        for (size_t i = 0; i < size; i++)
            text[i] = (char)rng_below(&rng, 256);
        size_t length = usp_escape(text, size, once, sizeof once);
        assert_in_range(length, size, 4 * size);
        for (size_t i = 0; i < length; i++)
            assert_true((uint8_t)once[i] >= ' ' && once[i] != 0x7f);
        usp_escape(once, length, twice, sizeof twice);
        assert_string_equal(twice, once);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(set_fills_status_and_message),
        cmocka_unit_test(a_message_is_one_line_even_when_wrapped_twice),
        cmocka_unit_test(a_long_message_keeps_both_ends_and_whole_characters),
        cmocka_unit_test(a_message_is_cut_only_when_it_does_not_fit),
        cmocka_unit_test(errno_chooses_the_status),
        cmocka_unit_test(escape_spells_out_what_steers_a_terminal),
        cmocka_unit_test(escape_cuts_between_characters),
        cmocka_unit_test(any_bytes_escape_within_the_bound_and_only_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
