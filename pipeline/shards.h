/* Which shard reads what. A block has a fixed slot, and the slots pass from shard to shard with the
 * epochs. Released streams depend on every detail; docs/shards.md is the definition. */
#ifndef USP_PIPELINE_SHARDS_H
#define USP_PIPELINE_SHARDS_H

#include <unspool/pipeline.h>

#include "pipeline/corpus.h"

/* Settles `--rank auto`, and checks that the sizes divide. */
usp_status usp_shards_settle(usp_options *options, usp_error *err);

/* A rank's shards, the first of them, and its rows. */
static inline size_t usp_rank_shards(const usp_options *options)
{
    return (size_t)(options->shards / options->world);
}

static inline size_t usp_rank_first_shard(const usp_options *options)
{
    return (size_t)options->rank * usp_rank_shards(options);
}

static inline size_t usp_rank_rows(const usp_options *options)
{
    return (size_t)(options->batch_size / options->world);
}

static inline size_t usp_shard_rows(const usp_options *options)
{
    return (size_t)(options->batch_size / options->shards);
}

/* Gives each file that is not plain its slot. False when out of memory. */
bool usp_shards_deal(usp_corpus *corpus);

/* These four are for the shard that `corpus` is the view of. A stripe is as many consecutive blocks
 * as there are shards, so a shard has one block of each. Plain blocks are numbered across files. */
uint64_t usp_shard_plain_count(const usp_corpus *corpus, uint64_t epoch);
uint64_t usp_shard_plain_block(const usp_corpus *corpus, uint64_t epoch, uint64_t stripe);

/* The first block of a file, from `block` on, that the shard must read or decode. False if none. */
bool usp_shard_next_block(const usp_corpus *corpus, uint64_t epoch, size_t file, uint64_t *block);

/* Whether it takes the records of a block that it decodes. */
bool usp_shard_keeps(const usp_corpus *corpus, uint64_t epoch, size_t file, uint64_t block);

/* Sums shards' progress into their rank's. Start from zeros, add each, and end. */
typedef struct usp_progress_sum {
    usp_progress total;
    size_t count, at_epoch; /* shards; and those that are in the earliest unfinished epoch */
    int64_t bytes_at_epoch, last_epoch;
} usp_progress_sum;

void usp_progress_add(usp_progress_sum *sum, const usp_progress *shard, bool drained);
usp_progress usp_progress_end(const usp_progress_sum *sum, int64_t corpus_bytes, int64_t shards);

#endif
