#include "tests/fuzz/fuzz.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "pipeline/stream.h"
#include "src/core/error.h"
#include "src/core/file.h"
#include "src/core/wire.h"
#include "tests/support/support.h"

const fuzz_target fuzz_targets[FUZZ_TARGETS] = {
    { "checkpoint",
      { &fuzz_pipeline_state, &fuzz_merged_state, &fuzz_export_state, &fuzz_reader_state,
        &fuzz_reader_op_state, &fuzz_ingest_state, &fuzz_monitor_state, &fuzz_trainer_state,
        &fuzz_linear_state } },
    { "codec", { &fuzz_frames, &fuzz_encodings } },
    { "jsonl", { &fuzz_json_line, &fuzz_json_file } },
    { "tokenizer", { &fuzz_bpe_file, &fuzz_bpe_text, &fuzz_vocab_file, &fuzz_text_file } },
    { "tfrecord", { &fuzz_tfrecord_file, &fuzz_example, &fuzz_summary } },
    { "npy", { &fuzz_token_file } },
    { "safetensors", { &fuzz_tensor_file, &fuzz_model_file } },
    { "options", { &fuzz_flags, &fuzz_reader_flag } },
};

usp_error fuzz_err;
bool fuzz_portable;

bool __real_usp_cpu_avx2(void);
bool __real_usp_cpu_avx512(void);
bool __real_usp_cpu_portable(void);
usp_status __real_usp_file_open(int folder, const char *path, int *fd, int64_t *size,
                                usp_error *err);

bool __wrap_usp_cpu_avx2(void)
{
    return !fuzz_portable && __real_usp_cpu_avx2();
}

bool __wrap_usp_cpu_avx512(void)
{
    return !fuzz_portable && __real_usp_cpu_avx512();
}

bool __wrap_usp_cpu_portable(void)
{
    return fuzz_portable || __real_usp_cpu_portable();
}

/* Flags and states name files, and those must lie in the scratch directory. */
usp_status __wrap_usp_file_open(int folder, const char *path, int *fd, int64_t *size,
                                usp_error *err)
{
    bool outside = path[0] == '/' || strstr(path, "..") || strcmp(path, "-") == 0;
    return __real_usp_file_open(folder, outside ? "outside" : path, fd, size, err);
}

int __wrap_fsync(int fd)
{
    (void)fd;
    return 0;
}

int __wrap_fdatasync(int fd)
{
    return __wrap_fsync(fd);
}

void fuzz_fail(const char *what, const char *file, int line)
{
    fprintf(stderr, "%s:%d: not so: %s\nThe last error: %s\n", file, line, what, fuzz_err.message);
    abort();
}

bool works(usp_status status)
{
    if (status == USP_OK || status == USP_END)
        return status == USP_OK;
    const char *message = fuzz_err.message;
    require(fuzz_err.status == status && message[0]);
    require(usp_escape(message, strlen(message), NULL, 0) == strlen(message));
    /* A zstd frame states its window, of up to 2 GiB, which is touched only as it fills. */
    require(status != USP_ENOMEM || strstr(message, "zstd window"));
    return false;
}

static usp_buffer seeds;
static uint8_t seeded_part;

void fuzz_seed(unsigned variant, usp_string input)
{
    usp_buffer seed = { 0 };
    require(usp_buffer_append(&seed, (uint8_t[]){ seeded_part, (uint8_t)variant }, 2) &&
            usp_buffer_append(&seed, input.data, input.size) && seed.size <= FUZZ_LONGEST &&
            usp_buffer_append(&seeds, &seed, sizeof seed));
}

usp_buffer fuzz_prepare(const fuzz_target *target)
{
    require(chdir(scratch_path(".")) == 0);
    seeds = (usp_buffer){ 0 };
    for (seeded_part = 0; target->parts[seeded_part]; seeded_part++)
        target->parts[seeded_part]->prepare();
    return seeds;
}

bool fuzz_run(const fuzz_target *target, const uint8_t *data, size_t size)
{
    if (size < 2 || data[0] >= FUZZ_PARTS || !target->parts[data[0]])
        return false;
    fuzz_err = (usp_error){ 0 };
    return target->parts[data[0]]->run(data[1], (usp_string){ (const char *)data + 2, size - 2 });
}

size_t fuzz_mutate(uint8_t *data, size_t size, size_t capacity, uint64_t seed)
{
    static const int powers[] = { 0, 1, 7, 8, 15, 16, 20, 31, 32, 40, 61, 62, 63 };
    if (size <= 2)
        return size;
    test_rng rng = { .seed = seed };
    /* The long inputs have their fields at the ends, and history in between. */
    size_t reach = size > 2048 && rng_below(&rng, 4) ? 512 : size - 2, far = rng_below(&rng, reach);
    size_t at = rng_below(&rng, 2) ? 2 + far : size - 1 - far, left = size - at;
    size_t width = (size_t)1 << rng_below(&rng, 4), span = 1 + rng_below(&rng, 40);
    uint64_t edge = (UINT64_C(1) << powers[rng_below(&rng, COUNT(powers))]) - rng_below(&rng, 3);
    char digits[24];
    span = span < left ? span : left;
    switch (rng_below(&rng, 8)) {
    case 0:
        data[at] ^= (uint8_t)(1 << rng_below(&rng, 8));
        return size;
    case 1:
        data[at] += rng_below(&rng, 2) ? 1 : -1;
        return size;
    case 2:
        memmove(data + at, data + at + span, left - span);
        return size - span;
    case 3:
        if (size + span > capacity)
            return at;
        memmove(data + at + span, data + at, left);
        return size + span;
    case 4:
        while (at < size && (data[at] < '0' || data[at] > '9'))
            at++;
        span = (size_t)snprintf(digits, sizeof digits, "%llu", (unsigned long long)edge);
        if (at == size || size + span > capacity)
            return size;
        memmove(data + at + span, data + at + 1, size - at - 1);
        memcpy(data + at, digits, span);
        return size + span - 1;
    case 5:
        memcpy(data + at, &edge, left < sizeof edge ? left : sizeof edge);
        return size;
    default:
        memcpy(data + at, &edge, left < width ? left : width);
        return size;
    }
}

usp_buffer fuzz_copy(usp_string bytes)
{
    usp_buffer copy = { 0 };
    require(usp_buffer_reserve(&copy, bytes.size) &&
            usp_buffer_append(&copy, bytes.data, bytes.size));
    memset(copy.data + copy.size, 0, USP_BUFFER_SLACK);
    return copy;
}

usp_string fuzz_take(usp_string *input, char mark)
{
    const char *found = memchr(input->data, mark, input->size);
    usp_string taken = { input->data, found ? (size_t)(found - input->data) : input->size };
    input->data += taken.size + (found != NULL);
    input->size -= taken.size + (found != NULL);
    return taken;
}

void fuzz_write(const char *path, usp_string bytes)
{
    /* Not truncated first, since ext4 then writes the file out when it is closed. */
    int fd = open(path, O_WRONLY | O_CREAT, 0600);
    require(fd >= 0 && write(fd, bytes.data, bytes.size) == (ssize_t)bytes.size);
    require(ftruncate(fd, (off_t)bytes.size) == 0 && close(fd) == 0);
}

usp_buffer fuzz_read(const char *path)
{
    usp_buffer bytes = { 0 };
    int fd = open(path, O_RDONLY);
    require(fd >= 0);
    size_t size = (size_t)lseek(fd, 0, SEEK_END);
    require(usp_buffer_reserve(&bytes, size) && pread(fd, bytes.data, size, 0) == (ssize_t)size);
    bytes.size = size;
    close(fd);
    return bytes;
}

void fuzz_seed_file(unsigned variant, const char *path)
{
    usp_buffer bytes = fuzz_read(path);
    fuzz_seed(variant, view_of(bytes));
    usp_buffer_clear(&bytes);
}

static usp_format format_of(const char *magic)
{
    usp_format format = { .kind = "state", .version = 1 };
    memcpy(format.magic, magic, sizeof format.magic - 1);
    return format;
}

usp_bytes fuzz_seal(const char *magic, usp_string body)
{
    const usp_format format = format_of(magic);
    usp_writer writer = { .buffer = fuzz_copy(body) };
    usp_bytes sealed;
    must(usp_seal(&format, &writer, &sealed, &fuzz_err));
    return sealed;
}

void fuzz_seed_body(unsigned variant, usp_string sealed)
{
    const usp_format format = format_of(sealed.data);
    usp_buffer body = { 0 };
    uint32_t version;
    must(usp_unseal(&format, "seed", sealed.data, sealed.size, &body, &version, &fuzz_err));
    fuzz_seed(variant, view_of(body));
    usp_buffer_clear(&body);
}

const usp_options *fuzz_options(const char *flags)
{
    static usp_options options;
    static char words[256];
    usp_options_init(&options, sizeof options);
    options.threads = 1;
    snprintf(words, sizeof words, "%s", flags);
    for (char *rest = words, *value; (value = strsep(&rest, " ")) && *value;) {
        const char *name = strsep(&value, "=");
        must(usp_options_set(&options, name, value, &fuzz_err));
    }
    return &options;
}

static usp_status read_steps(const char *path, const char *flags, uint64_t block, usp_buffer *steps)
{
    enum { MOST_BATCHES = 200 };
    usp_options options = *fuzz_options(flags);
    options.batch_size = 1;
    usp_pipeline *pipeline = NULL;
    usp_status st = usp_pipeline_open_blocks(&path, 1, &options, block, &pipeline, &fuzz_err);
    for (int i = 0; works(st) && i < MOST_BATCHES; i++) {
        usp_batch *batch;
        if ((st = usp_pipeline_next(pipeline, USP_FOREVER, &batch, &fuzz_err)) != USP_OK)
            continue;
        int32_t length = usp_batch_length(batch)[0];
        require(length > 0 && length <= options.unroll);
        require(usp_buffer_append(steps, usp_batch_sequences(batch, "tokens")->data,
                                  (size_t)(length * options.values) * sizeof(int32_t)) &&
                usp_buffer_append(steps, &(int32_t){ INT32_MIN }, sizeof(int32_t)));
        usp_batch_release(batch);
    }
    usp_pipeline_free(pipeline);
    return st;
}

bool fuzz_stream(const char *path, const char *flags, usp_buffer *steps)
{
    usp_buffer again = { 0 };
    usp_status st = read_steps(path, flags, 256 << 10, steps);
    fuzz_portable = true;
    require(read_steps(path, flags, 128, &again) == st);
    fuzz_portable = false;
    require(same(view_of(*steps), view_of(again)));
    usp_buffer_clear(&again);
    return st == USP_OK || st == USP_END;
}
