EXTRA_DIST += \
	tests/cli/conftest.py \
	tests/cli/harness.py \
	tests/cli/test_bad_input.py \
	tests/cli/test_batch.py \
	tests/cli/test_check.py \
	tests/cli/test_peek.py \
	tests/cli/test_resume.py \
	tests/cli/test_signals.py \
	tests/cli/test_state.py \
	tests/cli/test_terminal.py \
	tests/cli/test_usage.py \
	tests/cli/test_vocab.py
EXTRA_DIST += tests/cli/models.py tests/cli/test_model.py tests/cli/test_train.py
EXTRA_DIST += tests/cli/test_shards.py
EXTRA_DIST += tests/cli/test_cat.py tests/cli/test_cat_files.py tests/cli/test_cat_growth.py
EXTRA_DIST += tests/cli/test_json_lines.py tests/cli/test_token_files.py
EXTRA_DIST += tests/cli/test_bpe.py
EXTRA_DIST += tests/cli/test_series.py
EXTRA_DIST += tests/cli/test_forecast.py
EXTRA_DIST += tests/cli/test_gzip.py
