/* What a command tells the dispatcher, the parser and --help about itself. */
#ifndef CLI_COMMAND_H
#define CLI_COMMAND_H

#include <unspool/options.h>

#define CLI_MAX_FLAGS 10
#define CLI_MAX_VALUES 32 /* of all of a command's flags, and of the stream options */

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
    const char *const *files; /* at least one, unless the command has `no_files` */
    size_t file_count;
    usp_options options;
    const char *option_values[CLI_MAX_VALUES]; /* as typed, by index in the table; NULL if unset */
    /* By index in `flags`, NULL if unset and with no default; then `more_flags`, NULL if unset. */
    const char *values[CLI_MAX_VALUES];
    bool help;
} cli_args;

typedef struct cli_command {
    const char *name;
    const char *summary;
    const char *usage;
    const char *description;
    const char *example;
    const char *subcommand; /* a word that may come before the files, or NULL */
    cli_flag flags[CLI_MAX_FLAGS];
    bool (*more_flags)(size_t index, cli_flag *flag); /* may be NULL; false past the last */
    bool (*takes)(const char *option); /* which stream options apply; NULL for none */
    bool other_defaults; /* than those of the stream options, so the help shows none */
    bool no_files;
    usp_status (*run)(cli_args *args, usp_error *err);

    /* If set, it stands for all but the name and summary, and returns only on failure. */
    usp_status (*hand_over)(char **argv, usp_error *err);
} cli_command;

extern const cli_command cli_batch, cli_peek, cli_state, cli_vocab;
extern const cli_command cli_cat;
extern const cli_command cli_check;
extern const cli_command cli_encode;
extern const cli_command cli_train, cli_eval, cli_sample;

/* All of them, in the order of the help, and then NULL. */
extern const cli_command *const cli_commands[];

#define CLI_PURPOSE "large text files into unrolled batches for recurrent models"
#define CLI_TRAIN_SUMMARY "train a recurrent language model, and resume exactly"
#define CLI_EVAL_SUMMARY "measure a model's perplexity on text"
#define CLI_SAMPLE_SUMMARY "write text with a model"

#endif
