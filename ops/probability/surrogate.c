/* The surrogate loss. Node ids are an order of execution, so one sweep from the youngest node finds
 * all that a loss depends on, and a word for each node serves 64 losses at once. */
#include <stdlib.h>

#include "ops/probability/stochastic.h"
#include "src/graph/region.h"

static const char what[] = "surrogate_loss";

typedef struct job {
    usp_graph *graph;
    usp_list losses;
    size_t words;                   /* in a set of losses */
    const usp_stochastic **tensors; /* that have a loss, newest first */
    size_t count;
    uint64_t *sets; /* for each tensor, the losses that depend on it */
} job;

static bool check_losses(usp_graph *graph, usp_list losses)
{
    if (usp_region_current(graph))
        return usp_graph_refuse(graph, what,
                                "cannot stand in a loop or a branch; build it outside");
    for (size_t i = 0; i < losses.count; i++) {
        const usp_value *loss = losses.items[i];
        if (!loss)
            return usp_graph_refuse(graph, what, "loss %zu is NULL", i);
        if (!usp_is_float(loss->type.dtype) || loss->type.rank < 1)
            return usp_graph_refuse(graph, what, "takes floats of rank 1 or more, but '%s' is %s",
                                    loss->node->name, usp_tensor_text(&loss->type).text);
    }
    return true;
}

/* Marks, in one word of each set, the losses from 64 * word on. */
static void sweep(const job *j, size_t word, uint64_t *reached, size_t node_count)
{
    memset(reached, 0, node_count * sizeof *reached);
    for (size_t i = 64 * word; i < j->losses.count && i / 64 == word; i++)
        reached[j->losses.items[i]->node->id] |= UINT64_C(1) << i % 64;
    for (size_t id = node_count; id-- > 0;) {
        const usp_node *node = j->graph->nodes[id];
        for (size_t i = 0; reached[id] && i < node->input_count; i++)
            reached[node->inputs[i]->node->id] |= reached[id];
    }
    for (size_t i = 0; i < j->count; i++)
        j->sets[i * j->words + word] = reached[j->tensors[i]->value->node->id];
}

/* Hold the graph's lock. */
static bool find_dependencies(job *j)
{
    const usp_stochastic *t = usp_stochastic_before(j->graph, NULL);
    if (!t)
        return true;
    uint64_t *reached = calloc(j->graph->node_count, sizeof *reached);
    j->tensors = calloc(t->number + 1, sizeof(usp_stochastic *));
    j->sets = calloc(t->number + 1, j->words * sizeof *j->sets);
    bool ok = reached && j->tensors && j->sets;
    for (; ok && t; t = usp_stochastic_before(j->graph, t))
        if (t->has_loss)
            j->tensors[j->count++] = t;
    for (size_t word = 0; j->count && word < j->words; word++)
        sweep(j, word, reached, j->graph->node_count);
    free(reached);
    return ok;
}

/* The last sum of losses that was built. */
typedef struct partial {
    const uint64_t *set;
    usp_value *sum;
} partial;

/* In a recurrent model each step's set holds that of the next, so its sum is built on that one's,
 * and the work of a run stays linear in the steps. Returns false if the set is empty. */
static bool sum_set(const job *j, const uint64_t *set, partial *last, usp_value **terms)
{
    bool extends = last->set != NULL;
    for (size_t word = 0; extends && word < j->words; word++)
        extends = !(last->set[word] & ~set[word]);
    size_t count = 0;
    if (extends)
        terms[count++] = last->sum;
    for (size_t word = 0; word < j->words; word++)
        for (uint64_t rest = set[word] & ~(extends ? last->set[word] : 0); rest; rest &= rest - 1)
            terms[count++] = j->losses.items[64 * word + (size_t)__builtin_ctzll(rest)];
    if (count)
        *last = (partial){ set, count == 1 ? terms[0] : usp_add_n((usp_list){ terms, count }) };
    return count > 0;
}

/* To broadcast the losses to a larger term would count them many times. */
static usp_value *shaped_as_loss(const usp_stochastic *t, usp_value *term, const usp_tensor *loss)
{
    for (int i = 0; term && term->type.rank == loss->rank && i < loss->rank; i++)
        if (loss->shape[i] == 1 && term->type.shape[i] != 1)
            term = usp_expand_dims(usp_reduce_sum(term, i), i);
    if (term && !usp_types_fit(&term->type, loss))
        return usp_graph_refuse(t->distribution->graph, what,
                                "the loss of '%s' is %s, but the losses are %s; give them an axis "
                                "of size 1 for each of its own that they lack",
                                t->options.name, usp_tensor_text(&term->type).text,
                                usp_tensor_text(loss).text);
    return term;
}

static usp_value *add_terms(const job *j, usp_value *total)
{
    usp_value **terms = calloc(j->count + 1 + j->losses.count + 1, sizeof(usp_value *));
    if (!terms)
        return usp_graph_no_memory(j->graph, what);
    size_t count = 0;
    partial last = { 0 };
    terms[count++] = total;
    for (size_t i = 0; terms[count - 1] && i < j->count; i++)
        if (sum_set(j, j->sets + i * j->words, &last, terms + j->count + 1))
            terms[count++] = shaped_as_loss(
                j->tensors[i], usp_stochastic_loss(j->tensors[i], last.sum), &total->type);
    usp_value *sum = usp_add_n((usp_list){ terms, count });
    free(terms);
    return sum;
}

usp_value *usp_surrogate_loss(usp_list losses)
{
    job j = { .losses = losses, .words = (losses.count + 63) / 64 };
    for (size_t i = 0; !j.graph && losses.items && i < losses.count; i++)
        j.graph = losses.items[i] ? losses.items[i]->node->graph : NULL;
    usp_value *total = j.graph && check_losses(j.graph, losses) ? usp_add_n(losses) : NULL;
    if (!total)
        return NULL;

    pthread_mutex_lock(&j.graph->lock);
    bool found = find_dependencies(&j);
    pthread_mutex_unlock(&j.graph->lock);
    total = found ? add_terms(&j, total) : usp_graph_no_memory(j.graph, what);
    free(j.tensors);
    free(j.sets);
    return total;
}
