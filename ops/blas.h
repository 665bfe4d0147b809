/* OpenBLAS maps a large buffer for each thread that is inside it, and if that is refused it tries
 * again without end. So under `ulimit -v` or `-d` the buffers are mapped beforehand, and no more
 * threads enter than there are buffers. */
#ifndef USP_OPS_BLAS_H
#define USP_OPS_BLAS_H

#include <unspool/graph.h>

/* For the builder of an op that may call OpenBLAS, with one of its inputs. False, with an error in
 * that value's graph, if there is no room for one buffer. */
bool usp_blas_reserve(const usp_value *input, const char *what);

/* Around each call. With no limit they do nothing. */
void usp_blas_enter(void);
void usp_blas_leave(void);

#endif
