pkginclude_HEADERS += include/unspool/base.h

libstream_la_SOURCES += src/core/error.c src/core/escape.c src/core/tensor.c

libcore_la_SOURCES += \
	src/core/buffer.c src/core/buffer.h \
	src/core/cancel.c src/core/cancel.h \
	src/core/cpu.c src/core/cpu.h \
	src/core/crc32c.c src/core/crc32c.h \
	src/core/envelope.c \
	src/core/error.h \
	src/core/file.c src/core/file.h \
	src/core/json.c src/core/json.h \
	src/core/level.h \
	src/core/random.c src/core/random.h \
	src/core/size.c src/core/size.h \
	src/core/sized.h \
	src/core/sync.c src/core/sync.h \
	src/core/tensor.h src/core/tensor_util.c \
	src/core/tfrecord.h \
	src/core/wire.c src/core/wire.h
