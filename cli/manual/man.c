/* unspool(1). The stream's flags are listed once, and each command says which of them it takes. */
#include <string.h>

#include "cli/manual/manual.h"

static const char introduction[] =
    ".SH DESCRIPTION\n"
    "unspool cuts text into sequences, keeps each in one row of a batch until it ends, and\n"
    "resumes a stopped job with the very next batch.\n"
    "The batches depend on the files, the flags and the seed, never on threads or timing.\n"
    ".PP\n"
    "Flags go before or after the files, as \\fB\\-\\-flag value\\fR or \\fB\\-\\-flag=value\\fR.\n"
    "After \\fB\\-\\-\\fR every word is a file.\n"
    "A FILE of text is plain, gzip, lz4 or zstd; a directory; a quoted glob; or \\fB\\-\\fR for\n"
    "standard input.\n"
    "A SIZE may end in K, M, G or T, which are powers of 1024.\n"
    ".PP\n"
    "Data goes to standard output.\n"
    "Progress, warnings, errors and a closing count go to standard error.\n"
    "Every command takes \\fB\\-h\\fR or \\fB\\-\\-help\\fR.\n";

static const char conclusion[] =
    ".SH EXIT STATUS\n"
    ".TP\n0\nDone\n"
    ".TP\n1\nFailed; one line names the file, the place and the cause\n"
    ".TP\n2\nWrong usage\n"
    ".TP\n130, 143\nStopped by SIGINT or SIGTERM\n"
    ".TP\n141\nThe reader of standard output left, as head does; there is no message\n"
    ".SH SEE ALSO\n"
    "The pages in docs/ of unspool's source: stream.md has the rules that decide every batch,\n"
    "and cli.md the formats of the output.\n";

/* Text that roff prints as it is, so that a command can be pasted from the page. */
static void print_text(const char *text, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        if (text[i] == '.' && (i == 0 || text[i - 1] == '\n'))
            output_printf("\\&");
        if (text[i] == '\n' && i + 1 < size && text[i + 1] == '\n')
            output_printf("\n.PP");
        else if (text[i] == '\\')
            output_printf("\\e");
        else if (text[i] == '-')
            output_printf("\\-");
        else if (text[i] == '\'')
            output_printf("\\(aq");
        else
            output_bytes(&text[i], 1);
    }
}

static void print_all(const char *before, const char *text, const char *after)
{
    output_printf("%s", before);
    print_text(text, strlen(text));
    output_printf("%s", after);
}

static void print_flag(const cli_flag *flag, bool of_stream, void *wanted)
{
    if (of_stream != *(const bool *)wanted || strcmp(flag->name, "help") == 0)
        return;
    output_printf(".TP\n");
    if (flag->letter)
        output_printf("\\fB\\-%c\\fR, ", flag->letter);
    print_all("\\fB\\-\\-", flag->name, "\\fR");
    if (flag->argument)
        print_all(" \\fI", flag->argument, "\\fR");
    print_all("\n", flag->help, "\n");
}

static void print_usage(const cli_command *command)
{
    output_printf("unspool %s ", command->name);
    for (const char *line = command->usage; *line; line += strspn(line, "\n ")) {
        size_t size = strcspn(line, "\n");
        print_text(line, size);
        output_printf("\n");
        line += size;
    }
}

/* It names those that the command takes, or the others if they are fewer. */
static void print_stream_flags(const cli_command *command)
{
    if (!command->takes)
        return;
    size_t all = 0, taken = 0;
    for (; usp_option_at(all); all++)
        taken += command->takes(usp_option_at(all)->name);
    bool most = 2 * taken > all;
    output_printf(".PP\nIt takes %s STREAM FLAGS%s", most ? "the" : "these",
                  most ? (taken < all ? " but for" : "") : ":");
    const char *before = "\n\\fB\\-\\-";
    for (size_t i = 0; i < all; i++) {
        if (command->takes(usp_option_at(i)->name) != most) {
            print_all(before, usp_option_at(i)->name, "\\fR");
            before = ",\n\\fB\\-\\-";
        }
    }
    output_printf(".\n");
}

void manual_man(void)
{
    output_printf(".nr HY 0\n.TH UNSPOOL 1 \"\" \"unspool %s\" \"User Commands\"\n.nh\n.ad l\n"
                  ".SH NAME\nunspool \\- stream " CLI_PURPOSE "\n.SH SYNOPSIS\n.nf\n",
                  usp_version());
    for (const cli_command *const *command = cli_commands; *command; command++)
        print_usage(*command);
    output_printf("unspool \\-\\-version\n.fi\n%s.SH COMMANDS\n", introduction);

    for (const cli_command *const *command = cli_commands; *command; command++) {
        output_printf(".SS %s\n", (*command)->name);
        print_all("", (*command)->description, "\n");
        print_all(".PP\n.RS 4\n.EX\n", (*command)->example, "\n.EE\n.RE\n");
        args_each_flag(*command, print_flag, &(bool){ false });
        print_stream_flags(*command);
    }
    output_printf(".SH STREAM FLAGS\n");
    args_each_flag(&(cli_command){ .takes = args_every_option }, print_flag, &(bool){ true });
    output_printf("%s", conclusion);
}
