/* The records of a chunk of a flat token file. Places are indexes of ids in the chunk. */
#include <wchar.h>

#include "readers/split_job.h"

_Static_assert(sizeof(wchar_t) == sizeof(int32_t), "wmemchr finds end tokens");

typedef struct flat_job {
    const usp_split_job *work;
    const usp_flat *flat;
    const int32_t *ids;
    size_t count;
    bool all_fit;
    size_t line; /* end tokens so far */
} flat_job;

static bool fits(int64_t id)
{
    return id >= INT32_MIN && id <= INT32_MAX;
}

/* Whole groups, which the slack of both buffers allows, so that the compiler uses vectors. */
static void widen_uint16(int32_t *restrict to, const uint8_t *restrict from, size_t count)
{
    enum { GROUP = 16 };
    for (size_t at = 0; at < count; at += GROUP) {
        uint16_t group[GROUP];
        memcpy(group, from + at * sizeof *group, sizeof group);
        for (size_t i = 0; i < GROUP; i++)
            to[at + i] = group[i];
    }
}

/* Returns whether all ids fit. One that does not is never taken for the end token. */
static bool widen(const usp_flat flat, int32_t *to, const uint8_t *from, size_t count)
{
    bool all_fit = true;
    if (flat.width == sizeof(uint16_t) && !flat.is_signed) {
        widen_uint16(to, from, count);
        return all_fit;
    }
    for (size_t i = 0; i < count; i++) {
        int64_t id = usp_flat_id(&flat, from + i * flat.width);
        all_fit &= fits(id);
        to[i] = fits(id) ? (int32_t)id : ~flat.end_token;
    }
    return all_fit;
}

/* The place of the first end token in [from, until), or `until`. */
static size_t next_end(const flat_job *job, size_t from, size_t until)
{
    const wchar_t *ids = (const wchar_t *)job->ids;
    const wchar_t *found = job->flat->has_end_token
                               ? wmemchr(ids + from, (wchar_t)job->flat->end_token, until - from)
                               : NULL;
    return found ? (size_t)(found - ids) : until;
}

static size_t count_ends(const flat_job *job, size_t from, size_t until)
{
    size_t count = 0;
    for (; (from = next_end(job, from, until)) < until; from++)
        count++;
    return count;
}

static usp_fault judge(const flat_job *job, size_t begin, size_t end, usp_tail tail)
{
    if (tail == USP_TAIL_TOO_LONG || end - begin >= INT32_MAX ||
        (end - begin) * job->flat->width > job->work->splitter->rules.max_record)
        return (usp_fault){ .kind = USP_FAULT_TOO_LONG };
    for (size_t i = begin; !job->all_fit && i < end; i++)
        if (!fits(usp_flat_id(job->flat, job->work->text + i * job->flat->width)))
            return (usp_fault){ .kind = USP_FAULT_WIDE_ID,
                                .line = (uint32_t)count_ends(job, begin, i) };
    return (usp_fault){ 0 };
}

/* The ids [begin, end), of which the last may be the end token that closes them. */
static bool add_ids(const flat_job *job, size_t begin, size_t end, usp_tail tail)
{
    const usp_split_job *work = job->work;
    const usp_splitter *splitter = work->splitter;
    usp_buffer *steps = &work->out->steps;
    end -= job->flat->has_end_token && job->ids[end - 1] == job->flat->end_token;
    if (tail == USP_TAIL_BROKEN || end == begin)
        return true;

    usp_span record = { 0 };
    usp_fault fault = judge(job, begin, end, tail);
    if (!fault.kind) {
        record.start = (uint32_t)(steps->size / sizeof(int32_t) - splitter->targets);
        record.length = (uint32_t)(end - begin + splitter->targets);
        if (!usp_buffer_append(steps, job->ids + begin, (end - begin) * sizeof(int32_t)) ||
            !usp_buffer_append(steps, &splitter->end_token, splitter->targets * sizeof(int32_t)))
            return false;
    }
    return usp_split_add(work, record, (uint32_t)(begin * job->flat->width), job->line, fault);
}

static bool split_at_ends(flat_job *job)
{
    bool ok = true;
    for (size_t begin = 0, end; ok && begin < job->count; begin = end, job->line++) {
        end = next_end(job, begin, job->count);
        usp_tail tail = end < job->count ? USP_TAIL_WHOLE : job->work->chunk->tail;
        end += end < job->count;
        ok = add_ids(job, begin, end, tail);
    }
    return ok;
}

static bool split_at_cuts(flat_job *job)
{
    const usp_buffer *cuts = &job->work->chunk->cuts;
    bool ok = true;
    for (size_t i = 0, begin = 0, end; ok && i < cuts->size / sizeof(uint32_t); i++, begin = end) {
        end = ((const uint32_t *)cuts->data)[i] / job->flat->width;
        ok = add_ids(job, begin, end, USP_TAIL_WHOLE);
        job->line += count_ends(job, begin, end);
    }
    return ok;
}

bool usp_split_flat(const usp_split_job *work)
{
    usp_splitter *splitter = work->splitter;
    const usp_chunk *chunk = work->chunk;
    flat_job job = { .work = work, .flat = chunk->flat, .count = chunk->size / chunk->flat->width };
    if (!job.count)
        return true;
    if (!usp_buffer_reserve(&splitter->decoded, job.count * sizeof(int32_t)) ||
        !usp_buffer_reserve(&work->out->steps, (job.count + 2) * sizeof(int32_t)) ||
        !usp_buffer_append(&work->out->steps, &splitter->end_token,
                           splitter->targets * sizeof(int32_t)))
        return false;
    job.all_fit = widen(*job.flat, (int32_t *)splitter->decoded.data, work->text, job.count);
    job.ids = (const int32_t *)splitter->decoded.data;
    work->out->lines += count_ends(&job, 0, chunk->counted / job.flat->width);
    switch (splitter->rules.split) {
    case USP_SPLIT_LINE:
        return split_at_ends(&job);
    case USP_SPLIT_FILE:
        return add_ids(&job, 0, job.count, chunk->tail);
    default:
        return split_at_cuts(&job);
    }
}
