/* Completion for fish. */
#include "cli/manual/manual.h"

static void print_description(const char *text)
{
    output_printf(" -d '");
    for (; *text; text++)
        output_printf("%s%c", *text == '\'' || *text == '\\' ? "\\" : "", *text);
    output_printf("'\n");
}

static void print_flag(const cli_flag *flag, bool of_stream, void *command)
{
    (void)of_stream;
    manual_values values = manual_values_of(flag);
    output_printf("complete -c unspool -n '__unspool_runs %s' -l %s",
                  ((const cli_command *)command)->name, flag->name);
    if (flag->letter)
        output_printf(" -s %c", flag->letter);
    if (values.kind == MANUAL_FILES)
        output_printf(" -r -F");
    else if (values.kind == MANUAL_DIRECTORIES)
        output_printf(" -x -a '(__fish_complete_directories)'");
    else if (values.kind == MANUAL_WORDS)
        output_printf(" -x -a '%s'", values.words);
    print_description(flag->help);
}

void manual_fish(void)
{
    output_printf(
        "# Completion for unspool(1), made from the command's tables of flags.\n\n"
        "function __unspool_runs\n"
        "    set -l words (commandline -opc)\n"
        "    test \"$words[2]\" = $argv[1]\n"
        "end\n\n"
        "# Whether just these words lie between the program's name and the cursor.\n"
        "function __unspool_after\n"
        "    set -l words (commandline -opc)\n"
        "    test \"$words[2..]\" = \"$argv\"\n"
        "end\n\n"
        "complete -c unspool -n __unspool_after -f -a help -d 'list the flags of a command'\n"
        "complete -c unspool -n __unspool_after -l help -d 'list the commands'\n"
        "complete -c unspool -n __unspool_after -l version -d 'show the version'\n");
    for (const cli_command *const *each = cli_commands; *each; each++) {
        cli_command command = **each;
        output_printf(
            "\ncomplete -c unspool -n '__unspool_after; or __unspool_after help' -f -a %s",
            command.name);
        print_description(command.summary);
        if (command.no_files)
            output_printf("complete -c unspool -n '__unspool_runs %s' -f\n", command.name);
        if (command.subcommand)
            output_printf("complete -c unspool -n '__unspool_after %s' -a %s\n", command.name,
                          command.subcommand);
        args_each_flag(&command, print_flag, &command);
    }
}
