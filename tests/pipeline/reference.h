/* The stream as docs/stream.md, shuffle.md and shards.md define it, with whole files in memory and
 * plain loops. It shares no code with the library. */
#ifndef USP_TESTS_PIPELINE_REFERENCE_H
#define USP_TESTS_PIPELINE_REFERENCE_H

#include <unspool/pipeline.h>

#include "tests/support/support.h"

enum { REF_FILES = 12, REF_ROWS = 8, REF_UNROLL = 512, REF_WORDS = 64, REF_KEY = 320 };

typedef struct ref_record {
    size_t file;
    size_t start;
    size_t length; /* what --max-record counts */
    size_t extent; /* what decides whether a window lists it, if blank */
    size_t line;
    size_t invalid_line;  /* of its first NUL or invalid byte, or 0 */
    size_t unusable_line; /* of the first thing that has no token, even mended, or 0 */
    size_t line_reached;  /* while it is read */
    bool blank;
    size_t count;
    int32_t *tokens; /* floats as their bits */
} ref_record;

typedef struct ref_file {
    const char *path;
    uint8_t *text; /* decoded */
    size_t size;
    size_t stored_size;
    bool plain;
    bool pipe;
    size_t width, header; /* in bytes, for a token file; otherwise 0 */
    bool is_signed;

    /* Filled by ref_prepare(). */
    ref_record *records;
    size_t record_count;
    bool has_bare_cr; /* after its header */
} ref_file;

typedef struct ref_corpus {
    usp_options options;
    size_t block_size;
    uint64_t shard; /* then `batch_size` is its own rows, and the insertion index its own count */
    ref_file files[REF_FILES];
    size_t file_count;
    const char *words[REF_WORDS]; /* the vocabulary, in NFC */
    size_t word_count;

    /* The order of one epoch, kept for the next call. */
    const ref_record **order;
    size_t order_count;
    int32_t order_epoch;
} ref_corpus;

/* Splits and tokenizes the files. After this only on_error, max_record and epochs may change. */
void ref_prepare(ref_corpus *corpus);

/* Its parts. A new record has only its place filled in. */
ref_record *ref_add_record(const ref_corpus *corpus, ref_file *file, size_t start, size_t line);
void ref_split_tokens(const ref_corpus *corpus, ref_file *file);

/* Frees what the reference made, and each file's text. */
void ref_free(ref_corpus *corpus);

bool ref_is_raw(const usp_options *options);
int32_t ref_word_id(const ref_corpus *corpus, const char *word, size_t size); /* or -1 */

/* Sets `order` to the records of this epoch. */
void ref_order(ref_corpus *corpus, int32_t epoch);

typedef struct ref_row {
    const ref_record *record; /* NULL between sequences */
    int64_t insertion_index;
    int32_t epoch;
    int32_t done;
} ref_row;

/* A place in the stream; zeros are its start. A copy serves as a checkpoint. */
typedef struct ref_place {
    int32_t epoch;
    size_t taken; /* records of this epoch */
    bool epoch_gave_sequence;
    int64_t empty_epochs;
    bool drained;
    ref_row rows[REF_ROWS];
    int64_t steps, sequences, tokens, skipped, replaced;
} ref_place;

typedef struct ref_segment {
    char key[REF_KEY], next_key[REF_KEY];
    int64_t insertion_index;
    int32_t epoch, sequence, sequence_count, length, total_length;
    bool continues; /* its first step is not the first of a sequence */
    int32_t tokens[REF_UNROLL], targets[REF_UNROLL], position[REF_UNROLL];
} ref_segment;

typedef struct ref_batch {
    ref_segment rows[REF_ROWS];
    const ref_record *bad;     /* after USP_ERECORD */
    int64_t skipped, replaced; /* with those that USP_END found after the last sequence */
} ref_batch;

/* Returns USP_OK, USP_END or USP_ERECORD. Only a batch moves `place`. */
usp_status ref_next(ref_corpus *corpus, ref_place *place, ref_batch *out);

bool ref_key_is_offset(const ref_corpus *corpus, const ref_record *record);

#endif
