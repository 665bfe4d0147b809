/* Fails the first, second, third... allocation of our own code until a run meets no failure. */
#include "tests/readers/lines.h"
#include "tests/support/failing.h"

static long countdown; /* the allocation that brings it to 0 fails */
static long allocations;

static bool fails_now(void)
{
    allocations++;
    return countdown > 0 && --countdown == 0;
}

/* Reads the file, saving and restoring after each read. What it gets must be right. */
static usp_status read_and_restore(const char *path, const char *encoding, const usp_buffer *text)
{
    usp_reader *reader;
    usp_record_list lines = { 0 };
    size_t at = 0;
    usp_reader_options options = { .encoding = encoding };
    usp_status st = usp_reader_open(&path, 1, &options, &reader, &test_err);
    while (st == USP_OK) {
        usp_bytes saved = { 0 };
        st = usp_reader_read_up_to(reader, 70, 0, &lines, &test_err);
        for (size_t i = 0; i < lines.count; i++) {
            assert_true(memcmp(lines.values[i].data, text->data + at, lines.values[i].size) == 0);
            at += lines.values[i].size;
            assert_int_equal(text->data[at++], '\n');
        }
        if (st == USP_OK)
            st = usp_reader_serialize_state(reader, &saved, &test_err);
        if (st == USP_OK)
            st = usp_reader_restore_state(reader, saved.data, saved.size, &test_err);
        usp_bytes_free(&saved);
    }
    assert_true(st != USP_END || at == text->size);
    usp_record_list_free(&lines);
    usp_reader_free(reader);
    return st;
}

static void test_any_allocation_may_fail(void **state)
{
    (void)state;
    static const test_variant variants[] = { VARIANT_PLAIN, VARIANT_GZIP, VARIANT_LZ4_LINKED,
                                             VARIANT_ZSTD_FRAMES };
    usp_buffer text = sample_text(1, 600000);
    for (size_t i = 0; i < text.size; i++)
        text.data[i] = i % 5000 == 4999 ? '\n' : (uint8_t)('a' + i / 700 % 26);
    for (size_t i = 0; i < sizeof variants / sizeof *variants; i++) {
        const char *path = compressed_file("f", variants[i], text.data, text.size, 50000);
        long failures = 0;
        do {
            countdown = ++failures;
            usp_status st = read_and_restore(path, i ? NULL : "LATIN1", &text);
            if (st != USP_END)
                assert_fails(st, countdown ? USP_END : USP_ENOMEM, "out of memory");
        } while (countdown == 0);
        countdown = 0;
        assert_true(failures > 20);
    }
    usp_buffer_clear(&text);
}

static void test_reading_does_not_allocate_for_each_record(void **state)
{
    (void)state;
    usp_buffer text = sample_text(1, 3 << 20);
    const char *paths[] = { scratch_file("plain", text.data, text.size), NULL };
    usp_reader *reader = reader_of(paths, NULL);
    usp_record_list lines = { 0 };
    allocations = 0;
    while (usp_reader_read(reader, 0, &lines, &test_err) == USP_OK)
        ;
    assert_true(usp_reader_num_records_produced(reader) > 40000);
    assert_in_range(allocations, 1, 40);
    usp_record_list_free(&lines);
    usp_reader_free(reader);
    usp_buffer_clear(&text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_any_allocation_may_fail),
        cmocka_unit_test(test_reading_does_not_allocate_for_each_record),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
