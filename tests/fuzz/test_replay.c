/* Runs each fuzz target on its seeds, and on a fixed series of mutations of them. */
#include "tests/fuzz/fuzz.h"
#include "tests/support/support.h"

enum { MUTANTS = 1000 };

static bool run_exactly(const fuzz_target *target, const uint8_t *data, size_t size)
{
    uint8_t *exact = malloc(size); /* so that a read past its end is seen */
    assert_non_null(exact);
    bool accepted = fuzz_run(target, memcpy(exact, data, size), size);
    free(exact);
    return accepted;
}

static void replay(void **state)
{
    static uint8_t input[FUZZ_LONGEST];
    const fuzz_target *target = *state;
    usp_buffer all = fuzz_prepare(target);
    usp_buffer *seeds = (usp_buffer *)all.data;
    size_t count = all.size / sizeof *seeds, accepted = 0;
    assert_true(count > 0);
    for (size_t i = 0; i < count; i++)
        if (!run_exactly(target, seeds[i].data, seeds[i].size))
            fail_msg("seed %zu was refused: %s", i, fuzz_err.message);

    test_rng rng = { .seed = 1 };
    for (size_t i = 0; i < MUTANTS; i++) {
        size_t size = seeds[i % count].size;
        memcpy(input, seeds[i % count].data, size);
        for (uint64_t changes = 1 + rng_below(&rng, 2); changes; changes--)
            size = fuzz_mutate(input, size, sizeof input, rng_below(&rng, UINT32_MAX));
        accepted += run_exactly(target, input, size);
    }
    /* Mutants must get past the checksums, and must also meet the parsers' refusals. */
    assert_in_range(accepted, MUTANTS / 100, MUTANTS - MUTANTS / 100);
    for (size_t i = 0; i < count; i++)
        usp_buffer_clear(&seeds[i]);
    usp_buffer_clear(&all);
}

int main(void)
{
    struct CMUnitTest tests[FUZZ_TARGETS];
    for (size_t i = 0; i < FUZZ_TARGETS; i++)
        tests[i] = (struct CMUnitTest){ fuzz_targets[i].name, replay,
                                        .initial_state = (void *)&fuzz_targets[i] };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
