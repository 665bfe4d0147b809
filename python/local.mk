# setup.py reads this list, and those of libcore and libstream, for pip's build.
python_sources = \
	python/native/arrays.c \
	python/native/batch.c \
	python/native/gate.c \
	python/native/module.c python/native/native.h \
	python/native/pipeline.c \
	python/native/reader.c \
	python/native/saver.c

EXTRA_DIST += setup.py MANIFEST.in $(python_sources) python/native/exports.map \
	$(srcdir)/python/unspool/*.py python/unspool/_native.pyi python/unspool/py.typed
