libtestsupport_la_SOURCES += \
	tests/pipeline/job.c tests/pipeline/job.h tests/pipeline/run.c \
	tests/pipeline/job_formats.c tests/pipeline/job_parts.h tests/pipeline/reference_tokens.c \
	tests/pipeline/reference.h tests/pipeline/reference_order.c \
	tests/pipeline/reference_rows.c tests/pipeline/reference_text.c

# These make inputs and expected batches, in memory that no other thread sees. run.c, which reads
# the library's batches, is not among them.
tests/pipeline/job.lo tests/pipeline/reference_order.lo tests/pipeline/reference_rows.lo \
	tests/pipeline/job_formats.lo tests/pipeline/reference_tokens.lo \
	tests/pipeline/reference_text.lo tests/support/compress.lo: CFLAGS += -fno-sanitize=thread

check_PROGRAMS += tests/pipeline/test_check
check_PROGRAMS += tests/pipeline/test_checkpoint
check_PROGRAMS += tests/pipeline/test_custom
check_PROGRAMS += tests/pipeline/test_export
check_PROGRAMS += tests/pipeline/test_files
check_PROGRAMS += tests/pipeline/test_options
check_PROGRAMS += tests/pipeline/test_out_of_memory
check_PROGRAMS += tests/pipeline/test_piles
check_PROGRAMS += tests/pipeline/test_pipes
check_PROGRAMS += tests/pipeline/test_resume
check_PROGRAMS += tests/pipeline/test_shards
check_PROGRAMS += tests/pipeline/test_shuffle
check_PROGRAMS += tests/pipeline/test_sink
check_PROGRAMS += tests/pipeline/test_stream
check_PROGRAMS += tests/pipeline/test_vocab

tests_pipeline_test_check_LDFLAGS = $(failing_link)
tests_pipeline_test_export_LDFLAGS = $(failing_link) -Wl,--wrap=fsync,--wrap=fdatasync
tests_pipeline_test_out_of_memory_LDFLAGS = $(failing_link)
tests_pipeline_test_shards_LDFLAGS = $(failing_link)
