/* Each part of a pattern is tried on one op at most, so a match costs no more than the pattern's
 * size, and recurses no deeper than the pattern does. */
#include "src/graph/matcher.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <stdlib.h>

#include "src/core/buffer.h"
#include "src/core/error.h"

/* A part's nested ones follow it: those of the inputs, the control inputs and then the outputs. */
typedef struct part {
    const usp_matcher *matcher;
    pcre2_code *name;
} part;

struct usp_search {
    usp_buffer parts;
    pcre2_match_data *match;
    bool wants_readers;
    size_t *first_value;  /* by node id */
    size_t *first_reader; /* by value, and one more */
    const usp_node **readers;
    usp_error error;
};

static size_t part_count(const usp_search *search)
{
    return search->parts.size / sizeof(part);
}

static part *part_at(const usp_search *search, size_t index)
{
    return (part *)search->parts.data + index;
}

static size_t list_count(const usp_matcher *matcher)
{
    return 2 + (matcher->outputs ? matcher->output_count : 0);
}

static usp_matchers list_at(const usp_matcher *matcher, size_t i)
{
    return i == 0 ? matcher->inputs : i == 1 ? matcher->control_inputs : matcher->outputs[i - 2];
}

static usp_status expression_failed(const char *expression, int code, usp_error *err)
{
    if (code == PCRE2_ERROR_HEAP_FAILED || code == PCRE2_ERROR_NOMEMORY)
        return usp_no_memory(err);
    PCRE2_UCHAR text[160];
    pcre2_get_error_message(code, text, sizeof text);
    return usp_fail(err, USP_EINVAL, "matcher: %s: '%s'", (const char *)text, expression);
}

static usp_status compile(usp_search *search, const char *expression, pcre2_code **out,
                          usp_error *err)
{
    if (!search->match)
        search->match = pcre2_match_data_create(1, NULL);
    if (!search->match)
        return usp_no_memory(err);
    int code = 0;
    size_t offset = 0;
    *out = pcre2_compile((PCRE2_SPTR)expression, PCRE2_ZERO_TERMINATED,
                         PCRE2_UTF | PCRE2_MATCH_INVALID_UTF, &code, &offset, NULL);
    return *out ? USP_OK : expression_failed(expression, code, err);
}

static usp_status prepare(usp_search *search, const usp_matcher *matcher, int depth, usp_error *err)
{
    size_t own = part_count(search);
    if (depth > USP_MAX_MATCHER_DEPTH || own == USP_MAX_MATCHERS)
        return usp_fail(err, USP_EINVAL, "matcher: a pattern may have %d parts, nested %d deep",
                        USP_MAX_MATCHERS, USP_MAX_MATCHER_DEPTH);
    if (!usp_buffer_append(&search->parts, &(part){ .matcher = matcher }, sizeof(part)))
        return usp_no_memory(err);
    search->wants_readers |= matcher->outputs != NULL;
    usp_status st =
        matcher->name ? compile(search, matcher->name, &part_at(search, own)->name, err) : USP_OK;
    for (size_t i = 0; st == USP_OK && i < list_count(matcher); i++) {
        usp_matchers list = list_at(matcher, i);
        for (size_t j = 0; st == USP_OK && list.items && j < list.count; j++)
            st = prepare(search, &list.items[j], depth + 1, err);
    }
    return st;
}

static size_t *first_reader_of(const usp_search *search, const usp_value *value)
{
    return &search->first_reader[search->first_value[value->node->id] + value->index];
}

/* A counting sort of the edges by the value that they read. Hold the graph's lock. */
static usp_status list_readers(usp_search *search, const usp_graph *graph, usp_error *err)
{
    size_t values = 0, edges = 0;
    search->first_value = calloc(graph->node_count + 1, sizeof *search->first_value);
    if (!search->first_value)
        return usp_no_memory(err);
    for (size_t id = 0; id < graph->node_count; id++) {
        search->first_value[id] = values;
        values += graph->nodes[id]->output_count;
        edges += graph->nodes[id]->input_count;
    }
    search->first_reader = calloc(values + 1, sizeof *search->first_reader);
    search->readers = calloc(edges + 1, sizeof(usp_node *));
    if (!search->first_reader || !search->readers)
        return usp_no_memory(err);

    for (size_t id = 0; id < graph->node_count; id++)
        for (size_t i = 0; i < graph->nodes[id]->input_count; i++)
            ++*first_reader_of(search, graph->nodes[id]->inputs[i]);
    for (size_t v = 0; v < values; v++)
        search->first_reader[v + 1] += search->first_reader[v];
    for (size_t id = graph->node_count; id-- > 0;)
        for (size_t i = 0; i < graph->nodes[id]->input_count; i++)
            search->readers[--*first_reader_of(search, graph->nodes[id]->inputs[i])] =
                graph->nodes[id];
    return USP_OK;
}

usp_status usp_search_new(const usp_matcher *matcher, usp_graph *graph, usp_search **out,
                          usp_error *err)
{
    *out = NULL;
    if (!matcher)
        return usp_fail(err, USP_EINVAL, "no matcher given");
    usp_search *search = calloc(1, sizeof *search);
    if (!search)
        return usp_no_memory(err);
    usp_status st = prepare(search, matcher, 1, err);
    if (st == USP_OK && search->wants_readers) {
        pthread_mutex_lock(&graph->lock);
        st = list_readers(search, graph, err);
        pthread_mutex_unlock(&graph->lock);
    }
    if (st == USP_OK)
        *out = search;
    else
        usp_search_free(search);
    return st;
}

void usp_search_free(usp_search *search)
{
    if (!search)
        return;
    for (size_t i = 0; i < part_count(search); i++)
        pcre2_code_free(part_at(search, i)->name);
    usp_buffer_clear(&search->parts);
    pcre2_match_data_free(search->match);
    free(search->first_value);
    free(search->first_reader);
    free(search->readers);
    free(search);
}

static bool name_fits(usp_search *search, const part *p, const char *name)
{
    int code =
        pcre2_match(p->name, (PCRE2_SPTR)name, PCRE2_ZERO_TERMINATED, 0, 0, search->match, NULL);
    if (code < 0 && code != PCRE2_ERROR_NOMATCH)
        expression_failed(p->matcher->name, code, &search->error);
    return code >= 0;
}

/* The number of ops that a matcher's list `i` speaks of, and the one at `j`. */
static size_t neighbour_count(const usp_search *search, const usp_node *node, size_t i)
{
    if (i < 2)
        return i ? node->control_count : node->input_count;
    const size_t *first = first_reader_of(search, &node->outputs[i - 2]);
    return first[1] - first[0];
}

static const usp_node *neighbour(const usp_search *search, const usp_node *node, size_t i, size_t j)
{
    if (i < 2)
        return node->inputs[(i ? node->input_count : 0) + j]->node;
    return search->readers[*first_reader_of(search, &node->outputs[i - 2]) + j];
}

/* Tries the part at `next`. If that fits, it leaves `next` after the part's nested ones. */
static bool fits(usp_search *search, size_t *next, const usp_node *node)
{
    const part *p = part_at(search, (*next)++);
    const usp_matcher *m = p->matcher;
    if ((m->op && m->op->node != node) || (m->type && strcmp(m->type, node->op->name) != 0) ||
        (m->outputs && m->output_count != node->output_count) ||
        (p->name && !name_fits(search, p, node->name)) ||
        (m->test && !m->test(m->context, usp_output(node, 0))))
        return false;
    for (size_t i = 0; i < list_count(m); i++) {
        usp_matchers list = list_at(m, i);
        if (list.items && list.count != neighbour_count(search, node, i))
            return false;
        for (size_t j = 0; list.items && j < list.count; j++)
            if (!fits(search, next, neighbour(search, node, i, j)))
                return false;
    }
    return true;
}

bool usp_search_fits(usp_search *search, const usp_node *node)
{
    size_t next = 0;
    return search->error.status == USP_OK && fits(search, &next, node);
}

usp_status usp_search_check(const usp_search *search, usp_error *err)
{
    return search->error.status == USP_OK ? USP_OK : usp_repeat(err, &search->error);
}

usp_status usp_matches(const usp_matcher *matcher, usp_value *op, bool *out, usp_error *err)
{
    *out = false;
    if (!op)
        return usp_fail(err, USP_EINVAL, "matcher: the op is NULL");
    usp_search *search = NULL;
    usp_status st = usp_search_new(matcher, op->node->graph, &search, err);
    if (st != USP_OK)
        return st;
    *out = usp_search_fits(search, op->node);
    st = usp_search_check(search, err);
    usp_search_free(search);
    return st;
}
