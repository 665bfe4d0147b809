/* unspool encode: text into a flat token file. */
#include <string.h>

#include "cli/exporting.h"

enum { FLAG_OUTPUT, FLAG_DTYPE, FLAG_STATE, FLAG_SAVE_EVERY };

static bool bears_on_tokens(const char *option)
{
    static const char *const others[] = { "batch-size", "unroll", "targets", "pack", "values" };
    for (size_t i = 0; i < sizeof others / sizeof *others; i++)
        if (strcmp(option, others[i]) == 0)
            return false;
    return true;
}

static usp_status run(cli_args *args, usp_error *err)
{
    usp_exporter_options to;
    usp_exporter_options_init(&to, sizeof to);
    to.format = USP_EXPORT_TOKENS;
    to.output = args->values[FLAG_OUTPUT];
    to.state = args->values[FLAG_STATE];
    if (!to.output)
        return usp_error_set(err, USP_EINVAL, "encode needs -o FILE, or -o - for standard output");

    const char *dtype = args->values[FLAG_DTYPE];
    if (dtype && strcmp(dtype, "uint16") != 0 && strcmp(dtype, "uint32") != 0)
        return usp_error_set(err, USP_EINVAL, "--dtype takes uint16 or uint32, not \"%s\"", dtype);
    if (dtype)
        to.token_bits = strcmp(dtype, "uint16") == 0 ? 16 : 32;
    usp_status st = exporting_save_every(args, FLAG_SAVE_EVERY, &to.save_every_ms, err);
    return st == USP_OK ? exporting_run(args, &to, err) : st;
}

const cli_command cli_encode = {
    .name = "encode",
    .summary = "write the tokens of text as one flat file, exactly once",
    .usage = "FILE... -o FILE [FLAGS]",
    .description = "Writes each record's tokens and then the end token, as a NumPy array if the\n"
                   "output's name ends in .npy, and otherwise as raw little-endian ids. With\n"
                   "--state, run the same command again to complete a job that was stopped.",
    .example = "unspool encode corpus.txt.gz -o tokens.npy --state job.state",
    .flags = {
        [FLAG_OUTPUT] = { "output", 'o', "FILE", NULL,
                          "where to write; - is standard output. {rank} in it stands for the rank" },
        [FLAG_DTYPE] = { "dtype", 0, "uint16|uint32", NULL,
                         "the type of an id (default: uint16 if the whole vocabulary fits)" },
        [FLAG_STATE] = { "state", 0, "FILE", NULL,
                         "resume from FILE if it exists, and save to it" },
        [FLAG_SAVE_EVERY] = EXPORTING_SAVE_EVERY_FLAG,
    },
    .takes = bears_on_tokens,
    .run = run,
};
