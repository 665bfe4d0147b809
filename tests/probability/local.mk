# What all families share.
check_PROGRAMS += tests/probability/test_values
tests_probability_test_values_LDADD = $(GRAPH_TEST_LIBS)
EXTRA_DIST += tests/probability/discrete.json
check_PROGRAMS += tests/probability/test_distributions
tests_probability_test_distributions_LDADD = $(GRAPH_TEST_LIBS)
tests_graph_test_gradients_SOURCES += tests/graph/gradient_cases_discrete.c

# Special functions and tails.
check_PROGRAMS += tests/probability/test_tails
tests_probability_test_tails_LDADD = $(GRAPH_TEST_LIBS)
tests_graph_test_gradients_SOURCES += tests/graph/gradient_cases_special.c
EXTRA_DIST += tests/probability/record_tails.py tests/probability/tails.json

# Samplers.
check_PROGRAMS += tests/probability/test_draws tests/probability/test_draw_fit
check_PROGRAMS += tests/probability/test_variates
tests_probability_test_draws_LDADD = $(GRAPH_TEST_LIBS)
tests_probability_test_draw_fit_LDADD = $(GRAPH_TEST_LIBS)
tests_probability_test_variates_LDADD = $(GRAPH_TEST_LIBS)
tests_graph_test_gradients_SOURCES += tests/graph/gradient_cases_draws.c
EXTRA_DIST += tests/probability/record_ziggurat.py

# Families of scalars.
check_PROGRAMS += tests/probability/test_scalars
tests_probability_test_scalars_LDADD = $(GRAPH_TEST_LIBS)
tests_graph_test_gradients_SOURCES += tests/graph/gradient_cases_scalars.c
EXTRA_DIST += tests/probability/scalars.json

# Families of vectors and matrices.
check_PROGRAMS += tests/probability/test_vectors
tests_probability_test_vectors_LDADD = $(GRAPH_TEST_LIBS)
EXTRA_DIST += tests/probability/vectors.json

# Divergences and stochastic tensors.
check_PROGRAMS += tests/probability/test_kl tests/probability/test_stochastic
tests_probability_test_kl_LDADD = $(GRAPH_TEST_LIBS)
tests_probability_test_stochastic_LDADD = $(GRAPH_TEST_LIBS)
tests_probability_test_stochastic_LDFLAGS = $(failing_link)
tests_graph_test_gradients_SOURCES += tests/graph/gradient_cases_kl.c
EXTRA_DIST += tests/probability/kl.json

