#include "pipeline/order.h"

#include "pipeline/shards.h"
#include "src/core/random.h"

enum { KEY_OFFSET, KEY_ROUNDS, KEY_STRATA, KEY_FILES, KEY_WINDOWS, KEY_SHARDS };

static uint64_t key_for(const usp_order *order, const usp_corpus *corpus, uint64_t purpose)
{
    const usp_options *options = &corpus->recipe->options;
    uint64_t key = usp_random_key(options->seed, order->epoch);
    if (options->shards > 1)
        key = usp_random_key(key, KEY_SHARDS + corpus->shard);
    return usp_random_key(key, purpose);
}

uint64_t usp_order_window_key(const usp_order *order, const usp_corpus *corpus)
{
    uint64_t window = (order->plain_blocks + order->lane_blocks) / corpus->recipe->window_blocks;
    return usp_random_key(key_for(order, corpus, KEY_WINDOWS), window);
}

static uint64_t root_rounded_up(uint64_t n)
{
    uint64_t root = 0;
    for (uint64_t bit = UINT64_C(1) << 31; bit; bit >>= 1)
        if ((root | bit) * (root | bit) < n)
            root |= bit;
    return root + 1;
}

/* The blocks are cut into about sqrt(count) strata, and each round takes one from every stratum.
 * So each stretch of an epoch samples the whole corpus evenly, which a uniform permutation of a
 * few hundred blocks does not. */
static uint64_t shuffled_block(const usp_order *order, const usp_corpus *corpus, uint64_t count,
                               uint64_t index)
{
    uint64_t strata = root_rounded_up(count), extra = count % strata;
    uint64_t offset = usp_random_below(key_for(order, corpus, KEY_OFFSET), 0, strata);
    uint64_t round = index / strata;
    bool full = round < count / strata;
    uint64_t stratum = usp_permute(usp_random_key(key_for(order, corpus, KEY_ROUNDS), round),
                                   full ? strata : extra, index % strata);
    if (!full) /* only the strata with an extra block are left */
        stratum = ((stratum + 1) * strata - offset - 1) / extra;

    uint64_t first = (uint64_t)(((__uint128_t)stratum * count + offset) / strata);
    uint64_t end = (uint64_t)(((__uint128_t)(stratum + 1) * count + offset) / strata);
    return first + usp_permute(usp_random_key(key_for(order, corpus, KEY_STRATA), stratum),
                               end - first, round);
}

static uint64_t plain_total(const usp_order *order, const usp_corpus *corpus)
{
    return corpus->recipe->options.shuffle ? usp_shard_plain_count(corpus, order->epoch) : 0;
}

static uint64_t lane_file_total(const usp_corpus *corpus)
{
    return corpus->recipe->options.shuffle ? corpus->other_count : corpus->count;
}

static usp_task plain_task(const usp_order *order, const usp_corpus *corpus, uint64_t index)
{
    uint64_t block = usp_shard_plain_block(
        corpus, order->epoch, shuffled_block(order, corpus, plain_total(order, corpus), index));
    size_t low = 0;
    for (size_t high = corpus->plain_count; high - low > 1;) {
        size_t middle = low + (high - low) / 2;
        *(corpus->first_block[middle] <= block ? &low : &high) = middle;
    }
    return (usp_task){ USP_TASK_PLAIN, -1, corpus->plain[low], block - corpus->first_block[low],
                       false };
}

static size_t lane_file(const usp_order *order, const usp_corpus *corpus, uint64_t index)
{
    if (!corpus->recipe->options.shuffle)
        return (size_t)index;
    return corpus
        ->others[usp_permute(key_for(order, corpus, KEY_FILES), corpus->other_count, index)];
}

/* The next block from the lanes, or USP_TASK_EPOCH_END if they have none. */
static usp_task lane_task(usp_order *order, const usp_corpus *corpus, unsigned busy)
{
    uint64_t lanes = corpus->recipe->options.shuffle ? USP_LANES : 1;
    for (uint64_t i = 0; i < lanes; i++) {
        int index = (int)((order->turn + i) % lanes);
        struct usp_order_lane *lane = &order->lanes[index];
        if (busy >> index & 1)
            return (usp_task){ .kind = USP_TASK_WAIT, .lane = -1 };
        while (!lane->open && order->lane_files < lane_file_total(corpus)) {
            *lane =
                (struct usp_order_lane){ .file = lane_file(order, corpus, order->lane_files++) };
            lane->open = usp_shard_next_block(corpus, order->epoch, lane->file, &lane->block);
        }
        if (!lane->open)
            continue;

        usp_task task = { corpus->inputs[lane->file].plain ? USP_TASK_PLAIN : USP_TASK_STREAM,
                          index, lane->file, lane->block,
                          !usp_shard_keeps(corpus, order->epoch, lane->file, lane->block) };
        lane->block++;
        lane->open = usp_shard_next_block(corpus, order->epoch, lane->file, &lane->block);
        order->turn = (uint64_t)(index + 1) % lanes;
        order->lane_blocks += !task.foreign;
        return task;
    }
    return (usp_task){ .kind = USP_TASK_EPOCH_END, .lane = -1 };
}

usp_task usp_order_next(usp_order *order, const usp_corpus *corpus, unsigned busy)
{
    uint64_t epochs = (uint64_t)corpus->recipe->options.epochs, plain = plain_total(order, corpus);
    if (epochs && order->epoch >= epochs)
        return (usp_task){ .kind = USP_TASK_DONE, .lane = -1 };

    /* Whichever kind is less far through its share goes next. */
    bool plain_left = order->plain_blocks < plain;
    bool plain_behind = (__uint128_t)order->plain_blocks * corpus->other_blocks <=
                        (__uint128_t)order->lane_blocks * corpus->first_block[corpus->plain_count];
    if (!plain_left || !plain_behind) {
        usp_task task = lane_task(order, corpus, busy);
        if (task.kind != USP_TASK_EPOCH_END)
            return task;
    }
    if (plain_left)
        return plain_task(order, corpus, order->plain_blocks++);
    *order = (usp_order){ .epoch = order->epoch + 1 };
    return (usp_task){ .kind = USP_TASK_EPOCH_END, .lane = -1 };
}

void usp_order_mark_files(const usp_order *from, const usp_order *to, const usp_corpus *corpus,
                          bool *flags)
{
    for (int i = 0; i < USP_LANES; i++)
        if (from->lanes[i].open)
            flags[from->lanes[i].file] = true;
    for (uint64_t i = from->lane_files; i < to->lane_files; i++) {
        size_t file = lane_file(from, corpus, i);
        flags[file] |= usp_shard_next_block(corpus, from->epoch, file, &(uint64_t){ 0 });
    }
    if (corpus->plain_count == 1 && from->plain_blocks < to->plain_blocks)
        flags[corpus->plain[0]] = true;
    for (uint64_t i = from->plain_blocks; corpus->plain_count > 1 && i < to->plain_blocks; i++)
        flags[plain_task(from, corpus, i).file] = true;
}

bool usp_order_fits(const usp_order *order, const usp_corpus *corpus)
{
    bool shuffle = corpus->recipe->options.shuffle;
    for (int i = 0; i < USP_LANES; i++) {
        const struct usp_order_lane *lane = &order->lanes[i];
        if (!lane->open)
            continue;
        if (lane->file >= corpus->count || (i > 0 && !shuffle))
            return false;
        if (corpus->inputs[lane->file].plain &&
            (shuffle || lane->block >= usp_corpus_blocks(corpus, lane->file)))
            return false;
    }
    return order->plain_blocks <= plain_total(order, corpus) &&
           order->lane_files <= lane_file_total(corpus);
}
