check_PROGRAMS += tests/ingest/test_ingest

tests_ingest_test_ingest_LDFLAGS = $(failing_link)
