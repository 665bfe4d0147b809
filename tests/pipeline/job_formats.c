/* Makes the files of jobs that read token files or JSON Lines. */
#include <stdio.h>

#include "tests/pipeline/job_parts.h"

static void add_npy_header(const ref_file *layout, size_t count, test_rng *rng, usp_buffer *out)
{
    char text[128];
    int size = snprintf(text, sizeof text,
                        "{'descr': '%c%c%zu', 'fortran_order': False, 'shape': (%s%zu,), }",
                        layout->width == 1 ? '|' : '<', layout->is_signed ? 'i' : 'u',
                        layout->width, one_in(rng, 4) ? "1, " : "", count);
    uint8_t version = (uint8_t)between(rng, 1, 3);
    size_t start = version == 1 ? 10 : 12;
    uint32_t length = (uint32_t)((start + (size_t)size + 16) / 16 * 16 - start);
    append_text(out, "\x93NUMPY");
    append(out, (uint8_t[]){ version, 0 }, 2);
    append(out, &length, start - 8);
    append_text(out, text);
    while (out->size < start + length)
        append_text(out, out->size + 1 < start + length ? " " : "\n");
}

void job_use_token_files(job *j)
{
    usp_options *o = &j->corpus.options;
    j->corpus.block_size += -j->corpus.block_size % 8;
    j->corpus.word_count = 0;
    j->custom = false;
    o->tokens = between(&j->rng, USP_TOKENS_UINT16, USP_TOKENS_NPY);
    o->vocab = o->encoding = NULL;
    o->delimiter = '\n';
    o->skip_header = 0;
    o->split = o->split > 0                      ? (o->split + 7) / 8 * 8
               : o->split == USP_SPLIT_PARAGRAPH ? USP_SPLIT_LINE
                                                 : o->split;
    bool needs_end = o->targets || o->split == USP_SPLIT_LINE;
    o->end_token = needs_end || one_in(&j->rng, 2) ? PICK(&j->rng, ((int64_t[]){ 0, 7, 0x0707 }))
                                                   : USP_NO_TOKEN;
}

void job_add_token_file(job *j, test_variant variant, int64_t most_bytes, uint64_t invalid)
{
    /* Side by side, their bytes spell each end token where no id starts. */
    static const uint64_t good[] = {
        0, 1, 7, 0x0700, 0x0707, 0x7F, 0xC450, 0x07000000, 0x7FFFFFFF
    };
    static const uint64_t wide[] = { 0x80000000, 0x100000007, 0x100000000, UINT64_MAX };
    test_rng *rng = &j->rng;
    const usp_options *o = &j->corpus.options;
    ref_file layout = { .width = o->tokens == USP_TOKENS_UINT16 ? 2 : 4 };
    if (o->tokens == USP_TOKENS_NPY)
        layout = (ref_file){ .width = 1U << rng_below(rng, 4), .is_signed = one_in(rng, 2) };
    size_t count = (size_t)between(rng, 0, one_in(rng, 8) ? 1 : most_bytes / 4);
    uint64_t ends = PICK(rng, ((uint64_t[]){ 2, 5, 20, 300 }));

    usp_buffer bytes = { 0 };
    if (o->tokens == USP_TOKENS_NPY)
        add_npy_header(&layout, count, rng, &bytes);
    layout.header = bytes.size;
    for (size_t i = 0; i < count; i++) {
        uint64_t id = invalid && one_in(rng, invalid) ? PICK(rng, wide) : PICK(rng, good);
        if (o->end_token != USP_NO_TOKEN && (one_in(rng, ends) || id == (uint64_t)o->end_token))
            id = one_in(rng, 3) ? (uint64_t)o->end_token : 1;
        append(&bytes, &id, layout.width);
    }
    job_add_file(j, variant, bytes.data, bytes.size,
                 one_in(rng, 2) ? 0 : bytes.size / (size_t)between(rng, 1, 6) + 1);
    ref_file *file = &j->corpus.files[j->corpus.file_count - 1];
    file->width = layout.width;
    file->is_signed = layout.is_signed;
    file->header = layout.header;
    usp_buffer_clear(&bytes);
}

void job_use_json_lines(job *j)
{
    usp_options *o = &j->corpus.options;
    o->field = "text";
    o->split = USP_SPLIT_LINE;
    o->encoding = ref_is_raw(o) ? NULL : o->encoding;
    o->delimiter = o->delimiter == '\n' ? '\n' : 0;
}

void job_append_json(test_rng *rng, const usp_buffer *words, uint64_t invalid, usp_buffer *out)
{
    static const char *const starts[] = { "{\"text\":\"",
                                          "{\"id\": [1, {\"text\": 2}], \"text\": \"",
                                          " {\"text\":null,\"t\\u0065xt\" :\t\"" };
    static const char *const ends[] = { "\"}", "\", \"more\": {\"text\": \"\\\"\"}} " };
    static const char *const escapes[] = { "\\n", "\\u0020", "\\u00e9", "\\ud83d\\ude00",
                                           "\\r\\n" };
    static const char *const wrong[] = { "\"", "\"}}", "\",}", "\", \"text\": 1}", "\\x\"}" };
    append_text(out, PICK(rng, starts));
    for (size_t i = 0; i < words->size; i++) {
        uint8_t byte = words->data[i];
        if (byte <= ' ' && (byte < ' ' || one_in(rng, 4)))
            append_text(out, PICK(rng, escapes));
        else
            append(out, &byte, 1);
    }
    append_text(out, invalid && one_in(rng, invalid) ? PICK(rng, wrong) : PICK(rng, ends));
}
