/* The normalizer and the pre-tokenizer of a tokenizer.json. */
#include <xxhash.h>

#include "readers/tokenizers/bpe_load.h"
#include "readers/tokenizers/vocab.h"

void usp_bpe_digest(const usp_bpe_loader *from, const void *data, size_t size)
{
    from->vocab->digest = XXH3_64bits_withSeed(data, size, from->vocab->digest);
}

usp_status usp_bpe_read_flag(const usp_bpe_loader *from, const json_t *object, const char *name,
                             bool *out)
{
    const json_t *value = usp_json_member(object, name);
    if (value && !json_is_boolean(value))
        return usp_bpe_damaged(from, "%s must be true or false", name);
    *out = value ? json_is_true(value) : *out;
    usp_bpe_digest(from, *out ? "1" : "0", 1);
    return USP_OK;
}

static bool is_type(const json_t *object, const char *type)
{
    return strcmp(usp_json_text(object, "type"), type) == 0;
}

static usp_status read_normalizer(const usp_bpe_loader *from, const json_t *normalizer)
{
    if (is_type(normalizer, "NFC")) {
        from->bpe->nfc = true;
        return USP_OK;
    }
    const json_t *list = json_object_get(normalizer, "normalizers");
    if (!is_type(normalizer, "Sequence") || !json_is_array(list))
        return usp_bpe_refuse(from, "the normalizer '%.40s'", usp_json_text(normalizer, "type"));
    usp_status st = USP_OK;
    for (size_t i = 0; st == USP_OK && i < json_array_size(list); i++)
        st = read_normalizer(from, json_array_get(list, i));
    return st;
}

static usp_status read_split(const usp_bpe_loader *from, const json_t *split, usp_bpe_cut *cut)
{
    const json_t *pattern = json_object_get(split, "pattern");
    const char *behavior = usp_json_text(split, "behavior");
    bool invert = json_is_true(json_object_get(split, "invert"));
    cut->drops_rest = invert && strcmp(behavior, "Removed") == 0;
    if (!cut->drops_rest && strcmp(behavior, "Isolated") != 0)
        return usp_bpe_refuse(from, "Split with the behavior '%.40s'%s", behavior,
                              invert ? " and invert" : "");
    cut->literal = !json_object_get(pattern, "Regex");
    const char *text = usp_json_text(pattern, cut->literal ? "String" : "Regex");
    usp_bpe_digest(from, (uint8_t[]){ cut->literal, cut->drops_rest }, 2);
    usp_bpe_digest(from, text, strlen(text));
    for (int style = USP_WORDS_GPT2; !cut->literal && style < USP_WORD_STYLES; style++)
        if (strcmp(text, usp_word_patterns[style]) == 0)
            cut->style = (usp_word_style)style;

    usp_error cause;
    usp_status st = usp_pattern_compile(text, cut->literal, &cut->pattern, &cause);
    if (st == USP_EDATA)
        return usp_bpe_refuse(from, "%s", cause.message);
    return st == USP_OK ? st : usp_repeat(from->err, &cause);
}

static usp_status read_byte_level(const usp_bpe_loader *from, const json_t *step)
{
    usp_bpe *bpe = from->bpe;
    bool use_regex = bpe->prefix_space = true;
    usp_status st = usp_bpe_read_flag(from, step, "add_prefix_space", &bpe->prefix_space);
    if (st == USP_OK)
        st = usp_bpe_read_flag(from, step, "use_regex", &use_regex);
    bpe->style = use_regex ? USP_WORDS_GPT2 : USP_WORDS_UNCUT;
    /* A last Split whose pattern has a splitter of its own gives way to that. */
    if (!use_regex && !bpe->prefix_space && bpe->cut_count && bpe->cuts[bpe->cut_count - 1].style) {
        usp_bpe_cut *last = &bpe->cuts[--bpe->cut_count];
        bpe->style = last->style;
        pcre2_code_free(last->pattern);
    }
    return st;
}

static usp_status read_pre_tokenizer(const usp_bpe_loader *from, const json_t *step, bool *ended)
{
    usp_bpe *bpe = from->bpe;
    const json_t *list = json_object_get(step, "pretokenizers");
    const char *type = usp_json_text(step, "type");
    usp_status st = USP_OK;
    if (is_type(step, "Sequence") && json_is_array(list)) {
        for (size_t i = 0; st == USP_OK && i < json_array_size(list); i++)
            st = read_pre_tokenizer(from, json_array_get(list, i), ended);
        return st;
    }
    if (*ended)
        return usp_bpe_refuse(from, "the pre-tokenizer '%.40s' after ByteLevel", type);
    usp_bpe_digest(from, type, strlen(type));
    if (is_type(step, "ByteLevel")) {
        *ended = true;
        return read_byte_level(from, step);
    }
    if (!is_type(step, "Split") && !is_type(step, "Digits"))
        return usp_bpe_refuse(from, "the pre-tokenizer '%.40s'", type);
    if (bpe->cut_count == USP_MOST_CUTS)
        return usp_bpe_refuse(from, "a run of over %d pre-tokenizers before ByteLevel",
                              USP_MOST_CUTS);
    usp_bpe_cut *cut = &bpe->cuts[bpe->cut_count++];
    return is_type(step, "Split")
               ? read_split(from, step, cut)
               : usp_bpe_read_flag(from, step, "individual_digits", &cut->each_digit);
}

usp_status usp_bpe_read_rules(const usp_bpe_loader *from, const json_t *root)
{
    static const char *const unwanted[] = { "truncation", "padding" };
    const json_t *normalizer = usp_json_member(root, "normalizer");
    const json_t *pre_tokenizer = usp_json_member(root, "pre_tokenizer");
    bool ended = false;
    usp_status st = normalizer ? read_normalizer(from, normalizer) : USP_OK;
    usp_bpe_digest(from, from->bpe->nfc ? "1" : "0", 1);
    if (st == USP_OK && pre_tokenizer)
        st = read_pre_tokenizer(from, pre_tokenizer, &ended);
    if (st == USP_OK && !ended)
        return usp_bpe_refuse(from, "BPE without the pre-tokenizer ByteLevel");
    for (size_t i = 0; st == USP_OK && i < sizeof unwanted / sizeof *unwanted; i++)
        if (usp_json_member(root, unwanted[i]))
            return usp_fail(from->err, USP_EDATA, "%s: %s is not supported; set it to null",
                            from->path, unwanted[i]);
    return st;
}
