libstream_la_SOURCES += \
	readers/cut_plain.c readers/cutter.c readers/cutter.h \
	readers/flat.c readers/flat.h readers/split_flat.c \
	readers/json_field.c readers/json_field.h \
	readers/record_steps.c readers/records.c readers/records.h \
	readers/scan.c readers/scan.h \
	readers/list_lines.c readers/split_job.h readers/split_lines.c \
	readers/view.c readers/view.h

pkginclude_HEADERS += include/unspool/reader.h
libstream_la_SOURCES += \
	readers/binary_file.c readers/line_file.c \
	readers/reader.c readers/reader_options.c \
	readers/record_file.c readers/record_file.h readers/record_kind.h \
	readers/record_store.c readers/record_store.h \
	readers/window.c readers/window.h
