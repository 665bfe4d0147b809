/* Streams labelled lines from a file into a LinearClassifier. Each line is a meal:
 *
 *     1 0.35 soup cider tea        liked, its price, the dish, and one to three drinks
 *
 * Every dish suits half of the drinks and every drink half of the dishes, so neither says anything
 * alone: only their cross does. The program writes such lines, and checks that a model with the
 * cross learns them, that one without cannot, and that stopping and resuming changes no bit.
 *
 *     cc linear_classifier.c $(pkg-config --cflags --libs unspool-graph)
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE /* for mkdtemp and nftw */
#endif
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <unspool/linear.h>
#include <unspool/reader.h>

enum { BATCH = 64, MOST_DRINKS = 3, KINDS = 8 };

static const char *const dishes[KINDS] = { "soup", "pie",  "curry", "salad",
                                           "stew", "fish", "pasta", "tart" };
static const char *const drinks[KINDS] = { "tea",   "cider", "milk",  "wine",
                                           "water", "beer",  "juice", "coffee" };

static unsigned random_below(unsigned bound)
{
    static uint64_t seed = 1;
    seed = seed * 6364136223846793005U + 1442695040888963407U;
    return (unsigned)(seed >> 33) % bound;
}

static usp_status write_meals(const char *path, int count, usp_error *err)
{
    FILE *file = fopen(path, "w");
    for (int i = 0; file && i < count; i++) {
        unsigned dish = random_below(KINDS), served = 1 + random_below(MOST_DRINKS),
                 drink[MOST_DRINKS];
        double price = random_below(100) / 100.0, pleasure = 0.5 - price;
        for (unsigned k = 0; k < served; k++) {
            drink[k] = random_below(KINDS);
            pleasure += (dish + drink[k]) % 2 ? 1 : -1;
        }
        fprintf(file, "%d %.2f %s", pleasure > 0, price, dishes[dish]);
        for (unsigned k = 0; k < served; k++)
            fprintf(file, " %s", drinks[drink[k]]);
        fputc('\n', file);
    }
    return file && fclose(file) == 0 ? USP_OK
                                     : usp_error_set(err, USP_EIO, "%s: cannot write", path);
}

/* ---- The input: a reader's lines as batches, and its state as their position ---- */

typedef struct meals {
    const char *path;
    usp_reader *reader;
    usp_record_list lines; /* the strings below point into them */
    usp_bytes position;
    int32_t liked[BATCH];
    float price[BATCH];
    usp_string dish[BATCH], drink[BATCH][MOST_DRINKS]; /* "" where there are fewer */
    usp_linear_feature features[3];
} meals;

static usp_string next_word(const char **at)
{
    *at += strspn(*at, " ");
    usp_string word = { *at, strcspn(*at, " ") };
    *at += word.size;
    return word;
}

static bool parse_meal(meals *m, size_t i)
{
    const char *at = m->lines.values[i].data;
    usp_string label = next_word(&at), price = next_word(&at);
    char *end;
    m->liked[i] = label.data[0] - '0'; /* the classifier checks that it is a class */
    m->price[i] = strtof(price.data, &end);
    m->dish[i] = next_word(&at);
    for (size_t k = 0; k < MOST_DRINKS; k++)
        m->drink[i][k] = next_word(&at);
    return label.size == 1 && end == price.data + price.size && m->drink[i][0].size && !*at;
}

static usp_status next_meals(void *context, usp_linear_batch *out, usp_error *err)
{
    meals *m = context;
    usp_status st = usp_reader_read_up_to(m->reader, BATCH, USP_FOREVER, &m->lines, err);
    for (size_t i = 0; i < m->lines.count; i++)
        if (!parse_meal(m, i))
            return usp_error_set(err, USP_ERECORD, "%s:%lld: not a meal", m->path,
                                 (long long)usp_record_list_place(&m->lines, i));
    int64_t n = (int64_t)m->lines.count;
    m->features[0] =
        (usp_linear_feature){ "price", .values = { USP_FLOAT32, 1, { n }, m->price, NULL } };
    m->features[1] =
        (usp_linear_feature){ "dish", .values = { USP_STRING, 1, { n }, m->dish, NULL } };
    m->features[2] =
        (usp_linear_feature){ "drink",
                              .values = { USP_STRING, 2, { n, MOST_DRINKS }, m->drink, NULL } };
    *out = (usp_linear_batch){ m->lines.count, m->features, 3, .labels = m->liked };
    return st;
}

static usp_status rewind_meals(void *context, usp_error *err)
{
    meals *m = context;
    usp_reader_free(m->reader);
    return usp_reader_open(&m->path, 1, NULL, &m->reader, err);
}

static usp_status save_meals(void *context, usp_string *position, usp_error *err)
{
    meals *m = context;
    usp_bytes_free(&m->position);
    usp_status st = usp_reader_serialize_state(m->reader, &m->position, err);
    *position = (usp_string){ m->position.data, m->position.size };
    return st;
}

static usp_status restore_meals(void *context, usp_string position, usp_error *err)
{
    meals *m = context;
    usp_status st = rewind_meals(m, err);
    return st == USP_OK ? usp_reader_restore_state(m->reader, position.data, position.size, err)
                        : st;
}

/* ---- The model ---- */

typedef struct score {
    double loss, accuracy, auc;
} score;

/* Fits the model in `folder` up to a step, or to the end of the lines for 0, and tests it. */
static usp_status learn(const char *folder, bool crossed, int64_t max_steps, score *out,
                        usp_error *err)
{
    const usp_column columns[] = {
        usp_real_valued_column("price", 1),
        usp_sparse_column_with_hash_bucket("dish", 1000),
        usp_sparse_column_with_hash_bucket("drink", 1000),
        usp_crossed_column((const char *[]){ "dish", "drink" }, 2, 10000, 0),
    };
    const usp_linear_options options = { .columns = columns, crossed ? 4 : 3, .rate = 2 };
    meals m = { .path = "train.txt" };
    const usp_linear_input input = {
        .context = &m, rewind_meals, next_meals, save_meals, restore_meals
    };
    usp_linear_classifier *model;
    usp_metrics metrics;

    usp_status st = usp_linear_open(folder, &options, &model, err);
    if (st == USP_OK)
        st =
            usp_linear_fit(model, &input, &(usp_linear_fit_options){ .max_steps = max_steps }, err);
    m.path = "test.txt";
    if (st == USP_OK)
        st = usp_linear_evaluate(model, &input, 0, &metrics, err);
    if (st == USP_OK) {
        *out = (score){ usp_metric_value(metrics, "loss"), usp_metric_value(metrics, "accuracy"),
                        usp_metric_value(metrics, "auc") };
        printf("%-8s step %3lld: loss %.4f, accuracy %.3f, auc %.3f\n", folder,
               (long long)usp_linear_step(model), out->loss, out->accuracy, out->auc);
    }
    usp_linear_free(model);
    usp_reader_free(m.reader);
    usp_record_list_free(&m.lines);
    usp_bytes_free(&m.position);
    return st;
}

static usp_status demonstrate(usp_error *err)
{
    score plain, crossed, resumed;
    usp_status st;
    if ((st = write_meals("train.txt", 30000, err)) != USP_OK ||
        (st = write_meals("test.txt", 2000, err)) != USP_OK ||
        (st = learn("plain", false, 0, &plain, err)) != USP_OK ||
        (st = learn("crossed", true, 0, &crossed, err)) != USP_OK ||
        (st = learn("resumed", true, 20, &resumed, err)) != USP_OK ||
        (st = learn("resumed", true, 0, &resumed, err)) != USP_OK)
        return st;
    if (!(crossed.accuracy > 0.95 && plain.accuracy < 0.65))
        return usp_error_set(err, USP_EDATA, "the cross did not make the difference");
    if (resumed.loss != crossed.loss)
        return usp_error_set(err, USP_EDATA, "the resumed fit ended with another loss");
    puts("The cross learned the meals, and the resumed fit ended as the unbroken one did.");
    return USP_OK;
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *place)
{
    (void)info, (void)kind, (void)place;
    return remove(path);
}

int main(void)
{
    const char *temporary = getenv("TMPDIR");
    char folder[] = "unspool-meals-XXXXXX";
    if (chdir(temporary && *temporary ? temporary : "/tmp") != 0 || !mkdtemp(folder) ||
        chdir(folder) != 0) {
        perror("cannot make a temporary folder");
        return 1;
    }
    usp_error err;
    usp_status st = demonstrate(&err);
    if (st != USP_OK)
        fprintf(stderr, "%s\n", err.message);
    if (chdir("..") != 0 || nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS) != 0)
        perror(folder);
    return st != USP_OK;
}
