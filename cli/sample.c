/* unspool sample: text from a trained model. */
#include <string.h>
#include <unistd.h>
#include <unspool/model.h>

#include "cli/args.h"
#include "cli/output.h"
#include "cli/signals.h"

enum { FLAG_MODEL_DIR, FLAG_PROMPT, FLAG_LENGTH, FLAG_TEMPERATURE, FLAG_TOP_K, FLAG_SEED };

typedef struct sample_job {
    bool terminal, mid_line;
} sample_job;

/* A terminal obeys line ends and tabs, and is shown all other control characters. */
static bool write_text(void *context, const char *text, size_t size)
{
    sample_job *job = context;
    for (size_t i = 0, start = 0; job->terminal && i <= size; i++) {
        if (i < size && text[i] != '\n' && text[i] != '\t')
            continue;
        output_escaped(text + start, i - start);
        output_bytes(text + i, i < size);
        start = i + 1;
    }
    if (!job->terminal)
        output_bytes(text, size);
    if (size)
        job->mid_line = text[size - 1] != '\n';
    return !signals_take_tick() || output_flush(NULL) == USP_OK;
}

static usp_status read_flags(const cli_args *args, usp_sample_options *options, usp_error *err)
{
    usp_options seeded = args->options;
    usp_status st = usp_options_set(&seeded, "seed", args->values[FLAG_SEED], err);
    options->seed = seeded.seed;
    if (st == USP_OK)
        st = args_count(args, FLAG_LENGTH, &options->length, err);
    if (st == USP_OK)
        st = args_count(args, FLAG_TOP_K, &options->top_k, err);
    return st == USP_OK ? args_number(args, FLAG_TEMPERATURE, &options->temperature, err) : st;
}

static usp_status run(cli_args *args, usp_error *err)
{
    sample_job job = { .terminal = isatty(STDOUT_FILENO) };
    usp_sample_options options = { .size = sizeof options,
                                   .prompt = args->values[FLAG_PROMPT],
                                   .write = write_text,
                                   .context = &job };
    usp_model *model = NULL;
    usp_status st = read_flags(args, &options, err);
    if (st == USP_OK)
        st = usp_model_open(args->values[FLAG_MODEL_DIR], &model, err);
    if (st == USP_OK)
        st = usp_model_sample(model, &options, err);
    usp_model_free(model);
    if (job.mid_line)
        output_bytes("\n", 1);
    return st == USP_ECANCELLED ? output_flush(err) : st;
}

const cli_command cli_sample = {
    .name = "sample",
    .summary = CLI_SAMPLE_SUMMARY,
    .usage = "--model-dir DIR [FLAGS]",
    .description = "Writes the prompt, then tokens drawn from the model, then a line end. The same\n"
                   "model and flags give the same text.",
    .example = "unspool sample --model-dir model --prompt 'To be' --temperature 0.8",
    .flags = {
        [FLAG_MODEL_DIR] = { "model-dir", 0, "DIR", NULL, "that train made" },
        [FLAG_PROMPT] = { "prompt", 0, "TEXT", NULL, "the start of the text" },
        [FLAG_LENGTH] = { "length", 0, "N", "500", "tokens to draw" },
        [FLAG_TEMPERATURE] = { "temperature", 0, "X", "1",
                               "lower is more predictable; 0 always takes the likeliest token" },
        [FLAG_TOP_K] = { "top-k", 0, "N", "0", "draw among the N likeliest tokens; 0 is all" },
        [FLAG_SEED] = { "seed", 0, "N", "0", "decides the draws" },
    },
    .no_files = true,
    .run = run,
};
