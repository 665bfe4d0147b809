/* Runs the examples, from the build folder. */
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/support.h"

static char output[4096];

static int run_words(char *const *argv)
{
    int fd = open(scratch_path("output"), O_RDWR | O_CREAT | O_TRUNC, 0600), status = 0;
    pid_t child = 0;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, fd, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, fd, STDERR_FILENO);
    assert_int_equal(posix_spawn(&child, argv[0], &actions, NULL, argv, environ), 0);
    posix_spawn_file_actions_destroy(&actions);
    assert_int_equal(waitpid(child, &status, 0), child);

    memset(output, 0, sizeof output);
    assert_true(pread(fd, output, sizeof output - 1, 0) > 0);
    close(fd);
    print_message("%s", output);
    assert_true(WIFEXITED(status));
    return WEXITSTATUS(status);
}

static int run_program(const char *program, const char *first, const char *second)
{
    return run_words((char *[]){ (char *)program, (char *)first, (char *)second, NULL });
}

static int run_example(const char *first, const char *second)
{
    return run_program("examples/stateful_rnn", first, second);
}

static void every_line_is_checked(void **state)
{
    (void)state;
    test_rng rng = { .seed = 6 };
    char text[200 * 201 / 2 + 200], *at = text;
    for (int length = 1; length <= 200; length++) {
        for (int i = 0; i < length; i++)
            *at++ = (char)('!' + rng_below(&rng, 90));
        *at++ = '\n';
    }
    const char *lines = scratch_file("lines", text, sizeof text);
    assert_int_equal(run_example(lines, scratch_text("more", "\ncaf\xc3\xa9")), 0);
    assert_non_null(strstr(output, "201 sequences, 184 of them cut"));
    assert_non_null(strstr(output, "(within 0.0001)"));
}

static void it_needs_no_argument_on_debian(void **state)
{
    (void)state;
    if (access("/usr/share/common-licenses", R_OK) != 0)
        skip();
    assert_int_equal(run_example(NULL, NULL), 0);
}

static void checking_nothing_is_a_failure(void **state)
{
    (void)state;
    assert_int_equal(run_example(scratch_text("blank", "\n\n"), NULL), 1);
    assert_non_null(strstr(output, "there is no text"));
    assert_int_equal(run_example(scratch_path("missing"), NULL), 1);
    assert_non_null(strstr(output, "missing"));
    assert_int_equal(run_example(scratch_text("bad", "good\n\xff\n"), NULL), 1);
    assert_non_null(strstr(output, "bad:2"));
}

static void sequence_examples_train_a_model(void **state)
{
    (void)state;
    assert_int_equal(run_program("examples/sequence_example", NULL, NULL), 0);
    assert_non_null(strstr(output, "the model learnt the task"));
}

static void latent_bits_are_learnt_through_the_surrogate(void **state)
{
    (void)state;
    assert_int_equal(run_program("examples/latent_rnn", NULL, NULL), 0);
    assert_non_null(strstr(output, "trained on the surrogate loss"));
    assert_int_equal(run_program("examples/latent_rnn", "file", NULL), 2);
}

static void a_cell_by_hand_matches_the_fused_one(void **state)
{
    (void)state;
    assert_int_equal(run_program("examples/custom_cell", NULL, NULL), 0);
    assert_non_null(strstr(output, "tokens/s"));
    assert_int_equal(run_program("examples/custom_cell", "8", NULL), 2);
    /* With one step a batch, the first gradient of the recurrent weight is all zeros. */
    assert_int_equal(run_words((char *[]){ "examples/custom_cell", "17", "3", "1", "5", NULL }), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_line_is_checked),
        cmocka_unit_test(it_needs_no_argument_on_debian),
        cmocka_unit_test(checking_nothing_is_a_failure),
        cmocka_unit_test(sequence_examples_train_a_model),
        cmocka_unit_test(latent_bits_are_learnt_through_the_surrogate),
        cmocka_unit_test(a_cell_by_hand_matches_the_fused_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
