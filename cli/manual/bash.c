/* Completion for bash. It needs nothing of the bash-completion package but to be loaded. */
#include "cli/manual/manual.h"

static const char opening[] =
    "# Completion for unspool(1), made from the command's tables of flags.\n"
    "\n"
    "_unspool() {\n"
    "    local word=$2 flag=$3 command= commands flags= words= paths=default i\n"
    "    COMPREPLY=()\n"
    "    # bash cuts --flag=value into three words.\n"
    "    if [[ ${COMP_WORDS[COMP_CWORD]} == = ]]; then\n"
    "        flag=${COMP_WORDS[COMP_CWORD - 1]} word=\n"
    "    elif [[ $flag == = ]]; then\n"
    "        flag=${COMP_WORDS[COMP_CWORD - 2]}\n"
    "    fi\n"
    "    for ((i = 2; i < COMP_CWORD; i++)); do\n"
    "        if [[ ${COMP_WORDS[i]} == -- ]]; then\n"
    "            compopt -o default\n"
    "            return\n"
    "        fi\n"
    "    done\n";

static const char closing[] =
    "    help) paths=; ((COMP_CWORD > 2)) || words=$commands ;;\n"
    "    '') flags='--help --version' words=\"$commands help\" paths= ;;\n"
    "    esac\n"
    "    [[ $word != -* ]] || words=$flags paths=\n"
    "    mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$word\")\n"
    "    [[ ${COMPREPLY[*]} != *: ]] || compopt -o nospace\n"
    "    [[ ! $paths ]] || compopt -o \"$paths\"\n"
    "}\n"
    "\n"
    "complete -F _unspool unspool\n";

static void print_name(const cli_flag *flag, bool of_stream, void *context)
{
    (void)of_stream;
    (void)context;
    output_printf(" --%s", flag->name);
}

static void print_case(const cli_flag *flag, bool of_stream, void *context)
{
    (void)of_stream;
    (void)context;
    manual_values values = manual_values_of(flag);
    if (values.kind == MANUAL_SWITCH)
        return;
    output_printf("        --%s", flag->name);
    if (flag->letter)
        output_printf(" | -%c", flag->letter);
    output_printf(") flags= words='%s' paths=%s ;;\n", values.words,
                  values.kind == MANUAL_FILES         ? "default"
                  : values.kind == MANUAL_DIRECTORIES ? "dirnames"
                                                      : "");
}

static void print_command(const cli_command *command)
{
    output_printf("    %s)\n        flags='", command->name);
    args_each_flag(command, print_name, NULL);
    output_printf("'\n");
    if (command->no_files)
        output_printf("        words=$flags paths=\n");
    if (command->subcommand)
        output_printf("        [[ $COMP_CWORD != 2 || ! $word || $(compgen -f -- \"$word\") ]] || "
                      "words=%s\n",
                      command->subcommand);
    output_printf("        case $flag in\n");
    args_each_flag(command, print_case, NULL);
    output_printf("        esac\n        ;;\n");
}

void manual_bash(void)
{
    output_printf("%s    commands='", opening);
    for (const cli_command *const *command = cli_commands; *command; command++)
        output_printf(" %s", (*command)->name);
    output_printf("'\n    ((COMP_CWORD < 2)) || command=${COMP_WORDS[1]}\n"
                  "    case $command in\n");
    for (const cli_command *const *command = cli_commands; *command; command++)
        print_command(*command);
    output_printf("%s", closing);
}
