#ifndef USP_LEARN_TRAIN_OPTIONS_H
#define USP_LEARN_TRAIN_OPTIONS_H

#include <unspool/trainer.h>

#define USP_MAX_LAYERS 64
#define USP_MAX_CLASSES (1 << 24)

/* Checks the caller's options, or takes the defaults for NULL, and settles those that depend on
 * the optimizer. */
usp_status usp_train_options_take(const usp_train_options *given, usp_train_options *out,
                                  usp_error *err);

#endif
