/* Whether a checkpoint belongs to these options and files. */
#include <inttypes.h>
#include <stdlib.h>

#include "pipeline/custom.h"
#include "pipeline/resume.h"
#include "pipeline/shards.h"
#include "src/core/error.h"
#include "src/core/file.h"

static usp_status check_epochs(const usp_checkpoint *saved, const char *name, int64_t epochs,
                               usp_error *err)
{
    const char *why = NULL;
    for (const usp_saved_shard *shard = saved->shards; shard < saved->shards + saved->shard_count;
         shard++) {
        if (shard->drained && epochs != saved->options.epochs)
            why = "the input has already run out";
        else if (epochs && shard->progress.epoch >= epochs)
            why = "the job is already past that";
    }
    if (!why)
        return USP_OK;
    return usp_fail(err, USP_EMISMATCH,
                    "%s: saved with --epochs %" PRId64 ", but this run has --epochs %" PRId64
                    ", and %s",
                    name, saved->options.epochs, epochs, why);
}

static usp_status check_options(const usp_checkpoint *saved, const char *name,
                                const usp_recipe *recipe, usp_error *err)
{
    const usp_options *then = &saved->options, *now = &recipe->options;
    usp_status st = usp_options_compare(then, name, now, "this run", err);
    if (st != USP_OK)
        return st;
    if (then->world > 1 && (then->world != now->world || then->rank != now->rank))
        return usp_fail(
            err, USP_EMISMATCH,
            "%s: saved by rank %" PRId64 " of %" PRId64 ", but this is rank %" PRId64 " of %" PRId64
            "; `unspool state merge` joins all ranks' checkpoints into one for any rank",
            name, then->rank, then->world, now->rank, now->world);
    if (recipe->vocab && recipe->vocab->digest != saved->vocab_digest)
        return usp_fail(
            err, USP_EMISMATCH,
            "%s: saved with --vocab %s, but the vocabulary in this run's --vocab %s has "
            "other content",
            name, saved->options.vocab ? saved->options.vocab : "", recipe->options.vocab);
    if (saved->block_size != recipe->rules.block_size)
        return usp_fail(err, USP_EMISMATCH, "%s: saved with another block size", name);
    return check_epochs(saved, name, recipe->options.epochs, err);
}

static const char *name_now(const usp_corpus *corpus, size_t file)
{
    return usp_file_base_name(corpus->inputs[file].path);
}

/* How many more times a name comes in the checkpoint than now. */
static int64_t surplus(const usp_checkpoint *saved, const usp_corpus *corpus, const char *name)
{
    int64_t count = 0;
    for (size_t i = 0; i < saved->file_count; i++)
        count += strcmp(saved->files[i].shown.name, name) == 0;
    for (size_t i = 0; i < corpus->count; i++)
        count -= strcmp(name_now(corpus, i), name) == 0;
    return count;
}

static usp_status check_names(const usp_checkpoint *saved, const char *name,
                              const usp_corpus *corpus, usp_error *err)
{
    size_t i = 0;
    while (i < saved->file_count && i < corpus->count &&
           strcmp(saved->files[i].shown.name, name_now(corpus, i)) == 0)
        i++;
    const char *then = i < saved->file_count ? saved->files[i].shown.name : NULL;
    const char *now = i < corpus->count ? corpus->inputs[i].path : NULL;
    if (!then && !now)
        return USP_OK;

    bool missing = then && (!now || surplus(saved, corpus, then) > 0);
    bool added = now && (!then || surplus(saved, corpus, name_now(corpus, i)) < 0);
    if (missing && !added)
        return usp_fail(err, USP_EMISMATCH, "%s: this file is missing; the checkpoint %s has it",
                        then, name);
    if (added && !missing)
        return usp_fail(err, USP_EMISMATCH, "%s: this file was added; the checkpoint %s lacks it",
                        now, name);
    return usp_fail(err, USP_EMISMATCH, "%s: the checkpoint %s has %s as file %zu; %s", now, name,
                    then, i + 1,
                    missing ? "one is missing and the other added" : "the order has changed");
}

static usp_status pin_sizes(const usp_checkpoint *saved, const usp_corpus *corpus,
                            usp_corpus **pinned, usp_error *err)
{
    int64_t *sizes = calloc(corpus->count + 1, sizeof *sizes);
    bool same = true;
    if (!sizes)
        return usp_no_memory(err);
    for (size_t i = 0; i < corpus->count; i++) {
        sizes[i] = saved->files[i].shown.size;
        same = same && sizes[i] == corpus->inputs[i].size;
    }
    usp_status st = same ? USP_OK : usp_corpus_pin(corpus, sizes, pinned, err);
    free(sizes);
    return st;
}

static usp_status check_sample(const usp_corpus *corpus, const char *name, usp_sample sample,
                               usp_error *err)
{
    uint64_t hash;
    usp_status st = usp_corpus_sample(corpus, sample.file, sample.end, &hash, err);
    if (st != USP_OK || hash == sample.hash)
        return st;
    return usp_fail(err, USP_EMISMATCH,
                    "%s: the file was replaced or changed since the checkpoint %s was saved: bytes "
                    "%" PRIu64 " to %" PRIu64 " differ",
                    corpus->inputs[sample.file].path, name,
                    sample.end - usp_head_size((int64_t)sample.end), sample.end);
}

static usp_status check_shard(const usp_saved_shard *saved, const char *name,
                              const usp_corpus *corpus, usp_error *err)
{
    usp_status st = USP_OK;
    for (size_t i = 0; st == USP_OK && i < saved->sample_count; i++)
        st = check_sample(corpus, name, saved->samples[i], err);
    if (st == USP_OK && !(usp_order_fits(&saved->position.start.order, corpus) &&
                          usp_order_fits(&saved->position.end, corpus)))
        return usp_fail(err, USP_EMISMATCH,
                        "%s: its position does not fit these files; one has changed its codec",
                        name);
    return st;
}

static usp_status check_content(const usp_checkpoint *saved, const char *name,
                                const usp_corpus *corpus, usp_error *err)
{
    usp_status st = USP_OK;
    for (size_t i = 0; st == USP_OK && i < corpus->count; i++) {
        const usp_saved_file *file = &saved->files[i];
        if (corpus->inputs[i].size < file->shown.size)
            return usp_fail(err, USP_EMISMATCH,
                            "%s: the file shrank from %" PRId64 " to %" PRId64
                            " bytes since the checkpoint %s was saved",
                            corpus->inputs[i].path, file->shown.size, corpus->inputs[i].size, name);
        if (file->shown.open)
            st = check_sample(corpus, name,
                              (usp_sample){ i, usp_head_size(file->shown.size), file->head }, err);
    }
    const usp_options *options = &corpus->recipe->options;
    usp_corpus view = *corpus;
    view.shard = usp_rank_first_shard(options);
    for (size_t i = 0; st == USP_OK && i < usp_rank_shards(options); i++, view.shard++)
        st = check_shard(&saved->shards[view.shard - usp_rank_first_shard(&saved->options)], name,
                         &view, err);
    return st;
}

usp_status usp_resume_check(const usp_checkpoint *checkpoint, const char *name,
                            const usp_corpus *corpus, usp_corpus **pinned, usp_error *err)
{
    *pinned = NULL;
    usp_status st = check_options(checkpoint, name, corpus->recipe, err);
    if (st == USP_OK)
        st = check_names(checkpoint, name, corpus, err);
    if (st == USP_OK)
        st = pin_sizes(checkpoint, corpus, pinned, err);
    if (st == USP_OK)
        st = check_content(checkpoint, name, *pinned ? *pinned : corpus, err);
    if (st == USP_OK && corpus->recipe->probe)
        st = usp_custom_check(corpus->recipe, checkpoint->probe, checkpoint->vocab_digest, name,
                              err);
    if (st == USP_OK)
        return st;
    usp_corpus_free(*pinned);
    *pinned = NULL;
    /* USP_ENOTFOUND must only ever mean that there is no checkpoint, and USP_EDATA a damaged one.
     */
    bool changed = st == USP_ENOTFOUND || st == USP_EDATA;
    return changed ? usp_fail(err, USP_EMISMATCH, "%s", err ? err->message : "") : st;
}
