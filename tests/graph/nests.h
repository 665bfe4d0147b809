/* A test of test_control. */
#ifndef USP_TESTS_GRAPH_NESTS_H
#define USP_TESTS_GRAPH_NESTS_H

void random_nests_match_their_unrolled_formula(void **state);

#endif
