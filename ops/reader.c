/* The readers as ops. A reader cannot step back, so the records of a failed run wait in a
 * list that later reads empty first, and that the counter and the saved state take into account. */
#include <inttypes.h>
#include <stdlib.h>

#include "ops/input.h"
#include "src/core/sized.h"
#include "src/core/wire.h"

enum { READER, READ, READ_UP_TO, RECORDS, WORK_UNITS, RESET, SERIALIZE, RESTORE };
enum { KEYS, LINES };

static const usp_format state_format = { .magic = "USPREADO",
                                         .kind = "reader op's state",
                                         .version = 1 };

/* Consecutive records of one file. */
typedef struct records {
    struct records *next;
    uint64_t era;
    size_t first, count; /* those that are left */
    usp_tensor strings[2];
} records;

typedef struct reader_state {
    usp_reader *reader;
    usp_queue *_Atomic names;
    usp_tensor name; /* the latest; only the reader's callback touches it */

    pthread_mutex_t lock; /* guards the rest; never held while waiting */
    records *given_back;
    uint64_t era; /* a reset or a restore starts a new one, and abandons older records */
} reader_state;

static void records_free(records *list)
{
    for (records *next; list; list = next) {
        next = list->next;
        usp_tensor_free(&list->strings[KEYS]);
        usp_tensor_free(&list->strings[LINES]);
        free(list);
    }
}

static usp_string *strings_of(const records *r, int which)
{
    return (usp_string *)r->strings[which].data + r->first;
}

/* The strings are empty. Point them at their bytes, and then call records_own(). */
static usp_status records_new(size_t count, records **out, usp_error *err)
{
    records *r = calloc(1, sizeof *r);
    usp_status st = r ? USP_OK : usp_no_memory(err);
    for (int i = KEYS; st == USP_OK && i <= LINES; i++)
        st = usp_tensor_new(USP_STRING, 1, &(int64_t){ (int64_t)count }, &r->strings[i], err);
    if (st != USP_OK) {
        records_free(r);
        return st;
    }
    r->count = count;
    *out = r;
    return USP_OK;
}

static usp_status records_own(records *r, usp_error *err)
{
    usp_status st = usp_tensor_own_strings(&r->strings[KEYS], err);
    return st == USP_OK ? usp_tensor_own_strings(&r->strings[LINES], err) : st;
}

static usp_status records_of_lines(const usp_record_list *lines, records **out, usp_error *err)
{
    size_t width = usp_record_list_key(lines, lines->count - 1, NULL, 0) + 1; /* of the longest */
    char *keys = calloc(lines->count, width);
    usp_status st = keys ? records_new(lines->count, out, err) : usp_no_memory(err);
    for (size_t i = 0; st == USP_OK && i < lines->count; i++) {
        char *key = keys + i * width;
        strings_of(*out, KEYS)[i] = (usp_string){ key, usp_record_list_key(lines, i, key, width) };
        strings_of(*out, LINES)[i] = lines->values[i];
    }
    if (st == USP_OK)
        st = records_own(*out, err);
    free(keys);
    if (st == USP_OK)
        return USP_OK;
    char key[sizeof err->message];
    usp_record_list_key(lines, 0, key, sizeof key);
    return usp_fail(err, st, "%s: out of memory; %zu record(s) from here were lost", key,
                    lines->count);
}

static usp_status next_name(void *context, int64_t index, int64_t timeout_ms, const char **name,
                            usp_error *err)
{
    (void)index;
    reader_state *s = context;
    usp_tensor_free(&s->name);
    usp_status st = usp_queue_dequeue(s->names, timeout_ms, &s->name, err);
    if (st != USP_OK)
        return st;
    const usp_string *text = s->name.data;
    if (strlen(text->data) != text->size)
        return usp_fail(err, USP_EINVAL, "%s: the file name has a NUL after this", text->data);
    *name = text->data;
    return USP_OK;
}

static void reader_close(void *state)
{
    reader_state *s = state;
    usp_reader_free(s->reader);
    usp_tensor_free(&s->name);
    records_free(s->given_back);
    pthread_mutex_destroy(&s->lock);
    free(s);
}

static usp_status reader_open(const usp_node *node, void **state, usp_error *err)
{
    reader_state *s = calloc(1, sizeof *s);
    if (!s)
        return usp_no_memory(err);
    pthread_mutex_init(&s->lock, NULL);
    usp_status st = usp_reader_new(next_name, s, node->attrs, &s->reader, err);
    if (st == USP_OK)
        *state = s;
    else
        reader_close(s);
    return st;
}

static void reader_cancel(void *state, const usp_error *cause)
{
    (void)cause;
    usp_reader_cancel(((reader_state *)state)->reader);
}

static void reader_free(void *attrs)
{
    free((void *)((usp_reader_options *)attrs)->encoding);
}

/* Leaves *out NULL if there are none. Hold the lock. */
static usp_status take_given_back(reader_state *s, size_t most, records **out, usp_error *err)
{
    records *head = s->given_back;
    if (!head || head->count <= most) {
        *out = head;
        if (head) {
            s->given_back = head->next;
            head->next = NULL;
        }
        return USP_OK;
    }
    usp_status st = records_new(most, out, err);
    if (st != USP_OK)
        return st;
    for (int i = KEYS; i <= LINES; i++)
        memcpy(strings_of(*out, i), strings_of(head, i), most * sizeof(usp_string));
    (*out)->era = s->era;
    st = records_own(*out, err);
    if (st == USP_OK) {
        head->first += most;
        head->count -= most;
    }
    return st;
}

/* After a failure, *out may still need freeing. */
static usp_status take_records(usp_call *call, size_t most, records **out, usp_error *err)
{
    reader_state *s = call->state;
    pthread_mutex_lock(&s->lock);
    usp_status st = take_given_back(s, most, out, err);
    pthread_mutex_unlock(&s->lock);
    if (st != USP_OK || *out)
        return st;

    usp_record_list lines = { 0 };
    s->names = call->outer_state;
    st = usp_reader_read_up_to(s->reader, most, usp_deadline_left(&call->run->deadline), &lines,
                               err);
    if (st == USP_OK)
        st = records_of_lines(&lines, out, err);
    usp_record_list_free(&lines);

    pthread_mutex_lock(&s->lock);
    if (st == USP_OK)
        (*out)->era = s->era;
    else if ((st == USP_END || st == USP_ETIMEOUT) && s->given_back) /* while this one waited */
        st = take_given_back(s, most, out, err);
    pthread_mutex_unlock(&s->lock);
    return st;
}

static usp_status read_shape(const usp_call *call, usp_error *err)
{
    (void)err;
    usp_tensor type = { .dtype = USP_STRING };
    if (call->node->op == &usp_reader_ops[READ_UP_TO])
        type.shape[type.rank++] = USP_ANY;
    call->out[KEYS] = call->out[LINES] = type;
    return USP_OK;
}

static usp_status read_run(usp_call *call, usp_error *err)
{
    records *r = NULL;
    usp_status st = take_records(call, *(const size_t *)call->attrs, &r, err);
    if (st != USP_OK) {
        records_free(r);
        return usp_wait_outcome(call, st, err);
    }
    for (int i = KEYS; i <= LINES; i++) {
        call->out[i].data = strings_of(r, i);
        if (call->out[i].rank)
            call->out[i].shape[0] = (int64_t)r->count;
    }
    call->held = r;
    call->run->borrowed = true;
    return USP_OK;
}

static void read_release(usp_call *call, bool run_succeeded)
{
    reader_state *s = call->state;
    records *r = call->held;
    pthread_mutex_lock(&s->lock);
    if (!run_succeeded && r->era == s->era) {
        r->next = s->given_back;
        s->given_back = r;
        r = NULL;
    }
    pthread_mutex_unlock(&s->lock);
    records_free(r);
}

static usp_status records_run(usp_call *call, usp_error *err)
{
    (void)err;
    reader_state *s = call->state;
    pthread_mutex_lock(&s->lock);
    int64_t count = usp_reader_num_records_produced(s->reader);
    for (const records *r = s->given_back; r; r = r->next)
        count -= (int64_t)r->count;
    pthread_mutex_unlock(&s->lock);
    *(int64_t *)call->out->data = count < 0 ? 0 : count; /* a reset may be under way */
    return USP_OK;
}

static usp_status work_units_run(usp_call *call, usp_error *err)
{
    (void)err;
    const reader_state *s = call->state;
    *(int64_t *)call->out->data = usp_reader_num_work_units_completed(s->reader);
    return USP_OK;
}

static void start_era(reader_state *s, records *given_back)
{
    pthread_mutex_lock(&s->lock);
    records *old = s->given_back;
    s->given_back = given_back;
    s->era++;
    for (records *r = given_back; r; r = r->next)
        r->era = s->era;
    pthread_mutex_unlock(&s->lock);
    records_free(old);
}

static usp_status reset_run(usp_call *call, usp_error *err)
{
    (void)err;
    reader_state *s = call->state;
    usp_reader_reset(s->reader);
    start_era(s, NULL);
    return USP_OK;
}

/* The reader's own state, and then each list entry: a count, and so many keys and lines. */
static usp_status write_state(reader_state *s, usp_bytes *out, usp_error *err)
{
    usp_bytes inner;
    usp_status st = usp_reader_serialize_state(s->reader, &inner, err);
    if (st != USP_OK)
        return st;
    usp_writer body = { 0 };
    usp_put_blob(&body, inner.data, inner.size);
    usp_bytes_free(&inner);

    pthread_mutex_lock(&s->lock);
    for (const records *r = s->given_back; r; r = r->next) {
        usp_put_u64(&body, r->count);
        for (int i = KEYS; i <= LINES; i++)
            for (size_t k = 0; k < r->count; k++)
                usp_put_blob(&body, strings_of(r, i)[k].data, strings_of(r, i)[k].size);
    }
    pthread_mutex_unlock(&s->lock);
    return usp_seal(&state_format, &body, out, err);
}

typedef struct serialized {
    usp_bytes bytes;
    usp_string text;
} serialized;

static usp_status serialize_run(usp_call *call, usp_error *err)
{
    serialized *held = calloc(1, sizeof *held);
    usp_status st = held ? write_state(call->state, &held->bytes, err) : usp_no_memory(err);
    if (st != USP_OK) {
        free(held);
        return st;
    }
    held->text = (usp_string){ held->bytes.data, held->bytes.size };
    call->out->data = &held->text;
    call->held = held;
    return USP_OK;
}

static void serialize_release(usp_call *call, bool run_succeeded)
{
    (void)run_succeeded;
    usp_bytes_free(&((serialized *)call->held)->bytes);
    free(call->held);
}

static usp_status restore_shape(const usp_call *call, usp_error *err)
{
    if (call->in[0]->dtype != USP_STRING || call->in[0]->rank != 0)
        return usp_wrong_type("string[]", call->in[0], err);
    return USP_OK;
}

static usp_status parse_given_back(usp_parser *in, records **list, usp_error *err)
{
    while (in->left && !in->failed) {
        size_t count = usp_get_at_most(in, in->left / (2 * sizeof(uint64_t)));
        in->failed |= !count;
        usp_status st = records_new(count, list, err);
        if (st != USP_OK)
            return st;
        for (int i = KEYS; i <= LINES; i++)
            for (usp_string *at = strings_of(*list, i), *end = at + count; at < end; at++)
                at->data = (const char *)usp_get_blob(in, &at->size);
        st = in->failed ? USP_OK : records_own(*list, err);
        if (st != USP_OK)
            return st;
        list = &(*list)->next;
    }
    return in->failed ? usp_fail(err, USP_EDATA, "damaged state: its fields make no sense")
                      : USP_OK;
}

static usp_status restore_run(usp_call *call, usp_error *err)
{
    reader_state *s = call->state;
    const usp_string *state = call->in[0]->data;
    usp_buffer body = { 0 };
    records *given_back = NULL;
    uint32_t version;
    usp_status st =
        usp_unseal(&state_format, "state", state->data, state->size, &body, &version, err);
    if (st == USP_OK) {
        usp_parser in = { .at = body.data, .left = body.size };
        size_t size = 0;
        const uint8_t *inner = usp_get_blob(&in, &size);
        st = parse_given_back(&in, &given_back, err);
        if (st == USP_OK)
            st = usp_reader_restore_state(s->reader, inner, size, err);
    }
    if (st == USP_OK)
        start_era(s, given_back);
    else
        records_free(given_back);
    usp_buffer_clear(&body);
    return st;
}

#define READS                                                                                      \
    .flags = USP_OP_NO_GRAD | USP_OP_WAITS | USP_OP_BORROWS, .shape = read_shape, .run = read_run, \
    .release = read_release

const usp_op usp_reader_ops[] = {
    [READER] = { .name = "file_reader",
                 .flags = USP_OP_NO_GRAD,
                 .open = reader_open,
                 .cancel = reader_cancel,
                 .close = reader_close,
                 .free_attrs = reader_free },
    [READ] = { .name = "read_one", READS },
    [READ_UP_TO] = { .name = "read_up_to", READS },
    [RECORDS] = { .name = "num_records_produced", .flags = USP_OP_NO_GRAD, .run = records_run },
    [WORK_UNITS] = { .name = "num_work_units_completed",
                     .flags = USP_OP_NO_GRAD,
                     .run = work_units_run },
    [RESET] = { .name = "reset_reader", .flags = USP_OP_NO_GRAD, .run = reset_run },
    [SERIALIZE] = { .name = "serialize_state",
                    .flags = USP_OP_NO_GRAD | USP_OP_BORROWS,
                    .run = serialize_run,
                    .release = serialize_release },
    [RESTORE] = { .name = "restore_state",
                  .flags = USP_OP_NO_GRAD | USP_OP_STORES,
                  .shape = restore_shape,
                  .run = restore_run },
    { 0 },
};

static usp_status check_reader(const usp_node *names, const usp_reader_options *options,
                               usp_error *err)
{
    const usp_queue_options *queue = usp_options_of_queue(names);
    const usp_component *c = queue->components;
    if (queue->component_count != 1 || c->dtype != USP_STRING || c->rank != 0)
        return usp_fail(err, USP_EINVAL, "an item of '%s' must be one string[], but is %s%s",
                        names->name, usp_shape_text(c->dtype, c->rank, c->shape).text,
                        queue->component_count > 1 ? " and more" : "");
    usp_reader *trial = NULL;
    usp_status st = usp_reader_open(NULL, 0, options, &trial, err);
    usp_reader_free(trial);
    return st;
}

usp_value *usp_file_reader(usp_value *names, const usp_reader_options *options)
{
    usp_reader_options attrs = { 0 };
    usp_node_spec spec = { .op = &usp_reader_ops[READER] };
    const usp_node *queue = usp_handle_owner(names, usp_queue_op(), &spec);
    if (!queue)
        return NULL;
    usp_error err;
    if (USP_TAKE_SIZED(usp_reader_options, hop_bytes, options, &attrs, &err) != USP_OK ||
        check_reader(queue, &attrs, &err) != USP_OK)
        return usp_graph_fail(queue->graph, spec.op->name, &err);
    char *encoding = attrs.encoding ? strdup(attrs.encoding) : NULL;
    if (!encoding && attrs.encoding)
        return usp_graph_no_memory(queue->graph, spec.op->name);
    attrs.encoding = encoding;
    spec.attrs = &attrs;
    spec.attrs_size = sizeof attrs;
    return usp_handle_apply(names, usp_queue_op(), &spec);
}

static usp_value *reader_node(int row, usp_value *reader, usp_node_spec spec)
{
    spec.op = &usp_reader_ops[row];
    return usp_handle_apply(reader, &usp_reader_ops[READER], &spec);
}

static usp_value *read_node(int row, usp_value *reader, size_t most)
{
    return reader_node(
        row, reader,
        (usp_node_spec){ .output_count = 2, .attrs = &most, .attrs_size = sizeof most });
}

usp_value *usp_read(usp_value *reader)
{
    return read_node(READ, reader, 1);
}

usp_value *usp_read_up_to(usp_value *reader, int64_t most)
{
    if (reader && most < 1)
        return usp_graph_refuse(reader->node->graph, "read_up_to",
                                "must ask for at least one record, not %" PRId64, most);
    return read_node(READ_UP_TO, reader, (size_t)most);
}

usp_value *usp_num_records_produced(usp_value *reader)
{
    return reader_node(RECORDS, reader, (usp_node_spec){ .type = { .dtype = USP_INT64 } });
}

usp_value *usp_num_work_units_completed(usp_value *reader)
{
    return reader_node(WORK_UNITS, reader, (usp_node_spec){ .type = { .dtype = USP_INT64 } });
}

usp_value *usp_reset_reader(usp_value *reader)
{
    return reader_node(RESET, reader, (usp_node_spec){ 0 });
}

usp_value *usp_serialize_state(usp_value *reader)
{
    return reader_node(SERIALIZE, reader, (usp_node_spec){ .type = { .dtype = USP_STRING } });
}

usp_value *usp_restore_state(usp_value *reader, usp_value *state)
{
    return reader_node(RESTORE, reader, (usp_node_spec){ .inputs = USP_LIST(state) });
}
