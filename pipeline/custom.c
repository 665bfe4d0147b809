#include "pipeline/custom.h"

#include <stdlib.h>
#include <xxhash.h>

#include "readers/scan.h"
#include "src/core/error.h"

enum { PROBE_SIZE = 2048, PROBE_TEXT = 512 };

/* The records of ids grow beside those of bytes, which they replace only when whole. */
typedef struct conversion {
    const usp_options *options;
    usp_records *from, to;
    usp_buffer texts, numbers; /* a usp_string and a uint32_t for each record that has text */
    size_t faults_passed;
} conversion;

static bool add_token(usp_buffer *steps, int64_t token)
{
    return usp_buffer_append(steps, &(int32_t){ (int32_t)token }, sizeof(int32_t));
}

static bool pass_faults_before(conversion *c, size_t record)
{
    const usp_fault *faults = (const usp_fault *)c->from->faults.data;
    for (; c->faults_passed < usp_fault_count(c->from) && faults[c->faults_passed].record < record;
         c->faults_passed++)
        if (!usp_buffer_append(&c->to.faults, &faults[c->faults_passed], sizeof *faults))
            return false;
    return true;
}

/* It takes the place of a fault that was mended. */
static bool add_fault(conversion *c, size_t text, usp_fault_kind kind, const char *cause)
{
    const usp_fault fault = { .record = ((const uint32_t *)c->numbers.data)[text],
                              .at = (uint32_t)c->from->culprits.size,
                              .kind = (uint8_t)kind,
                              .byte = (uint8_t)strnlen(cause, UINT8_MAX) };
    if (!pass_faults_before(c, fault.record))
        return false;
    if (c->faults_passed < usp_fault_count(c->from) &&
        ((const usp_fault *)c->from->faults.data)[c->faults_passed].record == fault.record)
        c->faults_passed++;
    ((usp_span *)c->to.records.data)[fault.record].length = 0;
    return usp_buffer_append(&c->from->culprits, cause, fault.byte) &&
           usp_buffer_append(&c->to.faults, &fault, sizeof fault);
}

static bool add_ids(conversion *c, size_t text, const int32_t *ids, size_t count)
{
    usp_buffer *steps = &c->to.steps;
    size_t before = steps->size / sizeof *ids, ends = c->options->targets;
    if (!count)
        return add_fault(c, text, USP_FAULT_EMPTY, "");
    if (count >= INT32_MAX || before + count >= UINT32_MAX)
        return add_fault(c, text, USP_FAULT_REFUSED, "it gave too many ids");
    usp_span *span = (usp_span *)c->to.records.data + ((const uint32_t *)c->numbers.data)[text];
    span->start = (uint32_t)(before - ends);
    span->length = (uint32_t)(count + ends);
    return usp_buffer_append(steps, ids, count * sizeof *ids) &&
           (!ends || add_token(steps, c->options->end_token));
}

/* Texts that are refused together are tried again by halves, to find the bad ones. */
static usp_status convert(conversion *c, size_t first, size_t count, usp_error *err)
{
    const int32_t *ids = NULL;
    const size_t *lengths = NULL;
    usp_error cause = { .message = "no reason given" };
    usp_status st = c->options->tokenize(c->options->tokenize_context,
                                         (const usp_string *)c->texts.data + first, count, &ids,
                                         &lengths, &cause);
    if (st == USP_ERECORD && count == 1)
        return add_fault(c, first, USP_FAULT_REFUSED, cause.message) ? USP_OK : usp_no_memory(err);
    if (st == USP_ERECORD) {
        st = convert(c, first, count / 2, err);
        return st == USP_OK ? convert(c, first + count / 2, count - count / 2, err) : st;
    }
    if (st != USP_OK) /* and is not taken for the input's end */
        return usp_fail(err, st == USP_END || st == USP_ETIMEOUT ? USP_ESTATE : st, "tokenizer: %s",
                        cause.message);
    for (size_t i = 0, at = 0; i < count; at += lengths[i++]) {
        if (!lengths || (lengths[i] && !ids))
            return usp_fail(err, USP_EINVAL, "tokenizer: its ids or lengths are NULL");
        if (!add_ids(c, first + i, lengths[i] ? ids + at : NULL, lengths[i]))
            return usp_no_memory(err);
    }
    return USP_OK;
}

static bool list_texts(conversion *c)
{
    const usp_span *spans = (const usp_span *)c->from->records.data;
    bool ok = usp_buffer_append(&c->to.records, spans, c->from->records.size) &&
              usp_buffer_reserve(&c->to.steps, c->from->steps.size) &&
              (!c->options->targets || add_token(&c->to.steps, c->options->end_token));
    for (uint32_t i = 0; ok && i < usp_record_count(c->from); i++) {
        if (!spans[i].length)
            continue;
        const usp_string text = { (const char *)c->from->steps.data + spans[i].start,
                                  spans[i].length };
        ok = usp_buffer_append(&c->texts, &text, sizeof text) &&
             usp_buffer_append(&c->numbers, &i, sizeof i);
    }
    return ok;
}

static void exchange(usp_buffer *a, usp_buffer *b)
{
    usp_buffer was = *a;
    *a = *b;
    *b = was;
}

static usp_status tokenize(const usp_options *options, usp_records *records, usp_error *err)
{
    conversion c = { .options = options, .from = records };
    usp_status st = list_texts(&c) ? USP_OK : usp_no_memory(err);
    if (st == USP_OK && c.texts.size)
        st = convert(&c, 0, c.texts.size / sizeof(usp_string), err);
    if (st == USP_OK && !pass_faults_before(&c, SIZE_MAX))
        st = usp_no_memory(err);
    if (st == USP_OK) {
        exchange(&records->steps, &c.to.steps);
        exchange(&records->records, &c.to.records);
        exchange(&records->faults, &c.to.faults);
    }
    usp_records_clear(&c.to);
    usp_buffer_clear(&c.texts);
    usp_buffer_clear(&c.numbers);
    return st;
}

/* A probe is some texts, each ended by NUL. */
static usp_status digest_of(const usp_options *options, usp_string probe, uint64_t *digest,
                            usp_error *err)
{
    usp_records records = { 0 };
    bool ok = usp_buffer_append(&records.steps, probe.data, probe.size);
    for (size_t at = 0, size; ok && at < probe.size; at += size + 1) {
        size = strnlen(probe.data + at, probe.size - at);
        const usp_span span = { .start = (uint32_t)at, .length = (uint32_t)size };
        ok = usp_buffer_append(&records.records, &span, sizeof span);
    }
    usp_status st = ok ? tokenize(options, &records, err) : usp_no_memory(err);
    if (st == USP_OK)
        *digest = XXH3_64bits(records.steps.data, records.steps.size);
    usp_records_clear(&records);
    return st;
}

/* The start of a text, up to white space or else to a whole character. */
static size_t probe_part(const uint8_t *text, size_t size)
{
    if (size <= PROBE_TEXT)
        return size;
    size_t end = PROBE_TEXT;
    while (end && !usp_is_space(text[end]))
        end--;
    if (!end)
        for (end = PROBE_TEXT; (text[end] & 0xC0) == 0x80;)
            end--;
    return end;
}

static usp_status keep_probe(const usp_recipe *recipe, usp_string texts, usp_error *err)
{
    uint64_t digest = 0;
    usp_status st = digest_of(&recipe->options, texts, &digest, err);
    if (st != USP_OK)
        return st;
    recipe->probe->texts.size = 0;
    recipe->probe->digest = digest;
    return usp_buffer_append(&recipe->probe->texts, texts.data, texts.size) ? USP_OK
                                                                            : usp_no_memory(err);
}

static usp_status take_probe(const usp_recipe *recipe, const usp_records *records, usp_error *err)
{
    char texts[PROBE_SIZE + PROBE_TEXT + 1];
    size_t size = 0;
    const usp_span *spans = (const usp_span *)records->records.data;
    for (size_t i = 0; i < usp_record_count(records) && size < PROBE_SIZE; i++) {
        if (!spans[i].length)
            continue;
        const uint8_t *text = records->steps.data + spans[i].start;
        size_t part = probe_part(text, spans[i].length);
        *(char *)mempcpy(texts + size, text, part) = '\0';
        size += part + 1;
    }
    return size ? keep_probe(recipe, (usp_string){ texts, size }, err) : USP_OK;
}

usp_status usp_custom_tokenize(const usp_recipe *recipe, usp_records *records, usp_error *err)
{
    if (!usp_record_count(records))
        return USP_OK;
    usp_status st = recipe->probe->texts.size ? USP_OK : take_probe(recipe, records, err);
    return st == USP_OK ? tokenize(&recipe->options, records, err) : st;
}

usp_status usp_custom_check(const usp_recipe *recipe, usp_string probe, uint64_t digest,
                            const char *name, usp_error *err)
{
    if (!probe.size) {
        usp_buffer_clear(&recipe->probe->texts);
        recipe->probe->digest = 0;
        return USP_OK;
    }
    usp_status st = keep_probe(recipe, probe, err);
    if (st == USP_OK && recipe->probe->digest != digest)
        return usp_fail(
            err, USP_EMISMATCH,
            "%s: saved with another tokenizer: this one gives other ids for the same text", name);
    return st;
}
