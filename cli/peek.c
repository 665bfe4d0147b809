/* unspool peek: the first batches as text that a person can read. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unspool/pipeline.h>

#include "cli/args.h"
#include "cli/numbers.h"
#include "cli/output.h"
#include "cli/report.h"

enum { FLAG_STEPS };
enum { WIDEST_COLUMN = 24 }; /* one very long word does not stretch every row */
enum { VALUES_SHOWN = 4 };   /* of one step of floats */

#define RESET "▸"
#define END "¶"
#define PADDING "·"
#define EDGE "│"
#define SPACE "␣"

typedef struct peek_view {
    const usp_options *options;
    const usp_vocab *vocab;
    int64_t end_token; /* or USP_NO_TOKEN */
    bool grid;         /* words and numbers stand in columns; bytes and characters run on */
    size_t rows, steps;
    uint8_t *widths; /* of each column of the grid */
    char *run;       /* bytes that are shown together, since a character may take several */

    usp_batch *batch;
    const usp_tensor *tokens, *targets;
} peek_view;

/* One step of one row: a mark of ours, or the user's text. */
typedef struct peek_cell {
    const char *mark;
    usp_string text;
    bool marks_spaces; /* or one in a BPE token would look like the gap between columns */
    char spelled[(VALUES_SHOWN + 1) * NUMBERS_ROOM];
} peek_cell;

/* Where the user's text has one of our marks, it is spelled by its code. */
static const char *const lookalikes[][2] = {
    { RESET, "\\u25b8" }, { END, "\\u00b6" },   { PADDING, "\\u00b7" },
    { EDGE, "\\u2502" },  { SPACE, "\\u2423" },
};

static size_t show_piece(const char *text, size_t size, bool print)
{
    if (print)
        output_escaped(text, size);
    return output_width(text, size);
}

/* Returns the width of the user's text, and prints it if asked to. */
static size_t show(usp_string text, bool print)
{
    size_t width = 0, start = 0;
    for (size_t i = 0; i < text.size; i++) {
        for (size_t k = 0; k < sizeof lookalikes / sizeof *lookalikes; k++) {
            size_t size = strlen(lookalikes[k][0]);
            if (size > text.size - i || memcmp(text.data + i, lookalikes[k][0], size) != 0)
                continue;
            width += show_piece(text.data + start, i - start, print);
            width += show_piece(lookalikes[k][1], strlen(lookalikes[k][1]), print);
            start = i + size;
        }
    }
    return width + show_piece(text.data + start, text.size - start, print);
}

static bool resets(const peek_view *view, size_t row, size_t step)
{
    const int32_t *position = usp_batch_position(view->batch);
    if (position)
        return position[row * view->steps + step] == 0;
    return step == 0 && usp_batch_length(view->batch)[row] > 0 &&
           usp_batch_sequence(view->batch)[row] == 0;
}

static char *spell_floats(char *out, const float *all, size_t step, size_t values)
{
    for (size_t i = 0; i < values && i < VALUES_SHOWN; i++)
        out = numbers_float(i ? stpcpy(out, ",") : out, all[step * values + i]);
    return values > VALUES_SHOWN ? stpcpy(out, ",…") : out;
}

static void read_cell(const peek_view *view, const usp_tensor *matrix, size_t row, size_t step,
                      peek_cell *cell)
{
    size_t index = row * view->steps + step;
    char *end = cell->spelled;
    cell->mark = NULL;
    cell->marks_spaces = view->options->tokens == USP_TOKENS_BPE;
    if (step >= (size_t)usp_batch_length(view->batch)[row]) {
        cell->mark = PADDING;
    } else if (matrix->dtype == USP_FLOAT32) {
        end = spell_floats(end, (const float *)matrix->data, index, (size_t)view->options->values);
    } else {
        int32_t id = ((const int32_t *)matrix->data)[index];
        if (id == view->end_token) {
            cell->mark = END;
        } else if (view->vocab) {
            cell->text = usp_vocab_token(view->vocab, id);
            return;
        } else if (view->options->tokens == USP_TOKENS_BYTES) {
            *end++ = (char)id;
        } else {
            end = numbers_int(end, id);
        }
    }
    cell->text = (usp_string){ cell->spelled, (size_t)(end - cell->spelled) };
}

static size_t show_cell(const peek_cell *cell, bool print)
{
    if (cell->mark)
        return show_piece(cell->mark, strlen(cell->mark), print);
    usp_string rest = cell->text;
    size_t width = 0;
    for (const char *space; cell->marks_spaces && (space = memchr(rest.data, ' ', rest.size));) {
        size_t size = (size_t)(space - rest.data);
        width += show((usp_string){ rest.data, size }, print);
        width += show_piece(SPACE, strlen(SPACE), print);
        rest = (usp_string){ space + 1, rest.size - size - 1 };
    }
    return width + show(rest, print);
}

static void widen_columns(peek_view *view, const usp_tensor *matrix)
{
    for (size_t row = 0; row < view->rows; row++) {
        for (size_t step = 0; step < view->steps; step++) {
            peek_cell cell;
            read_cell(view, matrix, row, step, &cell);
            size_t width = show_cell(&cell, false);
            if (width > view->widths[step] && width <= WIDEST_COLUMN)
                view->widths[step] = (uint8_t)width;
        }
    }
}

static void pad(size_t width, size_t wanted)
{
    if (width < wanted)
        output_printf("%*s", (int)(wanted - width), "");
}

static void print_grid_line(const peek_view *view, const usp_tensor *matrix, size_t row)
{
    for (size_t step = 0; step < view->steps; step++) {
        peek_cell cell;
        read_cell(view, matrix, row, step, &cell);
        bool roomy = step && view->options->pack; /* a reset may come at any step */
        output_printf("%s%s", roomy ? " " : "", resets(view, row, step) ? RESET : " ");
        pad(show_cell(&cell, true), view->widths[step]);
    }
}

static void print_running_line(const peek_view *view, const usp_tensor *matrix, size_t row)
{
    size_t held = 0;
    if (!resets(view, row, 0))
        output_printf(" ");
    for (size_t step = 0; step < view->steps; step++) {
        peek_cell cell;
        read_cell(view, matrix, row, step, &cell);
        bool reset = resets(view, row, step);
        if (reset || cell.mark) {
            show((usp_string){ view->run, held }, true);
            held = 0;
        }
        if (reset)
            output_printf(RESET);
        if (cell.mark || view->vocab)
            show_cell(&cell, true);
        else
            view->run[held++] = cell.text.data[0];
    }
    show((usp_string){ view->run, held }, true);
}

static void print_line(const peek_view *view, const usp_tensor *matrix, size_t row)
{
    if (view->grid)
        print_grid_line(view, matrix, row);
    else
        print_running_line(view, matrix, row);
    output_printf(EDGE "\n");
}

/* A row's record, and for a padded row which of its segments this is. */
static size_t show_label(const peek_view *view, const usp_string *keys, size_t row, bool print)
{
    usp_string key = keys[row];
    if (!key.size)
        return show_piece("(idle)", strlen("(idle)"), print);
    char segment[32] = "";
    if (!view->options->pack) {
        size_t prefix = strcspn(key.data, ":") + 1;
        key = (usp_string){ key.data + prefix, key.size - prefix };
        (void)snprintf(segment, sizeof segment, " %" PRId32 "/%" PRId32,
                       usp_batch_sequence(view->batch)[row] + 1,
                       usp_batch_sequence_count(view->batch)[row]);
    }
    size_t width = show(key, print);
    return width + show_piece(segment, strlen(segment), print);
}

static usp_status print_batch(peek_view *view, usp_error *err)
{
    const usp_string *keys;
    usp_status st = usp_batch_key(view->batch, &keys, err);
    if (st != USP_OK)
        return st;
    view->tokens = usp_batch_sequences(view->batch, "tokens");
    view->targets = usp_batch_sequences(view->batch, "targets");

    memset(view->widths, 0, view->steps);
    if (view->grid)
        widen_columns(view, view->tokens);
    if (view->grid && view->targets)
        widen_columns(view, view->targets);
    size_t label_width = strlen("targets");
    for (size_t row = 0; row < view->rows; row++) {
        size_t width = show_label(view, keys, row, false);
        if (width > label_width)
            label_width = width;
    }

    int digits = snprintf(NULL, 0, "%zu", view->rows - 1);
    output_printf("\nstep %" PRId64 "\n", usp_batch_step(view->batch));
    for (size_t row = 0; st == USP_OK && row < view->rows; row++) {
        output_printf("  %*zu  ", digits, row);
        pad(show_label(view, keys, row, true), label_width + 2);
        print_line(view, view->tokens, row);
        if (view->targets && keys[row].size) {
            output_printf("  %*s  %*s  ", digits, "", (int)label_width, "targets");
            print_line(view, view->targets, row);
        }
        st = output_flush_if_full(err);
    }
    return st == USP_OK ? output_flush(err) : st;
}

static void print_legend(const peek_view *view)
{
    output_printf("Each line is a row: its number, its %s, and its %zu step%s.\n",
                  view->options->pack ? "first record" : "record and segment", view->steps,
                  view->steps == 1 ? "" : "s");
    output_printf(RESET " a sequence starts and the state resets   ");
    if (view->end_token != USP_NO_TOKEN)
        output_printf(END " end token (%" PRId64 ")   ", view->end_token);
    output_printf(PADDING " padding\n");
    if (view->options->tokens == USP_TOKENS_BYTES)
        output_printf("\\xNN a control byte, or part of a character that the row's edge cuts\n");
    if (view->options->tokens == USP_TOKENS_BPE)
        output_printf(
            SPACE
            " a space   \\xNN a control byte, or part of a character that is several tokens\n");
}

static int64_t find_end_token(const usp_options *options, const usp_vocab *vocab)
{
    if (!vocab || options->tokens == USP_TOKENS_BPE)
        return options->tokens == USP_TOKENS_BYTES ? '\n' : options->end_token;
    int32_t id = usp_vocab_find(vocab, "<eos>", strlen("<eos>"));
    return id < 0 ? USP_NO_TOKEN : id;
}

static usp_status print_batches(peek_view *view, usp_pipeline *pipeline, int64_t count,
                                usp_error *err)
{
    usp_status st = USP_OK;
    for (int64_t i = 0; st == USP_OK && i < count; i++) {
        st = usp_pipeline_next(pipeline, USP_FOREVER, &view->batch, err);
        if (st != USP_OK)
            break;
        if (i == 0)
            print_legend(view);
        st = print_batch(view, err);
        usp_batch_release(view->batch);
    }
    if (st != USP_OK && st != USP_END)
        return st;
    const usp_progress *totals = usp_pipeline_progress(pipeline);
    report_count(totals->steps, "batch", "batches", totals, "");
    return USP_OK;
}

static usp_status run(cli_args *args, usp_error *err)
{
    const usp_options *options = &args->options;
    usp_pipeline *pipeline = NULL;
    int64_t count = 0;
    usp_status st = args_count(args, FLAG_STEPS, &count, err);
    if (st == USP_OK)
        st = usp_pipeline_open(args->files, args->file_count, options, &pipeline, err);
    if (st != USP_OK)
        return st;

    peek_view view = {
        .options = options,
        .vocab = usp_pipeline_vocab(pipeline),
        .end_token = find_end_token(options, usp_pipeline_vocab(pipeline)),
        .grid = options->tokens != USP_TOKENS_BYTES && options->tokens != USP_TOKENS_CHARS,
        .rows = (size_t)usp_pipeline_layout(pipeline)->batch_size,
        .steps = (size_t)options->unroll,
        .widths = malloc((size_t)options->unroll),
        .run = malloc((size_t)options->unroll),
    };
    st = view.widths && view.run ? print_batches(&view, pipeline, count, err)
                                 : usp_error_set(err, USP_ENOMEM, "out of memory");
    free(view.widths);
    free(view.run);
    usp_pipeline_free(pipeline);
    return st;
}

const cli_command cli_peek = {
    .name = "peek",
    .summary = "show the first batches as readable text",
    .usage = "FILE... [FLAGS]",
    .description = "Shows the first batches that 'unspool batch' makes with the same flags, as\n"
                   "text, with resets, end tokens and padding marked.",
    .example = "unspool peek corpus.txt.gz --batch-size 4 --unroll 40 --targets",
    .flags = { [FLAG_STEPS] = { "steps", 0, "N", "3", "batches to show" } },
    .takes = args_every_option,
    .run = run,
};
