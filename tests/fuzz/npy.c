/* Flat token files: .npy, and bare ids. */
#include <stdio.h>
#include <unspool/export.h>

#include "readers/flat.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/compress.h"

enum { WHOLE = 0, BARE = 4 };

static const char *const flags[] = {
    [WHOLE] = "tokens=npy split=file",
    "tokens=npy end-token=10 targets=true",
    "tokens=npy end-token=0 on-error=skip max-record=40",
    "tokens=npy split=24 end-token=10 on-error=skip",
    [BARE] = "tokens=uint16 end-token=10",
    "tokens=uint32 split=16 on-error=skip",
};

static void seed_header(int version, const char *dtype, const char *shape)
{
    char file[128 + 16] = USP_NPY_MAGIC;
    int start = version == 1 ? 10 : 12;
    file[6] = (char)version;
    file[8] = (char)(128 - start);
    int end = start + sprintf(file + start, "{'descr': '%s', 'fortran_order': False, 'shape': %s}",
                              dtype, shape);
    memset(file + end, ' ', (size_t)(128 - end));
    file[127] = file[128] = '\n';
    fuzz_seed(WHOLE, (usp_string){ file, sizeof file });
    fuzz_seed(1 + COUNT(flags), (usp_string){ file, sizeof file });
}

static void prepare(void)
{
    usp_buffer text = sample_text(3, 120);
    fuzz_write("plain.txt", view_of(text));
    usp_buffer_clear(&text);
    for (unsigned i = 0; i < COUNT(flags); i++) {
        usp_exporter_options to;
        usp_exporter *exporter;
        usp_exporter_options_init(&to, sizeof to);
        to.format = USP_EXPORT_TOKENS, to.token_bits = i % 2 ? 32 : 16;
        to.output = i < BARE ? "made.npy" : "made.bin";
        must(usp_exporter_open(&(const char *){ "plain.txt" }, 1, fuzz_options(""), &to, &exporter,
                               &fuzz_err));
        must(usp_exporter_run(exporter, USP_FOREVER, &fuzz_err));
        usp_exporter_free(exporter);
        fuzz_seed_file(i, to.output);
    }
    seed_header(1, "|u1", "(16,)");
    seed_header(2, "<i8", "(1, 2)");
    seed_header(3, "<i2", "(8L, 1L)");
}

/* A whole array's steps are the bytes after its header. */
static void compare_with_file(usp_buffer steps, usp_string input)
{
    usp_buffer file = fuzz_copy(input);
    usp_flat flat = { .name = "ids" };
    if (usp_flat_describe(&flat, USP_TOKENS_NPY, file.data, file.size, NULL) == USP_OK) {
        const int32_t *step = (const int32_t *)steps.data;
        size_t at = flat.begin;
        for (size_t i = 0; i < steps.size / sizeof *step; i++) {
            if (step[i] == INT32_MIN)
                continue;
            int64_t id = step[i];
            require(at + flat.width <= file.size && memcmp(&id, file.data + at, flat.width) == 0);
            at += flat.width;
        }
        require(at == file.size || file.size > 10000);
    }
    usp_buffer_clear(&file);
}

static bool run(unsigned variant, usp_string input)
{
    usp_buffer steps = { 0 }, packed = { 0 }, unpacked = { 0 };
    const char *chosen = flags[variant % COUNT(flags)];
    fuzz_write("ids", input);
    bool ok = fuzz_stream("ids", chosen, &steps);
    if (ok && chosen == flags[WHOLE] && !memmem(input.data, input.size, "\0\0\0\x80", 4))
        compare_with_file(steps, input);

    /* A compressed file is cut by other code. */
    if (input.size > 6 && memcmp(input.data, USP_NPY_MAGIC, 6) == 0 && variant >= COUNT(flags)) {
        compress_bytes(VARIANT_LZ4_LINKED, input.data, input.size, 0, &packed);
        fuzz_write("ids", view_of(packed));
        bool same_verdict = fuzz_stream("ids", chosen, &unpacked) == ok;
        require(!ok || (same_verdict && same(view_of(steps), view_of(unpacked))));
    }
    usp_buffer_clear(&steps);
    usp_buffer_clear(&packed);
    usp_buffer_clear(&unpacked);
    return ok;
}

const fuzz_part fuzz_token_file = { prepare, run };
