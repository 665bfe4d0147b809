AC_INIT([unspool], [0.1.0])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AC_CONFIG_SRCDIR([include/unspool/base.h])
AM_INIT_AUTOMAKE([foreign subdir-objects -Wall -Wno-portability tar-ustar])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_AR
AC_SYS_LARGEFILE
LT_INIT([disable-static])

PKG_CHECK_MODULES([STREAM], [zlib liblz4 libzstd >= 1.4 libxxhash >= 0.8 libutf8proc jansson libpcre2-8])
PKG_CHECK_MODULES([BLAS], [openblas])
dnl OpenBLAS can be built without LAPACK.
other_LIBS=$LIBS
LIBS="$BLAS_LIBS $LIBS"
AC_CHECK_FUNC([dpotrf_], [], [AC_MSG_ERROR([OpenBLAS lacks dpotrf: it must be built with LAPACK])])
LIBS=$other_LIBS
dnl As system headers, so that our warnings and lint do not apply to them.
BLAS_CFLAGS=$(echo " $BLAS_CFLAGS" | sed 's/ -I/ -isystem /g')
PKG_CHECK_MODULES([EVENT], [libprotobuf-c >= 1.3])
AC_ARG_WITH([isal],
    [AS_HELP_STRING([--without-isal], [do not use ISA-L for gzip and checksums, even if it is found])])
AS_IF([test "$with_isal" != no],
    [PKG_CHECK_MODULES([ISAL], [libisal >= 2.30],
        [STREAM_CFLAGS="$STREAM_CFLAGS $ISAL_CFLAGS -DUSP_HAVE_ISAL"
         STREAM_LIBS="$STREAM_LIBS $ISAL_LIBS"
         EVENT_LIBS="$EVENT_LIBS $ISAL_LIBS"],
        [AS_IF([test "$with_isal" = yes], [AC_MSG_ERROR([--with-isal: $ISAL_PKG_ERRORS])])
         AC_MSG_WARN([ISA-L was not found: gzip files will be read by zlib, which is slower])])])
AC_ARG_VAR([PROTOC_C], [protobuf-c's compiler])
AC_CHECK_PROG([PROTOC_C], [protoc-c], [protoc-c])
AS_IF([test -z "$PROTOC_C"], [AC_MSG_ERROR([protoc-c, protobuf-c's compiler, was not found])])
PKG_CHECK_MODULES([JSON], [jansson])
PKG_CHECK_MODULES([CMOCKA], [cmocka], [have_cmocka=yes], [have_cmocka=no])
AM_CONDITIONAL([HAVE_CMOCKA], [test "$have_cmocka" = yes])
dnl Not searched for: with -Werror in CFLAGS, a probe for a built-in function does not compile.
LIBS="-lm $LIBS"

AC_CONFIG_FILES([Makefile unspool.pc unspool-graph.pc])
AC_OUTPUT
