/* Only syntax that is known to mean the same in both libraries is let through. */
#include "readers/tokenizers/bpe_pattern.h"

#include "readers/tokenizers/unicode.h"
#include "src/core/error.h"
#include "src/core/wire.h"

#define DIGITS "0123456789"
#define HEX DIGITS "abcdefABCDEF"
#define SMALL "abcdefghijklmnopqrstuvwxyz"
#define CAPITAL "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

/* PCRE2's own \s also takes U+180E, which has not been white space since Unicode 6.3. */
#define WHITE                                                                                \
    "\\t-\\r \\x{85}\\x{A0}\\x{1680}\\x{2000}-\\x{200A}\\x{2028}\\x{2029}\\x{202F}\\x{205F}" \
    "\\x{3000}-\\x{3000}"
#define NOT_WHITE                                                                             \
    "\\x{0}-\\x{8}\\x{E}-\\x{1F}!-\\x{84}\\x{86}-\\x{9F}\\x{A1}-\\x{167F}\\x{1681}-\\x{1FFF}" \
    "\\x{200B}-\\x{2027}\\x{202A}-\\x{202E}\\x{2030}-\\x{205E}\\x{2060}-\\x{2FFF}"            \
    "\\x{3001}-\\x{10FFFF}"

/* Each function below translates what stands at `at` and returns its length, or 0 to refuse it. */

static size_t copy(usp_writer *out, const char *at, size_t size)
{
    usp_put_raw(out, at, size);
    return size;
}

static void put(usp_writer *out, const char *text)
{
    usp_put_raw(out, text, strlen(text));
}

static bool one_of(char c, const char *set)
{
    return c && strchr(set, c);
}

/* General categories only: to PCRE2 a script's name also means the characters that it shares. */
static size_t property(usp_writer *out, const char *at)
{
    if (at[2] != '{' || !one_of(at[3], "CLMNPSZ"))
        return 0;
    size_t end = 4 + one_of(at[4], SMALL);
    return at[end] == '}' ? copy(out, at, end + 1) : 0;
}

static size_t escape(usp_writer *out, const char *at, bool in_class)
{
    switch (at[1]) {
    case 's':
        put(out, in_class ? WHITE : "[" WHITE "]");
        return 2;
    case 'S':
        put(out, in_class ? NOT_WHITE : "[^" WHITE "]");
        return 2;
    case 'p':
    case 'P':
        return property(out, at);
    case 'u':
        if (strspn(at + 2, HEX) < 4)
            return 0;
        put(out, "\\x{");
        copy(out, at + 2, 4);
        put(out, "}");
        return 6;
    case 'x': /* to Oniguruma, \x80 and above are bytes */
        if (at[2] == '{')
            return copy(out, at, 3);
        return one_of(at[2], "01234567") && one_of(at[3], HEX) ? copy(out, at, 4) : 0;
    default:
        if (one_of(at[1], "dDfnrt") || (!in_class && one_of(at[1], "Az")))
            return copy(out, at, 2);
        return at[1] && !one_of(at[1], DIGITS SMALL CAPITAL) ? copy(out, at, 2) : 0;
    }
}

/* Oniguruma's class within a class is their union, so its brackets are dropped. */
static size_t class_part(usp_writer *out, const char *at, int *depth)
{
    if (*at == '[') {
        size_t size = 1 + (at[1] == '^');
        if (at[size] == ']' || (*depth && at[size] == ':'))
            return 0;
        if (!(*depth)++)
            return copy(out, at, size);
        return size == 1 && at[-1] != '-' && at[1] != '-';
    }
    if (*at == ']')
        return --*depth ? at[-1] != '-' && at[1] != '-' : copy(out, at, 1);
    if (*at == '\\')
        return one_of(at[1], "sS") && at[-1] == '-' && at[-2] != '[' && at[-2] != '\\'
                   ? 0
                   : escape(out, at, true);
    if (*at == '^')
        put(out, "\\"); /* it may have come to stand first */
    return at[0] == '&' && at[1] == '&' ? 0 : copy(out, at, 1);
}

/* A choice of ASCII words. Oniguruma would let one ligature or sharp s match some pairs. */
static size_t caseless(usp_writer *out, const char *at)
{
    static const char *const folded[] = { "ss", "st", "ff", "fi", "fl" };
    size_t end = 4 + strspn(at + 4, SMALL CAPITAL "'|[]");
    bool in_class = false;
    for (size_t i = 4; i < end; i++) {
        if (at[i] == '[' && (in_class || at[i + 1] == ']'))
            return 0;
        in_class = at[i] == '[' || (in_class && at[i] != ']');
        for (size_t k = 0; !in_class && k < sizeof folded / sizeof *folded; k++)
            if (strncasecmp(at + i, folded[k], 2) == 0)
                return 0;
    }
    return at[end] == ')' && !in_class ? copy(out, at, end + 1) : 0;
}

static size_t group(usp_writer *out, const char *at)
{
    if (at[1] != '?')
        return at[1] == '*' ? 0 : copy(out, at, 1);
    if (at[2] == 'i' && at[3] == ':')
        return caseless(out, at);
    if (at[2] == '<')
        return one_of(at[3], "=!") ? copy(out, at, 4) : 0;
    return one_of(at[2], ":=!>") ? copy(out, at, 3) : 0;
}

/* To Oniguruma, {n,m}+ repeats the repetition, {n}? makes it optional, and {,m} starts at 0. */
static size_t interval(usp_writer *out, const char *at)
{
    size_t digits = strspn(at + 1, DIGITS), end = 1 + digits;
    bool range = at[end] == ',';
    end += range ? 1 + strspn(at + end + 1, DIGITS) : 0;
    if (!digits || at[end] != '}' || at[end + 1] == '+' || (at[end + 1] == '?' && !range))
        return 0;
    return copy(out, at, end + 1);
}

static usp_status translate(const char *pattern, usp_writer *out, usp_error *err)
{
    int depth = 0; /* of classes */
    for (const char *at = pattern; *at;) {
        size_t size = depth || *at == '[' ? class_part(out, at, &depth)
                      : *at == '\\'       ? escape(out, at, false)
                      : *at == '('        ? group(out, at)
                      : *at == '{'        ? interval(out, at)
                                          : copy(out, at, 1);
        if (!size) {
            while (size < 12 && at[size])
                size += usp_utf8_length((uint8_t)at[size]);
            return usp_fail(err, USP_EDATA, "the Split pattern's syntax at '%.*s'", (int)size, at);
        }
        at += size;
    }
    if (depth)
        return usp_fail(err, USP_EDATA, "a Split pattern that leaves a [ open");
    return out->failed ? usp_no_memory(err) : USP_OK;
}

static usp_status explain(int code, usp_error *err)
{
    if (code == PCRE2_ERROR_NOMEMORY || code == PCRE2_ERROR_HEAP_FAILED)
        return usp_no_memory(err);
    PCRE2_UCHAR text[128];
    pcre2_get_error_message(code, text, sizeof text);
    return usp_fail(err, USP_EDATA, "a Split pattern that PCRE2 refuses (%s)", (const char *)text);
}

static usp_status compile(const void *pattern, size_t size, uint32_t options, pcre2_code **out,
                          usp_error *err)
{
    int code;
    size_t offset;
    pcre2_compile_context *context = pcre2_compile_context_create(NULL);
    if (!context)
        return usp_no_memory(err);
    pcre2_set_newline(context, PCRE2_NEWLINE_LF);
    *out = pcre2_compile(size ? pattern : "", size, PCRE2_UTF | options, &code, &offset, context);
    pcre2_compile_context_free(context);
    if (!*out || (code = pcre2_jit_compile(*out, PCRE2_JIT_COMPLETE)) != 0)
        return explain(code, err);
    uint32_t empty = 1;
    pcre2_pattern_info(*out, PCRE2_INFO_MATCHEMPTY, &empty);
    return empty ? usp_fail(err, USP_EDATA, "a Split pattern that can match empty text") : USP_OK;
}

usp_status usp_pattern_compile(const char *pattern, bool literal, pcre2_code **out, usp_error *err)
{
    usp_writer translated = { 0 };
    *out = NULL;
    usp_status st = literal ? compile(pattern, strlen(pattern), PCRE2_LITERAL, out, err)
                            : translate(pattern, &translated, err);
    if (st == USP_OK && !literal)
        st = compile(translated.buffer.data, translated.buffer.size,
                     PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NO_AUTO_CAPTURE, out, err);
    usp_buffer_clear(&translated.buffer);
    if (st != USP_OK) {
        pcre2_code_free(*out);
        *out = NULL;
    }
    return st;
}
