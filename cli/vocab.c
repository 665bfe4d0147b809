/* unspool vocab: counts tokens and writes a vocabulary file. */
#include <string.h>
#include <unistd.h>
#include <unspool/pipeline.h>

#include "cli/args.h"
#include "cli/output.h"
#include "cli/paths.h"
#include "cli/progress.h"
#include "cli/report.h"
#include "cli/signals.h"

enum { FLAG_OUTPUT, FLAG_TOKENS, FLAG_SIZE };

typedef struct vocab_job {
    progress_meter meter;
    usp_progress totals;
} vocab_job;

static bool all_but_vocab(const char *option)
{
    return strcmp(option, "vocab") != 0;
}

static bool on_progress(void *context, const usp_progress *progress)
{
    vocab_job *job = context;
    job->totals = *progress;
    progress_update(&job->meter, progress);
    return !signals_caught();
}

static usp_status read_flags(cli_args *args, int64_t *size, usp_error *err)
{
    const char *tokens = args->values[FLAG_TOKENS];
    if (strcmp(tokens, "words") != 0 && strcmp(tokens, "chars") != 0)
        return usp_error_set(err, USP_EINVAL, "--tokens takes words or chars here, not \"%s\"",
                             tokens);
    if (!args->values[FLAG_OUTPUT])
        return usp_error_set(err, USP_EINVAL, "vocab needs -o FILE, or -o - for standard output");
    usp_status st = args_count(args, FLAG_SIZE, size, err);
    if (st != USP_OK)
        return st;
    if (args->values[FLAG_SIZE] && *size < 2)
        return usp_error_set(err, USP_EINVAL, "--size must be at least 2, for <unk> and <eos>");
    return usp_options_set(&args->options, "tokens", tokens, err);
}

static usp_status print_vocab(const usp_vocab *vocab, usp_error *err)
{
    bool terminal = isatty(STDOUT_FILENO);
    usp_status st = USP_OK;
    for (int32_t id = 0; st == USP_OK && id < usp_vocab_size(vocab); id++) {
        usp_string token = usp_vocab_token(vocab, id);
        if (terminal)
            output_escaped(token.data, token.size);
        else
            output_bytes(token.data, token.size);
        output_bytes("\n", 1);
        st = output_flush_if_full(err);
    }
    return st == USP_OK ? output_flush(err) : st;
}

static usp_status run(cli_args *args, usp_error *err)
{
    const char *path = args->values[FLAG_OUTPUT];
    int64_t size = 0;
    usp_status st = read_flags(args, &size, err);
    if (st != USP_OK)
        return st;
    bool to_file = strcmp(path, "-") != 0;
    if (to_file && (st = paths_check_output(args, path, err)) != USP_OK)
        return st;

    vocab_job job = { 0 };
    job.meter = progress_start(&job.totals, 1, INT64_MAX);
    usp_vocab *vocab = NULL;
    signals_defer();
    st = usp_vocab_build(args->files, args->file_count, &args->options, size, on_progress, &job,
                         &vocab, err);
    report_status("");
    if (signals_caught())
        st = usp_error_set(err, USP_ECANCELLED, "stopped by a signal; no vocabulary was written");
    if (st == USP_OK)
        st = to_file ? usp_vocab_save(vocab, path, err) : print_vocab(vocab, err);
    if (st == USP_OK)
        report_count(usp_vocab_size(vocab), "entry", "entries", &job.totals, "");
    usp_vocab_free(vocab);
    return st;
}

const cli_command cli_vocab = {
    .name = "vocab",
    .summary = "count the words or characters of text, and write a vocabulary",
    .usage = "FILE... -o FILE [FLAGS]",
    .description = "Writes a vocabulary for --vocab, one token a line: <unk>, <eos>, then the\n"
                   "text's tokens by falling count, ties in byte order. The flags that only\n"
                   "arrange batches are accepted, and change no count.",
    .example = "unspool vocab corpus.txt.gz --size 10000 -o words.txt",
    .flags = {
        [FLAG_OUTPUT] = { "output", 'o', "FILE", NULL,
                          "where to write it; - is standard output" },
        [FLAG_TOKENS] = { "tokens", 0, "words|chars", "words", "what to count" },
        [FLAG_SIZE] = { "size", 0, "N", NULL,
                        "keep N entries, counting <unk> and <eos> (default: all)" },
    },
    .takes = all_but_vocab,
    .run = run,
};
