if HAVE_CMOCKA
check_LTLIBRARIES = libtestsupport.la
libtestsupport_la_SOURCES = tests/support/support.c tests/support/support.h
libtestsupport_la_SOURCES += tests/support/compress.c tests/support/compress.h
libtestsupport_la_SOURCES += tests/support/failing.h
failing_link = -Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=strdup,--wrap=pthread_create

# One cmocka program per file, named tests/FOLDER/test_NAME.
LDADD = libtestsupport.la libstream.la $(CMOCKA_LIBS) $(JSON_LIBS)
TESTS = $(check_PROGRAMS)

include tests/core/local.mk
include tests/readers/local.mk
include tests/queues/local.mk
include tests/pipeline/local.mk
include tests/ingest/local.mk
include tests/graph/local.mk
include tests/races/local.mk
include tests/probability/local.mk
include tests/learn/local.mk
include tests/fuzz/local.mk
include tests/cli/local.mk
include tests/reliability/local.mk
include tests/compat/local.mk
endif
