/* Forecasts series with an LSTM whose output is a StudentT, scores it on values that it has not
 * seen, and draws a fan chart. docs/forecast.md is the guide. From the folder above this one:
 *
 *     cc -I. examples/forecast*.c $(pkg-config --cflags --libs unspool-graph) -lm
 *     ./a.out [FILE]
 */
#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "examples/forecast.h"

enum { MADE_TO_TRAIN = 1500, MADE_TO_TEST = 200 };

/* Percentages of each of a user's series: it is learnt up to the first, training stops by what
 * lies before the second, and the rest is held out. */
enum { VALIDATION_FROM = 65, TEST_FROM = 80 };

static const char usage[] =
    "Usage: forecast [FILE] [OPTION...]\n"
    "\n"
    "FILE has one series a line, or one number a line; - is standard input. Without it, the\n"
    "series are made from the seed, and --check is on.\n"
    "\n"
    "  -o, --output FILE  where the chart goes (forecast.svg)\n"
    "  --line N           chart the series of this line (the longest)\n"
    "  --horizon N        steps to forecast, up to 500 (24)\n"
    "  --future           forecast from the series' end, not from before it\n"
    "  --check            fail unless the forecasts beat repeating the last value, and\n"
    "                     their 90% intervals cover 85 to 95%\n"
    "  --steps N          steps of training (500)\n"
    "  --seed N           (0)\n"
    "  --skip-header N, --on-error stop|skip, --encoding NAME, --delimiter C, --max-record SIZE,\n"
    "  --split line|paragraph|file\n"
    "                     as for `unspool batch`\n";

typedef struct settings {
    const char *file, *chart;
    uint64_t line, horizon, steps, seed;
    bool future, check, help;
    usp_options reading;
} settings;

static void complain(void *context, const char *message)
{
    (void)context;
    fflush(stdout);
    fprintf(stderr, "forecast: %s\n", message);
}

/* ---- The command line ---- */

static usp_status parse_number(const char *flag, uint64_t least, uint64_t most, uint64_t *out,
                               usp_error *err)
{
    char *end;
    errno = 0;
    *out = strtoull(optarg, &end, 10);
    if (isdigit((unsigned char)*optarg) && !*end && !errno && *out >= least && *out <= most)
        return USP_OK;
    return usp_error_set(err, USP_EINVAL, "--%s takes %" PRIu64 " to %" PRIu64 ", not '%s'", flag,
                         least, most, optarg);
}

static bool would_replace(const char *input, const char *output)
{
    struct stat x, y;
    if (strcmp(input, "-") != 0 ? stat(input, &x) : fstat(STDIN_FILENO, &x))
        return false;
    return S_ISREG(x.st_mode) && !stat(output, &y) && x.st_dev == y.st_dev && x.st_ino == y.st_ino;
}

static usp_status parse(int argc, char **argv, settings *s, usp_error *err)
{
    enum { LINE = 256, HORIZON, STEPS, SEED, FUTURE, CHECK, READING };
    static const struct option flags[] = {
        { "output", required_argument, NULL, 'o' },
        { "line", required_argument, NULL, LINE },
        { "horizon", required_argument, NULL, HORIZON },
        { "steps", required_argument, NULL, STEPS },
        { "seed", required_argument, NULL, SEED },
        { "future", no_argument, NULL, FUTURE },
        { "check", no_argument, NULL, CHECK },
        { "help", no_argument, NULL, 'h' },
        { "skip-header", required_argument, NULL, READING },
        { "on-error", required_argument, NULL, READING },
        { "encoding", required_argument, NULL, READING },
        { "delimiter", required_argument, NULL, READING },
        { "max-record", required_argument, NULL, READING },
        { "split", required_argument, NULL, READING },
        { 0 },
    };
    *s = (settings){ .chart = "forecast.svg", .horizon = 24, .steps = 500 };
    usp_options_init(&s->reading, sizeof s->reading);
    s->reading.warn = complain;

    usp_status st = USP_OK;
    /* The '-' keeps the words in order, so `at` is the one that is being read. */
    for (int flag, i = 0, at = 1;
         st == USP_OK && (flag = getopt_long(argc, argv, "-:ho:", flags, &i)) != -1; at = optind) {
        switch (flag) {
        case 1:
            if (s->file)
                st = usp_error_set(err, USP_EINVAL, "it takes one file; see --help");
            s->file = optarg;
            break;
        case 'o':
            s->chart = optarg;
            break;
        case 'h':
            s->help = true;
            break;
        case FUTURE:
            s->future = true;
            break;
        case CHECK:
            s->check = true;
            break;
        case LINE:
            st = parse_number("line", 1, UINT64_MAX, &s->line, err);
            break;
        case HORIZON:
            st = parse_number("horizon", 1, LONGEST_HORIZON, &s->horizon, err);
            break;
        case STEPS:
            st = parse_number("steps", 0, 1000000, &s->steps, err);
            break;
        case SEED:
            st = parse_number("seed", 0, UINT64_MAX, &s->seed, err);
            break;
        case READING:
            st = usp_options_set(&s->reading, flags[i].name, optarg, err);
            break;
        case ':':
            st = usp_error_set(err, USP_EINVAL, "%s needs a value", argv[at]);
            break;
        default:
            st = usp_error_set(err, USP_EINVAL, "no option %s; see --help", argv[at]);
        }
    }
    if (st != USP_OK)
        return st;
    if (optind < argc && !s->file) /* after "--" */
        s->file = argv[optind++];
    if (optind < argc)
        return usp_error_set(err, USP_EINVAL, "it takes one file; see --help");
    if (s->reading.split > 0)
        return usp_error_set(err, USP_EINVAL, "--split takes line, paragraph or file");
    if (!*s->chart || !strcmp(s->chart, "-"))
        return usp_error_set(err, USP_EINVAL, "-o takes a file's name, not '%s'", s->chart);
    if (s->file && would_replace(s->file, s->chart))
        return usp_error_set(err, USP_EINVAL, "%s: the chart would replace it; use -o", s->file);
    s->check |= !s->file;
    return USP_OK;
}

/* ---- The job ---- */

typedef struct job {
    settings settings;
    series_set made, own; /* to learn what series are like, and to forecast */
    piece_list general, training, validation, test;
    const series *charted;
    model *model;
    fan fan;
    double paths[LONGEST_HORIZON * PATHS];
} job;

static usp_status prepare(job *j, usp_error *err)
{
    const settings *s = &j->settings;
    uint64_t random = s->seed;
    usp_status st = s->file ? read_series(s->file, &s->reading, &j->own, err) : USP_OK;
    /* Without a file, these series are held out whole. */
    if (st == USP_OK && !s->file)
        st = make_series(MADE_TO_TEST, &random, &j->own, err);
    if (st == USP_OK)
        st = make_series(s->steps < MADE_TO_TRAIN / 3 ? 3 * s->steps + 1 : MADE_TO_TRAIN, &random,
                         &j->made, err);
    if (st == USP_OK)
        st = cut_pieces(&j->made, 0, 100, &j->general, err);
    if (st == USP_OK && s->file)
        st = cut_pieces(&j->own, 0, VALIDATION_FROM, &j->training, err);
    if (st == USP_OK && s->file)
        st = cut_pieces(&j->own, VALIDATION_FROM, TEST_FROM, &j->validation, err);
    if (st == USP_OK)
        st = cut_pieces(&j->own, s->file ? TEST_FROM : 0, 100, &j->test, err);
    if (st != USP_OK)
        return st;

    size_t values = 0;
    for (const series *each = j->own.items; each < j->own.items + j->own.count; each++) {
        values += each->length;
        if (s->line ? each->line == s->line : !j->charted || each->length > j->charted->length)
            j->charted = each;
    }
    if (!j->charted)
        return usp_error_set(err, USP_EINVAL,
                             "no series of %d or more numbers starts on line %" PRIu64, SHORTEST,
                             s->line);
    printf("%zu series to forecast, of %zu values in all\n", j->own.count, values);
    return USP_OK;
}

static usp_status fit(job *j, usp_error *err)
{
    const settings *s = &j->settings;
    int kept = 0;
    usp_status st = model_new(s->seed, &j->model, err);
    if (st == USP_OK)
        st = train(j->model, &j->general, (int)s->steps, err);
    if (st == USP_OK)
        printf("trained for %" PRIu64 " steps on %zu generated series\n", s->steps, j->made.count);
    if (st == USP_OK && s->file)
        st = adapt(j->model, &j->training, &j->validation, (int)s->steps, &kept, err);
    if (st == USP_OK && s->file)
        printf("kept %d more steps on the file's own\n", kept);
    return st;
}

static void print_score(const score *s)
{
    if (s->count == 0) {
        puts("nothing to score: no held-out value comes after a change");
        return;
    }
    printf("held-out values, each forecast one step ahead: %.0f\n", s->count);
    if (s->naive > 0)
        printf("  mean absolute error: %.3f times that of repeating the last value\n",
               s->error / s->naive);
    else
        puts("  they have settled, so repeating the last value has no error");
    printf("  inside their 90%% interval: %.1f%%\n", 100 * s->covered / s->count);
}

static void print_fan(const fan *f)
{
    int digits = digits_for(f), width = digits + 6;
    printf("%8s %*s %*s %*s %*s\n", "step", width, "5%", width, "median", width, "95%", width,
           "actual");
    for (size_t i = 0; i < f->horizon; i++) {
        const double *q = f->quantiles[i];
        printf("%8zu %*.*g %*.*g %*.*g", f->origin + i + 1, width, digits, q[0], width, digits,
               q[MEDIAN], width, digits, q[QUANTILES - 1]);
        if (f->origin + i < f->length)
            printf(" %*.*g", width, digits, f->values[f->origin + i]);
        putchar('\n');
    }
}

static usp_status forecast(job *j, usp_error *err)
{
    const settings *s = &j->settings;
    fan *f = &j->fan;
    f->values = j->own.values + j->charted->start;
    f->length = j->charted->length;
    f->horizon = s->horizon;
    /* As much of the horizon as is held out can be compared with what came. */
    size_t held_out = s->future ? 0 : f->length - split_at(j->charted, TEST_FROM);
    f->origin = f->length - (held_out < f->horizon ? held_out : f->horizon);

    usp_status st = model_sample(j->model, f->values, f->origin, f->horizon, j->paths, err);
    if (st != USP_OK)
        return st;
    summarise(f, j->paths);
    st = write_chart(s->chart, f, s->file ? s->file : "held-out series",
                     j->own.count > 1 ? j->charted->line : 0, err);
    if (st != USP_OK)
        return st;

    char shown[4096];
    usp_escape(s->chart, strlen(s->chart), shown, sizeof shown);
    printf("\nthe series of line %" PRIu64 ", charted in %s:\n", j->charted->line, shown);
    print_fan(f);
    return USP_OK;
}

static usp_status check(const score *s, usp_error *err)
{
    if (!(s->error < s->naive))
        return usp_error_set(err, USP_EDATA, "it does not beat repeating the last value");
    if (!(100 * s->covered >= 85 * s->count && 100 * s->covered <= 95 * s->count))
        return usp_error_set(err, USP_EDATA, "its 90%% intervals do not cover 85 to 95%%");
    return USP_OK;
}

static usp_status flush_output(usp_error *err)
{
    if (fflush(stdout) || ferror(stdout))
        return usp_error_set(err, USP_EIO, "standard output: %s", strerror(errno));
    return USP_OK;
}

static usp_status run(job *j, usp_error *err)
{
    score held_out;
    usp_status st = prepare(j, err);
    if (st == USP_OK)
        st = fit(j, err);
    if (st == USP_OK)
        st = model_score(j->model, &j->test, 1, &held_out, err);
    if (st != USP_OK)
        return st;
    print_score(&held_out);
    st = forecast(j, err);
    if (st == USP_OK)
        st = flush_output(err);
    return st == USP_OK && j->settings.check ? check(&held_out, err) : st;
}

int main(int argc, char **argv)
{
    static job j;
    usp_error err;
    if (parse(argc, argv, &j.settings, &err) != USP_OK) {
        complain(NULL, err.message);
        return 2;
    }
    if (j.settings.help)
        fputs(usage, stdout);

    usp_status st = j.settings.help ? flush_output(&err) : run(&j, &err);
    if (st != USP_OK)
        complain(NULL, err.message);
    model_free(j.model);
    free(j.general.items);
    free(j.training.items);
    free(j.validation.items);
    free(j.test.items);
    free_series(&j.made);
    free_series(&j.own);
    return st != USP_OK;
}
