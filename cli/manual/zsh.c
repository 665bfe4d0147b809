/* Completion for zsh. */
#include <string.h>

#include "cli/manual/manual.h"

/* Within single quotes, for _arguments and _describe. */
static void print_text(const char *text)
{
    for (; *text; text++) {
        if (*text == '\'')
            output_printf("'\\''");
        else
            output_printf("%s%c", strchr("\\[]:", *text) ? "\\" : "", *text);
    }
}

static void print_meaning(const cli_flag *flag)
{
    manual_values values = manual_values_of(flag);
    output_printf("[");
    print_text(flag->help);
    output_printf("]");
    if (values.kind != MANUAL_SWITCH) {
        output_printf(":");
        print_text(flag->argument);
        output_printf(":");
    }
    if (values.kind == MANUAL_FILES || values.kind == MANUAL_DIRECTORIES) {
        output_printf("%s", values.kind == MANUAL_FILES ? "_files" : "_path_files -/");
    } else if (*values.words) {
        output_printf("(");
        print_text(values.words);
        output_printf(")");
    }
    output_printf("' \\\n");
}

static void print_flag(const cli_flag *flag, bool of_stream, void *context)
{
    (void)of_stream;
    (void)context;
    if (flag->letter) {
        output_printf("        '-%c", flag->letter);
        print_meaning(flag);
    }
    output_printf("        '--%s%s", flag->name, flag->argument ? "=" : "");
    print_meaning(flag);
}

static void print_command(const cli_command *command)
{
    output_printf("%s)\n    _arguments -S \\\n", command->name);
    args_each_flag(command, print_flag, NULL);
    if (command->subcommand)
        output_printf("        '1: : _alternative \"words:word:(%s)\" files:file:_files' \\\n",
                      command->subcommand);
    output_printf("        %s\n    ;;\n", command->no_files ? "&& return" : "'*:file:_files'");
}

void manual_zsh(void)
{
    output_printf("#compdef unspool\n"
                  "# Completion for unspool(1), made from the command's tables of flags.\n\n"
                  "local -a subcommands=(\n");
    for (const cli_command *const *command = cli_commands; *command; command++) {
        output_printf("    '%s:", (*command)->name);
        print_text((*command)->summary);
        output_printf("'\n");
    }
    output_printf(")\n"
                  "if ((CURRENT == 2)) && [[ $PREFIX == -* ]]; then\n"
                  "    compadd -- --help --version\n"
                  "    return\n"
                  "elif ((CURRENT == 2)) || [[ $CURRENT == 3 && $words[2] == help ]]; then\n"
                  "    ((CURRENT == 3)) || subcommands+=('help:list the flags of a command')\n"
                  "    _describe command subcommands\n"
                  "    return\n"
                  "fi\n\n"
                  "shift words\n((CURRENT--))\ncase $words[1] in\n");
    for (const cli_command *const *command = cli_commands; *command; command++)
        print_command(*command);
    output_printf("esac\n");
}
