fuzz_sources = \
	tests/fuzz/checkpoint.c tests/fuzz/checkpoint_learning.c tests/fuzz/checkpoint_readers.c \
	tests/fuzz/codec.c \
	tests/fuzz/fuzz.c tests/fuzz/fuzz.h \
	tests/fuzz/jsonl.c \
	tests/fuzz/npy.c \
	tests/fuzz/options.c \
	tests/fuzz/safetensors.c \
	tests/fuzz/tfrecord.c \
	tests/fuzz/tokenizer.c \
	cli/args.c cli/output.c cli/signals.c cli/report.c cli/numbers.c
fuzz_link = -Wl,--wrap=usp_cpu_avx2,--wrap=usp_cpu_avx512,--wrap=usp_cpu_portable \
	-Wl,--wrap=usp_file_open,--wrap=fsync,--wrap=fdatasync,--wrap=usp_char_table_fill

check_PROGRAMS += tests/fuzz/test_replay
tests_fuzz_test_replay_SOURCES = tests/fuzz/test_replay.c $(fuzz_sources)
tests_fuzz_test_replay_LDADD = libgraph.la $(LDADD) $(BLAS_LIBS)
tests_fuzz_test_replay_LDFLAGS = $(fuzz_link)

# Only ./dev fuzz builds this, with clang.
EXTRA_PROGRAMS = tests/fuzz/fuzzer
tests_fuzz_fuzzer_SOURCES = tests/fuzz/fuzzer.c tests/fuzz/lent.c $(fuzz_sources)
tests_fuzz_fuzzer_LDADD = $(tests_fuzz_test_replay_LDADD)
tests_fuzz_fuzzer_LDFLAGS = $(fuzz_link) -fsanitize=fuzzer \
	-Wl,--wrap=XXH3_64bits,--wrap=XXH3_64bits_withSeed,--wrap=json_loadb \
	-Wl,--wrap=LZ4_decompress_safe_usingDict
