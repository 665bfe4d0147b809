# Optimizers, monitors, event files, the models and their training. They are part of libgraph.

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

pkginclude_HEADERS += include/unspool/linear.h
libgraph_la_SOURCES += \
	learn/linear.c learn/linear.h \
	learn/linear_columns.c learn/linear_columns.h \
	learn/linear_encode.c learn/linear_fit.c learn/linear_metrics.c learn/linear_store.c

pkginclude_HEADERS += include/unspool/model.h include/unspool/trainer.h
libgraph_la_SOURCES += \
	learn/model.c learn/model.h \
	learn/model_files.c learn/model_files.h \
	learn/network.c learn/network.h \
	learn/safetensors.c learn/safetensors.h \
	learn/sample.c \
	learn/train_options.c learn/train_options.h \
	learn/trainer.c learn/trainer.h \
	learn/trainer_checkpoint.c learn/trainer_graph.c learn/trainer_open.c
libgraph_la_LIBADD += $(JSON_LIBS)
