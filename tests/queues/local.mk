libtestsupport_la_SOURCES += \
	tests/queues/numbers.h \
	tests/queues/reference.c tests/queues/scenario.c tests/queues/scenario.h \
	tests/queues/threads.c tests/queues/threads.h \
	tests/queues/tokens.c tests/queues/tokens.h \
	tests/queues/values.c tests/queues/values.h

check_PROGRAMS += tests/queues/test_block_queue
check_PROGRAMS += tests/queues/test_coordinator
check_PROGRAMS += tests/queues/test_out_of_memory
check_PROGRAMS += tests/queues/test_queue
check_PROGRAMS += tests/queues/test_queue_tensors
check_PROGRAMS += tests/queues/test_queue_threads
check_PROGRAMS += tests/queues/test_runner
check_PROGRAMS += tests/queues/test_saver
check_PROGRAMS += tests/queues/test_saver_defects
check_PROGRAMS += tests/queues/test_saver_property
check_PROGRAMS += tests/queues/test_saver_traces
check_PROGRAMS += tests/queues/test_segments

tests_queues_test_out_of_memory_LDFLAGS = $(failing_link)

EXTRA_DIST += tests/queues/saver-traces.json
