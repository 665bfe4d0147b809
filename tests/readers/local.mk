check_PROGRAMS += \
	tests/readers/test_codecs \
	tests/readers/test_codecs_encoding \
	tests/readers/test_codecs_pipe \
	tests/readers/test_codecs_resume \
	tests/readers/test_text_line_reader \
	tests/readers/test_text_line_reader_memory \
	tests/readers/test_text_line_reader_state
tests_readers_test_text_line_reader_memory_LDFLAGS = $(failing_link)
EXTRA_DIST += tests/readers/lines.h tests/readers/sources.h
check_PROGRAMS += tests/readers/test_inflate
tests_readers_test_inflate_LDFLAGS = -Wl,--wrap=inflate
check_PROGRAMS += tests/readers/test_json_field
check_PROGRAMS += \
	tests/readers/test_binary_readers \
	tests/readers/test_binary_readers_state \
	tests/readers/test_growing_files
tests_readers_test_binary_readers_state_LDFLAGS = $(failing_link)
EXTRA_DIST += tests/readers/binary.h tests/readers/tensorflow
check_PROGRAMS += tests/readers/test_list_lines tests/readers/test_scan
check_PROGRAMS += tests/readers/test_tokenizers
check_PROGRAMS += tests/readers/test_bpe
tests_readers_test_bpe_LDFLAGS = $(failing_link)
