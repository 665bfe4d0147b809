libtestsupport_la_SOURCES += tests/races/race.c tests/races/race.h

check_PROGRAMS += tests/races/test_queues
check_PROGRAMS += tests/races/test_saver
check_PROGRAMS += tests/races/test_pipeline
tests_races_test_pipeline_LDFLAGS = -Wl,--wrap=usp_cpu_count
check_PROGRAMS += tests/races/test_session
tests_races_test_session_LDADD = $(GRAPH_TEST_LIBS)
tests_races_test_session_LDFLAGS = -Wl,--wrap=usp_cpu_count
