libtestsupport_la_SOURCES += tests/queues/numbers.h \
	tests/queues/threads.c tests/queues/threads.h \
	tests/queues/values.c tests/queues/values.h

check_PROGRAMS += tests/queues/test_coordinator
check_PROGRAMS += tests/queues/test_queue
check_PROGRAMS += tests/queues/test_queue_tensors
check_PROGRAMS += tests/queues/test_queue_threads
