# The two programs differ in the commands that need a model; cli/hand_over.c says why.
bin_PROGRAMS += unspool unspool-learn
cli_sources = \
	cli/args.c cli/args.h \
	cli/batch.c \
	cli/cat.c cli/cat_format.c cli/cat_format.h \
	cli/check.c cli/check_json.c cli/check_print.h cli/check_text.c \
	cli/command.h cli/commands.c \
	cli/digest.c cli/digest.h \
	cli/encode.c \
	cli/exporting.c cli/exporting.h \
	cli/json_text.c cli/json_text.h \
	cli/jsonl.c cli/jsonl.h \
	cli/numbers.c cli/numbers.h \
	cli/output.c cli/output.h \
	cli/paths.c cli/paths.h \
	cli/peek.c \
	cli/progress.c cli/progress.h \
	cli/report.c cli/report.h \
	cli/signals.c cli/signals.h \
	cli/state.c \
	cli/vocab.c
cli_learn_sources = $(cli_sources) cli/eval.c cli/sample.c cli/train.c

unspool_SOURCES = $(cli_sources) cli/hand_over.c cli/main.c
unspool_LDADD = libstream.la $(JSON_LIBS) -lresolv
unspool_learn_SOURCES = $(cli_learn_sources) cli/main.c
unspool_learn_LDADD = libgraph.la libstream.la $(BLAS_LIBS) -lresolv

include cli/manual/local.mk
