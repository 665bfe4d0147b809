EXTRA_DIST += tests/reliability/faults.h

# -rpath makes libtool build a shared library, although it is never installed.
check_LTLIBRARIES += libfaults.la
libfaults_la_SOURCES = tests/reliability/faults.c tests/reliability/preload.c
libfaults_la_CPPFLAGS = $(AM_CPPFLAGS) -DFAULTS_PRELOAD
libfaults_la_CFLAGS = $(AM_CFLAGS) -fno-builtin
libfaults_la_LDFLAGS = -module -avoid-version -shared -rpath /nowhere
libfaults_la_LIBADD = -ldl
