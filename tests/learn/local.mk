check_PROGRAMS += tests/learn/test_linear
tests_learn_test_linear_SOURCES = tests/learn/test_linear.c tests/learn/linear_fit.c \
	tests/learn/linear_fit.h
tests_learn_test_linear_LDADD = $(GRAPH_TEST_LIBS)
tests_learn_test_linear_LDFLAGS = $(failing_link) -Wl,--wrap=fsync
EXTRA_tests_learn_test_linear_DEPENDENCIES = examples/linear_classifier$(EXEEXT)
EXTRA_DIST += tests/learn/linear.json

check_PROGRAMS += tests/learn/test_monitors
tests_learn_test_monitors_SOURCES = tests/learn/test_monitors.c tests/learn/training.c \
	tests/learn/training.h
tests_learn_test_monitors_LDADD = $(GRAPH_TEST_LIBS)
tests_learn_test_monitors_LDFLAGS = $(failing_link)

check_PROGRAMS += tests/learn/test_summary
tests_learn_test_summary_LDADD = $(GRAPH_TEST_LIBS)

check_PROGRAMS += tests/learn/test_trainer
tests_learn_test_trainer_LDADD = $(GRAPH_TEST_LIBS)
tests_learn_test_trainer_LDFLAGS = $(failing_link)
