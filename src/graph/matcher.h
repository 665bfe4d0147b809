/* A matcher made ready to try on many ops of one graph, by one thread. */
#ifndef USP_GRAPH_MATCHER_H
#define USP_GRAPH_MATCHER_H

#include <unspool/editor.h>

#include "src/graph/node.h"

typedef struct usp_search usp_search;

/* The matcher must outlive the search. Only nodes that exist by now may be tried. */
usp_status usp_search_new(const usp_matcher *matcher, usp_graph *graph, usp_search **out,
                          usp_error *err);
void usp_search_free(usp_search *search);

/* After a failure nothing fits, and usp_search_check() gives the error. */
bool usp_search_fits(usp_search *search, const usp_node *node);
usp_status usp_search_check(const usp_search *search, usp_error *err);

#endif
