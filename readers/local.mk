libstream_la_SOURCES += \
	readers/cut_plain.c readers/cutter.c readers/cutter.h \
	readers/records.c readers/records.h \
	readers/scan.c readers/scan.h \
	readers/view.c readers/view.h
