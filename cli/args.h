/* Parses a command's arguments and prints its help, both from the same tables. */
#ifndef CLI_ARGS_H
#define CLI_ARGS_H

#include "cli/command.h"

/* `argv` holds what follows the command's name. The files are moved to its front. */
usp_status args_parse(const cli_command *command, int argc, char **argv, cli_args *args,
                      usp_error *err);

/* Reads one of the command's own flags as a count. If it is unset, *count stays as it was. */
usp_status args_count(const cli_args *args, size_t flag, int64_t *count, usp_error *err);

/* The same for a finite number, 0 or more. */
usp_status args_number(const cli_args *args, size_t flag, double *number, usp_error *err);

/* Sets the stream options that were typed, and leaves the others. */
usp_status args_apply_options(const cli_args *args, usp_options *options, usp_error *err);

/* Visits every flag that the command takes, in the order of its help. The flag lasts for the call,
 * and its `help` ends with its default. */
typedef void args_visitor(const cli_flag *flag, bool of_stream, void *context);
void args_each_flag(const cli_command *command, args_visitor *visit, void *context);

void args_print_help(const cli_command *command);

/* For cli_command.takes. */
bool args_every_option(const char *option);

#endif
