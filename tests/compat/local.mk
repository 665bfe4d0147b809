check_PROGRAMS += tests/compat/test_seeded tests/compat/test_sizes tests/compat/test_stored
tests_compat_test_seeded_LDADD = $(GRAPH_TEST_LIBS)
tests_compat_test_sizes_LDADD = $(GRAPH_TEST_LIBS)
tests_compat_test_stored_LDADD = $(GRAPH_TEST_LIBS)
EXTRA_DIST += tests/compat/pins tests/compat/programs tests/compat/stored
