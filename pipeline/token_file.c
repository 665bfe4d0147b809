#include "pipeline/token_file.h"

#include <fcntl.h>

#include "src/core/error.h"
#include "src/core/file.h"

static usp_status describe(const usp_recipe *recipe, usp_input *input, const uint8_t *head,
                           size_t size, usp_error *err)
{
    input->flat = (usp_flat){ .name = input->path,
                              .has_end_token = recipe->options.end_token != USP_NO_TOKEN,
                              .end_token = recipe->end_token };
    return usp_flat_describe(&input->flat, recipe->options.tokens, head, size, err);
}

/* One id in 30,000 spells a magic of two bytes, so only a whole gzip header counts. */
static bool may_be_compressed(const uint8_t *head, size_t size)
{
    enum { DEFLATE = 8, RESERVED_FLAGS = 0xE0 };
    return size >= 4 && (head[0] != 0x1F ||
                         (head[1] == 0x8B && head[2] == DEFLATE && !(head[3] & RESERVED_FLAGS)));
}

static usp_status decode_head(const usp_input *input, int fd, uint8_t *head, size_t *size,
                              usp_error *err)
{
    const usp_source_spec spec = { .name = input->path,
                                   .fd = fcntl(fd, F_DUPFD_CLOEXEC, 0),
                                   .size = input->size };
    if (spec.fd < 0)
        return usp_fail_errno(err, input->path, "open");
    usp_source *source = NULL;
    usp_status st = usp_source_open_at(&spec, NULL, 0, &source, err);
    *size = 0;
    for (size_t got = 0; st == USP_OK && *size < USP_NPY_LONGEST_HEADER;) {
        st = usp_source_read(source, head + *size, USP_NPY_LONGEST_HEADER - *size, &got, err);
        *size += st == USP_OK ? got : 0;
    }
    usp_source_free(source);
    return st == USP_END ? USP_OK : st;
}

/* Nothing in a file of bare ids says their width, and a wrong one reads without an error. */
static void warn_of_width(const usp_corpus *corpus, const usp_input *input, const uint8_t *head,
                          size_t size)
{
    const char *doubt =
        corpus->warned->of_width ? NULL : usp_flat_doubt_width(&input->flat, head, size);
    if (!doubt)
        return;
    corpus->warned->of_width = true;
    usp_warn(corpus->recipe, "%s: %s than uint%d; check that --tokens names the file's width",
             input->path, doubt, 8 * input->flat.width);
}

usp_status usp_token_file_look(const usp_corpus *corpus, usp_input *input, int fd, usp_codec *codec,
                               usp_error *err)
{
    uint8_t head[USP_NPY_LONGEST_HEADER];
    size_t size = (uint64_t)input->size < sizeof head ? (size_t)input->size : sizeof head;
    usp_status st = usp_file_read_at(input->path, fd, head, size, 0, err);
    if (st == USP_OK && may_be_compressed(head, size))
        st = usp_codec_sniff(input->path, fd, input->size, codec, err);
    if (st != USP_OK)
        return st;

    /* Damage after the header waits its turn, behind the good records. */
    usp_error damage;
    bool plain = *codec == USP_CODEC_PLAIN;
    usp_status decoded = plain ? USP_OK : decode_head(input, fd, head, &size, &damage);
    st = describe(corpus->recipe, input, head, size, err);
    if (decoded != USP_OK && (st != USP_OK || decoded != USP_EDATA))
        return usp_repeat(err, &damage);
    if (st == USP_OK && plain)
        st = usp_flat_check_size(&input->flat, (uint64_t)input->size, err);
    if (st == USP_OK)
        warn_of_width(corpus, input, head, size);
    return st;
}

usp_status usp_token_pipe_look(const usp_recipe *recipe, usp_input *input, usp_error *err)
{
    if (recipe->options.tokens == USP_TOKENS_NPY)
        return usp_fail(err, USP_EINVAL, "%s: --tokens npy needs a regular file, not a pipe",
                        input->path);
    return usp_tokens_are_flat(recipe->options.tokens) ? describe(recipe, input, NULL, 0, err)
                                                       : USP_OK;
}
