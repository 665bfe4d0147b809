noinst_PROGRAMS += bench/inflate
bench_inflate_SOURCES = bench/inflate.c
bench_inflate_LDADD = -lz

noinst_PROGRAMS += bench/small_graph
bench_small_graph_LDADD = libgraph.la libstream.la $(BLAS_LIBS)

noinst_PROGRAMS += bench/distributions
bench_distributions_LDADD = libgraph.la libstream.la $(BLAS_LIBS)

EXTRA_DIST += $(srcdir)/bench/*.py $(srcdir)/bench/loops/*.py
