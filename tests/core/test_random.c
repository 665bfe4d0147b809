/* Random numbers and permutations. The fixed values guard every shuffled stream. */
#include "tests/support/support.h"

static void draws_are_splitmix64(void **state)
{
    (void)state;
    assert_int_equal(usp_random(0, 0), 0xe220a8397b1dcdaf);
    assert_int_equal(usp_random(1234567, 0), 6457827717110365317U);
    assert_int_equal(usp_random(1234567, 1), 3203168211198807973U);
    assert_int_equal(usp_random(1234567, 2), 9817491932198370423U);
}

static void keys_and_permutations_never_change(void **state)
{
    (void)state;
    static const uint64_t order[] = { 8, 6, 5, 0, 2, 1, 3, 9, 4, 7 };
    for (uint64_t i = 0; i < 10; i++)
        assert_int_equal(usp_permute(42, 10, i), order[i]);
    assert_int_equal(usp_permute(42, 1000000000000, 5), 878520207692);
    assert_int_equal(usp_random_key(7, 3), 11146164815057002045U);
}

static double chi_square(const int *counts, int cells, double expected)
{
    double sum = 0;
    for (int i = 0; i < cells; i++)
        sum += (counts[i] - expected) * (counts[i] - expected) / expected;
    return sum;
}

static void bounded_draws_are_even(void **state)
{
    (void)state;
    int counts[10] = { 0 };
    for (uint64_t n = 0; n < 50000; n++) {
        uint64_t draw = usp_random_below(3, n, 10);
        assert_in_range(draw, 0, 9);
        counts[draw]++;
        assert_int_equal(usp_random_below(3, n, 1), 0);
    }
    assert_true(chi_square(counts, 10, 5000) < 27.9); /* 9 degrees of freedom, p = 0.001 */
}

static void neighbouring_seeds_and_purposes_share_no_key(void **state)
{
    (void)state;
    enum { SIDE = 32, KEYS = SIDE * SIDE };
    uint64_t keys[KEYS];
    for (int i = 0; i < KEYS; i++) {
        keys[i] = usp_random_key(i / SIDE, i % SIDE);
        for (int j = 0; j < i; j++)
            assert_true(keys[i] != keys[j]);
    }
}

static void a_permutation_has_each_index_once(void **state)
{
    (void)state;
    static const uint64_t counts[] = { 1, 2, 3, 17, 255, 256, 257, 1023, 1024, 1025, 65537 };
    static bool seen[65537];
    for (size_t c = 0; c < sizeof counts / sizeof *counts; c++) {
        memset(seen, 0, sizeof seen);
        for (uint64_t i = 0; i < counts[c]; i++) {
            uint64_t place = usp_permute(c, counts[c], i);
            assert_true(place < counts[c] && !seen[place]);
            seen[place] = true;
        }
    }
    assert_int_not_equal(usp_permute(1, UINT64_MAX, 0), usp_permute(1, UINT64_MAX, UINT64_MAX - 1));
}

static void every_order_of_a_few_items_is_as_likely(void **state)
{
    (void)state;
    int counts[24] = { 0 };
    for (uint64_t seed = 0; seed < 4800; seed++) {
        uint64_t order[4], rank = 0;
        for (int i = 0; i < 4; i++) {
            order[i] = usp_permute(usp_random_key(seed, 0), 4, i);
            rank *= i + 1;
            for (int j = 0; j < i; j++)
                rank += order[j] > order[i];
        }
        counts[rank]++;
    }
    assert_true(chi_square(counts, 24, 200) < 49.7); /* 23 degrees of freedom, p = 0.001 */
}

static void a_long_permutation_forgets_the_order(void **state)
{
    (void)state;
    enum { COUNT = 20000 };
    double squares = 0, n = COUNT;
    for (uint64_t i = 0; i < COUNT; i++) {
        double moved = (double)usp_permute(9, COUNT, i) - (double)i;
        squares += moved * moved;
    }
    double correlation = 1 - 6 * squares / (n * (n * n - 1));
    assert_true(correlation > -0.03 && correlation < 0.03);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(draws_are_splitmix64),
        cmocka_unit_test(keys_and_permutations_never_change),
        cmocka_unit_test(bounded_draws_are_even),
        cmocka_unit_test(neighbouring_seeds_and_purposes_share_no_key),
        cmocka_unit_test(a_permutation_has_each_index_once),
        cmocka_unit_test(every_order_of_a_few_items_is_as_likely),
        cmocka_unit_test(a_long_permutation_forgets_the_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
