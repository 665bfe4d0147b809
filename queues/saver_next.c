/* Assembling batches. Each goes through three steps: wait until the input suffices; fill the
 * batch, which may fail and be repeated; and move the rows on, which cannot fail. */
#include "queues/saver_private.h"
#include "src/core/error.h"

static bool input_is_over(const usp_saver *saver)
{
    return saver->closed && !saver->blocked_inserts;
}

static void claim(usp_saver *saver, int64_t claimed)
{
    if (claimed > saver->claimed && saver->blocked_inserts)
        pthread_cond_broadcast(&saver->room);
    saver->claimed = claimed;
}

/* Makes the cursor name a sequence, if one is left. It leaves a run only for another. */
static bool has_next(usp_run_cursor *cursor)
{
    if (cursor->index < cursor->run->block.count)
        return true;
    if (!cursor->run->next)
        return false;
    *cursor = (usp_run_cursor){ cursor->run->next, 0 };
    return true;
}

static void move_cursor(usp_saver *saver, usp_run_cursor cursor)
{
    while (saver->cursor.run != cursor.run) {
        usp_run *run = saver->cursor.run;
        saver->cursor.run = run->next;
        run->next = saver->passed;
        saver->passed = run;
    }
    saver->cursor.index = cursor.index;
    saver->taken = cursor.run->first_index + (int64_t)cursor.index;
}

/* Frees the passed runs that no row points into. Once a run, this is cheaper than counting. */
static void sweep(usp_saver *saver)
{
    for (usp_run *run = saver->passed; run; run = run->next)
        run->in_use = false;
    for (size_t row = 0; row < saver->rows; row++)
        if (saver->rest[row].left)
            usp_run_of(saver->rest[row].arrays)->in_use = true;
    for (usp_run **link = &saver->passed; *link;) {
        usp_run *run = *link;
        if (run->in_use) {
            link = &run->next;
        } else {
            *link = run->next;
            usp_run_free(saver, run);
        }
    }
}

static void make_idle(usp_saver *saver, size_t row)
{
    const usp_row_facts *facts = &saver->facts;
    saver->alike = false;
    saver->rest[row] = (usp_rest){ .arrays = saver->idle->arrays };
    facts->insertion_index[row] = facts->epoch[row] = -1;
    facts->total_length[row] = 0;
}

/* Padded rows. */

static usp_status prepare_padded(usp_saver *saver)
{
    int64_t wanted = saver->taken + (int64_t)saver->vacant_count;
    claim(saver, wanted);
    if (saver->inserted >= wanted)
        return USP_OK;
    if (!input_is_over(saver))
        return USP_ETIMEOUT;
    return saver->inserted == saver->taken && saver->vacant_count == saver->rows ? USP_END : USP_OK;
}

/* Loads the rows of `vacant`, counted from `first`, until the run is used up. Returns the rest. */
static uint64_t load_from_run(usp_saver *saver, usp_run_cursor *cursor, size_t first,
                              uint64_t vacant)
{
    const usp_run_view run = usp_view_of(cursor->run);
    const size_t count = cursor->run->block.count;
    usp_row_facts facts = saver->facts;
    usp_rest *rest = saver->rest;
    size_t index = cursor->index;
    saver->alike &= !run.prefixes && run.prefix == facts.prefix[0] && run.epoch == facts.epoch[0];
    /* The spans were written by another core. */
    for (size_t ahead = index + 64; ahead < index + 96 && ahead < count; ahead += 4)
        __builtin_prefetch(&run.spans[ahead]);
    if (saver->alike && count - index >= 64) {
        cursor->index =
            saver->kernels->reload(rest, &saver->facts, first, saver->rows, vacant, &run, index);
        return 0;
    }
    for (; vacant && index < count; vacant &= vacant - 1)
        usp_row_load(rest, &facts, first + (size_t)__builtin_ctzll(vacant), run, index++);
    cursor->index = index;
    return vacant;
}

static void load_padded(usp_saver *saver)
{
    usp_run_cursor cursor = saver->cursor;
    for (size_t first = 0; first < saver->rows; first += 64) {
        uint64_t vacant = saver->vacant[first / 64];
        while (vacant && has_next(&cursor))
            vacant = load_from_run(saver, &cursor, first, vacant);
        saver->drained |= vacant != 0;
        for (; vacant; vacant &= vacant - 1)
            make_idle(saver, first + (size_t)__builtin_ctzll(vacant));
        saver->vacant[first / 64] = 0;
    }
    saver->vacant_count = 0;
    move_cursor(saver, cursor);
}

static bool rows_are_alike(const usp_saver *saver)
{
    const usp_row_facts *facts = &saver->facts;
    size_t size = (saver->rows - 1) * sizeof(int32_t);
    return memcmp(facts->prefix, facts->prefix + 1, size) == 0 &&
           memcmp(facts->epoch, facts->epoch + 1, size) == 0;
}

static void fill_padded(const usp_saver *saver, usp_batch *batch)
{
    for (size_t i = 0; i < saver->options.sequence_count; i++)
        saver->kernels->padded(batch->tensors[i].data, &saver->columns[i], saver->rest, saver->rows,
                               saver->unroll);
}

static void advance_padded(usp_saver *saver, usp_batch *batch)
{
    const usp_rest *rest = saver->rest;
    int32_t *lengths = batch->segments.length;
    int64_t tokens = saver->kernels->advance(saver->rest, saver->facts.total_length, saver->rows,
                                             saver->divisor, &batch->segments, saver->vacant);
    for (size_t first = 0; first < saver->rows; first += 64)
        saver->vacant_count += (size_t)__builtin_popcountll(saver->vacant[first / 64]);

    /* The caller's own padding was copied like any step, but does not count. */
    for (size_t row = 0; saver->has_singles && row < saver->rows; row++) {
        int32_t padding = usp_run_of(rest[row].arrays)->padding;
        int32_t here = padding - rest[row].left;
        here = here < 0 ? 0 : here < lengths[row] ? here : lengths[row];
        lengths[row] -= here;
        tokens -= here;
        batch->facts.total_length[row] -= padding;
    }
    saver->tokens += tokens;
}

/* Packed rows. */

static int32_t at_most(uint32_t length, uint32_t room)
{
    return (int32_t)(length < room ? length : room);
}

static inline bool add_piece(usp_buffer *pieces, usp_piece **next, usp_piece **end, usp_piece piece)
{
    if (__builtin_expect(*next == *end, 0)) {
        pieces->size = (size_t)((uint8_t *)*next - pieces->data);
        if (!usp_buffer_grow(pieces, sizeof piece))
            return false;
        *next = (usp_piece *)(pieces->data + pieces->size);
        *end = (usp_piece *)pieces->data + pieces->capacity / sizeof piece;
    }
    *(*next)++ = piece;
    return true;
}

/* Works on copies of the plan's fields, which stay in registers while pieces are written. */
static usp_status plan_rows(const usp_saver *saver, usp_plan *plan)
{
    const uint32_t unroll = (uint32_t)saver->unroll;
    usp_piece *next = (usp_piece *)(plan->pieces.data + plan->pieces.size);
    usp_piece *end = (usp_piece *)plan->pieces.data + plan->pieces.capacity / sizeof *end;
    usp_run_cursor cursor = plan->cursor;
    uint32_t filled = plan->filled;
    size_t at = plan->row;
    usp_status st = USP_OK;
    for (const size_t rows = saver->rows; at < rows; at++, filled = 0) {
        const uint32_t start = (uint32_t)at * unroll;
        struct usp_planned_row *row = &plan->rows[at];
        if (!filled) {
            const usp_rest rest = saver->rest[at];
            int32_t length = at_most((uint32_t)rest.left, unroll);
            int32_t done = saver->facts.total_length[at] - rest.left;
            if (length && !add_piece(&plan->pieces, &next, &end,
                                     (usp_piece){ rest.arrays, rest.at, length, start, done })) {
                st = USP_ENOMEM;
                break;
            }
            row->first.run = row->last.run = NULL;
            row->last_steps = length;
            filled = (uint32_t)length;
        }
        while (filled < unroll) {
            if (!has_next(&cursor)) {
                st = input_is_over(saver) ? USP_OK : USP_ETIMEOUT;
                break;
            }
            const usp_span *span = &cursor.run->block.spans[cursor.index];
            int32_t length = at_most(span->length, unroll - filled);
            __builtin_prefetch(span + 64);
            if (!add_piece(
                    &plan->pieces, &next, &end,
                    (usp_piece){ cursor.run->arrays, span->start, length, start + filled, 0 })) {
                st = USP_ENOMEM;
                break;
            }
            if (!filled)
                row->first = cursor;
            row->last = cursor;
            row->last_steps = length;
            filled += (uint32_t)length;
            cursor.index++;
        }
        if (st != USP_OK)
            break;
        row->length = (int32_t)filled;
    }
    plan->pieces.size = (size_t)((uint8_t *)next - plan->pieces.data);
    plan->cursor = cursor;
    plan->filled = filled;
    plan->row = at;
    return st;
}

static usp_status prepare_packed(usp_saver *saver)
{
    usp_plan *plan = &saver->plan;
    usp_status st = usp_buffer_reserve(&plan->pieces, 0) ? plan_rows(saver, plan) : USP_ENOMEM;
    claim(saver, plan->cursor.run->first_index + (int64_t)plan->cursor.index);
    return st == USP_OK && !plan->pieces.size ? USP_END : st;
}

static void load_packed(usp_saver *saver)
{
    for (size_t row = 0; row < saver->rows; row++) {
        const struct usp_planned_row *planned = &saver->plan.rows[row];
        if (planned->first.run)
            usp_row_load(saver->rest, &saver->facts, row, usp_view_of(planned->first.run),
                         planned->first.index);
        else if (!planned->length)
            make_idle(saver, row);
    }
}

static void fill_packed(const usp_saver *saver, usp_batch *batch)
{
    const usp_piece *pieces = (const usp_piece *)saver->plan.pieces.data;
    size_t count = saver->plan.pieces.size / sizeof *pieces;
    for (size_t i = 0; i < saver->options.sequence_count; i++)
        saver->kernels->packed(batch->tensors[i].data, &saver->columns[i], pieces, count);
    saver->kernels->positions(batch->position.data, pieces, count);

    for (size_t row = 0; saver->closed && row < saver->rows; row++) {
        size_t length = (size_t)saver->plan.rows[row].length;
        size_t at = row * saver->unroll + length, steps = saver->unroll - length;
        for (size_t i = 0; i < saver->options.sequence_count; i++)
            usp_pad_steps((uint8_t *)batch->tensors[i].data + at * saver->columns[i].step_size,
                          &saver->columns[i], steps);
        memset((int32_t *)batch->position.data + at, -1, steps * sizeof(int32_t));
    }
}

static void advance_packed(usp_saver *saver, usp_batch *batch)
{
    usp_plan *plan = &saver->plan;
    const usp_row_facts facts = saver->facts;
    const struct usp_planned_row *planned = plan->rows;
    usp_rest *rest = saver->rest;
    int32_t *lengths = batch->segments.length;
    int64_t tokens = 0;
    for (size_t row = 0, rows = saver->rows; row < rows; row++, planned++) {
        if (planned->last.run)
            usp_row_load(rest, &facts, row, usp_view_of(planned->last.run), planned->last.index);
        rest[row].at += (uint32_t)planned->last_steps;
        rest[row].left -= planned->last_steps;
        tokens += lengths[row] = planned->length;
    }
    saver->tokens += tokens;
    saver->drained |= (size_t)tokens < saver->rows * saver->unroll;
    move_cursor(saver, plan->cursor);
    plan->pieces.size = plan->row = 0;
}

/* Both kinds. */

static void copy_row(usp_tensor *batch, size_t row, const void *from, size_t size)
{
    memcpy((uint8_t *)batch->data + row * size, from, size);
}

static void fill_context_and_states(const usp_saver *saver, usp_batch *batch)
{
    size_t states_at = saver->options.sequence_count + saver->options.context_count;
    for (size_t i = saver->options.sequence_count; i < usp_field_count(saver); i++) {
        size_t size = usp_tensor_bytes(&saver->fills[i]);
        for (size_t row = 0; row < saver->rows; row++) {
            const usp_rest *rest = &saver->rest[row];
            const void *from = saver->fills[i].data;
            if (i < states_at && rest->left)
                from = usp_run_of(rest->arrays)->tensors[i].data;
            else if (i >= states_at && rest->left < saver->facts.total_length[row])
                from = (const uint8_t *)saver->saved[i - states_at].data + row * size;
            copy_row(&batch->tensors[i], row, from, size);
        }
    }
}

static usp_status copy_own_keys(const usp_saver *saver, usp_batch *batch, usp_error *err)
{
    int64_t rows = (int64_t)saver->rows;
    usp_status st =
        batch->own_keys.data ? USP_OK : usp_tensor_new(USP_STRING, 1, &rows, &batch->own_keys, err);
    if (st != USP_OK)
        return st;
    for (size_t row = 0; row < saver->rows; row++) {
        const char *key = usp_run_of(saver->rest[row].arrays)->key;
        ((usp_string *)batch->own_keys.data)[row] = (usp_string){ key, key ? strlen(key) : 0 };
    }
    return usp_tensor_own_strings(&batch->own_keys, err);
}

static usp_status assemble(usp_saver *saver, usp_batch *batch, usp_error *err)
{
    const bool pack = saver->options.pack;
    const usp_run *run_before = saver->cursor.run;
    (pack ? load_packed : load_padded)(saver);
    (pack ? fill_packed : fill_padded)(saver, batch);
    memcpy(batch->facts.insertion_index, saver->facts.insertion_index,
           saver->rows * USP_ROW_FACTS_SIZE);
    fill_context_and_states(saver, batch);

    usp_status st = saver->has_singles ? copy_own_keys(saver, batch, err) : USP_OK;
    for (size_t i = 0; st == USP_OK && i < usp_field_count(saver); i++)
        if (batch->tensors[i].dtype == USP_STRING)
            st = usp_tensor_own_strings(&batch->tensors[i], err);
    if (st != USP_OK)
        return st;

    (pack ? advance_packed : advance_padded)(saver, batch);
    if (saver->cursor.run != run_before) {
        sweep(saver);
        saver->alike = rows_are_alike(saver);
    }
    return USP_OK;
}

void usp_saver_hand_out(usp_saver *saver, usp_batch *batch)
{
    for (size_t i = 0; i < saver->options.state_count; i++)
        saver->unsaved[i] = true;
    batch->step = saver->steps++;
    saver->references++;
}

usp_status usp_saver_make_batch(usp_saver *saver, usp_batch **out, usp_error *err)
{
    usp_batch *batch = NULL;
    usp_status st = usp_batch_get(saver, &batch, err);
    if (st == USP_OK)
        st = assemble(saver, batch, err);
    if (st == USP_OK)
        usp_saver_hand_out(saver, batch);
    else
        usp_batch_free(batch);
    *out = st == USP_OK ? batch : NULL;
    return st;
}

usp_status usp_saver_check_saved(const usp_saver *saver, usp_error *err)
{
    for (size_t i = 0; i < saver->options.state_count; i++)
        if (saver->unsaved[i])
            return usp_fail(err, USP_ESTATE, "state '%s' was not saved for the last batch",
                            saver->options.states[i].name);
    return USP_OK;
}

usp_status usp_saver_wait_for_input(usp_saver *saver, int64_t timeout_ms, usp_error *err)
{
    usp_deadline deadline = { .timeout_ms = timeout_ms };
    for (;;) {
        if (saver->cancelled)
            return usp_repeat(err, &saver->cause);
        usp_status st = usp_saver_check_saved(saver, err);
        if (st != USP_OK)
            return st;
        st = saver->options.pack ? prepare_packed(saver) : prepare_padded(saver);
        if (st == USP_OK)
            return st;
        if (st == USP_END)
            return usp_fail(err, USP_END, "end of input");
        if (st == USP_ENOMEM)
            return usp_no_memory(err);
        if (!usp_cond_wait(&saver->ready, &saver->lock, &deadline))
            return usp_fail(err, USP_ETIMEOUT, "saver: timed out waiting for sequences");
    }
}

usp_status usp_saver_next(usp_saver *saver, int64_t timeout_ms, usp_batch **out, usp_error *err)
{
    *out = NULL;
    pthread_mutex_lock(&saver->lock);
    usp_status st = usp_saver_wait_for_input(saver, timeout_ms, err);
    if (st == USP_OK)
        st = usp_saver_make_batch(saver, out, err);
    pthread_mutex_unlock(&saver->lock);
    return st;
}
