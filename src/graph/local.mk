pkginclude_HEADERS += include/unspool/editor.h include/unspool/graph.h

# libgraph is all of libunspool-graph but libcore; the tests link it directly.
noinst_LTLIBRARIES += libgraph.la
libgraph_la_CFLAGS = $(AM_CFLAGS) -ftree-vectorize
libgraph_la_SOURCES = \
	src/graph/arena.c src/graph/arena.h \
	src/graph/backprop.c src/graph/backprop.h \
	src/graph/dot.c \
	src/graph/frame.c \
	src/graph/graph.c src/graph/kept.c \
	src/graph/node.c src/graph/node.h \
	src/graph/op.h \
	src/graph/plan.c src/graph/plan.h \
	src/graph/pool.c src/graph/pool.h \
	src/graph/region.c src/graph/region.h \
	src/graph/session.c src/graph/session.h

# The editor.
libgraph_la_SOURCES += \
	src/graph/attrs.c src/graph/attrs.h \
	src/graph/copy.c \
	src/graph/edits.c \
	src/graph/inspect.c \
	src/graph/matcher.c src/graph/matcher.h \
	src/graph/needs.c \
	src/graph/replace.c \
	src/graph/subgraph.c src/graph/subgraph.h \
	src/graph/transform.c src/graph/transform.h

# The Session's optimisations.
libgraph_la_SOURCES += \
	src/graph/chain.c src/graph/chain.h \
	src/graph/fuse.c \
	src/graph/optimise.c src/graph/optimise.h \
	src/graph/share.c \
	src/graph/strip.h

# It must stay after libunspool.la in this list: installing relinks it against the installed one.
lib_LTLIBRARIES += libunspool-graph.la
libunspool_graph_la_SOURCES =
libunspool_graph_la_LIBADD = libgraph.la libcore.la libunspool.la $(STREAM_LIBS) $(BLAS_LIBS)
libunspool_graph_la_LDFLAGS = -version-info 0:0:0 -no-undefined
