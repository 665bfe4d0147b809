check_PROGRAMS += \
	tests/core/test_error \
	tests/core/test_file \
	tests/core/test_json \
	tests/core/test_random \
	tests/core/test_sync \
	tests/core/test_tensor \
	tests/core/test_wire
