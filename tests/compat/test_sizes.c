/* Every call that takes a struct which starts with `size` looks at that before any other field. */
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>
#include <unspool/assertions.h>
#include <unspool/editor.h>
#include <unspool/input_ops.h>
#include <unspool/linear.h>
#include <unspool/optimizers.h>
#include <unspool/stochastic.h>
#include <unspool/trainer.h>
#include <unspool/unspool.h>

#include "tests/graph/fixture.h"

static const char *text;
static usp_model *model;
static usp_linear_classifier *classifier;
static usp_value *weight, *names;
static usp_subgraph *view;
static usp_monitor *idle;

static usp_status built(const void *value)
{
    return value ? USP_OK : usp_graph_check(graph, &test_err);
}

static usp_status no_name(void *context, int64_t index, int64_t timeout_ms, const char **name,
                          usp_error *err)
{
    (void)context, (void)index, (void)timeout_ms, (void)name;
    return usp_error_set(err, USP_END, "no names");
}

static usp_status one_example(void *context, usp_linear_batch *out, usp_error *err)
{
    (void)context, (void)err;
    static float x = 1;
    static const int32_t label = 1;
    static const usp_linear_feature feature = {
        .name = "x", .values = { .dtype = USP_FLOAT32, .rank = 1, .shape = { 1 }, .data = &x }
    };
    *out = (usp_linear_batch){ 1, &feature, 1, &label, NULL };
    return USP_OK;
}

static const usp_linear_input examples = { .next = one_example };

/* All of these fail, so none fills `out`. */
#define E &test_err
#define OUT ((void *)&(int64_t[8]){ 0 })
#define CALLS(X)                                                                               \
    X(usp_options, usp_pipeline_open(&text, 1, it, OUT, E))                                    \
    X(usp_options, usp_vocab_build(&text, 1, it, 0, NULL, NULL, OUT, E))                       \
    X(usp_options, usp_check(&text, 1, it, NULL, OUT, E))                                      \
    X(usp_options, usp_check(&text, 1, it, &(usp_check_options){ .reader = "lines" }, OUT, E)) \
    X(usp_options, usp_exporter_open(&text, 1, it, &to, OUT, E))                               \
    X(usp_options, usp_ingest_open(&text, 1, it, NULL, OUT, E))                                \
    X(usp_options, usp_trainer_open(scratch_path("other"), &text, 1, it, NULL, OUT, E))        \
    X(usp_options, usp_model_evaluate(model, &text, 1, it, NULL, NULL, OUT, E))                \
    X(usp_check_options, usp_check(&text, 1, NULL, it, OUT, E))                                \
    X(usp_exporter_options, usp_exporter_open(&text, 1, NULL, it, OUT, E))                     \
    X(usp_ingest_options, usp_ingest_open(&text, 1, NULL, it, OUT, E))                         \
    X(usp_reader_options, usp_reader_open(&text, 1, it, OUT, E))                               \
    X(usp_reader_options, usp_reader_new(no_name, NULL, it, OUT, E))                           \
    X(usp_reader_options, usp_reader_options_parse(it, "file", E))                             \
    X(usp_reader_options, built(usp_file_reader(names, it)))                                   \
    X(usp_queue_options, usp_queue_new(it, OUT, E))                                            \
    X(usp_queue_options, built(usp_graph_queue(graph, it)))                                    \
    X(usp_saver_options, usp_saver_new(it, OUT, E))                                            \
    X(usp_assert_options, built(usp_assert(usp_equal(weight, weight), it)))                    \
    X(usp_assert_options, built(usp_assert_less(weight, weight, it)))                          \
    X(usp_assert_options, built(usp_assert_positive(weight, it)))                              \
    X(usp_adam_options, built(usp_adam("adam", one, one, weight, it)))                         \
    X(usp_ftrl_options, built(usp_ftrl("ftrl", one, one, weight, it)))                         \
    X(usp_stochastic_options, built(usp_stochastic_of(graph, USP_CHI2, df, 1, NULL, it)))      \
    X(usp_stochastic_options, built(usp_stochastic_clone(draw, df, 1, NULL, it)))              \
    X(usp_transformer, usp_transform(view, it, OUT, E))                                        \
    X(usp_inference, usp_export_inference(it, OUT, E))                                         \
    X(usp_monitor_hooks, usp_monitor_new(it, NULL, OUT, E))                                    \
    X(usp_monitor_hooks, usp_every_n_new(it, NULL, (usp_schedule){ 1, 0 }, OUT, E))            \
    X(usp_trainee, usp_monitor_begin(idle, it, USP_NO_STEP, OUT, E))                           \
    X(usp_trainee, usp_monitor_set_begin(set, it, USP_NO_STEP, OUT, E))                        \
    X(usp_print_tensor_options, usp_print_tensor_new(it, OUT, E))                              \
    X(usp_summary_saver_options, usp_summary_saver_new(it, OUT, E))                            \
    X(usp_validation_monitor_options, usp_validation_monitor_new(it, OUT, E))                  \
    X(usp_export_monitor_options, usp_export_monitor_new(it, OUT, E))                          \
    X(usp_train_options, usp_trainer_open(scratch_path("other"), &text, 1, NULL, it, OUT, E))  \
    X(usp_sample_options, usp_model_sample(model, it, E))                                      \
    X(usp_linear_options, usp_linear_open(scratch_path("other"), it, OUT, E))                  \
    X(usp_linear_input, usp_linear_fit(classifier, it, NULL, E))                               \
    X(usp_linear_input, usp_linear_evaluate(classifier, it, 0, OUT, E))                        \
    X(usp_linear_fit_options, usp_linear_fit(classifier, &examples, it, E))

/* A struct that says `size`, of which nothing else can be read or written. */
static void *only_size(size_t size)
{
    static char *pages;
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    if (!pages) {
        pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        assert_true(pages != MAP_FAILED && mprotect(pages + page, page, PROT_NONE) == 0);
    }
    return memcpy(pages + page - sizeof size, &size, sizeof size);
}

static void open_models(void)
{
    text = scratch_text("text", "some text\n");
    usp_train_options tiny;
    usp_train_options_init(&tiny, sizeof tiny);
    tiny.hidden = tiny.embed = 1;
    usp_trainer *trainer;
    assert_ok(usp_trainer_open(scratch_path("model"), &text, 1, NULL, &tiny, &trainer, E));
    assert_ok(usp_trainer_save(trainer, E));
    usp_trainer_free(trainer);
    assert_ok(usp_model_open(scratch_path("model"), &model, E));

    usp_column column = usp_real_valued_column("x", 1);
    usp_linear_options options = { .columns = &column, .column_count = 1 };
    assert_ok(usp_linear_open(scratch_path("linear"), &options, &classifier, E));
    assert_ok(
        usp_linear_fit(classifier, &examples, &(usp_linear_fit_options){ .max_steps = 1 }, E));
}

static void a_wrong_size_is_refused_before_any_field_is_read(void **state)
{
    (void)state;
    open_models();
    weight = usp_variable(graph, "weight", USP_FLOAT32, USP_SCALAR);
    usp_list one = USP_LIST(weight);
    usp_params df = USP_PARAMS({ "df", weight });
    usp_stochastic *draw = usp_stochastic_of(graph, USP_CHI2, df, 1, NULL, NULL);
    usp_component name = { .dtype = USP_STRING };
    names =
        usp_graph_queue(graph, &(usp_queue_options){ .components = &name, .component_count = 1 });
    assert_ok(usp_subgraph_new(one, &view, E));
    assert_ok(usp_monitor_new(&(usp_monitor_hooks){ .name = "idle" }, NULL, &idle, E));
    usp_monitor_set *set;
    assert_ok(usp_monitor_set_new(&idle, 1, &set, E));
    usp_exporter_options to;
    usp_exporter_options_init(&to, sizeof to);
    to.output = scratch_path("arrays");

    void *it;
#define REFUSES(type, call)                                   \
    it = only_size(sizeof(size_t));                           \
    assert_fails(call, USP_EINVAL, "a " #type " has size 8"); \
    it = only_size(sizeof(type) + 8);                         \
    assert_fails(call, USP_EINVAL, "needs a later unspool");
    CALLS(REFUSES)

    usp_monitor_set_free(set);
    usp_monitor_free(idle);
    usp_subgraph_free(view);
    usp_linear_free(classifier);
    usp_model_free(model);
}

static void an_init_function_fills_exactly_the_size_that_it_is_given(void **state)
{
    (void)state;
    usp_options_init(only_size(0), sizeof(size_t));
    usp_exporter_options_init(only_size(0), sizeof(size_t));
    usp_train_options_init(only_size(0), sizeof(size_t));

    struct {
        usp_options known;
        int64_t later, beyond;
    } longer = { .later = 1, .beyond = 1 };
    usp_options_init(&longer.known, sizeof longer - sizeof longer.beyond);
    assert_true(longer.known.batch_size == 32 && longer.later == 0 && longer.beyond == 1);
}

static void a_struct_with_defaults_needs_its_init_function(void **state)
{
    (void)state;
    const char *path = scratch_text("text", "some text\n");
    assert_fails(usp_pipeline_open(&path, 1, only_size(0), OUT, E), USP_EINVAL,
                 "usp_options_init()");
    assert_fails(usp_exporter_open(&path, 1, NULL, only_size(0), OUT, E), USP_EINVAL,
                 "usp_exporter_options_init()");
    assert_fails(usp_trainer_open(scratch_path("other"), &path, 1, NULL, only_size(0), OUT, E),
                 USP_EINVAL, "usp_train_options_init()");
}

static void size_0_stands_for_all_the_fields_of_the_first_release(void **state)
{
    (void)state;
    usp_reader_options reader = { 0 };
    assert_ok(usp_reader_options_parse(&reader, "fixed:4,hop=9", E));
    assert_true(reader.size == 0 && reader.hop_bytes == 9);

    usp_component number = { .dtype = USP_INT32 };
    usp_queue_options options = {
        .kind = USP_QUEUE_RANDOM_SHUFFLE, .components = &number, .component_count = 1, .seed = 5
    };
    usp_queue *queue;
    assert_ok(usp_queue_new(&options, &queue, E));
    assert_int_equal(usp_queue_get_options(queue)->seed, 5);
    assert_int_equal(usp_queue_get_options(queue)->size, sizeof options);
    usp_queue_free(queue);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        graph_test(a_wrong_size_is_refused_before_any_field_is_read),
        cmocka_unit_test(an_init_function_fills_exactly_the_size_that_it_is_given),
        cmocka_unit_test(a_struct_with_defaults_needs_its_init_function),
        cmocka_unit_test(size_0_stands_for_all_the_fields_of_the_first_release),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
