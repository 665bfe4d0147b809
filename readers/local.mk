libstream_la_SOURCES += readers/cutter.h
