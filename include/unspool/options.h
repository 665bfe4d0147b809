/* A pipeline's options: a plain struct, and one table that names, parses and prints its fields.
 * docs/stream.md gives the meaning of each. */
#ifndef UNSPOOL_OPTIONS_H
#define UNSPOOL_OPTIONS_H

#include <unspool/base.h>
#include <unspool/text.h>

#define USP_NO_TOKEN INT64_MIN
#define USP_RANK_AUTO INT64_C(-1)

/* Your own tokenizer, for USP_TOKENS_CUSTOM. It gets many records' texts, which are valid UTF-8,
 * and points `ids` at all their ids, one text's after another's, and `lengths` at how many each
 * has. The ids of a text must depend on that text alone, which may be given more than once.
 * Ownership: both arrays stay yours, and must last until the next call.
 * Threads:   only the one that is in usp_pipeline_next(), _restore() or _load(). Do not call the
 *            pipeline.
 * Errors:    after USP_ERECORD it is given fewer texts at a time, and each that it refuses alone is
 *            a bad record. Any other reaches the pipeline's caller, who may repeat the call. */
typedef usp_status usp_tokenize_texts(void *context, const usp_string *texts, size_t count,
                                      const int32_t **ids, const size_t **lengths, usp_error *err);

typedef struct usp_options {
    size_t size;        /* set by usp_options_init() */
    int64_t batch_size; /* of all ranks together */
    int64_t unroll;
    int64_t split;     /* USP_SPLIT_..., or a size in bytes */
    const char *field; /* of JSON Lines, with dots for nesting; or NULL */
    int64_t tokens;    /* USP_TOKENS_... */
    const char *vocab; /* path of the vocabulary for chars and words, or of tokenizer.json */
    int64_t values;    /* floats in one step */
    int64_t end_token; /* for tokens that have none of their own, or USP_NO_TOKEN */
    bool targets;
    bool pack;
    bool shuffle;
    uint64_t seed;
    int64_t shuffle_window; /* bytes */
    int64_t epochs;         /* 0 never ends */
    const char *encoding;   /* NULL for UTF-8, "raw", or a name that iconv knows */
    int64_t delimiter;      /* the byte that ends a line */
    int64_t skip_header;    /* lines, in each file */
    int64_t on_error;       /* USP_ON_ERROR_... */
    int64_t max_record;     /* bytes */
    int64_t threads;        /* reader threads; 0 chooses by the number of cores */
    int64_t shards;
    int64_t rank; /* or USP_RANK_AUTO, which also sets `world` */
    int64_t world;

    usp_tokenize_texts *tokenize;
    void *tokenize_context;

    /* Gets each warning as one line, on the thread that is calling the pipeline. May be NULL. */
    void (*warn)(void *context, const char *message);
    void *warn_context;
} usp_options;

/* Sets the defaults: usp_options_init(&options, sizeof options). */
USP_API void usp_options_init(usp_options *options, size_t size);

typedef struct usp_option_info {
    const char *name;     /* the flag without its dashes, such as "batch-size" */
    const char *argument; /* such as "N" or "line|paragraph|file|SIZE"; NULL for a switch */
    const char *help;
    bool shapes_stream; /* a resume may not change it */
} usp_option_info;

/* The table's rows, from 0; NULL past the last. Static storage. */
USP_API const usp_option_info *usp_option_at(size_t index);

/* Sets an option from text, as the command line does. A switch takes "true" or "false".
 * Ownership: for field, vocab and encoding, `options` points at `value`.
 * Errors:    USP_EINVAL names the option and what it accepts. */
USP_API usp_status usp_options_set(usp_options *options, const char *name, const char *value,
                                   usp_error *err);

/* Prints an option as usp_options_set() takes it, in the manner of snprintf. One that has no
 * value, or an unknown name, prints as "". */
USP_API size_t usp_options_get(const usp_options *options, const char *name, char *out,
                               size_t capacity);

#endif
