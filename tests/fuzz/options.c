/* The command line, the options of the stream and of training, sizes, and --reader. */
#include <unspool/reader.h>
#include <unspool/trainer.h>

#include "cli/args.h"
#include "pipeline/front_end.h"
#include "tests/fuzz/fuzz.h"

enum { STEPS, SECONDS, OUTPUT, QUIET, OWN_FLAGS, LONGEST_VALUE = FUZZ_LONGEST };

static bool train_flag(size_t index, cli_flag *flag)
{
    const usp_option_info *option = usp_train_option_at(index);
    if (option)
        *flag = (cli_flag){ .name = option->name, .argument = option->argument };
    return option;
}

/* It has a flag of each kind, and is never run. */
static const cli_command command = {
    .name = "all",
    .flags = { [STEPS] = { .name = "steps", .letter = 'n', .argument = "N" },
               [SECONDS] = { .name = "save-every", .argument = "SECONDS", .fallback = "2" },
               [OUTPUT] = { .name = "output", .letter = 'o', .argument = "TEXT" },
               [QUIET] = { .name = "quiet", .letter = 'q' } },
    .more_flags = train_flag,
    .takes = args_every_option,
};

static void prepare_flags(void)
{
    static const char *const lines[] = {
        "a --batch-size 4 --unroll=3 --split 16K --shuffle --seed 7 --shuffle-window 1MiB -n 5 -q",
        "--tokens words --vocab flag-words.txt --targets --pack=false --epochs 2 --field a.b -- -a",
        "a --tokens floats --values 2 --delimiter \\x1e --skip-header 1 --on-error skip",
        "a --tokens ints --end-token -1 --max-record 1kb --threads 2 --encoding latin1",
        "a --shards 4 --rank 1 --world 2 -o out{rank} --save-every 0.5 --split paragraph",
        "a --shards 4 --pack",
        "a --cell gru --layers 2 --hidden 8 --embed 4 --vocab-size 9 --init 0.1 --dropout .5",
        "a --optimizer sgd --lr 1e-3 --clip 5 --decay 0.9 --decay-after 2 --valid v --patience 1",
    };
    fuzz_write("flag-words.txt", text_of("<unk>\n<eos>\n1\n"));
    fuzz_write("flag-text.txt", text_of("1 2\n3 4 5 6\n\n7 8\n"));
    for (size_t i = 0; i < COUNT(lines); i++)
        fuzz_seed(0, text_of(lines[i]));
}

/* An option prints as text that sets it to the same. */
static void check_stream_options(const usp_options *options)
{
    static char first[LONGEST_VALUE], second[LONGEST_VALUE];
    const usp_option_info *option;
    for (size_t i = 0; (option = usp_option_at(i)); i++) {
        usp_options again;
        usp_options_init(&again, sizeof again);
        if (!usp_options_get(options, option->name, first, sizeof first))
            continue;
        must(usp_options_set(&again, option->name, first, &fuzz_err));
        usp_options_get(&again, option->name, second, sizeof second);
        require(strcmp(first, second) == 0);
    }
}

static bool check_train_options(const cli_args *args)
{
    static char first[LONGEST_VALUE], second[LONGEST_VALUE];
    usp_train_options options;
    usp_train_options_init(&options, sizeof options);
    const usp_option_info *option;
    for (size_t i = 0; (option = usp_train_option_at(i)); i++) {
        const char *typed = args->values[OWN_FLAGS + i];
        if (!typed)
            continue;
        if (!works(usp_train_options_set(&options, option->name, typed, &fuzz_err)))
            return false;
        usp_train_options_get(&options, option->name, first, sizeof first);
        must(usp_train_options_set(&options, option->name, first, &fuzz_err));
        usp_train_options_get(&options, option->name, second, sizeof second);
        require(strcmp(first, second) == 0);
    }
    return true;
}

/* Options that open must give a checkpoint that they can resume from. Large batches and many
 * threads are left out, since they cost what they ask for. */
static void try_options(const usp_options *options)
{
    usp_pipeline *pipeline;
    usp_batch *batch;
    usp_bytes state;
    if (options->batch_size > 64 || options->unroll > 1024 || options->values > 16 ||
        options->threads > 4 || options->shards > 8 || options->epochs > 100 ||
        !works(usp_pipeline_open(&(const char *){ "flag-text.txt" }, 1, options, &pipeline,
                                 &fuzz_err)))
        return;
    if (works(usp_pipeline_next(pipeline, USP_FOREVER, &batch, &fuzz_err)))
        usp_batch_release(batch);
    must(usp_pipeline_checkpoint(pipeline, &state, &fuzz_err));
    must(usp_pipeline_restore(pipeline, state.data, state.size, &fuzz_err));
    usp_bytes_free(&state);
    usp_pipeline_free(pipeline);
}

/* Spaces part the words. */
static bool run_flags(unsigned variant, usp_string input)
{
    usp_buffer line = fuzz_copy(input);
    char *words[64], *rest = (char *)line.data, path[64];
    int count = 0;
    while (rest && count < (int)COUNT(words))
        words[count++] = strsep(&rest, " ");

    cli_args args;
    int64_t steps = 0;
    double seconds = 0;
    bool ok = works(args_parse(&command, count, words, &args, &fuzz_err)) &&
              works(args_count(&args, STEPS, &steps, &fuzz_err)) &&
              works(args_number(&args, SECONDS, &seconds, &fuzz_err)) && check_train_options(&args);
    if (ok) {
        require(steps >= 0 && seconds >= 0);
        check_stream_options(&args.options);
        if (args.values[OUTPUT] && works(usp_rank_path("-o", args.values[OUTPUT], &args.options,
                                                       path, sizeof path, &fuzz_err)))
            require(strlen(path) < sizeof path);
        if (variant % 2 == 0)
            try_options(&args.options);
    }
    usp_buffer_clear(&line);
    return ok;
}

const fuzz_part fuzz_flags = { prepare_flags, run_flags };

static void prepare_reader_flag(void)
{
    fuzz_seed(0, text_of("lines,header=2,compression=auto"));
    fuzz_seed(0, text_of("fixed:4,header=1,footer=2,hop=1K"));
    fuzz_seed(0, text_of("tfrecord,compression=zlib"));
    fuzz_seed(0, text_of("file,compression=none"));
}

static bool run_reader_flag(unsigned variant, usp_string input)
{
    (void)variant;
    usp_buffer text = fuzz_copy(input);
    usp_reader_options options = { .size = sizeof options };
    usp_reader *reader = NULL;
    usp_record_list list = { 0 };
    bool ok =
        works(usp_reader_options_parse(&options, (const char *)text.data, &fuzz_err)) &&
        works(usp_reader_open(&(const char *){ "flag-text.txt" }, 1, &options, &reader, &fuzz_err));
    for (int reads = 0; ok && works(usp_reader_read(reader, 0, &list, &fuzz_err)); reads++)
        require(reads < 20); /* the file has fewer bytes */
    usp_record_list_free(&list);
    usp_reader_free(reader);
    usp_buffer_clear(&text);
    return ok;
}

const fuzz_part fuzz_reader_flag = { prepare_reader_flag, run_reader_flag };
