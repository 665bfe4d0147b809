/* The commands that need a model are run by unspool-learn, which lies beside this program. Merely
 * loading OpenBLAS starts threads that spin and take signals, and the other commands can do
 * without. */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/command.h"

static usp_status hand_over(char **argv, usp_error *err)
{
    char *self = realpath("/proc/self/exe", NULL), path[PATH_MAX] = "/proc/self/exe";
    /* The session has threads of its own. */
    if (self && setenv("OPENBLAS_NUM_THREADS", "1", 1) == 0) {
        (void)snprintf(path, sizeof path, "%.*s/unspool-learn", (int)(strrchr(self, '/') - self),
                       self);
        execv(path, argv);
    }
    usp_error_set(err, USP_EIO, "%s: cannot run: %s", path, strerror(errno));
    free(self);
    return USP_EIO;
}

const cli_command cli_train = { "train", CLI_TRAIN_SUMMARY, .hand_over = hand_over };
const cli_command cli_eval = { "eval", CLI_EVAL_SUMMARY, .hand_over = hand_over };
const cli_command cli_sample = { "sample", CLI_SAMPLE_SUMMARY, .hand_over = hand_over };
