ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -D_GNU_SOURCE -I$(top_srcdir) -I$(top_srcdir)/include \
	$(STREAM_CFLAGS) $(BLAS_CFLAGS) $(JSON_CFLAGS) $(CMOCKA_CFLAGS)
AM_CFLAGS = -std=c11 -Wall -Wextra -pthread -fvisibility=hidden

# Each folder's fragment adds to these.
bin_PROGRAMS =
noinst_PROGRAMS =
check_PROGRAMS =
pkginclude_HEADERS = include/unspool/unspool.h
EXTRA_DIST = LICENSE docs dev .ci/run .clang-format .clang-tidy pyproject.toml \
	$(srcdir)/tools/*.sh $(srcdir)/tools/*.py $(srcdir)/tests/*/*.py tests/install/user.c \
	$(srcdir)/tests/docs/contexts/*.in
lib_LTLIBRARIES = libunspool.la

# libcore holds hidden helpers that both libraries carry. libstream is all of libunspool; the
# command and the tests link it directly.
noinst_LTLIBRARIES = libcore.la libstream.la
libcore_la_SOURCES =
libstream_la_SOURCES =
libstream_la_LIBADD = libcore.la $(STREAM_LIBS)

libunspool_la_SOURCES =
libunspool_la_LIBADD = libstream.la
libunspool_la_LDFLAGS = -version-info 0:0:0 -no-undefined

pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = unspool.pc unspool-graph.pc

include src/core/local.mk
include readers/codecs/local.mk
include readers/local.mk
include readers/tokenizers/local.mk
include queues/local.mk
include pipeline/local.mk
include ingest/local.mk
include src/graph/local.mk
include ops/local.mk
include ops/probability/local.mk
include learn/local.mk
include cli/local.mk
include python/local.mk
include examples/local.mk
include bench/local.mk
include tests/local.mk

# A program that hangs is stopped, and fails.
TEST_SECONDS = 120
LOG_COMPILER = timeout --verbose --foreground --kill-after=5 $(TEST_SECONDS)

# For ./dev.
.PHONY: test-programs list-tests list-flags
test-programs: all $(check_LTLIBRARIES) $(check_PROGRAMS)
list-tests:
	@echo $(TESTS)
list-flags:
	@echo -DPACKAGE_VERSION='"$(PACKAGE_VERSION)"' $(AM_CPPFLAGS) $(AM_CFLAGS) $(python_flags)
