/* Runs an exporter for a command, with progress, signals and the closing count. */
#ifndef CLI_EXPORTING_H
#define CLI_EXPORTING_H

#include <unspool/export.h>

#include "cli/command.h"

#define EXPORTING_SAVE_EVERY_FLAG                                                \
    {                                                                            \
        "save-every", 0, "SECONDS", "2", "the time between two saves of --state" \
    }

/* Reads that flag. */
usp_status exporting_save_every(const cli_args *args, size_t flag, int64_t *ms, usp_error *err);

usp_status exporting_run(const cli_args *args, const usp_exporter_options *to, usp_error *err);

#endif
