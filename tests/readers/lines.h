/* What the tests of the TextLineReader share. */
#ifndef USP_TESTS_READERS_LINES_H
#define USP_TESTS_READERS_LINES_H

#include <unspool/reader.h>

#include "tests/readers/sources.h"

#define assert_counters(reader, records, work_units)                               \
    do {                                                                           \
        assert_int_equal(usp_reader_num_records_produced(reader), records);        \
        assert_int_equal(usp_reader_num_work_units_completed(reader), work_units); \
    } while (0)

/* `paths` ends with NULL. */
static inline usp_reader *reader_of(const char *const *paths, const usp_reader_options *options)
{
    size_t count = 0;
    while (paths[count])
        count++;
    usp_reader *reader;
    assert_ok(usp_reader_of_files(paths, count, options, &reader, &test_err));
    return reader;
}

/* One read, as "KEY=VALUE|" for each record with the key's directory left out, or as "<status>".
 * Returns the status. */
static inline usp_status describe_read(usp_reader *reader, size_t most, usp_buffer *out)
{
    static const char *const names[] = {
        [USP_END] = "<end>",
        [USP_ETIMEOUT] = "<timeout>",
        [USP_ENOTFOUND] = "<not found>",
        [USP_EIO] = "<io>",
        [USP_EDATA] = "<data>",
        [USP_ERECORD] = "<record>",
        [USP_EINVAL] = "<invalid>",
        [USP_ECANCELLED] = "<cancelled>",
    };
    usp_record_list lines = { 0 };
    usp_status st = most == 1 ? usp_reader_read(reader, 0, &lines, &test_err)
                              : usp_reader_read_up_to(reader, most, 0, &lines, &test_err);
    assert_in_range(lines.count, st == USP_OK ? 1 : 0, st == USP_OK ? most : 0);
    if (st != USP_OK)
        append(out, names[st], strlen(names[st]));
    for (size_t i = 0; i < lines.count; i++) {
        char key[4096];
        assert_in_range(usp_record_list_key(&lines, i, key, sizeof key), 1, sizeof key - 1);
        assert_int_equal(lines.values[i].data[lines.values[i].size], '\0');
        append(out, usp_file_base_name(key), strlen(usp_file_base_name(key)));
        append(out, "=", 1);
        append(out, lines.values[i].data, lines.values[i].size);
        append(out, "|", 1);
    }
    usp_record_list_free(&lines);
    return st;
}

static inline void describe_rest(usp_reader *reader, size_t most, usp_buffer *out)
{
    for (int errors = 0; errors < 100;) {
        usp_status st = describe_read(reader, most, out);
        if (st == USP_END)
            return;
        errors += st != USP_OK;
    }
    fail_msg("the reader is stuck on \"%s\"", test_err.message);
}

static inline void assert_read(usp_reader *reader, size_t most, const char *want)
{
    usp_buffer got = { 0 };
    describe_read(reader, most, &got);
    append(&got, "", 1);
    assert_string_equal(got.data, want);
    usp_buffer_clear(&got);
}

#endif
