/* The portable kernels for float32. */
typedef float real;
#define KERNELS usp_nn_float32

#include "ops/nn/plain.h"
