check_LTLIBRARIES += libgraphfixture.la
libgraphfixture_la_SOURCES = tests/graph/fixture.c tests/graph/fixture.h \
	tests/graph/recorded.c tests/graph/recorded.h
GRAPH_TEST_LIBS = libgraphfixture.la libgraph.la $(LDADD) $(BLAS_LIBS)

check_PROGRAMS += tests/graph/test_build
tests_graph_test_build_LDADD = $(GRAPH_TEST_LIBS)

check_PROGRAMS += tests/graph/test_ops
tests_graph_test_ops_LDADD = $(GRAPH_TEST_LIBS)

check_PROGRAMS += tests/graph/test_recorded_ops
tests_graph_test_recorded_ops_LDADD = $(GRAPH_TEST_LIBS)
EXTRA_DIST += tests/graph/ops.json

check_PROGRAMS += tests/graph/test_op_limits
tests_graph_test_op_limits_LDADD = $(GRAPH_TEST_LIBS)

check_PROGRAMS += tests/graph/test_handles
tests_graph_test_handles_LDADD = $(GRAPH_TEST_LIBS)

check_PROGRAMS += tests/graph/test_gradients
tests_graph_test_gradients_SOURCES = tests/graph/test_gradients.c \
	tests/graph/gradient_cases.c tests/graph/gradient_cases.h
tests_graph_test_gradients_LDADD = $(GRAPH_TEST_LIBS)

check_PROGRAMS += tests/graph/test_control
tests_graph_test_control_SOURCES = tests/graph/test_control.c \
	tests/graph/nests.c tests/graph/nests.h
tests_graph_test_control_LDADD = $(GRAPH_TEST_LIBS)
tests_graph_test_control_LDFLAGS = $(failing_link)
tests_graph_test_gradients_SOURCES += tests/graph/gradient_cases_control.c
EXTRA_DIST += tests/graph/control.json

check_PROGRAMS += tests/graph/test_optimizers
tests_graph_test_optimizers_LDADD = $(GRAPH_TEST_LIBS)
EXTRA_DIST += tests/graph/optimizers.json

check_PROGRAMS += tests/graph/test_session
tests_graph_test_session_LDADD = $(GRAPH_TEST_LIBS)

check_PROGRAMS += tests/graph/test_memory
tests_graph_test_memory_LDADD = $(GRAPH_TEST_LIBS)
tests_graph_test_memory_LDFLAGS = -Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc

check_PROGRAMS += tests/graph/test_editor
tests_graph_test_editor_LDADD = $(GRAPH_TEST_LIBS)
EXTRA_DIST += tests/graph/editor.json

check_PROGRAMS += tests/graph/test_optimise
tests_graph_test_optimise_SOURCES = tests/graph/test_optimise.c \
	tests/graph/random_graph.c tests/graph/random_graph.h
tests_graph_test_optimise_LDADD = $(GRAPH_TEST_LIBS)

check_PROGRAMS += tests/graph/test_pool
tests_graph_test_pool_LDADD = $(GRAPH_TEST_LIBS)
tests_graph_test_pool_LDFLAGS = -Wl,--wrap=usp_now_ns,--wrap=usp_cpu_count

check_PROGRAMS += tests/graph/test_products
tests_graph_test_products_LDADD = $(GRAPH_TEST_LIBS)

check_PROGRAMS += tests/graph/test_linalg
tests_graph_test_linalg_LDADD = $(GRAPH_TEST_LIBS)
tests_graph_test_gradients_SOURCES += tests/graph/gradient_cases_vectors.c

check_PROGRAMS += tests/graph/test_nn
tests_graph_test_nn_LDADD = $(GRAPH_TEST_LIBS)
EXTRA_DIST += tests/graph/torch_values.json

check_PROGRAMS += tests/graph/test_stream
tests_graph_test_stream_LDADD = $(GRAPH_TEST_LIBS)

check_PROGRAMS += tests/graph/test_cells
tests_graph_test_cells_LDADD = $(GRAPH_TEST_LIBS)

check_PROGRAMS += tests/graph/test_example
EXTRA_tests_graph_test_example_DEPENDENCIES = examples/stateful_rnn$(EXEEXT)
EXTRA_tests_graph_test_example_DEPENDENCIES += examples/latent_rnn$(EXEEXT)
EXTRA_tests_graph_test_example_DEPENDENCIES += examples/sequence_example$(EXEEXT)
EXTRA_tests_graph_test_example_DEPENDENCIES += examples/custom_cell$(EXEEXT)

check_PROGRAMS += tests/graph/test_queue_ops
tests_graph_test_queue_ops_LDADD = $(GRAPH_TEST_LIBS)

check_PROGRAMS += tests/graph/test_reader_ops
tests_graph_test_reader_ops_LDADD = $(GRAPH_TEST_LIBS)

check_PROGRAMS += tests/graph/test_parsing
tests_graph_test_parsing_SOURCES = tests/graph/test_parsing.c \
	tests/graph/parsing_limits.c tests/graph/parsing_output.c tests/graph/parsing.h
tests_graph_test_parsing_LDADD = $(GRAPH_TEST_LIBS)
tests_graph_test_parsing_LDFLAGS = $(failing_link) -Wl,--wrap=usp_call_alloc
EXTRA_DIST += tests/graph/parsing.json
