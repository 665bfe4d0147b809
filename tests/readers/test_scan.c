/* Every set of scanning kernels against a loop over the bytes. */
#include "readers/scan.h"

#include "tests/support/support.h"

enum { READ_PAST = 64, BASE = 1000 };

/* The kernels get exactly the room that they are promised, so a sanitizer sees any more. */
static void check_scanner(const usp_scanner *scan, const uint8_t *text, size_t size,
                          uint8_t delimiter)
{
    size_t count = 0, unusual = size, bare_cr = size;
    unsigned flags = 0x100; /* one that is there already must stay */
    for (size_t i = size; i--;) {
        count += text[i] == delimiter;
        if (text[i] == 0 || text[i] > 0x7F)
            unusual = i;
        if (text[i] == '\r' && (i + 1 == size || text[i + 1] != '\n'))
            bare_cr = i;
        flags |= (unusual == i ? USP_SAW_UNUSUAL : 0) | (text[i] == '\r' ? USP_SAW_CR : 0);
    }
    assert_int_equal(scan->unusual(text, size), unusual);
    assert_int_equal(scan->bare_cr(text, size), bare_cr);

    uint8_t *exact = malloc(size + !size);
    assert_non_null(exact);
    assert_int_equal(scan->count(memcpy(exact, text, size), size, delimiter), count);
    free(exact);

    unsigned seen = 0x100;
    uint32_t *ends = malloc((count + USP_SCAN_SPARE) * sizeof *ends);
    assert_non_null(ends);
    assert_int_equal(scan->lines(text, size, delimiter, BASE, ends, &seen), count);
    assert_int_equal(seen, flags);
    for (size_t i = 0, found = 0; i < size; i++)
        if (text[i] == delimiter)
            assert_int_equal(ends[found++], BASE + i);
    free(ends);
}

static void check_all(const uint8_t *text, size_t size, uint8_t delimiter)
{
    for (usp_level level = USP_LEVEL_PLAIN; level <= usp_cpu_level(); level++)
        check_scanner(usp_scanner_at(level), text, size, delimiter);
}

/* Some of the places lie past the end, where nothing counts. */
static void test_one_special_thing_at_every_place(void **state)
{
    (void)state;
    static const usp_string things[] = { { "\n", 1 },      { "\r", 1 },   { "\r\n", 2 },
                                         { "\0", 1 },      { "\x80", 1 }, { "\xFF", 1 },
                                         { "\x01\x7F", 2 } };
    for (size_t size = 0; size <= 140; size++) {
        uint8_t *text = malloc(size + READ_PAST);
        assert_non_null(text);
        for (size_t at = 0; at <= size + 1; at++) {
            for (size_t k = 0; k < sizeof things / sizeof *things; k++) {
                memset(text, 'x', size + READ_PAST);
                memcpy(text + at, things[k].data, things[k].size);
                check_all(text, size, '\n');
            }
        }
        free(text);
    }
}

/* The widest kernel takes 2 KiB at a time, and up to four delimiters in 32 bytes. */
static void test_a_cluster_at_every_place_of_a_long_text(void **state)
{
    (void)state;
    enum { SIZE = 2200 };
    uint8_t text[SIZE + READ_PAST];
    for (size_t at = 0; at < SIZE; at++) {
        memset(text, 'x', sizeof text);
        text[SIZE - 1 - at] = (uint8_t) "\r\x80"[at % 3];
        memset(text + at, '\n', 1 + at % 5);
        check_all(text, SIZE, '\n');
    }
}

static void test_random_text_of_any_density(void **state)
{
    (void)state;
    static const uint8_t delimiters[] = { '\n', '\n', '\r', 0, '|', 0xFF };
    static const uint64_t rarities[] = { 1, 2, 8, 30, 100, 400, 20000 };
    test_rng rng = { .seed = 1 };
    for (int round = 0; round < 1000; round++) {
        size_t size = rng_below(&rng, round % 2 ? 300 : 7000), shift = rng_below(&rng, 64);
        uint8_t delimiter = delimiters[rng_below(&rng, sizeof delimiters)];
        uint8_t *memory = malloc(shift + size + READ_PAST), *text = memory + shift;
        assert_non_null(memory);
        uint64_t ends = 1, crlf = rarities[rng_below(&rng, 7)], odd = rarities[rng_below(&rng, 7)];
        for (size_t i = 0; i < size + READ_PAST; i++) {
            /* A kernel may tune itself to the start, so the density changes on the way. */
            if (i % 2100 == 0)
                ends = rarities[rng_below(&rng, 7)];
            text[i] = rng_below(&rng, ends) == 0       ? delimiter
                      : rng_below(&rng, 10 * odd) == 0 ? (uint8_t)rng_below(&rng, 256)
                                                       : 'x';
            if (i && text[i] == '\n' && rng_below(&rng, crlf) == 0)
                text[i - 1] = '\r';
        }
        check_all(text, size, delimiter);
        free(memory);
    }
}

static void test_what_is_blank(void **state)
{
    (void)state;
    for (int byte = 0; byte < 256; byte++) {
        bool space = byte && strchr(" \t\n\v\f\r", byte);
        const uint8_t text[] = { ' ', (uint8_t)byte, '\t' };
        assert_int_equal(usp_is_space((uint8_t)byte), space);
        assert_int_equal(usp_is_blank(text, sizeof text, '|'), space || byte == '|');
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_one_special_thing_at_every_place),
        cmocka_unit_test(test_a_cluster_at_every_place_of_a_long_text),
        cmocka_unit_test(test_random_text_of_any_density),
        cmocka_unit_test(test_what_is_blank),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
