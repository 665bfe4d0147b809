#include "pipeline/corpus.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "pipeline/expand.h"
#include "pipeline/shards.h"
#include "pipeline/token_file.h"
#include "src/core/error.h"
#include "src/core/file.h"

/* Text usually compresses about so much. It only paces the mix of plain and other files. */
enum { USUAL_RATIO = 3 };

static usp_status hash_before(const char *path, int fd, uint64_t end, uint64_t *hash,
                              usp_error *err)
{
    uint8_t sample[USP_SAMPLE_SIZE];
    size_t size = (size_t)usp_head_size((int64_t)end);
    usp_status st = usp_file_read_at(path, fd, sample, size, end - size, err);
    *hash = st == USP_OK ? XXH3_64bits(sample, size) : 0;
    return st;
}

static usp_plain_file describe(const usp_corpus *corpus, const usp_input *input, int fd)
{
    return (usp_plain_file){ .name = input->path,
                             .fd = fd,
                             .size = (uint64_t)input->size,
                             .flat = usp_input_flat(input),
                             .header_lines = (uint64_t)corpus->recipe->options.skip_header,
                             .header_end = input->header_end,
                             .cuts = input->cuts };
}

static usp_status look_inside(const usp_corpus *corpus, usp_input *input, int fd, usp_error *err)
{
    const usp_cut_rules *rules = &corpus->recipe->rules;
    usp_codec codec = USP_CODEC_PLAIN;
    usp_status st = hash_before(input->path, fd, usp_head_size(input->size), &input->head, err);
    if (st == USP_OK && usp_tokens_are_flat(corpus->recipe->options.tokens))
        st = usp_token_file_look(corpus, input, fd, &codec, err);
    else if (st == USP_OK)
        st = usp_codec_sniff(input->path, fd, input->size, &codec, err);
    input->plain = codec == USP_CODEC_PLAIN && !corpus->recipe->conversion;
    if (st != USP_OK || !input->plain)
        return st;

    if (rules->split > (int64_t)rules->block_size) {
        input->cuts = calloc((size_t)(input->size / rules->split) + 2, sizeof *input->cuts);
        if (!input->cuts)
            return usp_no_memory(err);
    }
    usp_plain_file file = describe(corpus, input, fd);
    return usp_plain_after_lines(&file, rules->delimiter, file.header_lines, &input->header_end,
                                 err);
}

/* Two readers of one pipe would each get a part of it, cut anywhere, or the second wait forever. */
static usp_status check_named_once(const usp_corpus *corpus, const usp_input *input, usp_error *err)
{
    for (const usp_input *other = corpus->inputs; other < input; other++)
        if (other->size == USP_SIZE_OF_PIPE && other->inode == input->inode &&
            other->device == input->device)
            return usp_fail(err, USP_EINVAL,
                            "%s: a pipe can be read only once, and it was already given as %s",
                            input->path, other->path);
    return USP_OK;
}

static usp_status look_at(const usp_corpus *corpus, usp_input *input, int64_t most, usp_error *err)
{
    /* A pipe is not opened yet: closing it again would end its writer. */
    struct stat info = { 0 };
    input->size = input->size_now = USP_SIZE_OF_PIPE;
    bool is_stdin = strcmp(input->path, "-") == 0;
    if (is_stdin ? fstat(STDIN_FILENO, &info) : fstatat(corpus->directory, input->path, &info, 0))
        return usp_fail_errno(err, input->path, "open");
    input->device = info.st_dev;
    input->inode = info.st_ino;
    usp_status st = (is_stdin || !S_ISREG(info.st_mode))
                        ? usp_token_pipe_look(corpus->recipe, input, err)
                        : USP_OK;
    if (st != USP_OK)
        return st;
    if (is_stdin || S_ISFIFO(info.st_mode))
        return check_named_once(corpus, input, err);
    if (!S_ISREG(info.st_mode))
        return USP_OK;

    int fd;
    st = usp_file_open(corpus->directory, input->path, &fd, &input->size_now, err);
    if (st != USP_OK)
        return st;
    input->size = input->size_now < most ? input->size_now : most;
    st = input->size < 0 ? USP_OK : look_inside(corpus, input, fd, err);
    close(fd);
    return st;
}

static uint64_t blocks_in(const usp_corpus *corpus, int64_t bytes)
{
    return bytes > 0 ? (uint64_t)(bytes - 1) / corpus->recipe->rules.block_size + 1 : 1;
}

uint64_t usp_corpus_blocks(const usp_corpus *corpus, size_t file)
{
    return blocks_in(corpus, corpus->inputs[file].size);
}

static void enlist(usp_corpus *corpus, size_t file)
{
    usp_input *input = &corpus->inputs[file];
    if (input->size == USP_SIZE_OF_PIPE)
        corpus->pipe = input->path;
    else
        corpus->bytes += input->size;
    if (input->plain) {
        size_t at = corpus->plain_count++;
        corpus->plain[at] = (uint32_t)file;
        input->first_block = corpus->first_block[at];
        corpus->first_block[at + 1] = corpus->first_block[at] + usp_corpus_blocks(corpus, file);
    } else {
        corpus->others[corpus->other_count++] = (uint32_t)file;
        corpus->other_blocks += blocks_in(corpus, input->size * USUAL_RATIO);
    }
}

/* The paths are those of `names`, or else of `old`. */
static usp_status build(const usp_recipe *recipe, char *const *names, size_t count,
                        const usp_corpus *old, const int64_t *sizes, usp_corpus **out,
                        usp_error *err)
{
    usp_corpus *corpus = calloc(1, sizeof *corpus);
    if (!corpus)
        return usp_no_memory(err);
    corpus->recipe = recipe;
    corpus->directory = old && old->directory >= 0 ? fcntl(old->directory, F_DUPFD_CLOEXEC, 0)
                                                   : open(".", O_PATH | O_CLOEXEC);
    if (corpus->directory < 0)
        corpus->directory = AT_FDCWD; /* absolute paths work even where "." is forbidden */
    corpus->inputs = calloc(count + 1, sizeof *corpus->inputs);
    corpus->plain = calloc(count + 1, sizeof *corpus->plain);
    corpus->others = calloc(count + 1, sizeof *corpus->others);
    corpus->first_block = calloc(count + 1, sizeof *corpus->first_block);
    corpus->warned = calloc(1, sizeof *corpus->warned + count * sizeof *corpus->warned->of_cr);
    usp_status st =
        corpus->warned && corpus->inputs && corpus->plain && corpus->others && corpus->first_block
            ? USP_OK
            : usp_no_memory(err);
    if (st == USP_OK && old)
        corpus->warned->of_width = old->warned->of_width;
    for (size_t i = 0; st == USP_OK && i < count; i++) {
        usp_input *input = &corpus->inputs[corpus->count++];
        input->path = strdup(old ? old->inputs[i].path : names[i]);
        st = input->path ? look_at(corpus, input, sizes ? sizes[i] : INT64_MAX, err)
                         : usp_no_memory(err);
        if (st == USP_OK)
            enlist(corpus, i);
    }
    if (st == USP_OK && corpus->pipe && recipe->options.epochs != 1)
        st = usp_fail(err, USP_EINVAL, "%s: a pipe can be read only once, so --epochs must be 1",
                      corpus->pipe);
    if (st == USP_OK && corpus->pipe && recipe->options.shards > 1)
        st = usp_fail(err, USP_EINVAL, "%s: a pipe can be read only once, so it allows no --shards",
                      corpus->pipe);
    if (st == USP_OK && !usp_shards_deal(corpus))
        st = usp_no_memory(err);
    if (st == USP_OK)
        *out = corpus;
    else
        usp_corpus_free(corpus);
    return st;
}

usp_status usp_corpus_open(const usp_recipe *recipe, const char *const *paths, size_t count,
                           usp_corpus **out, usp_error *err)
{
    usp_buffer names = { 0 };
    *out = NULL;
    usp_status st = usp_expand(paths, count, &names, err);
    if (st == USP_OK)
        st = build(recipe, (char **)names.data, names.size / sizeof(char *), NULL, NULL, out, err);
    usp_names_clear(&names);
    return st;
}

usp_status usp_corpus_pin(const usp_corpus *corpus, const int64_t *sizes, usp_corpus **out,
                          usp_error *err)
{
    *out = NULL;
    return build(corpus->recipe, NULL, corpus->count, corpus, sizes, out, err);
}

void usp_corpus_free(usp_corpus *corpus)
{
    if (!corpus)
        return;
    for (size_t i = 0; i < corpus->count; i++) {
        free(corpus->inputs[i].path);
        free((void *)corpus->inputs[i].cuts);
    }
    if (corpus->directory >= 0)
        close(corpus->directory);
    free(corpus->inputs);
    free(corpus->plain);
    free(corpus->others);
    free(corpus->first_block);
    free(corpus->warned);
    free(corpus);
}

/* A copy in the file's place will do, if it begins alike. The inode says nothing: `cp` keeps it,
 * and a new file often gets the one that was just freed. */
static usp_status check_unchanged(const usp_input *input, int fd, int64_t size, usp_error *err)
{
    uint64_t head;
    if (size < input->size)
        return usp_fail(err, USP_EDATA,
                        "%s: the file shrank from %" PRId64 " to %" PRId64 " bytes during the job",
                        input->path, input->size, size);
    usp_status st = hash_before(input->path, fd, usp_head_size(input->size), &head, err);
    if (st == USP_OK && head != input->head)
        return usp_fail(err, USP_EDATA, "%s: the file was replaced during the job", input->path);
    return st;
}

usp_status usp_corpus_open_file(const usp_corpus *corpus, size_t file, int *fd, usp_error *err)
{
    const usp_input *input = &corpus->inputs[file];
    int64_t size = 0;
    usp_status st = usp_file_open(corpus->directory, input->path, fd, &size, err);
    if (st == USP_ENOTFOUND)
        return usp_fail(err, USP_EIO, "%s: the file was removed during the job", input->path);
    if (st != USP_OK || input->size == USP_SIZE_OF_PIPE)
        return st;
    st = check_unchanged(input, *fd, size, err);
    if (st != USP_OK)
        close(*fd);
    return st;
}

usp_status usp_corpus_sample(const usp_corpus *corpus, size_t file, uint64_t end, uint64_t *hash,
                             usp_error *err)
{
    int fd;
    usp_status st = usp_corpus_open_file(corpus, file, &fd, err);
    if (st != USP_OK)
        return st;
    st = hash_before(corpus->inputs[file].path, fd, end, hash, err);
    close(fd);
    return st;
}

usp_status usp_corpus_enter(const usp_corpus *corpus, size_t file, usp_plain_file *plain,
                            usp_error *err)
{
    if (plain->name == corpus->inputs[file].path)
        return USP_OK;
    usp_corpus_leave(plain);
    int fd;
    usp_status st = usp_corpus_open_file(corpus, file, &fd, err);
    if (st == USP_OK)
        *plain = describe(corpus, &corpus->inputs[file], fd);
    return st;
}

void usp_corpus_leave(usp_plain_file *plain)
{
    if (plain->name)
        close(plain->fd);
    *plain = (usp_plain_file){ 0 };
}
