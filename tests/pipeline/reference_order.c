/* The reference's order of records: docs/shuffle.md and docs/shards.md, line by line. */
#include "tests/pipeline/reference.h"

enum { LANES = 4 };

static uint64_t draw(uint64_t key, uint64_t n)
{
    uint64_t z = key + (n + 1) * 0x9E3779B97F4A7C15;
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9;
    z = (z ^ z >> 27) * 0x94D049BB133111EB;
    return z ^ z >> 31;
}

static uint64_t subkey(uint64_t key, uint64_t n)
{
    return draw(draw(key, 0), n);
}

static uint64_t below(uint64_t key, uint64_t n, uint64_t bound)
{
    return (uint64_t)((__uint128_t)draw(key, n) * bound >> 64);
}

static uint64_t permute(uint64_t key, uint64_t count, uint64_t i)
{
    uint64_t side = 16; /* 2^h */
    while (side * side < count)
        side *= 2;
    do {
        uint64_t left = i / side, right = i % side;
        for (uint64_t round = 0; round < 8; round++) {
            uint64_t mixed = left ^ draw(key, right * 8 + round) % side;
            left = right;
            right = mixed;
        }
        i = left * side + right;
    } while (i >= count);
    return i;
}

typedef struct block {
    const ref_file *file; /* NULL for none */
    uint64_t k;
} block;

typedef struct epoch_walk {
    ref_corpus *corpus;
    uint64_t K[5];
    uint64_t P, Q, F, p, q;
    const ref_file *others[REF_FILES];
    uint64_t started, turn;
    uint64_t S, epoch, own_plain;
    bool shared[REF_FILES];
    uint64_t first[REF_FILES]; /* a plain file's first block, or another's first slot */
    block lanes[LANES];
} epoch_walk;

static uint64_t blocks_in(const epoch_walk *w, uint64_t size)
{
    return size ? (size - 1) / w->corpus->block_size + 1 : 1;
}

static uint64_t turn(const epoch_walk *w, uint64_t n)
{
    return n < w->S ? 0 : below(subkey(w->corpus->options.seed, UINT64_C(1) << 63), n / w->S, w->S);
}

static bool owns_slot(const epoch_walk *w, uint64_t slot)
{
    return (slot + w->epoch) % w->S == w->corpus->shard;
}

static bool owns(const epoch_walk *w, block b)
{
    size_t f = (size_t)(b.file - w->corpus->files);
    uint64_t n = w->first[f] + b.k;
    return owns_slot(w, b.file->plain  ? n + turn(w, n)
                        : w->shared[f] ? n + turn(w, b.k)
                                       : w->first[f]);
}

static void deal_slots(epoch_walk *w)
{
    const ref_file *files = w->corpus->files;
    uint64_t total = 0, shared = 0;
    if (!w->S)
        abort();
    for (uint64_t i = 0; i < w->F; i++)
        total += w->others[i]->stored_size;
    for (uint64_t i = 0; i < w->F; i++) {
        size_t f = (size_t)(w->others[i] - files);
        w->shared[f] = w->F < w->S || 2 * w->S * files[f].stored_size > 3 * total;
        if (w->shared[f])
            w->first[f] = w->P + shared++;
    }
    for (uint64_t i = 0; i < w->F; i++)
        if (w->shared[w->others[i] - files])
            w->first[w->others[i] - files] += w->F - shared;
    for (uint64_t a = 0; a < w->F; a++) {
        uint64_t i = 0, size = w->others[a]->stored_size;
        for (uint64_t b = 0; b < w->F; b++)
            i += !w->shared[w->others[b] - files] &&
                 (w->others[b]->stored_size > size || (w->others[b]->stored_size == size && b < a));
        if (!w->shared[w->others[a] - files])
            w->first[w->others[a] - files] = w->P + (i / w->S % 2 ? w->S - 1 - i % w->S : i % w->S);
    }
    for (uint64_t n = 0; n < w->P; n++)
        w->own_plain += owns_slot(w, n + turn(w, n));
}

static uint64_t plain_block_number(const uint64_t *K, uint64_t P, uint64_t i)
{
    uint64_t S = 1;
    while (S * S < P)
        S++;
    uint64_t u = below(K[0], 0, S), round = i / S, s;
    if (round < P / S) {
        s = permute(subkey(K[1], round), S, i % S);
    } else {
        uint64_t extra = P % S;
        assert_true(extra > 0);
        uint64_t t = permute(subkey(K[1], round), extra, i % S);
        s = ((t + 1) * S - u - 1) / extra;
    }
    uint64_t first = (s * P + u) / S, next = ((s + 1) * P + u) / S;
    return first + permute(subkey(K[2], s), next - first, round);
}

static block next_plain_block(epoch_walk *w)
{
    if (w->p == w->own_plain)
        return (block){ 0 };
    uint64_t before = plain_block_number(w->K, w->own_plain, w->p++), number = 0;
    while (!owns_slot(w, number + turn(w, number)) || before--)
        number++;
    for (const ref_file *file = w->corpus->files;; file++) {
        uint64_t count = file->plain ? blocks_in(w, file->size) : 0;
        if (number < count)
            return (block){ file, number };
        number -= count;
    }
}

static block next_lane_block(epoch_walk *w)
{
    for (int passed = 0; passed < LANES; passed++) {
        block *lane = &w->lanes[w->turn++ % LANES];
        while (!lane->file && w->started < w->F) {
            *lane = (block){ w->others[permute(w->K[3], w->F, w->started++)], 0 };
            if (!w->shared[lane->file - w->corpus->files] && !owns(w, *lane))
                lane->file = NULL;
        }
        if (!lane->file)
            continue;
        block given = *lane;
        if (++lane->k == blocks_in(w, lane->file->size))
            lane->file = NULL;
        w->q += owns(w, given);
        return given;
    }
    return (block){ 0 };
}

static block next_block(epoch_walk *w)
{
    bool plain = w->p * w->Q <= w->q * w->P;
    block next = plain ? next_plain_block(w) : next_lane_block(w);
    return next.file ? next : plain ? next_lane_block(w) : next_plain_block(w);
}

static void list_record(ref_corpus *corpus, const ref_record *record)
{
    if (!record->blank || record->extent >= corpus->block_size)
        corpus->order[corpus->order_count++] = record;
}

static void permute_window(const ref_record **list, size_t count, uint64_t W, uint64_t G)
{
    const ref_record **dealt = calloc(count + 1, sizeof(ref_record *)), **a = dealt;
    if (!dealt)
        abort();
    for (uint64_t g = 0; g < G; g++) {
        size_t length = 0;
        for (size_t i = 0; i < count; i++)
            if (below(subkey(W, 0), i, G) == g)
                a[length++] = list[i];
        for (size_t i = 1; i < length; i++) {
            uint64_t j = below(subkey(W, g + 1), i, i + 1);
            const ref_record *was = a[i];
            a[i] = a[j];
            a[j] = was;
        }
        a += length;
    }
    for (size_t i = 0; i < count; i++)
        list[i] = dealt[i];
    free(dealt);
}

/* Returns false if the epoch had no block left. */
static bool add_window(epoch_walk *w, uint64_t window)
{
    ref_corpus *corpus = w->corpus;
    size_t first = corpus->order_count;
    uint64_t taken = 0,
             G = blocks_in(w, ((uint64_t)corpus->options.shuffle_window + w->S - 1) / w->S);
    while (taken < G) {
        block b = next_block(w);
        if (!b.file)
            break;
        if (!owns(w, b))
            continue;
        taken++;
        for (size_t i = 0; i < b.file->record_count; i++)
            if (b.file->records[i].start / corpus->block_size == b.k)
                list_record(corpus, &b.file->records[i]);
    }
    permute_window(corpus->order + first, corpus->order_count - first, subkey(w->K[4], window),
                   G < 4096 ? G : 4096);
    return taken > 0;
}

static epoch_walk begin_epoch(ref_corpus *corpus, int32_t epoch)
{
    epoch_walk w = { .corpus = corpus,
                     .S = (uint64_t)corpus->options.shards,
                     .epoch = (uint64_t)epoch };
    uint64_t key = subkey(corpus->options.seed, w.epoch);
    for (uint64_t p = 0; p < 5; p++)
        w.K[p] = subkey(w.S > 1 ? subkey(key, 5 + corpus->shard) : key, p);
    for (size_t i = 0; i < corpus->file_count; i++) {
        const ref_file *file = &corpus->files[i];
        if (file->plain) {
            w.first[i] = w.P;
            w.P += blocks_in(&w, file->size);
        } else {
            w.Q += file->pipe ? 1 : blocks_in(&w, 3 * file->stored_size);
            w.others[w.F++] = file;
        }
    }
    deal_slots(&w);
    return w;
}

void ref_order(ref_corpus *corpus, int32_t epoch)
{
    if (corpus->order_epoch == epoch)
        return;
    corpus->order_epoch = epoch;
    corpus->order_count = 0;
    epoch_walk w = begin_epoch(corpus, epoch);
    if (corpus->options.shuffle) {
        for (uint64_t window = 0; add_window(&w, window);)
            window++;
        return;
    }
    for (size_t i = 0; i < corpus->file_count; i++)
        for (size_t j = 0; j < corpus->files[i].record_count; j++)
            if (owns(&w, (block){ &corpus->files[i],
                                  corpus->files[i].records[j].start / corpus->block_size }))
                list_record(corpus, &corpus->files[i].records[j]);
}
