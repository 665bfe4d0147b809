#include "tests/queues/scenario.h"

#include <inttypes.h>
#include <stdio.h>

#include "tests/queues/values.h"

static const char *const field_names[MOST_FIELDS] = { "a", "b", "c" };
static const char *const key_prefixes[] = { "in.txt:", "", "dir/other@" };
enum { PREFIX_COUNT = 3 };

static int64_t below(test_rng *rng, int64_t bound)
{
    return (int64_t)rng_below(rng, (uint64_t)bound);
}

static usp_field random_field(test_rng *rng, size_t index)
{
    usp_field field = { .name = field_names[index], .dtype = random_dtype(rng) };
    field.rank = below(rng, 2) ? 0 : 1 + (int)below(rng, 2);
    for (int axis = 0; axis < field.rank; axis++)
        field.shape[axis] = below(rng, 20) ? 1 + below(rng, 3) : 0;
    return field;
}

static void draw_options(scenario *s, test_rng *rng, bool pack)
{
    /* Around the widths of the vector kernels, and then anything. */
    static const int64_t unrolls[] = { 1, 2, 3, 7, 8, 9, 16, 63, 64, 64, 65, 128, 129 };
    usp_saver_options *o = &s->options;
    *o = (usp_saver_options){ .size = sizeof *o,
                              .pack = pack,
                              .sequences = s->sequences,
                              .context = s->context,
                              .states = s->states,
                              .key_prefixes = key_prefixes,
                              .key_prefix_count = PREFIX_COUNT };
    o->batch_size = 1 + below(rng, MOST_ROWS);
    o->num_unroll = below(rng, 6) ? unrolls[below(rng, 13)] : 1 + below(rng, 300);
    o->capacity = below(rng, 2) ? below(rng, 2) : below(rng, 12);
    o->sequence_count = 1 + rng_below(rng, MOST_FIELDS);
    o->context_count = pack || below(rng, 2) ? 0 : 1 + rng_below(rng, MOST_FIELDS);
    o->state_count = rng_below(rng, MOST_FIELDS + 1);

    for (size_t i = 0; i < MOST_FIELDS; i++) {
        usp_field *sequence = &s->sequences[i], *state = &s->states[i];
        *sequence = random_field(rng, i);
        if (!below(rng, 3))
            *sequence = (usp_field){ .name = field_names[i],
                                     .dtype = USP_INT32,
                                     .from_bytes = below(rng, 2) };
        s->pads[i] = random_tensor(rng, sequence->dtype, 0, NULL);
        sequence->fill = below(rng, 2) ? s->pads[i].data : NULL;
        s->context[i] = random_field(rng, i);
        *state = random_field(rng, i);
        s->initial[i] = random_tensor(rng, state->dtype, state->rank, state->shape);
        state->fill = below(rng, 3) ? s->initial[i].data : NULL;
    }
}

static usp_tensor random_stack(test_rng *rng, const usp_field *field, int64_t count)
{
    int64_t shape[] = { count, field->shape[0], field->shape[1] };
    return random_tensor(rng, field->from_bytes ? USP_UINT8 : field->dtype, field->rank + 1, shape);
}

static sample *draw_sample(scenario *s, test_rng *rng, int64_t least_steps)
{
    int64_t unroll = s->options.num_unroll;
    sample *x = &s->samples[s->sample_count++];
    int64_t kind = below(rng, 4);
    x->steps = kind == 0 ? unroll * below(rng, 3) : below(rng, kind == 1 ? 3 * unroll + 2 : 9);
    x->steps = x->steps < least_steps ? least_steps : x->steps;
    for (size_t i = 0; i < s->options.sequence_count; i++)
        x->sequences[i] = random_stack(rng, &s->sequences[i], x->steps);
    for (size_t i = 0; i < s->options.context_count; i++)
        x->context[i] =
            random_tensor(rng, s->context[i].dtype, s->context[i].rank, s->context[i].shape);
    return x;
}

static void draw_single(scenario *s, test_rng *rng, parcel *p)
{
    sample *x = draw_sample(s, rng, 0);
    x->padding = below(rng, 3) ? 0 : below(rng, x->steps + 1);
    x->epoch = (int32_t)below(rng, 5);
    if (below(rng, 8))
        snprintf(x->key, sizeof x->key, "key:%d", (int)below(rng, 30));
    p->count = 1;
}

static void *must_allocate(size_t count, size_t size)
{
    void *memory = calloc(count + !count, size);
    if (!memory)
        abort();
    return memory;
}

static void release_parcel(void *owner)
{
    parcel *p = owner;
    if (atomic_fetch_add(&p->releases, 1))
        return;
    for (size_t i = 0; i < MOST_FIELDS; i++)
        free(p->arrays[i]);
    free(p->spans);
    free(p->prefixes);
}

/* The arrays have noise between the sequences, and no more slack than a block must have. */
static void fill_block(const scenario *s, parcel *p, size_t steps)
{
    for (size_t i = 0; p->count && i < s->options.sequence_count; i++) {
        const usp_tensor *first = &s->samples[p->first].sequences[i];
        size_t step_size = usp_tensor_count(first) / (size_t)first->shape[0];
        step_size *= usp_dtype_size(first->dtype);
        char *array = p->arrays[i] = must_allocate(steps * step_size + USP_BLOCK_SLACK, 1);
        memset(array, 0x5A, steps * step_size + USP_BLOCK_SLACK);
        for (size_t k = 0; k < p->count; k++)
            memcpy(array + p->spans[k].start * step_size,
                   s->samples[p->first + k].sequences[i].data, p->spans[k].length * step_size);
    }
}

static void draw_block(scenario *s, test_rng *rng, parcel *p)
{
    size_t room = MOST_SEQUENCES - s->sample_count;
    p->is_block = true;
    p->count = rng_below(rng, (room < 12 ? room : 12) + 1);
    p->spans = must_allocate(p->count, sizeof *p->spans);
    p->prefixes = below(rng, 2) ? must_allocate(p->count, sizeof *p->prefixes) : NULL;
    p->block = (usp_block){ .steps = (const void *const *)p->arrays,
                            .spans = p->spans,
                            .count = p->count,
                            .prefixes = p->prefixes,
                            .release = release_parcel,
                            .owner = p };
    p->block.prefix = (uint32_t)below(rng, PREFIX_COUNT);
    p->block.number_base = below(rng, 2) ? 0 : rng_below(rng, UINT64_MAX - 1000);
    p->block.epoch = (int32_t)below(rng, 5);

    uint32_t steps = 0;
    for (size_t k = 0; k < p->count; k++) {
        sample *x = draw_sample(s, rng, 1);
        steps += (uint32_t)below(rng, 3);
        p->spans[k] = (usp_span){ steps, (uint32_t)x->steps, rng_below(rng, 120) };
        steps += (uint32_t)x->steps;
        uint32_t prefix = p->block.prefix;
        if (p->prefixes)
            prefix = p->prefixes[k] = (uint32_t)below(rng, PREFIX_COUNT);
        snprintf(x->key, sizeof x->key, "%s%" PRIu64, key_prefixes[prefix],
                 p->block.number_base + p->spans[k].number);
        x->epoch = p->block.epoch;
    }
    fill_block(s, p, steps);
}

scenario *scenario_new(uint64_t seed, bool pack)
{
    scenario *s = must_allocate(1, sizeof *s);
    test_rng rng = { .seed = usp_random_key(seed, pack) };
    s->seed = seed;
    draw_options(s, &rng, pack);

    int64_t blocks_in_two = s->options.context_count ? 0 : below(&rng, 3);
    size_t count = rng_below(&rng, MOST_SEQUENCES + 1);
    while (s->sample_count < count && s->parcel_count < MOST_SEQUENCES) {
        parcel *p = &s->parcels[s->parcel_count++];
        p->first = s->sample_count;
        (below(&rng, 2) < blocks_in_two ? draw_block : draw_single)(s, &rng, p);
    }
    return s;
}

void scenario_free(scenario *s)
{
    for (size_t k = 0; k < s->parcel_count; k++)
        assert_int_equal(atomic_load(&s->parcels[k].releases), s->parcels[k].is_block);
    for (size_t i = 0; i < MOST_FIELDS; i++) {
        usp_tensor_free(&s->pads[i]);
        usp_tensor_free(&s->initial[i]);
        for (size_t k = 0; k < s->sample_count; k++) {
            usp_tensor_free(&s->samples[k].sequences[i]);
            usp_tensor_free(&s->samples[k].context[i]);
        }
    }
    free(s);
}

usp_status scenario_insert(const scenario *s, usp_saver *saver, size_t parcel, int64_t timeout_ms,
                           usp_error *err)
{
    if (s->parcels[parcel].is_block)
        return usp_saver_insert_block(saver, &s->parcels[parcel].block, timeout_ms, err);

    /* The saver gets a copy, which is spoiled afterwards. */
    const sample *x = &s->samples[s->parcels[parcel].first];
    sample copy = *x;
    usp_status st = USP_OK;
    for (size_t i = 0; i < 2 * MOST_FIELDS; i++) {
        usp_tensor *tensor = i % 2 ? &copy.context[i / 2] : &copy.sequences[i / 2];
        usp_tensor original = *tensor;
        *tensor = (usp_tensor){ 0 };
        if (st == USP_OK && original.data)
            st = usp_tensor_copy(&original, tensor, err);
    }
    usp_sequence sequence = { copy.key, copy.sequences, copy.context, x->padding, x->epoch };
    if (st == USP_OK)
        st = usp_saver_insert(saver, &sequence, timeout_ms, err);
    for (size_t i = 0; i < MOST_FIELDS; i++) {
        spoil_tensor(&copy.sequences[i]);
        spoil_tensor(&copy.context[i]);
    }
    return st;
}

usp_tensor scenario_state(const scenario *s, size_t state, int64_t step)
{
    test_rng rng = { .seed = usp_random_key(s->seed, 2 + (uint64_t)step * MOST_FIELDS + state) };
    return random_stack(&rng, &s->states[state], s->options.batch_size);
}
