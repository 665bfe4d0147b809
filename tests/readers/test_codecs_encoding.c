#include "tests/readers/sources.h"

static void test_conversions_and_invalid_units(void **state)
{
    (void)state;
    static const struct {
        const char *encoding, *stored;
        size_t size;
        const char *text;
    } cases[] = {
        { "LATIN1", TEXT(""), "" },
        { "LATIN1", TEXT("caf\xE9\r\n"), "café\r\n" },
        { "CP1252", TEXT("\x80\x81z"), "€\377z" },
        { "CP1255", TEXT("\xE0"), "א" }, /* held back until the end, in case a point follows */
        { "UTF-8", TEXT("a\xC3z\xE2\x82"), "a\377z\377\377" },
        { "SHIFT_JIS", TEXT("\x93\xFA\x93"), "日\377" },
        { "UTF-16", TEXT("\xFF\xFEh\0i\0"), "hi" },
        { "UTF-16", TEXT("\xFE\xFF\0h\xDC\0\0i"), "h\377i" },
        { "UTF-16LE", TEXT("\xFF\xFEh\0"), "\xEF\xBB\xBFh" },
        { "UTF-16LE", TEXT("\0\xD8h\0i"), "\377h\377" },
        { "utf16le", TEXT("h\0\x3D\xD8\0"), "h\377\377" },
        { "UCS-2BE", TEXT("\xD8\0\0h"), "\377h" },
        { "UTF-32LE", TEXT("\0\0\x11\0h\0\0\0i\0\0"), "\377h\377" },
        { "UTF-32BE", TEXT("\0\0\xD8\0\0\0\0h"), "\377h" },
    };
    usp_buffer got = { 0 };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        for (size_t capacity = 1; capacity < 1000; capacity *= 30) {
            assert_int_equal(
                decode(cases[i].stored, cases[i].size, cases[i].encoding, capacity, &got), USP_END);
            assert_bytes(got, cases[i].text, strlen(cases[i].text));
        }
    }
    usp_buffer_clear(&got);
}

static void make_utf16(size_t count, usp_buffer *utf16, usp_buffer *utf8)
{
    static const struct {
        const char *utf16;
        size_t size;
        const char *utf8;
    } pieces[] = {
        { TEXT("a\0"), "a" },
        { TEXT("\xAC\x20"), "€" },
        { TEXT("\x3D\xD8\0\xDE"), "\xF0\x9F\x98\x80" },
        { TEXT("\0\xDC"), "\377" },
    };
    for (size_t i = 0; i < count; i++) {
        size_t k = usp_random_below(1, i, 4);
        append(utf16, pieces[k].utf16, pieces[k].size);
        append(utf8, pieces[k].utf8, strlen(pieces[k].utf8));
    }
}

static void test_long_text_in_every_codec_and_from_any_offset(void **state)
{
    (void)state;
    usp_buffer utf16 = { 0 }, utf8 = { 0 }, got = { 0 };
    make_utf16(50000, &utf16, &utf8);
    for (test_variant v = 0; v < VARIANT_COUNT; v++) {
        const char *path = compressed_file(variant_name(v), v, utf16.data, utf16.size, 9999);
        const size_t offsets[] = { 0, 1 + usp_random_below(2, v, utf8.size), utf8.size };
        for (size_t i = 0; i < 3; i++) {
            usp_source *source;
            assert_ok(open_at(path, "UTF-16LE", NULL, offsets[i], &source));
            got.size = 0;
            assert_int_equal(read_rest(source, i ? 777 : 1 << 18, &got), USP_END);
            assert_bytes(got, utf8.data + offsets[i], utf8.size - offsets[i]);
        }
    }
    usp_buffer_clear(&utf16);
    usp_buffer_clear(&utf8);
    usp_buffer_clear(&got);
}

/* In TSCII this byte is four characters, twelve bytes of UTF-8. */
static void test_text_that_grows_greatly(void **state)
{
    (void)state;
    static char stored[40000];
    memset(stored, 0x82, sizeof stored);
    usp_buffer got = { 0 };
    assert_int_equal(decode(stored, sizeof stored, "TSCII", 1 << 18, &got), USP_END);
    assert_int_equal(got.size, 12 * sizeof stored);
    assert_memory_equal(got.data, got.data + 12, got.size - 12);
    usp_buffer_clear(&got);
}

static void test_damage_comes_after_the_converted_text(void **state)
{
    (void)state;
    usp_buffer stored = { 0 }, got = { 0 };
    compress_bytes(VARIANT_GZIP, TEXT("h\0i\0!"), 0, &stored);
    assert_fails(decode(stored.data, stored.size - 1, "UTF-16LE", 1, &got), USP_EDATA, "cut short");
    assert_bytes(got, "hi", 2);
    usp_buffer_clear(&stored);
    usp_buffer_clear(&got);
}

static void test_an_unknown_encoding_is_refused(void **state)
{
    (void)state;
    usp_buffer got = { 0 };
    assert_ok(usp_encoding_check("utf-16", &test_err));
    assert_fails(usp_encoding_check("", &test_err), USP_EINVAL, "unknown encoding");
    assert_fails(decode(TEXT("a"), "klingon", 1, &got), USP_EINVAL, "unknown encoding 'klingon'");
    usp_buffer_clear(&got);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_conversions_and_invalid_units),
        cmocka_unit_test(test_long_text_in_every_codec_and_from_any_offset),
        cmocka_unit_test(test_text_that_grows_greatly),
        cmocka_unit_test(test_damage_comes_after_the_converted_text),
        cmocka_unit_test(test_an_unknown_encoding_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
