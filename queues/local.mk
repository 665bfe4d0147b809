pkginclude_HEADERS += include/unspool/block_queue.h include/unspool/saver.h

pkginclude_HEADERS += include/unspool/coordinator.h
libstream_la_SOURCES += queues/coordinator.c queues/coordinator.h
