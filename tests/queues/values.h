/* Seeded elements of every dtype. */
#ifndef USP_TESTS_QUEUES_VALUES_H
#define USP_TESTS_QUEUES_VALUES_H

#include "tests/support/support.h"

usp_dtype random_dtype(test_rng *rng);

/* Strings point into static storage, may hold NUL and are not followed by one. */
void random_elements(test_rng *rng, usp_dtype dtype, void *data, size_t count);
usp_tensor random_tensor(test_rng *rng, usp_dtype dtype, int rank, const int64_t *shape);

/* Whether elements that the library made equal `want`, or zeros if that is NULL. */
bool elements_match(usp_dtype dtype, const void *got, const void *want, size_t count);

/* Overwrites and frees a tensor from usp_tensor_copy(), to show that no pointer to it was kept. */
void spoil_tensor(usp_tensor *tensor);

#endif
