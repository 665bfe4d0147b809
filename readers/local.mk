libstream_la_SOURCES += \
	readers/cut_plain.c readers/cutter.c readers/cutter.h \
	readers/records.c readers/records.h \
	readers/scan.c readers/scan.h \
	readers/split_job.h readers/split_lines.c \
	readers/view.c readers/view.h

pkginclude_HEADERS += include/unspool/reader.h
libstream_la_SOURCES += \
	readers/line_file.c readers/line_file.h \
	readers/line_store.c readers/line_store.h \
	readers/text_line_reader.c
