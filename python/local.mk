# setup.py reads this list, and those of libcore and libstream, for pip's build.
python_sources = \
	python/native/arrays.c \
	python/native/batch.c \
	python/native/check.c \
	python/native/convert.c \
	python/native/export.c \
	python/native/gate.c \
	python/native/ingest.c \
	python/native/merge.c \
	python/native/module.c python/native/native.h \
	python/native/pipeline.c \
	python/native/reader.c \
	python/native/saver.c \
	python/native/tokenizer.c

EXTRA_DIST += setup.py MANIFEST.in python/native/exports.map \
	$(srcdir)/python/unspool/*.py python/unspool/_native.pyi python/unspool/py.typed

# For ./dev: the package in python/package/ of the build folder, from the objects that are there
# already. Nothing else needs Python, so configure does not look for it.
dev_python = /usr/bin/python3 -s
python_flags = \
	-isystem "$$($(dev_python) -c 'import sysconfig; print(sysconfig.get_path("include"))')" \
	-isystem "$$($(dev_python) -c 'import numpy; print(numpy.get_include())')"
EXTRA_LTLIBRARIES = python/_native.la
python__native_la_SOURCES = $(python_sources)
python__native_la_CPPFLAGS = $(AM_CPPFLAGS) $(python_flags)
python__native_la_LIBADD = libstream.la
python__native_la_LDFLAGS = -module -avoid-version -rpath /nowhere \
	-Wl,--version-script=$(srcdir)/python/native/exports.map

.PHONY: python-package
python-package: python/_native.la
	$(AM_V_GEN)$(MKDIR_P) python/package/unspool && cd python/package/unspool && \
		ln -sf ../../.libs/_native.so "$(abs_srcdir)"/python/unspool/*.py .
clean-local:
	rm -rf python/package python/_native.la
