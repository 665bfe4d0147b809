/* Dealing at every level of the kernels, against a loop over the records. */
#include "pipeline/piles.h"

#include "src/core/random.h"
#include "tests/support/support.h"

enum { MOST_PILES = 9 };

static void make_block(test_rng *rng, const usp_piles *piles, usp_records *out)
{
    const uint64_t rarity = 1 + rng_below(rng, 300);
    assert_true(usp_buffer_reserve(&out->steps, 0));
    for (uint32_t i = 0, count = (uint32_t)rng_below(rng, 1300); i < count; i++) {
        usp_span span = { (uint32_t)(out->steps.size / piles->step_size),
                          (uint32_t)rng_below(rng, rng_below(rng, 9) ? 30 : 300), i };
        const usp_fault fault = { .record = i, .line = i, .kind = USP_FAULT_BAD_BYTE };
        assert_true(usp_buffer_append(&out->records, &span, sizeof span));
        if (rng_below(rng, rarity) == 0)
            assert_true(usp_buffer_append(&out->faults, &fault, sizeof fault));
        size_t size = (span.length + piles->targets) * piles->step_size;
        assert_true(usp_buffer_reserve(&out->steps, size));
        for (; size; size--, out->steps.size++)
            out->steps.data[out->steps.size] = (uint8_t)usp_random(count, out->steps.size);
    }
}

static void check_piles(const usp_piles *piles, const usp_parcel *block, uint64_t key,
                        uint64_t first_draw)
{
    const usp_fault *faults = (const usp_fault *)block->records.faults.data;
    size_t taken[MOST_PILES] = { 0 }, taken_faults[MOST_PILES] = { 0 }, step = piles->step_size;
    for (size_t i = 0, fault = 0; i < usp_record_count(&block->records); i++) {
        size_t index = usp_random_below(key, first_draw + i, piles->count), at = taken[index]++;
        const usp_pile *pile = &piles->each[index];
        const usp_span want = usp_parcel_spans(block)[i], got = pile->spans[at];
        assert_int_equal(got.length, want.length);
        assert_int_equal(got.number, block->number_base + i);
        if (want.length)
            assert_memory_equal(pile->steps + got.start * step,
                                block->records.steps.data + want.start * step,
                                (want.length + piles->targets) * step);
        if (piles->corpus->count > 1)
            assert_int_equal(pile->files[at], block->task.file);
        if (fault < usp_fault_count(&block->records) && faults[fault].record == i) {
            const usp_fault *copy =
                (const usp_fault *)pile->parcel->records.faults.data + taken_faults[index]++;
            assert_int_equal(copy->record, at);
            assert_int_equal(copy->line, faults[fault++].line);
        }
    }
    for (size_t i = 0; i < piles->count; i++) {
        const usp_pile *pile = &piles->each[i];
        assert_int_equal(pile->count, taken[i]);
        assert_int_equal(pile->parcel ? usp_fault_count(&pile->parcel->records) : 0,
                         taken_faults[i]);
    }
}

static void test_deal(void **state)
{
    (void)state;
    static const size_t step_sizes[] = { 1, 4, 12 };
    test_rng rng = { .seed = 1 };
    for (int round = 0; round < 300; round++) {
        usp_parcel_pool pool;
        usp_parcel_pool_init(&pool);
        usp_pile each[MOST_PILES] = { 0 };
        const usp_corpus corpus = { .count = 1 + rng_below(&rng, 2) };
        const usp_piles piles = { .corpus = &corpus,
                                  .pool = &pool,
                                  .level = (usp_level)(round % ((int)usp_cpu_level() + 1)),
                                  .targets = rng_below(&rng, 2),
                                  .step_size = step_sizes[rng_below(&rng, 3)],
                                  .count = 1 + rng_below(&rng, MOST_PILES),
                                  .each = each };
        usp_parcel block = { .task.file = corpus.count - 1,
                             .number_base = rng_below(&rng, INT64_MAX) };
        make_block(&rng, &piles, &block.records);

        const uint64_t key = rng_below(&rng, UINT64_MAX), first_draw = rng_below(&rng, 5000);
        assert_int_equal(usp_piles_deal(&piles, &block, key, first_draw, NULL), USP_OK);
        check_piles(&piles, &block, key, first_draw);
        for (size_t i = 0; i < piles.count; i++)
            usp_parcel_release(each[i].parcel);
        usp_records_clear(&block.records);
        usp_parcel_pool_clear(&pool);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(test_deal) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
