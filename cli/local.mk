bin_PROGRAMS += unspool
unspool_SOURCES = \
	cli/args.c cli/args.h \
	cli/batch.c \
	cli/command.h \
	cli/digest.c cli/digest.h \
	cli/jsonl.c cli/jsonl.h \
	cli/main.c \
	cli/numbers.c cli/numbers.h \
	cli/output.c cli/output.h \
	cli/paths.c cli/paths.h \
	cli/peek.c \
	cli/progress.c cli/progress.h \
	cli/report.c cli/report.h \
	cli/signals.c cli/signals.h \
	cli/state.c \
	cli/vocab.c
unspool_LDADD = libstream.la $(JSON_LIBS)
