/* unspool eval: how well a trained model predicts some text. */
#include <inttypes.h>
#include <math.h>
#include <unspool/model.h>

#include "cli/args.h"
#include "cli/output.h"
#include "cli/progress.h"
#include "cli/report.h"

enum { FLAG_MODEL_DIR };

static bool on_progress(void *context, const usp_progress *progress)
{
    progress_update(context, progress);
    return true;
}

static usp_status evaluate(usp_model *model, const cli_args *args, usp_error *err)
{
    usp_options options = *usp_model_get_options(model);
    options.size = sizeof options;
    options.warn = args->options.warn;
    usp_status st = args_apply_options(args, &options, err);
    if (st != USP_OK)
        return st;
    progress_meter meter = progress_start(&(usp_progress){ 0 }, options.epochs, INT64_MAX);
    usp_evaluation result;
    st = usp_model_evaluate(model, args->files, args->file_count, &options, on_progress, &meter,
                            &result, err);
    report_status("");
    if (st != USP_OK)
        return st;

    const usp_progress totals = { .sequences = result.sequences,
                                  .tokens = result.tokens,
                                  .skipped = result.skipped,
                                  .replaced = result.replaced };
    if (result.skipped || result.replaced)
        report_count(result.steps, "batch", "batches", &totals, "");
    output_printf("{\"tokens\": %" PRId64 ", \"loss\": %.9g, \"perplexity\": ", result.tokens,
                  result.loss);
    if (isfinite(exp(result.loss)))
        output_printf("%.9g", exp(result.loss));
    else
        output_printf("null");
    output_printf(", \"bits_per_token\": %.9g}\n", result.loss / M_LN2);
    return USP_OK;
}

static usp_status run(cli_args *args, usp_error *err)
{
    usp_model *model;
    usp_status st = usp_model_open(args->values[FLAG_MODEL_DIR], &model, err);
    if (st == USP_OK)
        st = evaluate(model, args, err);
    usp_model_free(model);
    return st;
}

const cli_command cli_eval = {
    .name = "eval",
    .summary = CLI_EVAL_SUMMARY,
    .usage = "FILE... --model-dir DIR [FLAGS]",
    .description = "Prints one JSON object: the tokens predicted, their mean loss in nats, the\n"
                   "perplexity and the bits per token. The flags that shape the stream default to\n"
                   "those that the model was trained with, for one unshuffled epoch.",
    .example = "unspool eval corpus.txt.gz --model-dir model",
    .flags = { [FLAG_MODEL_DIR] = { "model-dir", 0, "DIR", NULL, "that train made" } },
    .takes = args_every_option,
    .other_defaults = true,
    .run = run,
};
