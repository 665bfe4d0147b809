/* Drawing text from a model, one token at a time. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "learn/model.h"
#include "readers/tokenizers/unicode.h"
#include "src/core/error.h"
#include "src/core/random.h"
#include "src/core/sized.h"

#define PROMPT_STEPS 64 /* that are fed at a time */

typedef struct character {
    uint8_t bytes[4];
    size_t size;
} character;

typedef struct sampler {
    usp_model *model;
    const usp_sample_options *options;
    int32_t end_token;
    bool end_resets; /* the end token cannot be a line end inside a record */
    bool only_text;  /* the tokens are bytes or BPE, and must make UTF-8 */

    usp_tensor results[1 + USP_MAX_STATES]; /* the logits, then the states */
    const float *logits;                    /* of the last step */
    double *weights, *sorted;               /* by class */
    bool mid_line;                          /* so a word needs a space before it */
    character unfinished;
} sampler;

static usp_status feed(sampler *s, const int32_t *ids, int64_t count, usp_error *err)
{
    int32_t position[PROMPT_STEPS];
    for (int64_t i = 0; i < count; i++)
        position[i] = !(s->end_resets && ids[i] == s->end_token);
    const usp_tensor tokens = { USP_INT32, 2, { 1, count }, .data = (void *)ids };
    const usp_tensor rows = { USP_INT32, 2, { 1, count }, .data = position };
    const usp_tensor *states[USP_MAX_STATES] = { 0 };
    for (size_t i = 0; i < s->model->network.state_count; i++)
        states[i] = &s->results[1 + i];
    usp_status st =
        usp_model_run(s->model, &s->model->packed, &tokens, &rows, NULL, states, s->results, err);
    if (st == USP_OK)
        s->logits = (const float *)s->results->data + (count - 1) * s->model->settings.classes;
    return st;
}

/* Adds a byte if UTF-8 without NUL may go on with it. Returns whether it did. */
static bool extend(character *c, int byte)
{
    if (c->size && c->size == usp_utf8_length(c->bytes[0]))
        c->size = 0;
    uint8_t lead = c->size == 1 ? c->bytes[0] : 0;
    int least = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
    int most = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
    if (c->size ? byte < least || byte > most
                : !byte || (byte >= 0x80 && byte < 0xC2) || byte > 0xF4)
        return false;
    c->bytes[c->size++] = (uint8_t)byte;
    return true;
}

/* The model never saw a NUL or invalid UTF-8, so whatever it gives them is noise. BPE's end token
 * is always allowed, since a vocabulary may lack the bytes that would finish a character. */
static bool continues_text(const sampler *s, int32_t id)
{
    character c = s->unfinished;
    if (!s->model->vocab)
        return extend(&c, id);
    usp_string token = usp_vocab_token(s->model->vocab, id);
    size_t fits = 0;
    while (fits < token.size && extend(&c, (uint8_t)token.data[fits]))
        fits++;
    return id == s->end_token || (fits && fits == token.size);
}

static int falling(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;
    return (x < y) - (x > y);
}

static usp_status draw(sampler *s, uint64_t number, int32_t *id, usp_error *err)
{
    const usp_sample_options *options = s->options;
    int64_t classes = s->model->settings.classes;
    const float *logits = s->logits;
    double *w = s->weights;
    *id = 0;
    for (int32_t i = 0; i < classes; i++) {
        if (!isfinite(logits[i]))
            return usp_fail(err, USP_EDATA, "%s: the model's predictions are not finite",
                            s->model->files.weights);
        w[i] = s->only_text && !continues_text(s, i) ? -INFINITY : logits[i];
        *id = w[i] > w[*id] ? i : *id;
    }
    if (options->temperature == 0)
        return USP_OK;

    double highest = w[*id], lowest = -INFINITY, total = 0;
    if (options->top_k && options->top_k < classes) {
        qsort(memcpy(s->sorted, w, (size_t)classes * sizeof *w), (size_t)classes, sizeof *w,
              falling);
        lowest = s->sorted[options->top_k - 1];
    }
    for (int32_t i = 0; i < classes; i++)
        w[i] = total += w[i] < lowest ? 0 : exp((w[i] - highest) / options->temperature);
    double share = (double)(usp_random(usp_random_key(options->seed, 0), number) >> 11) * 0x1p-53;
    for (*id = 0; w[*id] <= share * total && w[*id] < total;)
        ++*id;
    return USP_OK;
}

static bool put(const sampler *s, const void *text, size_t size)
{
    return s->options->write(s->options->context, text, size);
}

/* Writes whole characters only. */
static bool put_byte(sampler *s, uint8_t byte)
{
    character *c = &s->unfinished;
    c->bytes[c->size++] = byte;
    size_t size = c->size;
    if (s->only_text && size < usp_utf8_length(c->bytes[0]))
        return true;
    c->size = 0;
    return put(s, c->bytes, size);
}

static bool put_bpe(sampler *s, int32_t id)
{
    if (id == s->end_token) {
        s->unfinished.size = 0;
        return put(s, "\n", 1);
    }
    usp_string token = usp_vocab_token(s->model->vocab, id);
    bool ok = true;
    for (size_t i = 0; ok && i < token.size; i++)
        ok = put_byte(s, (uint8_t)token.data[i]);
    return ok;
}

static bool put_token(sampler *s, int32_t id)
{
    int64_t kind = s->model->settings.stream.tokens;
    if (kind == USP_TOKENS_BYTES)
        return put_byte(s, (uint8_t)id);
    if (kind == USP_TOKENS_BPE)
        return put_bpe(s, id);
    bool spaced = s->mid_line && kind != USP_TOKENS_CHARS;
    s->mid_line = id != s->end_token;
    if (id == s->end_token)
        return put(s, "\n", 1);
    char digits[16];
    usp_string token = { digits, (size_t)snprintf(digits, sizeof digits, "%d", id) };
    if (s->model->vocab)
        token = usp_vocab_token(s->model->vocab, id);
    return (!spaced || put(s, " ", 1)) && put(s, token.data, token.size);
}

static usp_status stopped(usp_error *err)
{
    return usp_fail(err, USP_ECANCELLED, "the sampling was stopped");
}

static usp_status read_prompt(sampler *s, const char *prompt, usp_error *err)
{
    const usp_model *model = s->model;
    size_t size = strlen(prompt);
    usp_tensor tokens;
    usp_error cause;
    int64_t kind = model->settings.stream.tokens;
    usp_status st = usp_text_tokens(usp_tokens_are_ids(kind) ? USP_TOKENS_INTS : kind, model->vocab,
                                    prompt, size, &tokens, &cause);
    if (st != USP_OK)
        return usp_fail(err, st == USP_ERECORD ? USP_EINVAL : st, "--prompt: %s", cause.message);

    const int32_t *ids = tokens.data;
    int64_t count = tokens.shape[0];
    for (int64_t i = 0; st == USP_OK && i < count; i++)
        if (ids[i] < 0 || ids[i] >= model->settings.classes)
            st = usp_fail(err, USP_EINVAL, "--prompt: the id %d is not from 0 to %" PRId64, ids[i],
                          model->settings.classes - 1);
    if (st == USP_OK)
        st = feed(s, &s->end_token, 1, err);
    for (int64_t at = 0; st == USP_OK && at < count; at += PROMPT_STEPS)
        st = feed(s, ids + at, count - at < PROMPT_STEPS ? count - at : PROMPT_STEPS, err);
    usp_tensor_free(&tokens);
    s->mid_line = size && !strchr(" \t\n", prompt[size - 1]);
    return st == USP_OK && size && !put(s, prompt, size) ? stopped(err) : st;
}

static usp_status prepare(sampler *s, usp_error *err)
{
    const usp_model *model = s->model;
    const usp_options *stream = &model->settings.stream;
    bool bytes = stream->tokens == USP_TOKENS_BYTES, bpe = stream->tokens == USP_TOKENS_BPE;
    s->end_token = model->vocab && !bpe ? usp_vocab_find(model->vocab, "<eos>", strlen("<eos>"))
                   : bytes              ? '\n'
                                        : (int32_t)stream->end_token;
    s->end_resets = stream->split == USP_SPLIT_LINE || usp_tokens_are_ids(stream->tokens) || bpe;
    s->only_text =
        (bytes || bpe) && !(stream->encoding && strcasecmp(stream->encoding, "raw") == 0);

    size_t classes = (size_t)model->settings.classes;
    s->weights = calloc(2 * classes, sizeof *s->weights);
    if (!s->weights)
        return usp_no_memory(err);
    s->sorted = s->weights + classes;
    usp_status st = USP_OK;
    for (size_t i = 1; st == USP_OK && i <= model->network.state_count; i++)
        st = usp_tensor_new(USP_FLOAT32, 2, (int64_t[]){ 1, model->network.hidden }, &s->results[i],
                            err);
    return st;
}

usp_status usp_model_sample(usp_model *model, const usp_sample_options *given, usp_error *err)
{
    usp_sample_options taken = { 0 }, *options = &taken;
    usp_status st = USP_TAKE_SIZED(usp_sample_options, context, given, &taken, err);
    if (st != USP_OK)
        return st;
    if (!options->write)
        return usp_fail(err, USP_EINVAL, "the sample's options need a `write`");
    if (options->length < 0 || options->top_k < 0 || options->temperature < 0 ||
        !isfinite(options->temperature))
        return usp_fail(err, USP_EINVAL,
                        "--length, --top-k and --temperature take a number, 0 or more");

    sampler s = { .model = model, .options = options };
    st = prepare(&s, err);
    if (st == USP_OK)
        st = read_prompt(&s, options->prompt ? options->prompt : "", err);
    /* A BPE token that finishes one character may start another, so that is left out instead. */
    bool finishes = !model->vocab;
    for (int64_t i = 0; st == USP_OK && (i < options->length || (finishes && s.unfinished.size));
         i++) {
        int32_t id;
        st = draw(&s, (uint64_t)i, &id, err);
        if (st == USP_OK)
            st = put_token(&s, id) ? feed(&s, &id, 1, err) : stopped(err);
    }
    for (size_t i = 0; i <= model->network.state_count; i++)
        usp_tensor_free(&s.results[i]);
    free(s.weights);
    return st;
}
