# Optimizers, monitors and event files. They are part of libgraph.

pkginclude_HEADERS += include/unspool/monitors.h

libgraph_la_SOURCES += \
	learn/event_record.c learn/event_record.h \
	learn/event_writer.c \
	learn/export.c \
	learn/folder.c learn/folder.h \
	learn/monitor.c learn/monitor.h \
	learn/monitor_set.c \
	learn/monitor_state.c \
	learn/print_tensor.c \
	learn/summary_saver.c \
	learn/validation.c

pkginclude_HEADERS += include/unspool/optimizers.h
libgraph_la_SOURCES += learn/optimizers.c
