pkginclude_HEADERS += include/unspool/ops.h

libgraph_la_SOURCES += \
	ops/activation.c \
	ops/arithmetic.c \
	ops/array.c \
	ops/basic.c \
	ops/broadcast.c ops/broadcast.h \
	ops/cast.c \
	ops/compare.c \
	ops/family.c ops/family.h \
	ops/gemm.c ops/gemm.h \
	ops/matmul.c \
	ops/stream.c \
	ops/variable.c

pkginclude_HEADERS += include/unspool/input_ops.h
libgraph_la_SOURCES += ops/input.c ops/input.h ops/queue.c ops/reader.c ops/runner.c
