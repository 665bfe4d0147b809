#include "cli/command.h"

const cli_command *const cli_commands[] = { &cli_batch,  &cli_peek,   &cli_check, &cli_vocab,
                                            &cli_encode, &cli_cat,    &cli_state, &cli_train,
                                            &cli_eval,   &cli_sample, NULL };
