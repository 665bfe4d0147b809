#include "queues/saver_resume.h"

#include "queues/saver_private.h"
#include "src/core/error.h"

usp_saver_totals usp_saver_get_totals(usp_saver *saver)
{
    pthread_mutex_lock(&saver->lock);
    usp_saver_totals totals = { .steps = saver->steps,
                                .sequences = saver->taken,
                                .tokens = saver->tokens,
                                .drained = saver->drained,
                                .owner = saver->cursor.run->block.owner,
                                .used = saver->cursor.index };
    pthread_mutex_unlock(&saver->lock);
    return totals;
}

bool usp_saver_get_row(const usp_saver *saver, size_t row, usp_saver_row *out)
{
    const usp_rest *rest = &saver->rest[row];
    const usp_row_facts *facts = &saver->facts;
    if (!rest->left)
        return false;
    const usp_run *run = usp_run_of(rest->arrays);
    size_t stride = saver->columns[0].from_bytes ? 1 : saver->columns[0].step_size;
    *out = (usp_saver_row){ .insertion_index = facts->insertion_index[row],
                            .epoch = facts->epoch[row],
                            .done = facts->total_length[row] - rest->left,
                            .total_length = facts->total_length[row],
                            .prefix = facts->prefix[row],
                            .number = facts->number[row],
                            .owner = run->block.owner,
                            .index = (size_t)(facts->insertion_index[row] - run->first_index),
                            .steps = rest->arrays[0] + rest->at * stride };
    return true;
}

usp_status usp_saver_get_states(usp_saver *saver, const usp_tensor **states, usp_error *err)
{
    pthread_mutex_lock(&saver->lock);
    usp_status st = usp_saver_check_saved(saver, err);
    pthread_mutex_unlock(&saver->lock);
    *states = saver->saved;
    return st;
}

usp_status usp_saver_set_row(usp_saver *saver, size_t row, const usp_block *block, int32_t done,
                             int64_t insertion_index, usp_error *err)
{
    usp_run *run = usp_run_new(saver, block);
    if (!run)
        return usp_no_memory(err);
    run->first_index = insertion_index;
    run->next = saver->passed;
    saver->passed = run;

    usp_row_load(saver->rest, &saver->facts, row, usp_view_of(run), 0);
    saver->facts.total_length[row] += done;
    return USP_OK;
}

usp_status usp_saver_set_state(usp_saver *saver, size_t index, const usp_tensor *value,
                               usp_error *err)
{
    usp_tensor *saved = &saver->saved[index];
    if (!usp_tensor_alike(value, saved))
        return usp_fail(err, USP_EMISMATCH, "state '%s' is %s in the checkpoint, but now %s",
                        saver->options.states[index].name, usp_tensor_text(value).text,
                        usp_tensor_text(saved).text);
    memcpy(saved->data, value->data, usp_tensor_bytes(saved));
    return usp_tensor_own_strings(saved, err);
}

void usp_saver_set_totals(usp_saver *saver, const usp_saver_totals *totals)
{
    saver->steps = totals->steps;
    saver->tokens = totals->tokens;
    saver->inserted = saver->claimed = saver->taken = totals->sequences;
    saver->cursor.run->first_index = totals->sequences;
    saver->closed = saver->drained = totals->drained;
    usp_saver_find_vacant(saver);
}
