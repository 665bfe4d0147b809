/* A vocabulary from text: the reader threads count tokens where they would look them up. */
#include <inttypes.h>
#include <unspool/pipeline.h>

#include "pipeline/feeder.h"
#include "src/core/error.h"
#include "src/core/sync.h"

enum { REPORT_EVERY_MS = 100, RESERVED_TOKENS = 2 };

typedef struct reporter {
    bool (*report)(void *context, const usp_progress *progress);
    void *context;
} reporter;

static usp_status drain(usp_feeder *feeder, reporter to, usp_error *err)
{
    const usp_corpus *corpus = feeder->corpus;
    usp_progress progress = { .bytes_total = corpus->pipe ? -1 : corpus->bytes };
    usp_deadline next_report = { .timeout_ms = REPORT_EVERY_MS };
    for (;;) {
        usp_stretch *stretch;
        usp_status st = usp_feeder_next(feeder, usp_deadline_left(&next_report), &stretch, err);
        if (st != USP_OK && st != USP_ETIMEOUT && st != USP_END)
            return st;
        for (size_t i = 0; stretch && i < stretch->count; i++) {
            progress.tokens += usp_parcel_spans(stretch->parcel)[stretch->first + i].length;
            progress.sequences++;
        }
        usp_stretch_free(stretch);
        if (st != USP_END && usp_deadline_left(&next_report))
            continue;

        progress.skipped = feeder->skipped;
        progress.replaced = feeder->replaced;
        progress.bytes_read = feeder->bytes_read;
        next_report.at_ns = 0;
        if (to.report && !to.report(to.context, &progress))
            return usp_fail(err, USP_ECANCELLED, "cancelled");
        if (st == USP_END)
            return usp_coordinator_join(feeder->coordinator, USP_FOREVER, err);
    }
}

usp_status usp_vocab_build(const char *const *paths, size_t path_count, const usp_options *given,
                           int64_t size,
                           bool (*report)(void *context, const usp_progress *progress),
                           void *context, usp_vocab **out, usp_error *err)
{
    usp_options options;
    *out = NULL;
    if (size != 0 && size < RESERVED_TOKENS)
        return usp_fail(err, USP_EINVAL,
                        "--size %" PRId64 " leaves no room for " USP_UNK " and " USP_EOS, size);
    usp_status st = usp_options_take(given, &options, err);
    if (st != USP_OK)
        return st;
    options.vocab = NULL;
    options.targets = options.shuffle = false;
    options.epochs = options.shards = options.world = 1;
    options.rank = 0;

    usp_recipe recipe = { .counting = true };
    usp_corpus *corpus = NULL;
    usp_feeder *feeder = NULL;
    const usp_word_table *counts = NULL;
    st = usp_recipe_make(&recipe, &options, USP_BLOCK_SIZE, err);
    if (st == USP_OK)
        st = usp_corpus_open(&recipe, paths, path_count, &corpus, err);
    if (st == USP_OK)
        st = usp_feeder_new(corpus, 0, &feeder, err);
    if (st == USP_OK)
        st = drain(feeder, (reporter){ report, context }, err);
    if (st == USP_OK && !usp_reading_counts(feeder->reading, &counts))
        st = usp_no_memory(err);
    if (st == USP_OK)
        st = usp_vocab_from_counts(counts, size, out, err);
    usp_feeder_free(feeder);
    usp_corpus_free(corpus);
    usp_recipe_clear(&recipe);
    return st;
}
