# What all families share.
check_PROGRAMS += tests/probability/test_values
tests_probability_test_values_LDADD = $(GRAPH_TEST_LIBS)
EXTRA_DIST += tests/probability/discrete.json
tests_graph_test_gradients_SOURCES += tests/graph/gradient_cases_discrete.c

# Special functions and tails.

# Samplers.
tests_graph_test_gradients_SOURCES += tests/graph/gradient_cases_draws.c
EXTRA_DIST += tests/probability/record_ziggurat.py

# Families of scalars.

# Families of vectors and matrices.

# Divergences and stochastic tensors.

# Examples.

