pkginclude_HEADERS += include/unspool/saver.h

pkginclude_HEADERS += include/unspool/coordinator.h include/unspool/runner.h
libstream_la_SOURCES += queues/coordinator.c queues/runner.c

libstream_la_SOURCES += \
	queues/batch.c \
	queues/block_queue.c queues/block_queue.h \
	queues/saver.c queues/saver_next.c queues/saver_options.c queues/saver_private.h \
	queues/saver_resume.c queues/saver_resume.h \
	queues/saver_stack.c queues/saver_stack.h \
	queues/segments.c queues/segments.h \
	queues/segments_avx2.c queues/segments_avx512.c queues/segments_private.h

pkginclude_HEADERS += include/unspool/queue.h
libstream_la_SOURCES += queues/queue.c \
	queues/queue_item.c queues/queue_item.h \
	queues/queue_store.c queues/queue_store.h
