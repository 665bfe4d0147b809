#include "cli/args.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/output.h"

enum { HELP_INDENT = 26, HELP_WIDTH = 80, MAX_NAME = 64 };

bool args_every_option(const char *option)
{
    (void)option;
    return true;
}

static size_t count_flags(const cli_command *command)
{
    size_t count = 0;
    while (count < CLI_MAX_FLAGS && command->flags[count].name)
        count++;
    return count;
}

static bool flag_at(const cli_command *command, size_t index, cli_flag *flag)
{
    size_t own = count_flags(command);
    if (index >= own)
        return command->more_flags && command->more_flags(index - own, flag);
    *flag = command->flags[index];
    return true;
}

/* Each gives an index, or -1. A flag is found by its name, or else by its letter. */
static int find_flag(const cli_command *command, const char *name, char letter, cli_flag *flag)
{
    for (int i = 0; flag_at(command, (size_t)i, flag); i++)
        if (name ? strcmp(flag->name, name) == 0 : flag->letter == letter)
            return i;
    return -1;
}

static int find_option(const char *name)
{
    const usp_option_info *option;
    for (int i = 0; (option = usp_option_at((size_t)i)); i++)
        if (strcmp(option->name, name) == 0)
            return i;
    return -1;
}

static bool takes_option(const cli_command *command, const char *name)
{
    cli_flag flag;
    return command->takes && command->takes(name) && find_flag(command, name, 0, &flag) < 0;
}

/* Whether `typed` is the start of `name`, allowing _ for -. */
static bool resembles(const char *typed, const char *name)
{
    size_t i = 0;
    while (typed[i] && (typed[i] == '_' ? '-' : typed[i]) == name[i])
        i++;
    return i >= 3 && !typed[i];
}

static usp_status fail_unknown(const cli_command *command, const char *word, const char *name,
                               usp_error *err)
{
    const char *meant = NULL;
    const usp_option_info *option;
    cli_flag flag;
    for (size_t i = 0; !meant && flag_at(command, i, &flag); i++)
        if (resembles(name, flag.name))
            meant = flag.name;
    for (size_t i = 0; !meant && (option = usp_option_at(i)); i++)
        if (takes_option(command, option->name) && resembles(name, option->name))
            meant = option->name;
    if (meant)
        return usp_error_set(err, USP_EINVAL, "unknown flag %s: did you mean --%s?", word, meant);
    return usp_error_set(err, USP_EINVAL, "%s has no flag %s", command->name, word);
}

/* `next` is the word after the flag, or NULL; *used_next tells whether it was the value. */
static usp_status parse_flag(cli_args *args, const char *word, const char *next, bool *used_next,
                             usp_error *err)
{
    const cli_command *command = args->command;
    bool is_long = word[1] == '-';
    const char *start = word + (is_long ? 2 : 1);
    const char *value = strchr(start, '=');
    char name[MAX_NAME];
    (void)snprintf(name, sizeof name, "%.*s", (int)strcspn(start, "="), start);
    if (value)
        value++;

    cli_flag flag = { 0 };
    int own =
        is_long || !start[1] ? find_flag(command, is_long ? name : NULL, start[0], &flag) : -1;
    int option = is_long && takes_option(command, name) ? find_option(name) : -1;
    if (own < 0 && option < 0)
        return fail_unknown(command, word, name, err);

    const char *argument = own >= 0 ? flag.argument : usp_option_at((size_t)option)->argument;
    if (own >= 0 && !argument && value)
        return usp_error_set(err, USP_EINVAL, "--%s takes no value", name);
    if (!argument && !value)
        value = "true";
    *used_next = !value && next && strncmp(next, "--", 2) != 0;
    if (*used_next)
        value = next;
    /* An empty --field reads plain text with a model that was trained on JSON Lines. */
    bool may_be_empty = (argument && strcmp(argument, "TEXT") == 0) || strcmp(name, "field") == 0;
    if (!value || (!*value && !may_be_empty))
        return usp_error_set(err, USP_EINVAL, "%s%s needs a value: %s", is_long ? "--" : "-", name,
                             argument ? argument : "true|false");
    if (own >= 0) {
        args->values[own] = value;
        return USP_OK;
    }
    args->option_values[option] = value;
    return usp_options_set(&args->options, name, value, err);
}

usp_status args_parse(const cli_command *command, int argc, char **argv, cli_args *args,
                      usp_error *err)
{
    *args = (cli_args){ .command = command, .files = (const char *const *)argv };
    usp_options_init(&args->options, sizeof args->options);
    for (size_t i = 0; i < count_flags(command); i++)
        args->values[i] = command->flags[i].fallback;

    bool only_files = false;
    for (int i = 0; i < argc; i++) {
        char *word = argv[i];
        if (only_files || word[0] != '-' || !word[1]) {
            argv[args->file_count++] = word;
        } else if (strcmp(word, "--") == 0) {
            only_files = true;
        } else if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0) {
            args->help = true;
            return USP_OK;
        } else {
            bool used_next = false;
            usp_status st =
                parse_flag(args, word, i + 1 < argc ? argv[i + 1] : NULL, &used_next, err);
            if (st != USP_OK)
                return st;
            i += used_next;
        }
    }
    if (command->no_files && args->file_count)
        return usp_error_set(err, USP_EINVAL, "%s takes only flags, not \"%s\"", command->name,
                             args->files[0]);
    if (!command->no_files && !args->file_count)
        return usp_error_set(err, USP_EINVAL, "%s needs a FILE%s", command->name,
                             command->takes ? ", or - for standard input" : "");
    return USP_OK;
}

usp_status args_count(const cli_args *args, size_t flag, int64_t *count, usp_error *err)
{
    const char *text = args->values[flag];
    if (!text)
        return USP_OK;
    errno = 0;
    long long value = strtoll(text, NULL, 10);
    if (errno || text[strspn(text, "0123456789")])
        return usp_error_set(err, USP_EINVAL, "--%s takes a whole number, 0 or more, not \"%s\"",
                             args->command->flags[flag].name, text);
    *count = value;
    return USP_OK;
}

usp_status args_number(const cli_args *args, size_t flag, double *number, usp_error *err)
{
    const char *text = args->values[flag];
    if (!text)
        return USP_OK;
    char *end;
    double value = strtod(text, &end);
    if (*end || !isfinite(value) || value < 0)
        return usp_error_set(err, USP_EINVAL, "--%s takes a number, 0 or more, not \"%s\"",
                             args->command->flags[flag].name, text);
    *number = value;
    return USP_OK;
}

usp_status args_apply_options(const cli_args *args, usp_options *options, usp_error *err)
{
    usp_status st = USP_OK;
    for (size_t i = 0; st == USP_OK && usp_option_at(i); i++)
        if (args->option_values[i])
            st = usp_options_set(options, usp_option_at(i)->name, args->option_values[i], err);
    return st;
}

static void print_flag(const cli_flag *flag, bool of_stream, void *context)
{
    (void)of_stream;
    (void)context;
    const char *text = flag->help;
    char head[128], letter[8] = "";
    if (flag->letter)
        (void)snprintf(letter, sizeof letter, "-%c, ", flag->letter);
    int column = snprintf(head, sizeof head, "  %s--%s%s%s", letter, flag->name,
                          flag->argument ? " " : "", flag->argument ? flag->argument : "");
    output_printf("%s", head);

    for (const char *word = text; *word; word += strspn(word, " ")) {
        bool is_default = strncmp(word, "(default:", strlen("(default:")) == 0;
        int size = (int)(is_default ? strlen(word) : strcspn(word, " "));
        if (word == text ? column + 2 > HELP_INDENT : column + 1 + size > HELP_WIDTH) {
            output_printf("\n");
            column = 0;
        }
        int gap = column < HELP_INDENT ? HELP_INDENT - column : 1;
        output_printf("%*s%.*s", gap, "", size, word);
        column += gap + size;
        word += size;
    }
    output_printf("\n");
}

static void visit_flag(cli_flag flag, bool of_stream, args_visitor *visit, void *context)
{
    char text[1024];
    if (flag.argument && flag.fallback && *flag.fallback) {
        (void)snprintf(text, sizeof text, "%s (default: %s)", flag.help, flag.fallback);
        flag.help = text;
    }
    visit(&flag, of_stream, context);
}

void args_each_flag(const cli_command *command, args_visitor *visit, void *context)
{
    cli_flag flag;
    for (size_t i = 0; flag_at(command, i, &flag); i++)
        visit_flag(flag, false, visit, context);

    usp_options defaults;
    usp_options_init(&defaults, sizeof defaults);
    const usp_option_info *option;
    for (size_t i = 0; (option = usp_option_at(i)); i++) {
        if (!takes_option(command, option->name))
            continue;
        char value[MAX_NAME], shown[4 * MAX_NAME];
        usp_options_get(&defaults, option->name, value, sizeof value);
        usp_escape(value, strlen(value), shown, sizeof shown);
        flag = (cli_flag){ option->name, 0, option->argument,
                           command->other_defaults ? NULL : shown, option->help };
        visit_flag(flag, true, visit, context);
    }
    flag = (cli_flag){ .name = "help", .letter = 'h', .help = "show this help" };
    visit_flag(flag, false, visit, context);
}

void args_print_help(const cli_command *command)
{
    output_printf("Usage: unspool %s %s\n\n%s\n\nFlags:\n", command->name, command->usage,
                  command->description);
    args_each_flag(command, print_flag, NULL);
    output_printf("\nExample:\n  %s\n", command->example);
}
