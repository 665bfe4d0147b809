/* A saver whose rows are those of several others, one below the next. The parts take the blocks and
 * own the rows. The whole has the key prefixes and the states, and its batches go out. One thread
 * drives them all. */
#ifndef USP_QUEUES_SAVER_STACK_H
#define USP_QUEUES_SAVER_STACK_H

#include <unspool/saver.h>

/* A part with so many of the whole's rows. Its sequences are numbers. Free it with
 * usp_saver_free(), after a failure too. */
usp_status usp_saver_new_part(const usp_saver *whole, size_t rows, usp_saver **out, usp_error *err);

/* What usp_saver_next() would return if it did not wait. It makes no batch, and moves no row. */
usp_status usp_saver_ready(usp_saver *saver, usp_error *err);

/* USP_ESTATE if a state is unsaved. */
usp_status usp_saver_check_states(usp_saver *saver, usp_error *err);

/* The next batch of parts that are each ready or at their end. Sequence k of part i gets the
 * insertion index k * `stride` + `first` + i. A failure moves no row. */
usp_status usp_saver_stack(usp_saver *whole, usp_saver *const *parts, size_t count, int64_t first,
                           int64_t stride, usp_batch **out, usp_error *err);

#endif
