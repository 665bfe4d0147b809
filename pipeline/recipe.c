#include "pipeline/recipe.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "pipeline/shards.h"
#include "readers/json_field.h"
#include "readers/tokenizers/unicode.h"
#include "src/core/error.h"

void usp_warn(const usp_recipe *recipe, const char *format, ...)
{
    char text[5 * 1024];
    usp_error line;
    if (!recipe->options.warn)
        return;
    va_list args;
    va_start(args, format);
    (void)vsnprintf(text, sizeof text, format, args);
    va_end(args);
    usp_error_set(&line, USP_OK, "%s", text);
    recipe->options.warn(recipe->options.warn_context, line.message);
}

void usp_warn_of_cr(const usp_recipe *recipe, const char *path)
{
    usp_warn(recipe,
             "%s: a CR without LF is kept as text; if CR ends the lines, use --delimiter '\\r'",
             path);
}

static bool needs_vocab(const usp_options *options)
{
    return options->tokens == USP_TOKENS_CHARS || options->tokens == USP_TOKENS_WORDS;
}

static const char *conflict_with_field(const usp_options *options)
{
    usp_json_path path;
    size_t size = strlen(options->field);
    if (usp_escape(options->field, size, NULL, 0) != size)
        return "--field must be UTF-8 without control characters";
    if (!usp_json_path_parse(options->field, &path))
        return "--field takes keys with dots between them, such as meta.text, in at most 255 "
               "bytes; write a dot in a key as \\.";
    if (options->split != USP_SPLIT_LINE)
        return "with --field each line is a record, so it allows no other --split";
    if (usp_options_raw(options))
        return "--field needs text; name its --encoding instead of raw";
    return NULL;
}

static const char *conflict_with_token_files(const usp_options *options)
{
    int64_t end = options->end_token;
    if (options->field || options->encoding || options->delimiter != '\n' || options->skip_header ||
        options->split == USP_SPLIT_PARAGRAPH)
        return "a token file has no text, so it allows no --field, --encoding, --delimiter, "
               "--skip-header or --split paragraph";
    if (options->split > 0 && options->split % (int64_t)sizeof(uint64_t))
        return "--split counts a token file's bytes, and must be a multiple of 8";
    if (end == USP_NO_TOKEN && options->targets)
        return "a token file needs --end-token ID here";
    if (end == USP_NO_TOKEN && options->split == USP_SPLIT_LINE)
        return "a token file needs --end-token ID to find its records, or --split SIZE or file";
    if (end != USP_NO_TOKEN && options->tokens != USP_TOKENS_NPY &&
        (end < 0 || (end > UINT16_MAX && options->tokens == USP_TOKENS_UINT16)))
        return "--end-token does not fit the ids that --tokens names";
    return NULL;
}

static const char *conflict(const usp_options *options, bool counting)
{
    bool custom = options->tokens == USP_TOKENS_CUSTOM, bpe = options->tokens == USP_TOKENS_BPE;
    if (custom != (options->tokenize != NULL))
        return custom ? "--tokens custom needs a tokenizer, which only a program can give"
                      : "a tokenizer needs --tokens custom";
    if (custom && usp_options_raw(options))
        return "a tokenizer needs text; name its --encoding instead of raw";
    if (custom && options->targets && options->end_token == USP_NO_TOKEN)
        return "--targets with a tokenizer needs --end-token ID";
    if (counting && !needs_vocab(options))
        return "a vocabulary is made of --tokens words or --tokens chars";
    if (needs_vocab(options) && !options->vocab && !counting)
        return "--tokens chars and words need --vocab FILE, which `unspool vocab` makes";
    if (bpe && !options->vocab)
        return "--tokens bpe needs --vocab FILE, which is a model's tokenizer.json";
    if (options->vocab && !needs_vocab(options) && !bpe)
        return "--vocab needs --tokens words, chars or bpe";
    if ((needs_vocab(options) || bpe) && usp_options_raw(options))
        return "--tokens chars, words and bpe need text; name its --encoding instead of raw";
    if (options->end_token != USP_NO_TOKEN &&
        (needs_vocab(options) || options->tokens == USP_TOKENS_BYTES ||
         options->tokens == USP_TOKENS_FLOATS))
        return "--end-token is for --tokens ints, bpe and token files; bytes end with 10, chars "
               "and words with <eos>";
    if (options->targets && options->tokens == USP_TOKENS_INTS &&
        options->end_token == USP_NO_TOKEN)
        return "--targets with --tokens ints needs --end-token ID";
    if (options->delimiter > 0x7F && !usp_options_raw(options))
        return "--delimiter must be ASCII, except with --encoding raw";
    if (options->values > 1 && options->tokens != USP_TOKENS_FLOATS)
        return "--values is for --tokens floats";
    if (options->batch_size > INT32_MAX / options->unroll / options->values)
        return options->values > 1 ? "--batch-size times --unroll times --values must be under 2^31"
                                   : "--batch-size times --unroll must be under 2^31";
    if (usp_tokens_are_flat(options->tokens))
        return conflict_with_token_files(options);
    return options->field ? conflict_with_field(options) : NULL;
}

/* A line with a count after its word, say, would silently turn that word into <unk>. */
static void warn_of_dead_lines(const usp_recipe *recipe)
{
    bool words = recipe->options.tokens == USP_TOKENS_WORDS;
    int32_t size = usp_vocab_size(recipe->vocab), dead = 0, first = 0;
    for (int32_t id = 0; id < size; id++) {
        usp_string token = usp_vocab_token(recipe->vocab, id);
        bool marker = token.size && strchr("<[", token.data[0]);
        if (words ? strpbrk(token.data, " \t\r\v\f") != NULL
                  : !marker && token.size > usp_utf8_length((uint8_t)token.data[0]))
            first = dead++ ? first : id;
    }
    if (dead)
        usp_warn(recipe, "%s:%d: '%.40s' is not one %s, so it never matches (%d of %d lines)",
                 recipe->options.vocab, first + 1, usp_vocab_token(recipe->vocab, first).data,
                 words ? "word" : "character", dead, size);
}

static usp_status load_bpe(usp_recipe *recipe, usp_error *err)
{
    const usp_options *options = &recipe->options;
    usp_status st = usp_vocab_load_bpe(options->vocab, &recipe->vocab, err);
    if (st != USP_OK || !options->targets || options->end_token != USP_NO_TOKEN)
        return st;
    int32_t likely = recipe->vocab->eos;
    if (likely < 0)
        return usp_fail(err, USP_EINVAL, "--tokens bpe needs --end-token ID here");
    usp_string name = usp_vocab_token(recipe->vocab, likely);
    return usp_fail(err, USP_EINVAL, "--tokens bpe needs --end-token ID here, such as %d for %.*s",
                    likely, (int)name.size, name.data);
}

static usp_status load_vocab(usp_recipe *recipe, usp_error *err)
{
    const usp_options *options = &recipe->options;
    if (options->tokens == USP_TOKENS_BPE)
        return load_bpe(recipe, err);
    usp_status st = usp_vocab_load(options->vocab, &recipe->vocab, err);
    if (st != USP_OK)
        return st;
    warn_of_dead_lines(recipe);
    recipe->end_token = recipe->vocab->eos;
    if (options->targets && recipe->end_token < 0)
        return usp_fail(err, USP_EDATA, "%s: --targets needs a line " USP_EOS " in the vocabulary",
                        options->vocab);
    return USP_OK;
}

usp_status usp_recipe_make(usp_recipe *recipe, const usp_options *given, uint64_t block_size,
                           usp_error *err)
{
    usp_options borrowed, *options = &recipe->options;
    usp_status st = usp_options_take(given, &borrowed, err);
    if (st == USP_OK)
        st = usp_shards_settle(&borrowed, err);
    if (st != USP_OK)
        return st;
    const char *why = conflict(&borrowed, recipe->counting);
    if (why)
        return usp_fail(err, USP_EINVAL, "%s", why);

    *options = borrowed;
    options->vocab = borrowed.vocab ? strdup(borrowed.vocab) : NULL;
    options->encoding = borrowed.encoding ? strdup(borrowed.encoding) : NULL;
    options->field = borrowed.field ? strdup(borrowed.field) : NULL;
    if ((borrowed.vocab && !options->vocab) || (borrowed.encoding && !options->encoding) ||
        (borrowed.field && !options->field))
        return usp_no_memory(err);

    recipe->rules = (usp_cut_rules){ .split = options->split,
                                     .delimiter = (uint8_t)options->delimiter,
                                     .raw = usp_options_raw(options),
                                     .max_record = (uint64_t)options->max_record,
                                     .block_size = block_size };
    recipe->conversion = usp_options_conversion(options);
    recipe->end_token = options->tokens == USP_TOKENS_BYTES ? '\n' : (int32_t)options->end_token;
    recipe->window_blocks =
        ((uint64_t)options->shuffle_window - 1) / block_size / (uint64_t)options->shards + 1;
    if (options->tokenize && !(recipe->probe = calloc(1, sizeof *recipe->probe)))
        return usp_no_memory(err);
    if (recipe->conversion)
        st = usp_encoding_check(recipe->conversion, err);
    return st == USP_OK && options->vocab ? load_vocab(recipe, err) : st;
}

void usp_recipe_clear(usp_recipe *recipe)
{
    free((char *)recipe->options.vocab);
    free((char *)recipe->options.encoding);
    free((char *)recipe->options.field);
    usp_vocab_free(recipe->vocab);
    if (recipe->probe)
        usp_buffer_clear(&recipe->probe->texts);
    free(recipe->probe);
}

usp_status usp_recipe_splitter(const usp_recipe *recipe, usp_splitter *out, usp_error *err)
{
    *out =
        (usp_splitter){ .rules = recipe->rules,
                        .on_error = recipe->options.on_error,
                        .field = recipe->options.field,
                        .values = (uint32_t)recipe->options.values,
                        .level = usp_cpu_level(),
                        .targets = usp_targets_read(recipe),
                        .end_token = recipe->end_token,
                        .tokenizer = { .kind = usp_tokens_read(recipe), .vocab = recipe->vocab } };
    return usp_tokenizer_init(&out->tokenizer) ? USP_OK : usp_no_memory(err);
}
