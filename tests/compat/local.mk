EXTRA_DIST += tests/compat/programs tests/compat/pins

check_PROGRAMS += tests/compat/test_sizes
tests_compat_test_sizes_LDADD = $(GRAPH_TEST_LIBS)
