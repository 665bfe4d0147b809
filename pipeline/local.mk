pkginclude_HEADERS += \
	include/unspool/checkpoint.h include/unspool/options.h include/unspool/pipeline.h
pkginclude_HEADERS += include/unspool/export.h

pkginclude_HEADERS += include/unspool/check.h

libstream_la_SOURCES += \
	pipeline/capture.c \
	pipeline/check.c pipeline/check.h pipeline/check_reader.c pipeline/check_stream.c \
	pipeline/check_lengths.c pipeline/check_lengths.h \
	pipeline/check_padding.c pipeline/check_padding.h \
	pipeline/checkpoint.c pipeline/checkpoint.h \
	pipeline/checkpoint_decode.c \
	pipeline/checkpoint_encode.c \
	pipeline/corpus.c pipeline/corpus.h \
	pipeline/custom.c pipeline/custom.h \
	pipeline/expand.c pipeline/expand.h \
	pipeline/export.c pipeline/export_format.c pipeline/export_format.h \
	pipeline/faults.c pipeline/faults.h \
	pipeline/front_end.h \
	pipeline/feeder.c pipeline/feeder.h \
	pipeline/merge.c \
	pipeline/options.c pipeline/options.h \
	pipeline/order.c pipeline/order.h \
	pipeline/overlap.c pipeline/overlap.h \
	pipeline/pattern.c pipeline/pattern.h \
	pipeline/parcel.c pipeline/parcel.h \
	pipeline/pipeline.c \
	pipeline/placing.c pipeline/placing.h \
	pipeline/reading.c pipeline/reading.h \
	pipeline/recipe.c pipeline/recipe.h \
	pipeline/resume.h pipeline/resume_check.c pipeline/resume_fill.c \
	pipeline/scout.c pipeline/scout.h \
	pipeline/shards.c pipeline/shards.h \
	pipeline/piles.c pipeline/piles.h \
	pipeline/shuffler.c pipeline/shuffler.h \
	pipeline/sink.c pipeline/sink.h \
	pipeline/token_file.c pipeline/token_file.h \
	pipeline/stream.c pipeline/stream.h \
	pipeline/vocab_build.c
