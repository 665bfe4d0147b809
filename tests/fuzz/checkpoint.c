/* A pipeline's checkpoint, with its saver's rows and states: alone, merged, and an exporter's. */
#include "pipeline/checkpoint.h"

#include <glob.h>
#include <stdio.h>
#include <unspool/export.h>

#include "pipeline/stream.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/compress.h"

#define MAGIC "USPLCKPT"
#define SMALL "batch-size=2 unroll=8 "

static const char *const files[] = { "a.txt", "b.txt", "c.gz", "d.lz4", "e.zst" };

static const struct job {
    size_t first_file, file_count;
    const char *flags;
} jobs[] = {
    { 0, 2, SMALL "epochs=2" },
    { 0, 2, SMALL "shuffle=true shuffle-window=512 epochs=0 targets=true" },
    { 2, 1, SMALL "pack=true targets=true skip-header=1" },
    { 0, 5, SMALL "shuffle=true shuffle-window=1K on-error=skip max-record=60" },
    { 1, 3, SMALL "split=100 shards=2" },
    { 1, 2, SMALL "split=paragraph tokens=words vocab=words.txt" },
    { 0, 5, SMALL "shards=2 world=2 rank=0" },
    { 0, 5, SMALL "shards=2 world=2 rank=1" },
};
enum { RANK_0 = COUNT(jobs) - 2, RANK_1 };

static usp_pipeline *open_job(unsigned index)
{
    const struct job *job = &jobs[index % COUNT(jobs)];
    const usp_tensor number = { .dtype = USP_FLOAT32, .data = &(float){ 1 } };
    const usp_tensor text = { .dtype = USP_STRING, .data = &(usp_string){ "start", 5 } };
    usp_pipeline *pipeline;
    must(usp_pipeline_open_blocks(files + job->first_file, job->file_count,
                                  fuzz_options(job->flags), 256, &pipeline, &fuzz_err));
    must(usp_pipeline_add_state(pipeline, "number", &number, &fuzz_err));
    must(usp_pipeline_add_state(pipeline, "text", &text, &fuzz_err));
    return pipeline;
}

static void advance(usp_pipeline *pipeline, int steps)
{
    usp_batch *batch;
    while (steps-- && works(usp_pipeline_next(pipeline, USP_FOREVER, &batch, &fuzz_err))) {
        const usp_string *keys;
        must(usp_batch_key(batch, &keys, &fuzz_err));
        must(usp_batch_save_state(batch, "number", usp_batch_state(batch, "number"), &fuzz_err));
        must(usp_batch_save_state(batch, "text", usp_batch_state(batch, "text"), &fuzz_err));
        usp_batch_release(batch);
    }
    require(usp_pipeline_progress(pipeline)->steps >= 0);
}

static usp_bytes state_after(unsigned job, int steps)
{
    usp_pipeline *pipeline = open_job(job);
    usp_bytes state;
    advance(pipeline, steps);
    must(usp_pipeline_checkpoint(pipeline, &state, &fuzz_err));
    usp_pipeline_free(pipeline);
    return state;
}

static void seed_job(unsigned job, int steps)
{
    usp_bytes state = state_after(job, steps);
    fuzz_seed_body(job, (usp_string){ state.data, state.size });
    usp_bytes_free(&state);
}

static void prepare_pipeline(void)
{
    static const test_variant kinds[] = { VARIANT_PLAIN, VARIANT_PLAIN, VARIANT_GZIP,
                                          VARIANT_LZ4_LINKED, VARIANT_ZSTD_FRAMES };
    for (size_t i = 0; i < COUNT(files); i++) {
        usp_buffer text = sample_text(i, 700);
        compressed_file(files[i], kinds[i], text.data, text.size, 300);
        usp_buffer_clear(&text);
    }
    fuzz_write("words.txt", text_of("<unk>\n<eos>\na\n"));
    for (unsigned job = 0; job < COUNT(jobs); job++) {
        seed_job(job, 3);
        seed_job(job, 70);
    }
}

/* Frees the state. */
static void require_readable(usp_bytes *state)
{
    usp_checkpoint *checkpoint;
    must(usp_checkpoint_decode("again", state->data, state->size, &checkpoint, &fuzz_err));
    usp_checkpoint_free(checkpoint);
    usp_bytes_free(state);
}

static bool run_pipeline(unsigned job, usp_string body)
{
    usp_bytes state = fuzz_seal(MAGIC, body), again;
    usp_checkpoint *checkpoint;
    bool ok = works(usp_checkpoint_decode("state", state.data, state.size, &checkpoint, &fuzz_err));
    if (ok) {
        const usp_checkpoint_row *row;
        for (size_t i = 0; (row = usp_checkpoint_row_at(checkpoint, i)); i++)
            require(usp_checkpoint_file_at(checkpoint, row->file));
        usp_checkpoint_free(checkpoint);

        usp_pipeline *pipeline = open_job(job);
        ok = works(usp_pipeline_restore(pipeline, state.data, state.size, &fuzz_err));
        if (works(usp_pipeline_checkpoint(pipeline, &again, &fuzz_err)))
            require_readable(&again);
        advance(pipeline, ok ? 12 : 0);
        if (works(usp_pipeline_checkpoint(pipeline, &again, &fuzz_err)))
            usp_bytes_free(&again);
        usp_pipeline_free(pipeline);
    }
    usp_bytes_free(&state);
    return ok;
}

const fuzz_part fuzz_pipeline_state = { prepare_pipeline, run_pipeline };

static usp_bytes other_rank;

static void prepare_merged(void)
{
    other_rank = state_after(RANK_1, 5);
    seed_job(RANK_0, 5);
}

static bool run_merged(unsigned variant, usp_string body)
{
    usp_bytes parts[2], merged, *mine = &parts[variant % 2];
    *mine = fuzz_seal(MAGIC, body);
    parts[1 - variant % 2] = other_rank;
    bool ok = works(usp_checkpoint_merge(parts, 2, &merged, &fuzz_err));
    if (ok) {
        usp_pipeline *pipeline = open_job(RANK_0);
        if (works(usp_pipeline_restore(pipeline, merged.data, merged.size, &fuzz_err)))
            advance(pipeline, 2);
        usp_pipeline_free(pipeline);
        require_readable(&merged);
    }
    usp_bytes_free(mine);
    return ok;
}

const fuzz_part fuzz_merged_state = { prepare_merged, run_merged };

static struct export_job {
    usp_export_format format;
    const char *output, *pattern;
    glob_t files; /* these and their bytes are as the seed left them */
    usp_buffer bytes[16];
} exports[] = { { .format = USP_EXPORT_TOKENS, .output = "ids.npy", .pattern = "ids.npy" },
                { .format = USP_EXPORT_ARRAYS, .output = "arrays", .pattern = "arrays/*" } };

static bool export_up_to(const struct export_job *job, int64_t steps)
{
    usp_exporter_options to;
    usp_exporter_options_init(&to, sizeof to);
    to.format = job->format, to.output = job->output, to.state = "export.state";
    to.steps = steps;
    usp_exporter *exporter = NULL;
    bool ok =
        works(usp_exporter_open(files + 1, 2, fuzz_options(SMALL), &to, &exporter, &fuzz_err)) &&
        works(usp_exporter_run(exporter, USP_FOREVER, &fuzz_err));
    usp_exporter_free(exporter);
    return ok;
}

static void prepare_export(void)
{
    for (unsigned i = 0; i < COUNT(exports); i++) {
        struct export_job *job = &exports[i];
        remove("export.state");
        require(export_up_to(job, i ? 3 : 0));
        require(glob(job->pattern, 0, NULL, &job->files) == 0 &&
                job->files.gl_pathc <= COUNT(job->bytes));
        for (size_t k = 0; k < job->files.gl_pathc; k++)
            job->bytes[k] = fuzz_read(job->files.gl_pathv[k]);
        usp_buffer state = fuzz_read("export.state");
        fuzz_seed_body(i, view_of(state));
        usp_buffer_clear(&state);
    }
}

static bool run_export(unsigned variant, usp_string body)
{
    const struct export_job *job = &exports[variant % COUNT(exports)];
    for (size_t k = 0; k < job->files.gl_pathc; k++)
        fuzz_write(job->files.gl_pathv[k], view_of(job->bytes[k]));
    usp_bytes state = fuzz_seal(MAGIC, body);
    fuzz_write("export.state", (usp_string){ state.data, state.size });
    usp_bytes_free(&state);
    return export_up_to(job, 6);
}

const fuzz_part fuzz_export_state = { prepare_export, run_export };
