/* A job's files, as they were when it first started. Never changes, so all threads read it. A shard
 * has a copy of the struct, with its own number. */
#ifndef USP_PIPELINE_CORPUS_H
#define USP_PIPELINE_CORPUS_H

#include <sys/types.h>

#include "pipeline/recipe.h"

#define USP_SAMPLE_SIZE 4096

typedef struct usp_input {
    char *path;
    int64_t size;     /* the bytes to read, or USP_SIZE_OF_PIPE */
    int64_t size_now; /* may differ after a resume */
    bool plain;       /* can be entered anywhere */
    uint64_t head;    /* a hash of the first bytes */
    dev_t device;     /* with `inode`, to see a pipe that is named twice */
    ino_t inode;
    uint64_t header_end; /* this and the next are as in usp_plain_file */
    _Atomic uint64_t *cuts;
    usp_flat flat; /* has a width only for a token file */

    uint64_t first_block; /* of a plain file, among the blocks of all those */
    uint64_t slot;        /* of another: see shards.h */
    bool shared;          /* every shard decodes it, and keeps its own blocks */
} usp_input;

/* What has been said once. Only the consumer's thread touches it. */
typedef struct usp_warned {
    bool of_shuffle, of_skips, of_width;
    int of_empty_shards;
    bool of_cr[]; /* per file */
} usp_warned;

typedef struct usp_corpus {
    const usp_recipe *recipe;
    int directory; /* that relative paths start from, whatever the process does later */
    usp_input *inputs;
    size_t count;
    const char *pipe; /* the name of an input that is one, or NULL */
    int64_t bytes;
    uint64_t shard;
    usp_warned *warned;

    /* For shuffling: the two kinds of file, and where each plain one's blocks start among all. */
    uint32_t *plain, *others;
    size_t plain_count, other_count;
    uint64_t *first_block; /* plain_count + 1 */
    uint64_t other_blocks; /* a guess from the stored sizes */
} usp_corpus;

usp_status usp_corpus_open(const usp_recipe *recipe, const char *const *paths, size_t count,
                           usp_corpus **out, usp_error *err);

/* The same files, looked at again and taken as no longer than `sizes`. */
usp_status usp_corpus_pin(const usp_corpus *corpus, const int64_t *sizes, usp_corpus **out,
                          usp_error *err);
void usp_corpus_free(usp_corpus *corpus);

static inline const usp_flat *usp_input_flat(const usp_input *input)
{
    return input->flat.width ? &input->flat : NULL;
}

/* Blocks in a plain file; an empty one has one. */
uint64_t usp_corpus_blocks(const usp_corpus *corpus, size_t file);

/* Whether a file's records are known by their offsets, not their lines. */
static inline bool usp_corpus_by_offset(const usp_corpus *corpus, size_t file)
{
    const usp_options *options = &corpus->recipe->options;
    return (options->shuffle || options->shards > 1) && corpus->inputs[file].plain;
}

/* How many shards decode a file that is not plain. */
static inline uint64_t usp_corpus_sharers(const usp_corpus *corpus, size_t file)
{
    return corpus->inputs[file].shared ? (uint64_t)corpus->recipe->options.shards : 1;
}

/* Opens a file to read it. One that was replaced since the job started is an error. */
usp_status usp_corpus_open_file(const usp_corpus *corpus, size_t file, int *fd, usp_error *err);

/* A hash of the stored bytes, up to USP_SAMPLE_SIZE of them, that come before `end`. */
usp_status usp_corpus_sample(const usp_corpus *corpus, size_t file, uint64_t end, uint64_t *hash,
                             usp_error *err);

static inline uint64_t usp_head_size(int64_t file_size)
{
    return file_size < USP_SAMPLE_SIZE ? (uint64_t)file_size : USP_SAMPLE_SIZE;
}

/* Makes `plain`, which starts as zeros, describe this file. It keeps one descriptor open. */
usp_status usp_corpus_enter(const usp_corpus *corpus, size_t file, usp_plain_file *plain,
                            usp_error *err);
void usp_corpus_leave(usp_plain_file *plain);

#endif
