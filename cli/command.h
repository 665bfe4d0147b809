/* What a command tells the dispatcher, the parser and --help about itself. */
#ifndef CLI_COMMAND_H
#define CLI_COMMAND_H

#include <unspool/options.h>

#define CLI_MAX_FLAGS 8

/* A flag of the command's own. It hides a stream option of the same name. */
typedef struct cli_flag {
    const char *name;
    char letter;          /* its short form, or 0 */
    const char *argument; /* NULL for a switch */
    const char *fallback; /* its default, or NULL */
    const char *help;
} cli_flag;

typedef struct cli_args {
    const struct cli_command *command;
    const char *const *files; /* at least one */
    size_t file_count;
    usp_options options;
    const char *values[CLI_MAX_FLAGS]; /* by index in `flags`; NULL if unset and with no default */
    bool help;
} cli_args;

typedef struct cli_command {
    const char *name;
    const char *summary;
    const char *usage;
    const char *description;
    const char *example;
    cli_flag flags[CLI_MAX_FLAGS];
    bool (*takes)(const char *option); /* which stream options apply; NULL for none */
    usp_status (*run)(cli_args *args, usp_error *err);
} cli_command;

extern const cli_command cli_batch, cli_peek, cli_state, cli_vocab;

#endif
