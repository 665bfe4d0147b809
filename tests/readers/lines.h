/* What the tests of the readers share. */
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
    assert_ok(usp_reader_open(paths, count, options, &reader, &test_err));
    return reader;
}

/* "KEY=VALUE|" for each record, with the key's directory left out. */
static inline void describe_list(const usp_record_list *list, usp_buffer *out)
{
    for (size_t i = 0; i < list->count; i++) {
        char key[4096];
        assert_in_range(usp_record_list_key(list, i, key, sizeof key), 1, sizeof key - 1);
        assert_int_equal(list->values[i].data[list->values[i].size], '\0');
        append(out, usp_file_base_name(key), strlen(usp_file_base_name(key)));
        append(out, "=", 1);
        append(out, list->values[i].data, list->values[i].size);
        append(out, "|", 1);
    }
}

/* One read, as its records or as "<status>". Returns the status. */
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
    describe_list(&lines, out);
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

static inline usp_bytes save(usp_reader *reader)
{
    usp_bytes saved;
    assert_true(usp_reader_supports_serialize(reader));
    assert_ok(usp_reader_serialize_state(reader, &saved, &test_err));
    return saved;
}

static inline usp_status restore(usp_reader *reader, usp_bytes saved)
{
    return usp_reader_restore_state(reader, saved.data, saved.size, &test_err);
}

/* After each read of `most` records, the state goes to a second reader, whose next reads must be
 * those of a reader that is never disturbed. From then on it is the one that is saved. */
static inline void check_every_restore(const char *const *paths, const usp_reader_options *options,
                                       size_t most, size_t largest_state)
{
    usp_reader *steady = reader_of(paths, options);
    usp_reader *pair[2] = { reader_of(paths, options), reader_of(paths, options) };
    usp_buffer want = { 0 }, got = { 0 };
    usp_status st = USP_OK;
    for (size_t i = 0; st != USP_END; i++) {
        usp_bytes saved = save(i % 5 ? pair[i % 2] : steady);
        usp_reader *restored = pair[(i + 1) % 2];
        assert_true(saved.size < largest_state);
        assert_ok(restore(restored, saved));
        if (i % 3 == 0) { /* twice in a row */
            usp_bytes_free(&saved);
            saved = save(restored);
            assert_ok(restore(restored, saved));
        }
        usp_bytes_free(&saved);

        want.size = got.size = 0;
        st = describe_read(steady, most, &want);
        describe_read(restored, most, &got);
        assert_bytes(got, want.data, want.size);
        assert_counters(restored, usp_reader_num_records_produced(steady),
                        usp_reader_num_work_units_completed(steady));
    }
    usp_reader_free(steady);
    usp_reader_free(pair[0]);
    usp_reader_free(pair[1]);
    usp_buffer_clear(&want);
    usp_buffer_clear(&got);
}

#endif
