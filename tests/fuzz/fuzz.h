/* The fuzz targets, and what they share. fuzzer.c drives them with libFuzzer, and test_replay.c
 * with a seeded run of mutations. */
#ifndef USP_TESTS_FUZZ_H
#define USP_TESTS_FUZZ_H

#include <stdlib.h>
#include <string.h>
#include <unspool/pipeline.h>

#include "src/core/buffer.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define FUZZ_LONGEST (72 << 10) /* input; a saved position in lz4 has 64 KiB of history */

/* ---- For the drivers ---- */

/* One parser. An input's first byte picks a part of its target, and the second is the variant. */
typedef struct fuzz_part {
    void (*prepare)(void); /* makes its files, and gives valid inputs to fuzz_seed() */
    bool (*run)(unsigned variant, usp_string input); /* whether the input was accepted */
} fuzz_part;

enum { FUZZ_PARTS = 10 };

typedef struct fuzz_target {
    const char *name;
    const fuzz_part *parts[FUZZ_PARTS]; /* up to a NULL */
} fuzz_target;

enum { FUZZ_TARGETS = 8 };
extern const fuzz_target fuzz_targets[FUZZ_TARGETS];

/* Moves into a scratch directory, and returns the seeds as an array of usp_buffer. */
usp_buffer fuzz_prepare(const fuzz_target *target);
bool fuzz_run(const fuzz_target *target, const uint8_t *data, size_t size);

/* Makes one change, often to a number at the edge of its range, and returns the new size. */
size_t fuzz_mutate(uint8_t *data, size_t size, size_t capacity, uint64_t seed);

/* ---- For the parts ---- */

extern const fuzz_part fuzz_pipeline_state, fuzz_merged_state, fuzz_export_state, fuzz_reader_state,
    fuzz_reader_op_state, fuzz_ingest_state, fuzz_monitor_state, fuzz_trainer_state,
    fuzz_linear_state, fuzz_frames, fuzz_encodings, fuzz_json_line, fuzz_json_file, fuzz_bpe_file,
    fuzz_bpe_text, fuzz_vocab_file, fuzz_text_file, fuzz_tfrecord_file, fuzz_example, fuzz_summary,
    fuzz_token_file, fuzz_tensor_file, fuzz_model_file, fuzz_flags, fuzz_reader_flag;

void fuzz_seed(unsigned variant, usp_string input);

extern usp_error fuzz_err;

_Noreturn void fuzz_fail(const char *what, const char *file, int line);
#define require(condition) ((condition) ? (void)0 : fuzz_fail(#condition, __FILE__, __LINE__))
#define must(call) require((call) == USP_OK)

/* Whether a call that was given &fuzz_err succeeded. A failure must have a clean message, and must
 * not be for memory: the inputs are small, and ./dev fuzz refuses any large allocation. */
bool works(usp_status status);

/* While set, the library picks its portable kernels. */
extern bool fuzz_portable;

static inline usp_string text_of(const char *text)
{
    return (usp_string){ text, strlen(text) };
}

static inline usp_string view_of(usp_buffer buffer)
{
    return (usp_string){ (const char *)buffer.data, buffer.size };
}

static inline bool same(usp_string a, usp_string b)
{
    return a.size == b.size && (!a.size || memcmp(a.data, b.data, a.size) == 0);
}

/* A copy that is followed by zeros, all through its slack. */
usp_buffer fuzz_copy(usp_string bytes);

/* Takes from `input` all before the first `mark`, and the mark. */
usp_string fuzz_take(usp_string *input, char mark);

void fuzz_write(const char *path, usp_string bytes);
usp_buffer fuzz_read(const char *path);
void fuzz_seed_file(unsigned variant, const char *path);

/* A stored state's envelope is put on by the harness, so that the fuzzer works on its body. */
usp_bytes fuzz_seal(const char *magic, usp_string body);
void fuzz_seed_body(unsigned variant, usp_string sealed);

/* Writes a safetensors file, with the checksum that its content needs. */
void fuzz_write_tensors(const char *path, usp_string bytes);

/* Options from words such as "tokens=words targets=true". They last until the next call. */
const usp_options *fuzz_options(const char *flags);

/* The steps of a file's sequences as int32, with INT32_MIN after each batch. They must be the same
 * with the portable kernels and tiny blocks. Returns whether the file was read without an error. */
bool fuzz_stream(const char *path, const char *flags, usp_buffer *steps);

/* Trains a tiny model of words on train.txt, up to this step. */
bool fuzz_train(const char *folder, unsigned variant, int steps);

#endif
