pkginclude_HEADERS += include/unspool/source.h

libstream_la_SOURCES += \
	readers/codecs/codec.c readers/codecs/codec.h \
	readers/codecs/decoder.c readers/codecs/decoder.h \
	readers/codecs/gzip.c \
	readers/codecs/input.c readers/codecs/input.h \
	readers/codecs/isal.c readers/codecs/isal.h \
	readers/codecs/lz4.c \
	readers/codecs/point.c readers/codecs/point.h \
	readers/codecs/recoder.c readers/codecs/recoder.h \
	readers/codecs/source.c readers/codecs/source.h \
	readers/codecs/xxh32.c readers/codecs/xxh32.h \
	readers/codecs/zstd.c
