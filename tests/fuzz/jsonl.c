/* JSON Lines: one line against Jansson, and whole files through a pipeline. */
#include <jansson.h>

#include "readers/json_field.h"
#include "readers/tokenizers/unicode.h"
#include "tests/fuzz/fuzz.h"

static const char *const lines[] = {
    "{\"text\":\"one\"}",
    "{\"a\": [1, -2.5e+3, true, false, null, {}], \"text\": \"a\\n\\u00e9\\ud83d\\ude00\\\\ "
    "\\\"\"}",
    "{\"text\":1,\"t\\u0065xt\":\"a line that is longer than any vector of the kernels, "
    "caf\xC3\xA9\"}",
    "{\"b\":NaN,\"c\":-Infinity,\"text\":\"x\"}",
};

static void prepare_line(void)
{
    for (size_t i = 0; i < COUNT(lines); i++) {
        usp_buffer input = fuzz_copy(text_of("text\n"));
        require(usp_buffer_append(&input, lines[i], strlen(lines[i])));
        fuzz_seed(0, view_of(input));
        usp_buffer_clear(&input);
    }
    fuzz_seed(0, text_of("a.b\\.c\n{\"b.c\":\"no\",\"a\":{\"x\":[[\"b.c\"]],\"b.c\":\"yes\"}}"));
}

static void compare_with_jansson(const usp_json_path *path, usp_string line, usp_fault_kind fault,
                                 usp_string found)
{
    bool is_json = fault == USP_FAULT_NONE || fault == USP_FAULT_JSON_MISSING ||
                   fault == USP_FAULT_JSON_NOT_STRING || fault == USP_FAULT_JSON_ESCAPE;
    json_error_t error;
    json_t *root =
        json_loadb(line.data, line.size, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, &error);
    if (!root) {
        /* What we let pass outside the field, and Jansson does not. */
        require(!is_json || json_error_code(&error) == json_error_numeric_overflow ||
                json_error_code(&error) == json_error_null_byte_in_key ||
                strstr(error.text, "invalid Unicode") || strstr(line.data, "NaN") ||
                strstr(line.data, "Infinity"));
        return;
    }
    const json_t *value = root;
    for (size_t i = 0; i < path->count; i++)
        value = json_object_getn(value, (const char *)path->text + path->starts[i],
                                 (size_t)(path->starts[i + 1] - path->starts[i]));
    usp_string text = { json_string_value(value), json_string_length(value) };
    usp_fault_kind due = !json_is_object(root)            ? USP_FAULT_JSON_NOT_OBJECT
                         : !value                         ? USP_FAULT_JSON_MISSING
                         : !text.data                     ? USP_FAULT_JSON_NOT_STRING
                         : strlen(text.data) != text.size ? USP_FAULT_JSON_ESCAPE
                                                          : USP_FAULT_NONE;
    require(fault == due || (fault == USP_FAULT_JSON_DEEP && line.size > 2 * USP_JSON_DEEPEST));
    require(fault != USP_FAULT_NONE || same(found, text));
    json_decref(root);
}

/* The input is the field's name, LF, and the line. */
static bool run_line(unsigned variant, usp_string input)
{
    (void)variant;
    usp_buffer name = fuzz_copy(fuzz_take(&input, '\n')), line = fuzz_copy(input);
    usp_buffer scratch[] = { fuzz_copy(input), fuzz_copy(input) };
    usp_json_path path;
    usp_fault_kind fault = USP_FAULT_BAD_BYTE;
    if (usp_json_path_parse((const char *)name.data, &path) &&
        usp_utf8_check(line.data, line.size, false) == line.size) {
        usp_json_found plain, fast;
        fault = usp_json_finder_at(USP_LEVEL_PLAIN)(&path, line.data, line.size, scratch[0].data,
                                                    &plain);
        usp_string found = { (const char *)plain.text, plain.size };
        for (usp_level level = USP_LEVEL_PLAIN + 1; level <= usp_cpu_level(); level++) {
            require(usp_json_finder_at(level)(&path, line.data, line.size, scratch[1].data,
                                              &fast) == fault);
            require(fault == USP_FAULT_NONE
                        ? same(found, (usp_string){ (const char *)fast.text, fast.size })
                        : fast.at == plain.at && fast.at <= line.size);
        }
        compare_with_jansson(&path, view_of(line), fault, found);
    }
    usp_buffer_clear(&scratch[0]);
    usp_buffer_clear(&scratch[1]);
    usp_buffer_clear(&line);
    usp_buffer_clear(&name);
    return fault == USP_FAULT_NONE;
}

const fuzz_part fuzz_json_line = { prepare_line, run_line };

static const char *const flags[] = {
    "field=text",
    "field=text on-error=skip max-record=60",
    "field=text on-error=replace targets=true",
    "field=text on-error=replace tokens=words vocab=json-words.txt",
    "field=text on-error=skip tokens=chars vocab=json-words.txt",
};

static void prepare_file(void)
{
    usp_buffer file = fuzz_copy(text_of("\xEF\xBB\xBF"));
    for (size_t i = 0; i < COUNT(lines); i++)
        require(usp_buffer_append(&file, lines[i], strlen(lines[i])) &&
                usp_buffer_append(&file, i % 2 ? "\n\n" : "\r\n", 2));
    fuzz_write("json-words.txt", text_of("<unk>\n<eos>\na\none\n\xC3\xA9\n"));
    for (unsigned i = 0; i < COUNT(flags); i++)
        fuzz_seed(i, view_of(file));
    usp_buffer_clear(&file);
}

static bool run_file(unsigned variant, usp_string input)
{
    usp_buffer steps = { 0 };
    fuzz_write("lines.jsonl", input);
    bool ok = fuzz_stream("lines.jsonl", flags[variant % COUNT(flags)], &steps);
    usp_buffer_clear(&steps);
    return ok;
}

const fuzz_part fuzz_json_file = { prepare_file, run_file };
