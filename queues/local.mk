pkginclude_HEADERS += include/unspool/block_queue.h include/unspool/saver.h

pkginclude_HEADERS += include/unspool/coordinator.h
libstream_la_SOURCES += queues/coordinator.c queues/coordinator.h

libstream_la_SOURCES += \
	queues/batch.c \
	queues/block_queue.c \
	queues/saver.c queues/saver_next.c queues/saver_options.c queues/saver_private.h \
	queues/saver_resume.c queues/saver_resume.h \
	queues/segments.c queues/segments.h
