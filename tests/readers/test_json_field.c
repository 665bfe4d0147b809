/* The JSON scanner, with each kernel, against Jansson. */
#include "tests/support/support.h"

#include <jansson.h>
#include <stdio.h>

#include "readers/json_field.h"
#include "readers/tokenizers/unicode.h"

#define COUNT(array) (sizeof(array) / sizeof(array)[0])
#define PICK(rng, array) (array)[rng_below(rng, COUNT(array))]

static usp_buffer line, decoded;

static void set_line(const void *text, size_t size)
{
    line.size = 0;
    assert_true(usp_buffer_append(&line, text, size) && usp_buffer_reserve(&line, 1));
}

/* What follows the line would close it, if the scanner went too far. */
static usp_fault_kind find(const char *name, usp_json_found *found)
{
    usp_json_path path;
    usp_buffer other = { 0 };
    assert_true(usp_json_path_parse(name, &path));
    usp_buffer_clear(&decoded);
    assert_true(usp_buffer_reserve(&decoded, line.size) && usp_buffer_reserve(&other, line.size));
    memcpy(line.data + line.size, "\n\"}}}", 6);
    usp_fault_kind kind =
        usp_json_finder_at(USP_LEVEL_PLAIN)(&path, line.data, line.size, decoded.data, found);
    assert_in_range(found->at, 0, line.size);
    for (usp_level level = USP_LEVEL_AVX2; level <= usp_cpu_level(); level++) {
        usp_json_found got;
        assert_int_equal(usp_json_finder_at(level)(&path, line.data, line.size, other.data, &got),
                         kind);
        assert_int_equal(got.at, found->at);
        assert_int_equal(got.size, found->size);
        assert_int_equal(got.wide, found->wide);
        if (kind == USP_FAULT_NONE && got.size)
            assert_memory_equal(got.text, found->text, got.size);
    }
    usp_buffer_clear(&other);
    return kind;
}

static void put(const char *text)
{
    assert_true(usp_buffer_append(&line, text, strlen(text)));
}

static void put_space(test_rng *rng)
{
    put(PICK(rng, ((const char *[]){ "", "", "", " ", " ", "\t", "\r", " \n " })));
}

static void put_string(test_rng *rng)
{
    static const char *const parts[] = {
        "a",       " ",       "{",       "\u00E9",  "\U0001F600",     "\x7F",
        "\\\"",    "\\\\",    "\\/",     "\\b\\f",  "\\n\\r\\t",      "\\u0041",
        "\\u00e9", "\\uFFFF", "\\u001f", "\\uD7FF", "\\ud83d\\uDE00", "a run of 21 ordinary ",
    };
    put("\"");
    for (uint64_t count = rng_below(rng, 9); count--;)
        put(PICK(rng, parts));
    put("\"");
}

static void put_value(test_rng *rng, int depth)
{
    static const char *const keys[] = { "\"a\"", "\"a\"",  "\"b\"",   "\"b\"",       "\"\\u0061\"",
                                        "\"\"",  "\"ab\"", "\"a.b\"", "\"\\u0062\"", "\"c\"" };
    static const char *const scalars[] = { "0",
                                           "-0",
                                           "12",
                                           "-1.5",
                                           "1e9",
                                           "2.0E-3",
                                           "1e+2",
                                           "true",
                                           "false",
                                           "null",
                                           "123456789012345678901234" };
    uint64_t kind = depth == 0 ? 0 : depth > 3 ? 3 + rng_below(rng, 4) : rng_below(rng, 7);
    put_space(rng);
    if (kind < 3) {
        put(kind < 2 ? "{" : "[");
        for (uint64_t i = 0, count = rng_below(rng, 5); i < count; i++) {
            put(i ? "," : "");
            put_space(rng);
            put(kind < 2 ? PICK(rng, keys) : "");
            put_space(rng);
            put(kind < 2 ? ":" : "");
            put_value(rng, depth + 1);
        }
        put_space(rng);
        put(kind < 2 ? "}" : "]");
    } else if (kind < 6) {
        put_string(rng);
    } else {
        put(PICK(rng, scalars));
    }
    put_space(rng);
}

static void mutate(test_rng *rng)
{
    static const char bytes[] = "{}[]\":,\\ \t\n0123456789-+.eEuantfl\x01\x1F\"\"";
    size_t at = rng_below(rng, line.size);
    uint64_t way = rng_below(rng, 8);
    if (way == 0) {
        line.size = at + 1;
    } else if (way < 3 && line.size > 1) {
        memmove(line.data + at, line.data + at + 1, --line.size - at);
    } else {
        if (way < 5) {
            put(" ");
            memmove(line.data + at + 1, line.data + at, line.size - 1 - at);
        }
        line.data[at] = (uint8_t)bytes[rng_below(rng, sizeof bytes - 1)];
    }
}

static bool is_about_syntax(usp_fault_kind kind)
{
    return kind == USP_FAULT_JSON_BROKEN || kind == USP_FAULT_JSON_CUT ||
           kind == USP_FAULT_JSON_NOT_OBJECT || kind == USP_FAULT_JSON_BOM;
}

static bool agrees(const json_t *root, const char *first, const char *second, const char *name,
                   size_t *seen)
{
    const json_t *value = json_object_get(root, first);
    value = second ? json_object_get(value, second) : value;
    usp_json_found found;
    usp_fault_kind kind = find(name, &found);
    seen[kind]++;
    if (!json_is_object(root))
        return is_about_syntax(kind);
    if (!json_is_string(value))
        return kind == (value ? USP_FAULT_JSON_NOT_STRING : USP_FAULT_JSON_MISSING);
    return kind == USP_FAULT_NONE && found.size == json_string_length(value) &&
           memcmp(found.text, json_string_value(value), found.size) == 0;
}

/* Jansson also refuses these, which the standard allows. */
static bool is_beyond_jansson(const json_error_t *error)
{
    enum json_error_code code = json_error_code(error);
    return code == json_error_numeric_overflow || code == json_error_null_character ||
           code == json_error_null_byte_in_key || strstr(error->text, "invalid Unicode");
}

/* UNSPOOL_TEST_JOBS in the environment asks for more lines. */
static void test_random_lines_and_their_mutations(void **state)
{
    (void)state;
    const char *wanted = getenv("UNSPOOL_TEST_JOBS");
    uint64_t count = wanted ? strtoull(wanted, NULL, 10) : 60000;
    size_t seen[UINT8_MAX] = { 0 };
    for (uint64_t seed = 0; seed < count; seed += case_stride) {
        test_rng rng = { .seed = seed };
        line.size = 0;
        put_value(&rng, 0);
        for (uint64_t times = rng_below(&rng, 3); times--;)
            mutate(&rng);
        if (usp_utf8_check(line.data, line.size, false) < line.size)
            continue;
        json_error_t error;
        json_t *root = json_loadb((const char *)line.data, line.size,
                                  JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL, &error);
        if ((root || !is_beyond_jansson(&error)) &&
            !(agrees(root, "a", NULL, "a", seen) && agrees(root, "a", "b", "a.b", seen) &&
              agrees(root, "a.b", NULL, "a\\.b", seen)))
            fail_msg("seed %d: %.*s", (int)seed, (int)line.size, line.data);
        json_decref(root);
    }
    const usp_fault_kind all[] = {
        USP_FAULT_NONE,         USP_FAULT_JSON_BROKEN,     USP_FAULT_JSON_CUT,
        USP_FAULT_JSON_MISSING, USP_FAULT_JSON_NOT_OBJECT, USP_FAULT_JSON_NOT_STRING
    };
    for (size_t i = 0; i < COUNT(all); i++)
        assert_true(seen[all[i]] > 10);
}

/* Runs of backslashes start anywhere in a vector, and any byte may come after one. */
static void test_long_strings_of_escapes(void **state)
{
    (void)state;
    static const char *const parts[] = { "x",      "n",    "a run of 21 ordinary ",
                                         "\u00E9", "\\\\", "\\\\",
                                         "\\\"",   "\\n",  "\\r",
                                         "\\t",    "\\/" };
    test_rng rng = { .seed = 2 };
    int good = 0;
    for (int round = 0; round < 20000; round++) {
        usp_json_found found;
        set_line("{\"a\":\"", 6);
        for (uint64_t count = rng_below(&rng, 120); count--;) {
            const char any[] = { '\\', (char)(1 + rng_below(&rng, 127)), 0 };
            put(rng_below(&rng, 100) ? PICK(&rng, parts) : any + rng_below(&rng, 2));
        }
        put(PICK(&rng, ((const char *[]){ "\"}", "\"}", "\"}", "\\", "" })));
        assert_true(usp_buffer_reserve(&line, 1));
        good += find("a", &found) == USP_FAULT_NONE;
    }
    assert_in_range(good, 5000, 15000);
}

static void test_what_jansson_cannot_judge(void **state)
{
    (void)state;
    static const struct {
        const char *line, *text;
        usp_fault_kind kind;
        size_t at;
    } cases[] = {
        { "{\"x\":[NaN,Infinity,-Infinity,1e999],\"a\":\"y\"}", "y", USP_FAULT_NONE, 0 },
        { "{\"x\":-NaN}", NULL, USP_FAULT_JSON_BROKEN, 6 },
        { "{\"\\ud800\":\"\\u0000\\udc00\",\"a\":\"y\"}", "y", USP_FAULT_NONE, 0 },
        { "{\"a\":\"\\ud800\",\"a\":\"y\"}", "y", USP_FAULT_NONE, 0 },
        { "{\"a\":\"x\\u0000y\"}", "x\uFFFDy", USP_FAULT_JSON_ESCAPE, 7 },
        { "{\"a\":\"\\ud83d\"}", "\uFFFD", USP_FAULT_JSON_ESCAPE, 6 },
        { "{\"a\":\"\\ude00\\ud83d\\u0041\"}", "\uFFFD\uFFFDA", USP_FAULT_JSON_ESCAPE, 6 },
        { "{\"a\":\"\\ud83d\\ud83d\\ude00\"}", "\uFFFD\U0001F600", USP_FAULT_JSON_ESCAPE, 6 },
        { "{\"a\":\"y\"} {", NULL, USP_FAULT_JSON_BROKEN, 10 },
        { "{\"a\":\"y", NULL, USP_FAULT_JSON_CUT, 7 },
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        usp_json_found found;
        set_line(cases[i].line, strlen(cases[i].line));
        assert_int_equal(find("a", &found), cases[i].kind);
        if (cases[i].kind != USP_FAULT_NONE)
            assert_int_equal(found.at, cases[i].at);
        if (cases[i].text) {
            assert_int_equal(found.size, strlen(cases[i].text));
            assert_memory_equal(found.text, cases[i].text, found.size);
        }
    }
}

static void test_the_limit_on_nesting(void **state)
{
    (void)state;
    for (int depth = USP_JSON_DEEPEST; depth <= USP_JSON_DEEPEST + 1; depth++) {
        usp_json_found found;
        set_line("{\"a\":\"y\",\"b\":", 13);
        for (int i = 0; i < 2 * (depth - 1); i++)
            put(i < depth - 1 ? "[" : "]");
        put("}");
        assert_int_equal(find("a", &found),
                         depth > USP_JSON_DEEPEST ? USP_FAULT_JSON_DEEP : USP_FAULT_NONE);
    }
}

static void test_names(void **state)
{
    (void)state;
    usp_json_path path;
    char name[USP_FIELD_LONGEST + 2] = "";
    for (size_t i = 0; i < USP_FIELD_LONGEST; i++)
        name[i] = i % 2 ? '.' : 'k';
    assert_true(usp_json_path_parse(name, &path));
    assert_int_equal(path.count, 128);
    name[USP_FIELD_LONGEST] = 'k';
    const char *const wrong[] = { name, "", ".", "a.", ".a", "a..b" };
    for (size_t i = 0; i < COUNT(wrong); i++)
        assert_false(usp_json_path_parse(wrong[i], &path));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_random_lines_and_their_mutations),
        cmocka_unit_test(test_long_strings_of_escapes),
        cmocka_unit_test(test_what_jansson_cannot_judge),
        cmocka_unit_test(test_the_limit_on_nesting),
        cmocka_unit_test(test_names),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    usp_buffer_clear(&line);
    usp_buffer_clear(&decoded);
    return failed;
}
