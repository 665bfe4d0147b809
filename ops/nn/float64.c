/* The portable kernels for float64. */
typedef double real;
#define KERNELS usp_nn_float64

#include "ops/nn/plain.h"
