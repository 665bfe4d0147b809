#include <sys/stat.h>

#include "readers/codecs/xxh32.h"
#include "tests/readers/sources.h"

static void test_every_variant_reads_back(void **state)
{
    (void)state;
    static const struct {
        size_t size, piece, capacity;
    } cases[] = {
        { 0, 0, 64 },           { 1, 0, 64 },
        { 3000, 7, 1 },         { 3000, 0, 1 << 20 },
        { 200000, 0, 4093 },    { 200000, 30000, 1 << 18 },
        { 700000, 65536, 999 }, { 700000, 300000, 1 << 23 },
    };
    usp_buffer text = sample_text(1, 700000);
    for (test_variant v = 0; v < VARIANT_COUNT; v++) {
        for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
            const char *path = compressed_file("x.gz", v, text.data, cases[i].size, cases[i].piece);
            usp_source *source;
            usp_buffer got = { 0 };
            assert_ok(usp_source_open(path, NULL, &source, &test_err));
            assert_int_equal(usp_source_codec(source), variant_codec(v));
            assert_int_equal(read_rest(source, cases[i].capacity, &got), USP_END);
            assert_bytes(got, text.data, cases[i].size);
            usp_buffer_clear(&got);
        }
    }
    usp_buffer_clear(&text);
}

/* Noise is stored as it is, and a run of one byte comes close to each format's best ratio. */
static void test_noise_and_runs_read_back(void **state)
{
    (void)state;
    enum { SIZE = 300000 };
    static uint8_t data[2][SIZE];
    for (size_t i = 0; i < SIZE; i++)
        data[0][i] = (uint8_t)(usp_random(2, i) | 0x80);
    usp_buffer stored = { 0 }, got = { 0 };
    for (test_variant v = 0; v < VARIANT_COUNT; v++) {
        for (size_t i = 0; i < 4; i++) {
            stored.size = 0;
            compress_bytes(v, data[i % 2], SIZE, i < 2 ? 0 : 50000, &stored);
            assert_int_equal(decode(stored.data, stored.size, NULL, 70000, &got), USP_END);
            assert_bytes(got, data[i % 2], SIZE);
        }
    }
    usp_buffer_clear(&stored);
    usp_buffer_clear(&got);
}

/* A letter is a frame, a member or other bytes. Each frame holds its own letter as its text. */
static void build(const char *recipe, usp_buffer *out)
{
    out->size = 0;
    for (const char *at = recipe; *at; at++) {
        static const char letters[] = "glyz";
        static const test_variant variants[] = { VARIANT_GZIP, VARIANT_LZ4_LINKED,
                                                 VARIANT_LZ4_LEGACY, VARIANT_ZSTD };
        if (strchr(letters, *at))
            compress_bytes(variants[strchr(letters, *at) - letters], at, 1, 0, out);
        else if (*at == 'e')
            compress_bytes(VARIANT_GZIP, "", 0, 0, out);
        else if (*at == 's' || *at == 'S')
            append_skippable_frame(out, *at == 's' ? 0 : 300000);
        else if (*at == '0')
            append(out, "", 1);
        else if (*at == 'x')
            append(out, "\3757zXZ", 6);
        else
            append(out, TEXT("stray text"));
    }
}

/* The first group is what gzip, lz4 or zstd accepts. */
static void test_what_may_follow_a_frame(void **state)
{
    (void)state;
    static const struct {
        const char *recipe, *text, *error;
    } cases[] = {
        { "gege", "gg", NULL },
        { "g0", "g", NULL },
        { "g000000000", "g", NULL },
        { "s", "", NULL },
        { "SsS", "", NULL },
        { "SlSl", "ll", NULL },
        { "lyylysy", "lyylyy", NULL },
        { "sSzSzs", "zz", NULL },
        { "zglz", "zglz", NULL },
        { "sgz", "gz", NULL },

        { "g?", "g", "stray bytes where a member should start" },
        { "g00g", "g", "stray bytes" },
        { "g00?", "g", "stray bytes" },
        { "gz", "g", "stray bytes" },
        { "gs", "g", "stray bytes" },
        { "l?", "l", "stray bytes where a frame should start" },
        { "l0000", "l", "stray bytes" },
        { "lz", "l", "stray bytes" },
        { "y?", "y", "stray bytes" },
        { "y0000", "y", "a block does not decompress" },
        { "z?", "z", "stray bytes" },
        { "zg0", "zg", "stray bytes" },
        { "s?", "", "byte 8: damaged zstd data: stray bytes" },
        { "zx", "z", "xz is not supported" },
    };
    usp_buffer stored = { 0 }, got = { 0 };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        build(cases[i].recipe, &stored);
        assert_fails(decode(stored.data, stored.size, NULL, 100, &got),
                     cases[i].error ? USP_EDATA : USP_END, cases[i].error ? cases[i].error : "");
        assert_bytes(got, cases[i].text, strlen(cases[i].text));
    }
    usp_buffer_clear(&stored);
    usp_buffer_clear(&got);
}

/* Where a file may end: after a frame, or after a block of legacy lz4, which has no end mark. */
static size_t clean_ends(test_variant variant, size_t pieces)
{
    switch (variant) {
    case VARIANT_GZIP_MEMBERS:
        return pieces + 3; /* and amid the four zeros */
    case VARIANT_LZ4_FRAMES:
    case VARIANT_ZSTD_FRAMES:
        return 2 * pieces;
    case VARIANT_LZ4_LEGACY:
        return pieces;
    default:
        return 0;
    }
}

static void test_d9_a_cut_at_any_byte_is_an_error(void **state)
{
    (void)state;
    enum { PIECE = 200, PIECES = 3 };
    usp_buffer text = sample_text(3, PIECE * PIECES), stored = { 0 }, got = { 0 };
    for (test_variant v = VARIANT_GZIP; v < VARIANT_COUNT; v++) {
        stored.size = 0;
        compress_bytes(v, text.data, text.size, PIECE, &stored);
        size_t clean = 0, longest = 0;
        /* One byte, or three of a skippable frame's magic, cannot be told from text. */
        for (size_t cut = stored.data[1] == '*' ? 4 : 2; cut < stored.size; cut++) {
            usp_status st = decode(stored.data, cut, NULL, 1000, &got);
            assert_true(starts_with(text.data, text.size, &got));
            assert_true(got.size >= longest);
            longest = got.size;
            if (st == USP_END) {
                assert_int_equal(got.size % PIECE, 0);
                clean++;
            } else {
                assert_fails(st, USP_EDATA, "stored: byte ");
                assert_non_null(strstr(
                    test_err.message, strstr(test_err.message, "stray") ? "damaged" : "cut short"));
            }
        }
        assert_int_equal(clean, clean_ends(v, PIECES));
        assert_int_equal(longest, v == VARIANT_LZ4_LEGACY ? text.size - PIECE : text.size);
    }
    usp_buffer_clear(&text);
    usp_buffer_clear(&stored);
    usp_buffer_clear(&got);
}

static void test_a_flipped_bit_never_gives_wrong_text_and_a_clean_end(void **state)
{
    (void)state;
    usp_buffer text = sample_text(4, 400), stored = { 0 }, got = { 0 };
    test_rng rng = { .seed = 4 };
    for (test_variant v = VARIANT_GZIP; v < VARIANT_COUNT; v++) {
        stored.size = 0;
        compress_bytes(v, text.data, text.size, 150, &stored);
        size_t errors = 0;
        for (size_t at = 4; at < stored.size; at++) { /* without its magic, a file is plain */
            uint8_t bit = (uint8_t)(1 << rng_below(&rng, 8));
            stored.data[at] ^= bit;
            usp_status st = decode(stored.data, stored.size, NULL, 1000, &got);
            stored.data[at] ^= bit;
            if (st != USP_END) {
                assert_fails(st, USP_EDATA, "stored: byte ");
                errors++;
            } else if (v != VARIANT_LZ4_LEGACY) {
                assert_bytes(got, text.data, text.size);
            }
        }
        assert_true(errors > (v == VARIANT_LZ4_LEGACY ? 0 : stored.size * 3 / 4));
    }
    usp_buffer_clear(&text);
    usp_buffer_clear(&stored);
    usp_buffer_clear(&got);
}

static void test_a_wrong_checksum_comes_after_all_the_text(void **state)
{
    (void)state;
    static const struct {
        test_variant variant;
        size_t from_end, field_from_end;
        const char *cause;
    } cases[] = {
        { VARIANT_GZIP, 8, 8, "gzip data: the checksum is wrong" },
        { VARIANT_GZIP, 4, 8, "gzip data: the length is wrong" },
        { VARIANT_LZ4_LINKED, 1, 8, "lz4 data: the checksum is wrong" },
        { VARIANT_ZSTD, 1, 4, "zstd data: the checksum is wrong" },
    };
    usp_buffer text = sample_text(5, 50000), stored = { 0 }, got = { 0 };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        stored.size = 0;
        compress_bytes(cases[i].variant, text.data, text.size, 20000, &stored);
        stored.data[stored.size - cases[i].from_end] ^= 1;
        char message[100];
        snprintf(message, sizeof message, "stored: byte %zu: damaged %s",
                 stored.size - cases[i].field_from_end, cases[i].cause);
        assert_fails(decode(stored.data, stored.size, NULL, 1 << 20, &got), USP_EDATA, message);
        assert_bytes(got, text.data, text.size);
    }
    usp_buffer_clear(&text);
    usp_buffer_clear(&stored);
    usp_buffer_clear(&got);
}

static usp_status decode_lz4(const char *descriptor, size_t descriptor_size, const char *blocks,
                             size_t blocks_size, usp_buffer *got)
{
    usp_buffer stored = { 0 };
    uint8_t sum = (uint8_t)(usp_xxh32_of(descriptor, descriptor_size) >> 8);
    append(&stored, TEXT("\x04\x22\x4D\x18"));
    append(&stored, descriptor, descriptor_size);
    append(&stored, &sum, 1);
    append(&stored, blocks, blocks_size);
    append(&stored, TEXT("\0\0\0\0"));
    usp_status st = decode(stored.data, stored.size, NULL, 100, got);
    usp_buffer_clear(&stored);
    return st;
}

static void test_rare_lz4_frames(void **state)
{
    (void)state;
    usp_buffer got = { 0 };
#define STORED_HI "\2\0\0\x80hi"
#define COPY_FOUR "\x10\0\0\0\0\2\0\xC0!!!!!!!!!!!!" /* from two bytes back, then 12 literals */
    assert_int_equal(decode_lz4(TEXT("\x40\x40"), TEXT("\0\0\0\x80" STORED_HI COPY_FOUR), &got),
                     USP_END);
    assert_bytes(got, "hihihi!!!!!!!!!!!!", 18);
    assert_fails(decode_lz4(TEXT("\x60\x40"), TEXT(STORED_HI COPY_FOUR), &got), USP_EDATA,
                 "byte 13: damaged lz4 data: a block does not decompress");
    assert_bytes(got, "hi", 2);

    assert_int_equal(decode_lz4(TEXT("\x61\x40ID.."), TEXT(STORED_HI), &got), USP_END);
    assert_fails(decode_lz4(TEXT("\x61\x40ID.."), TEXT(COPY_FOUR), &got), USP_EDATA,
                 "needs a dictionary");
    assert_int_equal(decode_lz4(TEXT("\x68\x40\0\0\0\0\0\0\0\0"), TEXT(STORED_HI), &got), USP_END);
    assert_fails(decode_lz4(TEXT("\x68\x40\3\0\0\0\0\0\0\0"), TEXT(STORED_HI), &got), USP_EDATA,
                 "the length is wrong");
    assert_fails(decode_lz4(TEXT("\x70\x40"), TEXT(STORED_HI "sum."), &got), USP_EDATA,
                 "a block's checksum is wrong");
    assert_int_equal(got.size, 0);
    assert_fails(decode_lz4(TEXT("\x60\x40"), TEXT("\1\0\1\0"), &got), USP_EDATA, "too large");
    assert_fails(decode_lz4(TEXT("\x60\x30"), TEXT(STORED_HI), &got), USP_EDATA, "invalid");
    assert_fails(decode_lz4(TEXT("\xA0\x40"), TEXT(STORED_HI), &got), USP_EDATA, "invalid");
    usp_buffer_clear(&got);
}

static void test_rare_zstd_frames(void **state)
{
    (void)state;
    usp_buffer got = { 0 };
#define ZSTD_MAGIC "\x28\xB5\x2F\xFD"
#define LAST_BLOCK_HI "\x11\0\0hi"
    /* The window of `zstd --long=31`, and then one twice as large. */
    assert_int_equal(decode(TEXT(ZSTD_MAGIC "\0\xA8" LAST_BLOCK_HI), NULL, 9, &got), USP_END);
    assert_bytes(got, "hi", 2);
    assert_fails(decode(TEXT(ZSTD_MAGIC "\0\xB0" LAST_BLOCK_HI), NULL, 9, &got), USP_EDATA, "zstd");
    assert_fails(decode(TEXT(ZSTD_MAGIC "\1\0\7" LAST_BLOCK_HI), NULL, 9, &got), USP_EDATA,
                 "needs a dictionary");
    /* A good block, and right behind it one of the reserved type. */
    assert_fails(decode(TEXT(ZSTD_MAGIC "\0\0\x10\0\0hi\x17\0\0"), NULL, 9, &got), USP_EDATA,
                 "byte 11: damaged zstd data");
    assert_bytes(got, "hi", 2);
    usp_buffer_clear(&got);
}

static void test_other_formats_are_refused_and_text_is_not(void **state)
{
    (void)state;
    usp_buffer got = { 0 };
    assert_fails(decode(TEXT("\3757zXZ\0\0\4"), NULL, 9, &got), USP_EDATA, "xz is not supported");
    assert_fails(decode(TEXT("BZh91AY&SY\x19\x93\x9B\x6B\0\0"), NULL, 9, &got), USP_EDATA,
                 "bzip2 is not supported");
    assert_fails(decode(TEXT("BZh9\x17rE8P\x90\0\0\0\0"), NULL, 9, &got), USP_EDATA, "bzip2");
    assert_fails(decode(TEXT("PK\3\4\x14\0"), NULL, 9, &got), USP_EDATA, "zip is not supported");
    assert_fails(decode(TEXT("\x1F\x9D\x90h"), NULL, 9, &got), USP_EDATA, "compress (.Z)");

    static const char *const texts[] = {
        "", "(", "P*M", "PK", "PKZIP\n", "BZh9", "BZh91AY&SY", "BZh91AY&SY is how bzip2 starts\n",
    };
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++) {
        assert_int_equal(decode(texts[i], strlen(texts[i]), NULL, 9, &got), USP_END);
        assert_bytes(got, texts[i], strlen(texts[i]));
    }
    usp_buffer_clear(&got);
}

static void test_sniffing_leaves_the_descriptor_open(void **state)
{
    (void)state;
    for (test_variant v = 0; v < VARIANT_COUNT; v++) {
        const char *path = compressed_file("sniff", v, TEXT("text\n"), 0);
        int fd;
        int64_t size = 0;
        usp_codec codec;
        assert_ok(usp_file_open(AT_FDCWD, path, &fd, &size, &test_err));
        assert_ok(usp_codec_sniff(path, fd, size, &codec, &test_err));
        assert_int_equal(codec, variant_codec(v));
        assert_int_equal(strncmp(usp_codec_name(codec), variant_name(v), 3), 0);
        assert_int_equal(close(fd), 0);
    }
    assert_string_equal(usp_codec_name((usp_codec)9), "invalid");
}

static void test_a_file_is_read_to_the_size_it_had(void **state)
{
    (void)state;
    usp_buffer text = sample_text(6, 100000), got = { 0 };
    for (test_variant v = VARIANT_PLAIN; v <= VARIANT_GZIP; v++) {
        const char *path = compressed_file("sized", v, text.data, text.size, 0);
        struct stat info;
        usp_source *grown, *shrunk;
        assert_int_equal(stat(path, &info), 0);
        assert_ok(usp_source_open(path, NULL, &grown, &test_err));
        assert_ok(usp_source_open(path, NULL, &shrunk, &test_err));

        got.size = 0;
        assert_int_equal(truncate(path, info.st_size + 100), 0);
        assert_ok(read_more(grown, 1 << 20, &got));
        assert_int_equal(usp_source_consumed(grown), info.st_size);
        assert_int_equal(read_rest(grown, 100, &got), USP_END);
        assert_bytes(got, text.data, text.size);

        got.size = 0;
        assert_int_equal(truncate(path, 20000), 0);
        assert_fails(read_rest(shrunk, 1 << 20, &got), USP_EDATA, "byte 20000: the file shrank");
        assert_true(got.size >= 20000 && starts_with(text.data, text.size, &got));
    }
    usp_buffer_clear(&text);
    usp_buffer_clear(&got);
}

static void test_wrong_calls(void **state)
{
    (void)state;
    usp_source *source;
    assert_fails(usp_source_open(scratch_path("none"), NULL, &source, &test_err), USP_ENOTFOUND,
                 "none");
    assert_null(source);
    assert_fails(usp_source_open(scratch_path("."), NULL, &source, &test_err), USP_EIO,
                 "directory");

    char byte;
    size_t size;
    assert_ok(usp_source_open(scratch_text("a", "a"), NULL, &source, NULL));
    assert_fails(usp_source_read(source, &byte, 0, &size, &test_err), USP_EINVAL, "empty buffer");
    assert_ok(usp_source_read(source, &byte, 1, &size, NULL));
    assert_int_equal(usp_source_read(source, &byte, 1, &size, NULL), USP_END);
    usp_source_free(source);
    usp_source_free(NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_variant_reads_back),
        cmocka_unit_test(test_noise_and_runs_read_back),
        cmocka_unit_test(test_what_may_follow_a_frame),
        cmocka_unit_test(test_d9_a_cut_at_any_byte_is_an_error),
        cmocka_unit_test(test_a_flipped_bit_never_gives_wrong_text_and_a_clean_end),
        cmocka_unit_test(test_a_wrong_checksum_comes_after_all_the_text),
        cmocka_unit_test(test_rare_lz4_frames),
        cmocka_unit_test(test_rare_zstd_frames),
        cmocka_unit_test(test_other_formats_are_refused_and_text_is_not),
        cmocka_unit_test(test_sniffing_leaves_the_descriptor_open),
        cmocka_unit_test(test_a_file_is_read_to_the_size_it_had),
        cmocka_unit_test(test_wrong_calls),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
