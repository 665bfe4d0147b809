pkginclude_HEADERS += include/unspool/ops.h
pkginclude_HEADERS += include/unspool/gradients.h

libgraph_la_SOURCES += \
	ops/dropout.c \
	ops/editing.c \
	ops/gradient.c ops/gradient.h \
	ops/math.c \
	ops/reduce.c \
	ops/sparse.c \
	ops/transpose.c \
	ops/update.c ops/update.h \
	ops/update_kernels.c

libgraph_la_SOURCES += \
	ops/activation.c \
	ops/arithmetic.c \
	ops/array.c \
	ops/basic.c \
	ops/broadcast.c ops/broadcast.h \
	ops/cast.c \
	ops/compare.c \
	ops/family.c ops/family.h \
	ops/blas.c ops/blas.h \
	ops/gemm.c ops/gemm.h \
	ops/matmul.c \
	ops/panels.c ops/panels.h \
	ops/patch.h ops/patch_avx2.c ops/patch_avx512.c \
	ops/stream.c \
	ops/variable.c \
	ops/wide.c ops/wide.h

libgraph_la_SOURCES += ops/cholesky.c ops/linalg.h ops/triangular.c

libgraph_la_SOURCES += ops/classifier.c ops/classifier.h

pkginclude_HEADERS += include/unspool/assertions.h include/unspool/handles.h
libgraph_la_SOURCES += \
	ops/arrange.c \
	ops/array.h \
	ops/assertions.c \
	ops/axis.h \
	ops/bytes.c \
	ops/fold.c \
	ops/functions.c \
	ops/image.c \
	ops/logic.c \
	ops/matrices.c \
	ops/piecewise.c \
	ops/segments.c \
	ops/session_tensor.c \
	ops/size_lists.c \
	ops/sizes.c ops/sizes.h \
	ops/softmax.c \
	ops/stack.c \
	ops/unary.h

pkginclude_HEADERS += include/unspool/input_ops.h
libgraph_la_SOURCES += ops/input.c ops/input.h ops/queue.c ops/reader.c ops/runner.c

pkginclude_HEADERS += include/unspool/summary.h
libgraph_la_SOURCES += ops/summary.c ops/summary.h

# protoc-c's output stays in the build folder, as a system header, so lint does not apply to it.
EXTRA_DIST += ops/summary.proto
AM_CPPFLAGS += -isystem generated $(EVENT_CFLAGS)
nodist_libgraph_la_SOURCES = generated/summary.pb-c.c generated/summary.pb-c.h
libgraph_la_LIBADD = $(EVENT_LIBS) -lresolv
CLEANFILES = $(nodist_libgraph_la_SOURCES)

generated/summary.pb-c.c: ops/summary.proto
	$(AM_V_GEN)$(MKDIR_P) generated && \
		$(PROTOC_C) --proto_path=$(srcdir)/ops --c_out=generated $(srcdir)/ops/summary.proto
generated/summary.pb-c.h: generated/summary.pb-c.c ;
$(libgraph_la_OBJECTS): generated/summary.pb-c.h

pkginclude_HEADERS += include/unspool/parsing.h
libgraph_la_SOURCES += \
	ops/densify.c \
	ops/example_writer.c \
	ops/insert.c \
	ops/parse.c ops/parse.h ops/parse_run.c \
	ops/tfrecord_writer.c

EXTRA_DIST += ops/example.proto
nodist_libgraph_la_SOURCES += generated/example.pb-c.c generated/example.pb-c.h
generated/example.pb-c.c: ops/example.proto
	$(AM_V_GEN)$(MKDIR_P) generated && \
		$(PROTOC_C) --proto_path=$(srcdir)/ops --c_out=generated $(srcdir)/ops/example.proto
generated/example.pb-c.h: generated/example.pb-c.c ;
$(libgraph_la_OBJECTS): generated/example.pb-c.h

pkginclude_HEADERS += include/unspool/nn.h
libgraph_la_SOURCES += \
	ops/nn/avx512.c \
	ops/nn/cross_entropy.c \
	ops/nn/float32.c ops/nn/float64.c ops/nn/fma.c \
	ops/nn/formulas.h ops/nn/kernels.h ops/nn/plain.h ops/nn/vector.h \
	ops/nn/recurrent.c \
	ops/nn/segment.c ops/nn/segment.h

pkginclude_HEADERS += include/unspool/control.h include/unspool/tensor_array.h
libgraph_la_SOURCES += \
	ops/control/slots.c ops/control/slots.h ops/control/tensor_array.c \
	ops/control/control.c ops/control/control.h ops/control/control_grad.c \
	ops/control/map.c ops/control/unwind.c
