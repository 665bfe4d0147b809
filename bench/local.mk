noinst_PROGRAMS += bench/inflate
bench_inflate_SOURCES = bench/inflate.c
bench_inflate_LDADD = -lz

EXTRA_DIST += $(srcdir)/bench/*.py $(srcdir)/bench/loops/*.py
