/* The second half of test_linear: resuming, monitors, a lack of memory, and the example. */
#ifndef USP_TESTS_LEARN_LINEAR_FIT_H
#define USP_TESTS_LEARN_LINEAR_FIT_H

/* Returns how many failed. */
int run_fit_tests(void);

#endif
