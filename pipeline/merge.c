/* Joins the ranks' checkpoints into one that has every shard. They are read one at a time, since
 * each lists all the files. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "pipeline/resume.h"
#include "pipeline/shards.h"
#include "src/core/error.h"
#include "src/core/file.h"
#include "src/core/tensor.h"

#define NAME_SIZE 1024

typedef struct merger {
    const char *const *paths; /* one of these two */
    const usp_bytes *parts;
    size_t count;

    usp_checkpoint *all; /* the first one read, with room made for the others */
    int64_t world;
    size_t *sources;   /* by rank: 1 + the index of its checkpoint, or 0 */
    usp_buffer copies; /* of void *: the rows' unfinished tokens, and the probe */
    /* The first that is still running, and the one that has gone furthest; as in `sources`. */
    size_t running, furthest;
    int64_t running_steps, furthest_steps;
} merger;

typedef struct source_name {
    char text[NAME_SIZE];
} source_name;

static source_name name_of(const merger *m, size_t index)
{
    source_name name;
    if (m->paths)
        (void)snprintf(name.text, sizeof name.text, "%s", m->paths[index]);
    else
        (void)snprintf(name.text, sizeof name.text, "checkpoint %zu", index);
    return name;
}

static usp_status read_part(const merger *m, size_t index, usp_checkpoint **out, usp_error *err)
{
    return m->paths ? usp_checkpoint_load(m->paths[index], out, err)
                    : usp_checkpoint_decode(name_of(m, index).text, m->parts[index].data,
                                            m->parts[index].size, out, err);
}

/* Gives the first checkpoint empty places for the shards, rows and states of all ranks. */
static usp_status widen(merger *m, usp_error *err)
{
    usp_checkpoint *all = m->all;
    usp_checkpoint_clear_shards(all);
    m->world = all->options.world;
    all->options.rank = 0;
    all->options.world = 1;
    all->ended = true;
    all->outputs.count = 0; /* they stay their ranks' */
    m->sources = calloc((size_t)m->world, sizeof *m->sources);
    if (!m->sources)
        return usp_no_memory(err);
    if (m->count < (size_t)m->world)
        return USP_OK; /* a rank is missing, and what is left to do is to name it */

    all->shards = calloc((size_t)all->options.shards, sizeof *all->shards);
    all->rows = calloc((size_t)all->options.batch_size, sizeof *all->rows);
    if (!all->shards || !all->rows)
        return usp_no_memory(err);
    all->shard_count = (size_t)all->options.shards;
    usp_status st = USP_OK;
    for (size_t i = 0; st == USP_OK && i < all->state_count; i++) {
        usp_tensor part = all->states[i].value;
        part.shape[0] = all->options.batch_size;
        st = usp_tensor_new(part.dtype, part.rank, part.shape, &all->states[i].value, err);
        usp_tensor_free(&part);
    }
    return st;
}

static bool states_agree(const usp_checkpoint *all, const usp_checkpoint *part)
{
    for (size_t i = 0; i < all->state_count && i < part->state_count; i++) {
        usp_tensor type = part->states[i].value;
        type.shape[0] = all->states[i].value.shape[0];
        if (strcmp(all->states[i].name, part->states[i].name) != 0 ||
            !usp_tensor_alike(&type, &all->states[i].value))
            return false;
    }
    return all->state_count == part->state_count;
}

static usp_status check_job(const merger *m, const usp_checkpoint *part, const char *name,
                            usp_error *err)
{
    const usp_checkpoint *all = m->all;
    const source_name first = name_of(m, 0);
    usp_status st = usp_options_compare(&part->options, name, &all->options, first.text, err);
    if (st != USP_OK)
        return st;
    bool probes_differ =
        part->probe.size != all->probe.size ||
        (all->probe.size && memcmp(part->probe.data, all->probe.data, all->probe.size) != 0);
    const char *what = part->options.world != m->world                             ? "--world"
                       : part->options.epochs != all->options.epochs               ? "--epochs"
                       : part->block_size != all->block_size                       ? "block size"
                       : !probes_differ && part->vocab_digest != all->vocab_digest ? "vocabulary"
                       : part->file_count != all->file_count ? "number of files"
                       : !states_agree(all, part)            ? "set of states"
                                                             : NULL;
    if (what)
        return usp_fail(err, USP_EMISMATCH, "%s: saved with another %s than %s", name, what,
                        first.text);
    for (size_t i = 0; i < all->file_count; i++) {
        const usp_saved_file *a = &all->files[i], *b = &part->files[i];
        if (strcmp(a->shown.name, b->shown.name) != 0 || a->shown.size != b->shown.size ||
            (a->shown.open && b->shown.open && a->head != b->head))
            return usp_fail(err, USP_EMISMATCH,
                            "%s: its file %zu, %s of %" PRId64 " bytes, is not the one in %s", name,
                            i + 1, b->shown.name, b->shown.size, first.text);
    }
    return USP_OK;
}

static bool is_finished(const usp_checkpoint *part)
{
    bool busy = !usp_checkpoint_drained(part);
    for (size_t i = 0; i < usp_rank_rows(&part->options); i++)
        busy |= part->rows[i].shown.insertion_index >= 0;
    return part->ended || !busy;
}

/* A rank that has finished may be behind, since all that it lacks is idle batches. */
static usp_status check_place(merger *m, const usp_checkpoint *part, size_t index, usp_error *err)
{
    size_t *source = &m->sources[part->options.rank];
    if (*source)
        return usp_fail(err, USP_EMISMATCH, "%s and %s are both of rank %" PRId64,
                        name_of(m, *source - 1).text, name_of(m, index).text, part->options.rank);
    *source = index + 1;
    int64_t steps = part->progress.steps;
    if (!m->furthest || steps > m->furthest_steps) {
        m->furthest = index + 1;
        m->furthest_steps = steps;
    }
    if (!is_finished(part) && (!m->running || steps < m->running_steps)) {
        m->running = index + 1;
        m->running_steps = steps;
    }
    return USP_OK;
}

static const void *copy_of(merger *m, const void *data, size_t size)
{
    void *copy = malloc(size);
    if (copy && usp_buffer_append(&m->copies, (const void *)&copy, sizeof copy))
        return memcpy(copy, data, size);
    free(copy);
    return NULL;
}

static usp_status take_over(merger *m, const usp_checkpoint *part, usp_error *err)
{
    usp_checkpoint *all = m->all;
    all->ended &= is_finished(part);
    for (size_t i = 0; i < all->file_count; i++) {
        all->files[i].head = part->files[i].shown.open ? part->files[i].head : all->files[i].head;
        all->files[i].shown.open |= part->files[i].shown.open;
    }
    if (!all->probe.size && part->probe.size) {
        all->probe =
            (usp_string){ copy_of(m, part->probe.data, part->probe.size), part->probe.size };
        all->vocab_digest = part->vocab_digest;
        if (!all->probe.data)
            return usp_no_memory(err);
    }
    for (size_t i = 0; i < part->shard_count; i++) {
        usp_saved_shard *to = &all->shards[usp_rank_first_shard(&part->options) + i];
        *to = part->shards[i];
        usp_position_copy(&to->position, &part->shards[i].position);
    }
    size_t rows = usp_rank_rows(&part->options), rank = (size_t)part->options.rank;
    for (size_t i = 0; i < rows; i++) {
        usp_saved_row *to = &all->rows[rank * rows + i];
        *to = part->rows[i];
        if (to->steps &&
            !(to->steps = copy_of(m, to->steps, usp_saved_row_size(to, &all->options))))
            return usp_no_memory(err);
    }
    usp_status st = USP_OK;
    for (size_t i = 0; st == USP_OK && i < all->state_count; i++) {
        size_t size = usp_tensor_bytes(&part->states[i].value);
        memcpy((uint8_t *)all->states[i].value.data + rank * size, part->states[i].value.data,
               size);
        st = usp_tensor_own_strings(&all->states[i].value, err);
    }
    return st;
}

static usp_status check_whole(const merger *m, usp_error *err)
{
    for (int64_t rank = 0; rank < m->world; rank++)
        if (!m->sources[rank])
            return usp_fail(err, USP_EMISMATCH,
                            "the checkpoint of rank %" PRId64 " is missing: %s is one of %" PRId64,
                            rank, name_of(m, 0).text, m->world);
    if (m->running && m->running_steps != m->furthest_steps)
        return usp_fail(err, USP_EMISMATCH,
                        "unequal steps: %s is at step %" PRId64 " and %s at step %" PRId64
                        "; run all ranks up to one step, as --steps %" PRId64 " does",
                        name_of(m, m->running - 1).text, m->running_steps,
                        name_of(m, m->furthest - 1).text, m->furthest_steps, m->furthest_steps);
    return USP_OK;
}

static usp_status merge(merger *m, usp_bytes *out, usp_error *err)
{
    *out = (usp_bytes){ 0 };
    usp_status st = m->count && (m->paths || m->parts)
                        ? read_part(m, 0, &m->all, err)
                        : usp_fail(err, USP_EINVAL, "there are no checkpoints to merge");
    if (st == USP_OK)
        st = widen(m, err);
    for (size_t i = 0; st == USP_OK && i < m->count; i++) {
        usp_checkpoint *part;
        st = read_part(m, i, &part, err);
        if (st == USP_OK)
            st = check_job(m, part, name_of(m, i).text, err);
        if (st == USP_OK)
            st = check_place(m, part, i, err);
        if (st == USP_OK && m->all->shards)
            st = take_over(m, part, err);
        usp_checkpoint_free(part);
    }
    if (st == USP_OK)
        st = check_whole(m, err);
    if (st == USP_OK) {
        m->all->progress.steps = m->furthest_steps;
        st = usp_checkpoint_encode(m->all, out, err);
    }
    usp_checkpoint_free(m->all);
    for (size_t i = 0; i < m->copies.size / sizeof(void *); i++)
        free(((void **)m->copies.data)[i]);
    usp_buffer_clear(&m->copies);
    free(m->sources);
    return st;
}

usp_status usp_checkpoint_merge(const usp_bytes *parts, size_t count, usp_bytes *out,
                                usp_error *err)
{
    return merge(&(merger){ .parts = parts, .count = count }, out, err);
}

usp_status usp_checkpoint_merge_files(const char *const *paths, size_t count, const char *output,
                                      usp_error *err)
{
    usp_bytes all;
    usp_status st = merge(&(merger){ .paths = paths, .count = count }, &all, err);
    if (st == USP_OK)
        st = usp_file_replace(output, all.data, all.size, err);
    usp_bytes_free(&all);
    return st;
}
