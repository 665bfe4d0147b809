#include "pipeline/shards.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "src/core/error.h"
#include "src/core/random.h"

/* Apart from the keys of a shuffle, which are the epochs. */
#define KEY_STRIPES (UINT64_C(1) << 63)

/* The innermost launcher comes first, since torchrun and mpirun may themselves run under Slurm.
 * There a step may have fewer tasks than its job. */
static const struct launcher {
    const char *rank, *world;
} launchers[] = {
    { "RANK", "WORLD_SIZE" },           { "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE" },
    { "PMI_RANK", "PMI_SIZE" },         { "SLURM_PROCID", "SLURM_STEP_NUM_TASKS" },
    { "SLURM_PROCID", "SLURM_NTASKS" }, { 0 }
};

/* Half a pair shows that there are other ranks, and each would take the whole stream. Slurm's count
 * of tasks is no such sign: it is also set in the shell of an allocation. */
static usp_status check_alone(usp_error *err)
{
    for (const struct launcher *from = launchers; from->rank; from++) {
        const char *rank = getenv(from->rank);
        const char *world = strncmp(from->world, "SLURM", 5) == 0 ? NULL : getenv(from->world);
        if (rank ? strcmp(rank, "0") != 0 : world && strcmp(world, "1") != 0)
            return usp_fail(err, USP_EINVAL, "--rank auto: %s is %s, but %s is not set",
                            rank ? from->rank : from->world, rank ? rank : world,
                            rank ? from->world : from->rank);
    }
    return USP_OK;
}

static usp_status ask_launcher(usp_options *options, usp_error *err)
{
    const char *rank = NULL, *world = NULL;
    const struct launcher *from = launchers;
    while (from->rank && !((rank = getenv(from->rank)) && (world = getenv(from->world))))
        from++;
    if (!from->rank && options->world > 1)
        return usp_fail(
            err, USP_EINVAL,
            "--rank auto: neither torchrun, MPI nor Slurm has set a rank; give it as a number");
    int64_t given = options->world;
    options->rank = 0;
    if (!from->rank)
        return check_alone(err);
    if (usp_options_set(options, "rank", rank, NULL) != USP_OK || options->rank == USP_RANK_AUTO ||
        usp_options_set(options, "world", world, NULL) != USP_OK || options->rank >= options->world)
        return usp_fail(err, USP_EINVAL, "--rank auto: %s=%s and %s=%s are no rank in a world",
                        from->rank, rank, from->world, world);
    if (given > 1 && given != options->world)
        return usp_fail(err, USP_EINVAL, "--world is %" PRId64 ", but %s is %s", given, from->world,
                        world);
    return USP_OK;
}

usp_status usp_shards_settle(usp_options *options, usp_error *err)
{
    usp_status st = options->rank == USP_RANK_AUTO ? ask_launcher(options, err) : USP_OK;
    if (st != USP_OK)
        return st;
    if (options->rank >= options->world)
        return usp_fail(err, USP_EINVAL,
                        "--rank %" PRId64 " must be below --world, which is %" PRId64,
                        options->rank, options->world);
    if (options->world > 1 && options->shards == 1)
        return usp_fail(err, USP_EINVAL,
                        "%" PRId64 " ranks need --shards S: a multiple of that, and of any number "
                        "of ranks that the job may later resume on",
                        options->world);
    if (options->shards % options->world)
        return usp_fail(err, USP_EINVAL,
                        "--shards %" PRId64 " must be a multiple of --world %" PRId64,
                        options->shards, options->world);
    if (options->batch_size % options->shards)
        return usp_fail(err, USP_EINVAL,
                        "--batch-size %" PRId64 ", which counts the rows of all ranks, must be a "
                        "multiple of --shards %" PRId64,
                        options->batch_size, options->shards);
    return USP_OK;
}

static uint64_t shard_count(const usp_corpus *corpus)
{
    return (uint64_t)corpus->recipe->options.shards;
}

static int by_falling_size(const void *left, const void *right)
{
    const usp_input *a = *(usp_input *const *)left, *b = *(usp_input *const *)right;
    return a->size != b->size ? (a->size < b->size) - (a->size > b->size) : (a > b) - (a < b);
}

bool usp_shards_deal(usp_corpus *corpus)
{
    const uint64_t shards = shard_count(corpus),
                   after_plain = corpus->first_block[corpus->plain_count];
    if (shards <= 1)
        return true;
    usp_input **whole = calloc(corpus->other_count + 1, sizeof(usp_input *));
    if (!whole)
        return false;
    __uint128_t total = 0;
    for (size_t i = 0; i < corpus->other_count; i++)
        total += (uint64_t)corpus->inputs[corpus->others[i]].size;

    size_t count = 0;
    for (size_t i = 0; i < corpus->other_count; i++) {
        usp_input *input = &corpus->inputs[corpus->others[i]];
        input->shared =
            corpus->other_count < shards || (__uint128_t)input->size * shards * 2 > total * 3;
        if (!input->shared)
            whole[count++] = input;
    }
    /* Shared files start after the whole ones, so that as many files as shards leave none empty. */
    for (size_t i = 0, next = count; i < corpus->other_count; i++) {
        usp_input *input = &corpus->inputs[corpus->others[i]];
        if (input->shared)
            input->slot = (after_plain + next++) % shards;
    }
    /* Back and forth, so that no slot gets the largest of every round. */
    qsort((void *)whole, count, sizeof(usp_input *), by_falling_size);
    for (size_t i = 0; i < count; i++)
        whole[i]->slot =
            (after_plain + (i / shards % 2 ? shards - 1 - i % shards : i % shards)) % shards;
    free((void *)whole);
    return true;
}

/* The block of a stripe that the shard has, where the first stripe's first block has `first_slot`.
 * Later stripes are turned at random: otherwise records that start every S blocks, as in files of
 * one size, would all go to one shard. */
static uint64_t own_block(const usp_corpus *corpus, uint64_t epoch, uint64_t first_slot,
                          uint64_t stripe)
{
    const uint64_t shards = shard_count(corpus);
    uint64_t key = usp_random_key(corpus->recipe->options.seed, KEY_STRIPES);
    uint64_t turn = stripe ? usp_random_below(key, stripe, shards) : 0;
    return stripe * shards +
           (corpus->shard + 3 * shards - epoch % shards - first_slot - turn) % shards;
}

uint64_t usp_shard_plain_block(const usp_corpus *corpus, uint64_t epoch, uint64_t stripe)
{
    return own_block(corpus, epoch, 0, stripe);
}

uint64_t usp_shard_plain_count(const usp_corpus *corpus, uint64_t epoch)
{
    uint64_t all = corpus->first_block[corpus->plain_count], full = all / shard_count(corpus);
    return full + (own_block(corpus, epoch, 0, full) < all);
}

bool usp_shard_next_block(const usp_corpus *corpus, uint64_t epoch, size_t file, uint64_t *block)
{
    const usp_input *input = &corpus->inputs[file];
    if (!input->plain)
        return input->shared || own_block(corpus, epoch, input->slot, 0) == 0;
    uint64_t from = input->first_block + *block, stripe = from / shard_count(corpus);
    uint64_t own = own_block(corpus, epoch, 0, stripe);
    *block = (own >= from ? own : own_block(corpus, epoch, 0, stripe + 1)) - input->first_block;
    return *block < usp_corpus_blocks(corpus, file);
}

bool usp_shard_keeps(const usp_corpus *corpus, uint64_t epoch, size_t file, uint64_t block)
{
    const usp_input *input = &corpus->inputs[file];
    return !input->shared ||
           own_block(corpus, epoch, input->slot, block / shard_count(corpus)) == block;
}

void usp_progress_add(usp_progress_sum *sum, const usp_progress *shard, bool drained)
{
    usp_progress *total = &sum->total;
    total->sequences += shard->sequences;
    total->tokens += shard->tokens;
    total->tokens_held += shard->tokens_held;
    total->skipped += shard->skipped;
    total->replaced += shard->replaced;
    sum->count++;
    if (shard->epoch > sum->last_epoch)
        sum->last_epoch = shard->epoch;
    if (drained || (sum->at_epoch && shard->epoch > total->epoch))
        return;
    if (!sum->at_epoch || shard->epoch < total->epoch) {
        total->epoch = shard->epoch;
        sum->at_epoch = 0;
        sum->bytes_at_epoch = 0;
    }
    sum->at_epoch++;
    sum->bytes_at_epoch += shard->bytes_read;
}

usp_progress usp_progress_end(const usp_progress_sum *sum, int64_t corpus_bytes, int64_t shards)
{
    usp_progress total = sum->total;
    if (!sum->at_epoch)
        total.epoch = sum->last_epoch;
    total.bytes_total = (int64_t)((__int128_t)corpus_bytes * sum->count / shards);
    total.bytes_read = sum->bytes_at_epoch +
                       (int64_t)((__int128_t)corpus_bytes * (sum->count - sum->at_epoch) / shards);
    if (total.bytes_read > total.bytes_total)
        total.bytes_read = total.bytes_total;
    return total;
}
