/* tokenizer.json files, vocabularies, and the text that they split. */
#include <jansson.h>
#include <stdio.h>
#include <utf8proc.h>

#include "readers/tokenizers/bpe_split.h"
#include "tests/fuzz/fuzz.h"

#define TEXT                                                                                 \
    "the cat's  12345 hats\r\n\n  caf\xC3\xA9 e\xCC\x81 \xE4\xB8\xAD\xF0\x9F\x98\x80 <x>!? " \
    "WE'LL\ta_word_of_more_than_thirty_two_bytes\n"

void __real_usp_char_table_fill(usp_char_table *table);

/* It is the same each time, and would take most of a run. */
void __wrap_usp_char_table_fill(usp_char_table *table)
{
    static usp_char_table filled;
    if (!filled.traits['a'])
        __real_usp_char_table_fill(&filled);
    *table = filled;
}

/* The ids must be in the vocabulary, and the same from the portable kernels. */
static bool tokenize(int64_t kind, const usp_vocab *vocab, usp_string text, usp_buffer *ids)
{
    usp_tensor best, plain;
    usp_status st = usp_text_tokens(kind, vocab, text.data, text.size, &best, &fuzz_err);
    fuzz_portable = true;
    require(usp_text_tokens(kind, vocab, text.data, text.size, &plain, &fuzz_err) == st);
    fuzz_portable = false;
    ids->size = 0;
    if (!works(st))
        return false;
    size_t count = usp_tensor_count(&best);
    require(usp_buffer_append(ids, best.data, count * sizeof(int32_t)));
    require(same(view_of(*ids), (usp_string){ plain.data, usp_tensor_count(&plain) * 4 }));
    for (size_t i = 0; i < count; i++)
        require(usp_vocab_token(vocab, ((int32_t *)best.data)[i]).data);
    usp_tensor_free(&best);
    usp_tensor_free(&plain);
    return true;
}

/* The input is a text, NUL, and the file. What loads must mean the same once it is saved. */
static bool run_vocabulary(int64_t kind, usp_string input)
{
    usp_status (*load)(const char *, usp_vocab **, usp_error *) =
        kind == USP_TOKENS_BPE ? usp_vocab_load_bpe : usp_vocab_load;
    usp_string text = fuzz_take(&input, '\0');
    usp_vocab *vocab, *again;
    usp_buffer ids = { 0 };
    fuzz_write("vocabulary", input);
    if (!works(load("vocabulary", &vocab, &fuzz_err)))
        return false;
    tokenize(kind, vocab, text, &ids);
    must(usp_vocab_save(vocab, "saved", &fuzz_err));
    must(load("saved", &again, &fuzz_err));
    require(usp_vocab_digest(again) == usp_vocab_digest(vocab));
    usp_vocab_free(again);
    usp_vocab_free(vocab);
    usp_buffer_clear(&ids);
    return true;
}

static void seed_vocabulary(unsigned variant, const char *file)
{
    usp_buffer input = fuzz_copy((usp_string){ TEXT, sizeof TEXT });
    require(usp_buffer_append(&input, file, strlen(file)));
    fuzz_seed(variant, view_of(input));
    usp_buffer_clear(&input);
}

static json_t *split_then_bytes(const char *pattern)
{
    return json_pack("{ss s[{ss s{ss} ss sb}{ss sb sb}]}", "type", "Sequence", "pretokenizers",
                     "type", "Split", "pattern", "Regex", pattern, "behavior", "Isolated", "invert",
                     0, "type", "ByteLevel", "add_prefix_space", 0, "use_regex", 0);
}

static void prepare_bpe_file(void)
{
    static const char *const rules[] = {
        "'pre_tokenizer':{'type':'ByteLevel','add_prefix_space':true},'padding':null",
        "'normalizer':{'type':'Sequence','normalizers':[{'type':'NFC'}]},"
        "'pre_tokenizer':{'type':'Sequence','pretokenizers':[{'type':'Digits',"
        "'individual_digits':true},{'type':'Split','pattern':{'String':' '},'behavior':'Isolated'},"
        "{'type':'ByteLevel','use_regex':false}]}",
        "'pre_tokenizer':{'type':'Sequence','pretokenizers':[{'type':'Split','pattern':{'Regex':"
        "'(?i:s|t)|[^\\\\r\\\\p{L}a-c]?\\\\p{N}{1,3}|\\\\s+(?!\\\\S)|.'},'behavior':'Removed',"
        "'invert':true},{'type':'ByteLevel'}]}",
    };
    for (size_t i = 0; i < COUNT(rules); i++) {
        char file[1024];
        snprintf(file, sizeof file,
                 "{%s,'added_tokens':[{'content':'<x>','normalized':true,'lstrip':false},"
                 "{'content':'</s>','special':true}],'model':{'type':'BPE','dropout':null,"
                 "'unk_token':'?','fuse_unk':true,'byte_fallback':false,'ignore_merges':%s,"
                 "'vocab':{'?':0,'t':1,'h':2,'e':3,'th':4,'the':5,'\xC4\xA0':6,'\xC4\xA0h':7},"
                 "'merges':['t h',['th','e'],'\xC4\xA0 h']}}",
                 rules[i], i % 2 ? "true" : "false");
        for (char *at = file; (at = strchr(at, '\''));)
            *at = '"';
        seed_vocabulary(0, file);
    }
}

static bool run_bpe_file(unsigned variant, usp_string input)
{
    (void)variant;
    return run_vocabulary(USP_TOKENS_BPE, input);
}

const fuzz_part fuzz_bpe_file = { prepare_bpe_file, run_bpe_file };

/* For each style, a tokenizer that uses our own splitter, and one that uses PCRE2. */
static usp_vocab *twins[USP_WORD_STYLES - 1][2];

static json_t *spelling(int byte)
{
    int code = byte <= ' '                    ? 0x100 + byte
               : byte >= 0x7F && byte <= 0xA0 ? 0x121 + byte - 0x7F
               : byte == 0xAD                 ? 0x143
                                              : byte;
    uint8_t text[4];
    return json_stringn((char *)text, (size_t)utf8proc_encode_char(code, text));
}

/* Has every byte, and merges of many pairs, so that a wrong cut between words shows in the ids. */
static json_t *model_of_pairs(void)
{
    static const char paired[] = " \t\r\n'!ast1eLS\xC3\xA9\xE4\xAD\xC2\xA0";
    json_t *vocab = json_object(), *merges = json_array();
    for (int byte = 0; byte < 256; byte++) {
        json_t *token = spelling(byte);
        json_object_set_new(vocab, json_string_value(token), json_integer(byte));
        json_decref(token);
    }
    for (const char *a = paired; *a; a++) {
        for (const char *b = paired; *b; b++) {
            json_t *left = spelling((uint8_t)*a), *right = spelling((uint8_t)*b);
            char both[8];
            snprintf(both, sizeof both, "%s%s", json_string_value(left), json_string_value(right));
            json_object_set_new(vocab, both, json_integer((json_int_t)json_object_size(vocab)));
            json_array_append_new(merges, json_pack("[oo]", left, right));
        }
    }
    return json_pack("{so so}", "vocab", vocab, "merges", merges);
}

static void prepare_bpe_text(void)
{
    for (unsigned i = 0; i < COUNT(twins); i++) {
        for (int engine = 0; engine < 2; engine++) {
            char pattern[512];
            snprintf(pattern, sizeof pattern, engine ? "(?:%s)" : "%s", usp_word_patterns[i + 1]);
            json_t *file = json_pack("{so so}", "model", model_of_pairs(), "pre_tokenizer",
                                     split_then_bytes(pattern));
            require(json_dump_file(file, "pairs.json", 0) == 0);
            json_decref(file);
            must(usp_vocab_load_bpe("pairs.json", &twins[i][engine], &fuzz_err));
        }
        fuzz_seed(i, text_of(TEXT));
    }
    char word[200]; /* long enough for the tree of merges */
    for (size_t i = 0; i < sizeof word; i++)
        word[i] = "tasteLS"[i * i / 3 % 7];
    fuzz_seed(0, (usp_string){ word, sizeof word });
}

/* The two libraries may know different versions of Unicode. These blocks are long settled. */
static bool is_settled(usp_string text)
{
    int32_t c = 0;
    for (size_t at = 0; at < text.size && (c < 0x500 || (c >= 0x2000 && c < 0x2065) ||
                                           (c >= 0x4E00 && c < 0x9F00) || c >> 6 == 0x1F600 >> 6);)
        at += (size_t)utf8proc_iterate((const uint8_t *)text.data + at, -1, &c);
    return c < 0x500;
}

static bool run_bpe_text(unsigned variant, usp_string text)
{
    usp_vocab **pair = twins[variant % COUNT(twins)];
    usp_buffer ids = { 0 }, other = { 0 };
    bool ok = tokenize(USP_TOKENS_BPE, pair[0], text, &ids);
    for (size_t i = 0; i < ids.size / sizeof(int32_t); i++) {
        usp_string token = usp_vocab_token(pair[0], ((int32_t *)ids.data)[i]);
        require(usp_buffer_append(&other, token.data, token.size));
    }
    require(!ok || same(view_of(other), text));
    if (ok && tokenize(USP_TOKENS_BPE, pair[1], text, &other) && is_settled(text))
        require(same(view_of(ids), view_of(other)));
    usp_buffer_clear(&ids);
    usp_buffer_clear(&other);
    return ok;
}

const fuzz_part fuzz_bpe_text = { prepare_bpe_text, run_bpe_text };

#define WORDS \
    "<unk>\n<eos>\nthe\nt\n \n\xC3\xA9\ncaf\xC3\xA9\na_word_of_more_than_thirty_two_bytes\n"

static void prepare_vocab_file(void)
{
    seed_vocabulary(0, WORDS);
    seed_vocabulary(1, WORDS);
    seed_vocabulary(0, "\xEF\xBB\xBFthe\r\nhats");
}

static bool run_vocab_file(unsigned variant, usp_string input)
{
    return run_vocabulary(variant % 2 ? USP_TOKENS_CHARS : USP_TOKENS_WORDS, input);
}

const fuzz_part fuzz_vocab_file = { prepare_vocab_file, run_vocab_file };

static const struct {
    const char *flags, *text;
} readings[] = {
    { "targets=true", TEXT TEXT },
    { "on-error=replace max-record=50 skip-header=1", TEXT TEXT },
    { "encoding=raw delimiter=t", TEXT },
    { "split=paragraph on-error=skip max-record=100", TEXT TEXT },
    { "split=40 on-error=replace", TEXT TEXT },
    { "tokens=words vocab=text-words.txt targets=true", TEXT TEXT },
    { "tokens=words vocab=text-words.txt split=file on-error=replace", TEXT },
    { "tokens=chars vocab=text-words.txt split=30 on-error=skip", TEXT },
    { "tokens=ints", "1 -2 +3\n2147483647\t-2147483648\n" },
    { "tokens=floats values=2 split=paragraph", "1.5 -2e3\n.5 7.\n\n1e-40 3e38\n" },
};

static void prepare_text_file(void)
{
    fuzz_write("text-words.txt", text_of(WORDS));
    for (unsigned i = 0; i < COUNT(readings); i++)
        fuzz_seed(i, text_of(readings[i].text));
}

static bool run_text_file(unsigned variant, usp_string input)
{
    usp_buffer steps = { 0 };
    fuzz_write("text", input);
    bool ok = fuzz_stream("text", readings[variant % COUNT(readings)].flags, &steps);
    usp_buffer_clear(&steps);
    return ok;
}

const fuzz_part fuzz_text_file = { prepare_text_file, run_text_file };
