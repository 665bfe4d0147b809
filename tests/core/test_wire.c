/* Buffers, the field encoding, and the envelope around a stored file. */
#include "tests/support/support.h"

#include <xxhash.h>

#include "src/core/wire.h"

enum { BODY_SIZE_AT = 12, CHECKSUM = 8 };

static const usp_format format = { .magic = "USPTEST\n", .kind = "sample", .version = 2 };

static const uint8_t fields[] = "\x01"
                                "\x05\x04\x03\x02"
                                "\x0d\x0c\x0b\x0a\x09\x08\x07\xf6"
                                "\x03\0\0\0\0\0\0\0x\0y"
                                "\x03\0\0\0\0\0\0\0hi";

static void a_buffer_grows_by_a_factor_and_survives_a_refusal(void **state)
{
    (void)state;
    usp_buffer buffer = { 0 };
    assert_true(usp_buffer_reserve(&buffer, 0));
    assert_non_null(buffer.data);
    int growths = 0;
    for (uint32_t i = 0; i < 10000; i++) {
        size_t before = buffer.capacity;
        assert_true(usp_buffer_append(&buffer, &i, sizeof i));
        growths += buffer.capacity != before;
    }
    assert_in_range(growths, 1, 30);
    memset(buffer.data + buffer.capacity, 0, USP_BUFFER_SLACK);
    assert_false(usp_buffer_reserve(&buffer, SIZE_MAX));
    assert_false(usp_buffer_reserve(&buffer, SIZE_MAX - buffer.size + 1));
    assert_int_equal(buffer.size, 40000);
    for (uint32_t i = 0; i < 10000; i++)
        assert_memory_equal(buffer.data + i * sizeof i, &i, sizeof i);
    usp_buffer_clear(&buffer);
}

static void fields_are_little_endian(void **state)
{
    (void)state;
    usp_writer out = { 0 };
    usp_put_u8(&out, 1);
    usp_put_u32(&out, 0x02030405);
    usp_put_u64(&out, 0xf60708090a0b0c0d);
    usp_put_blob(&out, "x\0y", 3);
    usp_put_text(&out, "hi");
    assert_false(out.failed);
    assert_int_equal(out.buffer.size, sizeof fields);
    assert_memory_equal(out.buffer.data, fields, sizeof fields);
    usp_buffer_clear(&out.buffer);
}

static void parsing_gives_whole_fields_or_nothing(void **state)
{
    (void)state;
    for (size_t size = 0; size <= sizeof fields; size++) {
        usp_parser in = { .at = fields, .left = size };
        assert_int_equal(usp_get_u8(&in), size >= 1 ? 1 : 0);
        assert_int_equal(usp_get_u32(&in), size >= 5 ? 0x02030405 : 0);
        assert_int_equal(usp_get_u64(&in), size >= 13 ? 0xf60708090a0b0c0d : 0);
        size_t length = 99;
        assert_ptr_equal(usp_get_blob(&in, &length), size >= 24 ? fields + 21 : NULL);
        assert_int_equal(length, size >= 24 ? 3 : 0);
        assert_string_equal(usp_get_text(&in), size == sizeof fields ? "hi" : "");
        assert_int_equal(in.failed, size < sizeof fields);
    }
}

static void nonsense_fails_and_the_failure_sticks(void **state)
{
    (void)state;
    const usp_parser at_blob = { .at = fields + 13, .left = sizeof fields - 13 };
    usp_parser in = at_blob;
    assert_int_equal(usp_get_at_most(&in, 3), 3);
    in = at_blob;
    assert_int_equal(usp_get_at_most(&in, 2), 0);
    assert_int_equal(usp_get_u8(&in), 0);
    assert_true(in.failed);

    static const uint8_t texts[][11] = { "\0\0\0\0\0\0\0\0", "\2\0\0\0\0\0\0\0ab",
                                         "\3\0\0\0\0\0\0\0a\0",
                                         "\xff\xff\xff\xff\xff\xff\xff\xff" };
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++) {
        in = (usp_parser){ .at = texts[i], .left = sizeof *texts };
        assert_string_equal(usp_get_text(&in), "");
        assert_true(in.failed);
    }
}

static usp_bytes seal(const usp_format *as, const void *data, size_t size)
{
    usp_writer body = { 0 };
    usp_bytes sealed;
    if (size)
        usp_put_raw(&body, data, size);
    assert_ok(usp_seal(as, &body, &sealed, &test_err));
    assert_null(body.buffer.data);
    return sealed;
}

static usp_status unseal(const void *data, size_t size)
{
    usp_buffer body = { 0 };
    uint32_t version;
    usp_status st = usp_unseal(&format, "name", data, size, &body, &version, &test_err);
    usp_buffer_clear(&body);
    return st;
}

static usp_status unseal_file(const char *path)
{
    usp_buffer body = { 0 };
    uint32_t version;
    usp_status st = usp_unseal_file(&format, path, &body, &version, &test_err);
    usp_buffer_clear(&body);
    return st;
}

static void bodies_of_any_size_come_back(void **state)
{
    (void)state;
    static uint64_t data[(9 << 20) / 8]; /* over two lz4 blocks */
    const size_t sizes[] = { 0, 1, 70000, sizeof data };
    for (int noisy = 0; noisy < 2; noisy++) {
        for (size_t i = 0; noisy && i < sizeof data / sizeof *data; i++)
            data[i] = usp_random(5, i);
        for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
            usp_bytes sealed = seal(&format, data, sizes[i]);
            assert_true(sealed.size < (noisy ? sizes[i] : sizes[i] / 100) + 100);
            const char *path = scratch_file("sealed", sealed.data, sealed.size);
            usp_buffer body = { 0 };
            uint32_t version = 0;
            assert_ok(usp_unseal_file(&format, path, &body, &version, &test_err));
            assert_int_equal(version, 2);
            assert_int_equal(body.size, sizes[i]);
            assert_true(memcmp(body.data, data, sizes[i]) == 0);
            usp_buffer_clear(&body);
            usp_bytes_free(&sealed);
        }
    }
}

static void every_flipped_bit_and_every_cut_is_seen(void **state)
{
    (void)state;
    usp_bytes sealed = seal(&format, fields, sizeof fields);
    uint8_t *bytes = sealed.data;
    for (size_t i = 0; i < sealed.size; i++) {
        for (int bit = 0; bit < 8; bit++) {
            bytes[i] ^= 1 << bit;
            assert_fails(unseal(bytes, sealed.size), USP_EDATA,
                         i < 8 ? "name: not an unspool sample" : "name: damaged sample");
            bytes[i] ^= 1 << bit;
        }
        assert_fails(unseal_file(scratch_file("cut", bytes, i)), USP_EDATA, "cut: damaged sample");
    }
    assert_ok(unseal(bytes, sealed.size));

    uint8_t longer[256] = { 0 };
    memcpy(longer, bytes, sealed.size);
    assert_fails(unseal(longer, sealed.size + 1), USP_EDATA, "checksum");
    usp_bytes_free(&sealed);
}

static void a_wrong_size_under_a_right_checksum_is_refused(void **state)
{
    (void)state;
    const uint64_t claims[] = { 0, sizeof fields - 1, sizeof fields + 1, 1ULL << 50, UINT64_MAX };
    usp_bytes sealed = seal(&format, fields, sizeof fields);
    uint8_t *bytes = sealed.data;
    for (size_t i = 0; i < sizeof claims / sizeof *claims; i++) {
        memcpy(bytes + BODY_SIZE_AT, &claims[i], sizeof *claims);
        uint64_t sum = XXH3_64bits(bytes, sealed.size - CHECKSUM);
        memcpy(bytes + sealed.size - CHECKSUM, &sum, CHECKSUM);
        assert_fails(unseal(bytes, sealed.size), USP_EDATA, "does not decompress");
    }
    usp_bytes_free(&sealed);
}

static void earlier_versions_are_read_and_later_ones_named(void **state)
{
    (void)state;
    usp_format other = format;
    other.version = 1;
    usp_bytes sealed = seal(&other, "x", 1);
    assert_ok(unseal(sealed.data, sealed.size));
    usp_bytes_free(&sealed);

    other.version = 3;
    sealed = seal(&other, "x", 1);
    assert_fails(unseal(sealed.data, sealed.size), USP_EDATA,
                 "version 3; this unspool reads up to version 2");
    usp_bytes_free(&sealed);
}

static void a_writer_that_failed_is_not_sealed(void **state)
{
    (void)state;
    usp_writer body = { 0 };
    usp_bytes sealed;
    usp_put_u8(&body, 1);
    usp_put_raw(&body, "", SIZE_MAX);
    usp_put_u8(&body, 2);
    assert_fails(usp_seal(&format, &body, &sealed, &test_err), USP_ENOMEM, "out of memory");
    assert_null(sealed.data);
    assert_null(body.buffer.data);
}

static void other_files_are_refused(void **state)
{
    (void)state;
    assert_fails(unseal_file(scratch_path("absent")), USP_ENOTFOUND, "absent: cannot open");
    assert_fails(unseal_file(scratch_text("note", "hi")), USP_EDATA, "not an unspool sample");
    assert_fails(unseal_file(scratch_text("empty", "")), USP_EDATA, "it is empty");
    assert_fails(unseal_file("/dev/null"), USP_EIO, "must be a regular file");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_buffer_grows_by_a_factor_and_survives_a_refusal),
        cmocka_unit_test(fields_are_little_endian),
        cmocka_unit_test(parsing_gives_whole_fields_or_nothing),
        cmocka_unit_test(nonsense_fails_and_the_failure_sticks),
        cmocka_unit_test(bodies_of_any_size_come_back),
        cmocka_unit_test(every_flipped_bit_and_every_cut_is_seen),
        cmocka_unit_test(a_wrong_size_under_a_right_checksum_is_refused),
        cmocka_unit_test(earlier_versions_are_read_and_later_ones_named),
        cmocka_unit_test(a_writer_that_failed_is_not_sealed),
        cmocka_unit_test(other_files_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
