/* Chooses the command, and turns its result into a message and an exit status. */
#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "cli/args.h"
#include "cli/output.h"
#include "cli/report.h"
#include "cli/signals.h"

enum { EXIT_DONE, EXIT_FAILED, EXIT_USAGE };

#define COMMAND_NAMES "batch, peek, check, vocab, encode, cat, state, train, eval or sample"

static const cli_command *find_command(const char *name)
{
    const cli_command *const *command = cli_commands;
    while (*command && strcmp((*command)->name, name) != 0)
        command++;
    return *command;
}

static void print_help(void)
{
    output_printf("Usage: unspool COMMAND [ARGUMENTS]\n\n"
                  "Streams " CLI_PURPOSE ".\n\n"
                  "Commands:\n");
    for (const cli_command *const *command = cli_commands; *command; command++)
        output_printf("  %-8s%s\n", (*command)->name, (*command)->summary);
    output_printf("\n'unspool COMMAND --help' lists a command's flags, and 'unspool --version'\n"
                  "shows the version. Exit status: 0 done, 1 failed, 2 wrong usage, 128 + n after\n"
                  "signal n.\n\nExample:\n  %s\n",
                  cli_peek.example);
}

static usp_status run_command(const cli_command *command, int argc, char **argv, usp_error *err)
{
    cli_args args;
    usp_status st = args_parse(command, argc, argv, &args, err);
    if (st != USP_OK)
        return st;
    if (args.help) {
        args_print_help(command);
        return USP_OK;
    }
    args.options.warn = report_warning;
    return command->run(&args, err);
}

static bool asks_for_help(const char *word)
{
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0;
}

static usp_status run_without_command(int argc, char **argv, usp_error *err)
{
    if (argc < 2)
        return usp_error_set(err, USP_EINVAL, "a command is needed: " COMMAND_NAMES);
    const char *word = argv[1];
    if (strcmp(word, "--version") == 0) {
        output_printf("unspool %s\n", usp_version());
    } else if (asks_for_help(word)) {
        const cli_command *topic = argc > 2 ? find_command(argv[2]) : NULL;
        if (topic)
            args_print_help(topic);
        else
            print_help();
    } else {
        return usp_error_set(err, USP_EINVAL, "\"%s\" is not a command: start with " COMMAND_NAMES,
                             word);
    }
    return USP_OK;
}

/* A closed standard descriptor would be reused for some file. This fills it with one that fails
 * in the same way. */
static void hold_standard_descriptors(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            (void)open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY);
}

static int conclude(const cli_command *command, usp_status st, const usp_error *err)
{
    int number = signals_caught();
    if (output_reader_left()) {
        report_status("");
        return SIGNALS_EXIT_BASE + (number ? number : SIGPIPE);
    }
    if (st == USP_EINVAL) {
        report_line("%s (see 'unspool %s%s--help')", err->message, command ? command->name : "",
                    command ? " " : "");
        return EXIT_USAGE;
    }
    if (st != USP_OK)
        report_line("%s", err->message);
    if (number && (st == USP_OK || st == USP_ECANCELLED))
        return SIGNALS_EXIT_BASE + number;
    return st == USP_OK ? EXIT_DONE : EXIT_FAILED;
}

/* glibc reserves 64 MiB for a thread's heap when it can, and under `ulimit -v` the job may need
 * that room later. */
static void share_one_heap_if_capped(void)
{
#ifdef M_ARENA_MAX
    struct rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
        (void)mallopt(M_ARENA_MAX, 1);
#endif
}

int main(int argc, char **argv)
{
    hold_standard_descriptors();
    share_one_heap_if_capped();
    usp_error err;
    const cli_command *command = argc > 1 ? find_command(argv[1]) : NULL;
    const cli_command *topic = argc > 2 && asks_for_help(argv[1]) ? find_command(argv[2]) : command;
    if (topic && topic->hand_over)
        return conclude(topic, topic->hand_over(argv, &err), &err);
    if (signals_start(&err) != USP_OK)
        return conclude(NULL, err.status, &err);

    usp_status st = command ? run_command(command, argc - 2, argv + 2, &err)
                            : run_without_command(argc, argv, &err);
    /* The good output before a failure is still delivered. */
    usp_status flushed = output_flush(st == USP_OK ? &err : NULL);
    int status = conclude(command, st == USP_OK ? flushed : st, &err);
    output_free();
    signals_stop();
    return status;
}
