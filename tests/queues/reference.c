/* The rules for rows, one step at a time. */
#include <inttypes.h>
#include <stdio.h>

#include "tests/queues/scenario.h"
#include "tests/queues/values.h"

static int64_t steps_in_rows(const scenario *s, const sample *x)
{
    return s->options.pack ? x->steps - x->padding : x->steps;
}

typedef struct feeder {
    size_t next;
    int64_t taken;
    bool ran_out;
} feeder;

static cell next_sequence(const scenario *s, feeder *f)
{
    while (f->next < s->sample_count) {
        const sample *x = &s->samples[f->next++];
        if (steps_in_rows(s, x))
            return (cell){ x, 0, f->taken++ };
    }
    f->ran_out = true;
    return (cell){ 0 };
}

/* False if every row is idle. */
static bool lay_out_batch(const scenario *s, feeder *f, cell *rows, cell *out)
{
    bool any = false;
    for (cell *row = rows; row < rows + s->options.batch_size; row++) {
        for (int64_t step = 0; step < s->options.num_unroll; step++) {
            if (!row->sample && (step == 0 || s->options.pack))
                *row = next_sequence(s, f);
            *out++ = *row;
            any |= row->sample != NULL;
            if (row->sample && ++row->at == steps_in_rows(s, row->sample))
                *row = (cell){ 0 };
        }
    }
    return any;
}

reference reference_new(const scenario *s)
{
    size_t size = (size_t)(s->options.batch_size * s->options.num_unroll), most = 1;
    for (size_t i = 0; i < s->sample_count; i++)
        most += (size_t)(s->samples[i].steps / s->options.num_unroll) + 2;
    reference r = { .cells = malloc(most * size * sizeof(cell)),
                    .needs = calloc(most, sizeof(size_t)) };
    if (!r.cells || !r.needs)
        abort();
    feeder f = { 0 };
    cell rows[MOST_ROWS] = { 0 };
    while (lay_out_batch(s, &f, rows, r.cells + r.batch_count * size))
        r.needs[r.batch_count++] = f.ran_out ? SIZE_MAX : f.next;
    r.needs[r.batch_count] = SIZE_MAX;
    return r;
}

void reference_free(reference *r)
{
    free(r->cells);
    free(r->needs);
}

typedef struct place {
    const scenario *s;
    usp_batch *batch;
    int64_t step, row;
    const cell *cells; /* of the row */
} place;

#define expect(p, condition) ((condition) ? (void)0 : report(p, #condition, __LINE__))

static void report(const place *p, const char *condition, int line)
{
    print_error("seed %" PRIu64 ", batch %" PRId64 ", row %" PRId64 ": %s\n", p->s->seed, p->step,
                p->row, condition);
    _fail(__FILE__, line);
}

static size_t element_count(const usp_field *field)
{
    size_t count = 1;
    for (int axis = 0; axis < field->rank; axis++)
        count *= (size_t)field->shape[axis];
    return count;
}

static const char *slice(const usp_tensor *tensor, const usp_field *field, int64_t index)
{
    return (const char *)tensor->data +
           (size_t)index * element_count(field) * usp_dtype_size(tensor->dtype);
}

static void check_shape(const place *p, const usp_tensor *got, const usp_field *field, int lead)
{
    expect(p, got->dtype == field->dtype && got->rank == lead + field->rank);
    expect(p, got->shape[0] == p->s->options.batch_size);
    expect(p, lead == 1 || got->shape[1] == p->s->options.num_unroll);
    for (int axis = 0; axis < field->rank; axis++)
        expect(p, got->shape[lead + axis] == field->shape[axis]);
}

static void check_sequences(const place *p, size_t i)
{
    const usp_field *field = &p->s->sequences[i];
    const usp_tensor *tensor = usp_batch_sequences(p->batch, field->name);
    size_t count = element_count(field), size = usp_dtype_size(field->dtype);
    check_shape(p, tensor, field, 2);
    for (int64_t t = 0, unroll = p->s->options.num_unroll; t < unroll; t++) {
        const char *got = slice(tensor, field, p->row * unroll + t);
        const cell *c = &p->cells[t];
        const void *want = c->sample ? slice(&c->sample->sequences[i], field, c->at) : NULL;
        if (!want)
            for (size_t k = 0; k < count; k++)
                expect(p, elements_match(field->dtype, got + k * size, field->fill, 1));
        else if (field->from_bytes)
            expect(p, *(const int32_t *)got == *(const uint8_t *)want);
        else
            expect(p, elements_match(field->dtype, got, want, count));
    }
}

static void check_context(const place *p, size_t i)
{
    const usp_field *field = &p->s->context[i];
    const usp_tensor *tensor = usp_batch_context(p->batch, field->name);
    const void *want = p->cells->sample ? p->cells->sample->context[i].data : NULL;
    check_shape(p, tensor, field, 1);
    expect(p,
           elements_match(field->dtype, slice(tensor, field, p->row), want, element_count(field)));
}

static void check_state(const place *p, size_t i, const usp_tensor *saved)
{
    const usp_field *field = &p->s->states[i];
    const usp_tensor *tensor = usp_batch_state(p->batch, field->name);
    const void *want = p->cells->at ? slice(saved, field, p->row) : field->fill;
    check_shape(p, tensor, field, 1);
    expect(p,
           elements_match(field->dtype, slice(tensor, field, p->row), want, element_count(field)));
}

static bool is_text(usp_string got, const char *want)
{
    return elements_match(USP_STRING, &got, &(usp_string){ want, strlen(want) }, 1);
}

static void check_padded_facts(const place *p)
{
    const sample *x = p->cells->sample;
    int64_t unroll = p->s->options.num_unroll;
    int segment = (int)(p->cells->at / unroll), count = x ? (int)((x->steps - 1) / unroll + 1) : 0;
    expect(p, usp_batch_sequence(p->batch)[p->row] == segment);
    expect(p, usp_batch_sequence_count(p->batch)[p->row] == count);
    expect(p, usp_batch_total_length(p->batch)[p->row] == (x ? x->steps - x->padding : 0));
    expect(p, !usp_batch_position(p->batch));

    char key[96] = "", next_key[96] = "";
    if (x)
        snprintf(key, sizeof key, "%05d_of_%05d:%s", segment, count, x->key);
    if (x && segment + 1 < count)
        snprintf(next_key, sizeof next_key, "%05d_of_%05d:%s", segment + 1, count, x->key);
    else if (x)
        snprintf(next_key, sizeof next_key, "STOP:%s", x->key);
    const usp_string *keys = NULL, *next_keys = NULL;
    assert_ok(usp_batch_key(p->batch, &keys, &test_err));
    assert_ok(usp_batch_next_key(p->batch, &next_keys, &test_err));
    expect(p, is_text(keys[p->row], key));
    expect(p, is_text(next_keys[p->row], next_key));
}

static void check_packed_facts(const place *p)
{
    int64_t unroll = p->s->options.num_unroll;
    const int32_t *position = usp_batch_position(p->batch) + p->row * unroll;
    for (int64_t t = 0; t < unroll; t++)
        expect(p, position[t] == (p->cells[t].sample ? p->cells[t].at : -1));
    expect(p, !usp_batch_total_length(p->batch) && !usp_batch_sequence(p->batch) &&
                  !usp_batch_sequence_count(p->batch));
    const usp_string *keys = NULL;
    assert_ok(usp_batch_key(p->batch, &keys, &test_err));
    expect(p, is_text(keys[p->row], p->cells->sample ? p->cells->sample->key : ""));
}

static void check_facts(const place *p)
{
    const cell *first = p->cells;
    int32_t length = 0;
    for (const cell *c = first; c < first + p->s->options.num_unroll; c++)
        length += c->sample && c->at < c->sample->steps - c->sample->padding;
    expect(p, usp_batch_length(p->batch)[p->row] == length);
    expect(p, usp_batch_epoch(p->batch)[p->row] == (first->sample ? first->sample->epoch : -1));
    expect(p, usp_batch_insertion_index(p->batch)[p->row] ==
                  (first->sample ? first->insertion_index : -1));
    (p->s->options.pack ? check_packed_facts : check_padded_facts)(p);
}

void reference_check(const reference *r, const scenario *s, int64_t step, usp_batch *batch)
{
    const usp_saver_options *o = &s->options;
    place p = { .s = s, .batch = batch, .step = step };
    expect(&p, step < (int64_t)r->batch_count && usp_batch_step(batch) == step);
    expect(&p, usp_batch_size(batch) == o->batch_size);
    expect(&p, usp_batch_num_unroll(batch) == o->num_unroll);

    usp_tensor saved[MOST_FIELDS] = { 0 };
    for (size_t i = 0; step && i < o->state_count; i++)
        saved[i] = scenario_state(s, i, step - 1);
    for (; p.row < o->batch_size; p.row++) {
        p.cells = r->cells + (step * o->batch_size + p.row) * o->num_unroll;
        check_facts(&p);
        for (size_t i = 0; i < o->sequence_count; i++)
            check_sequences(&p, i);
        for (size_t i = 0; i < o->context_count; i++)
            check_context(&p, i);
        for (size_t i = 0; i < o->state_count; i++)
            check_state(&p, i, &saved[i]);
    }
    for (size_t i = 0; i < MOST_FIELDS; i++)
        usp_tensor_free(&saved[i]);
}
