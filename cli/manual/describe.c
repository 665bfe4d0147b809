/* Writes the man page or a shell's completion to standard output, for make install. */
#include <stdio.h>
#include <string.h>

#include "cli/manual/manual.h"

static const struct {
    const char *name;
    void (*print)(void);
} forms[] = {
    { "man", manual_man }, { "bash", manual_bash }, { "zsh", manual_zsh }, { "fish", manual_fish }
};

int main(int argc, char **argv)
{
    for (size_t i = 0; argc == 2 && i < sizeof forms / sizeof *forms; i++) {
        if (strcmp(argv[1], forms[i].name) != 0)
            continue;
        forms[i].print();
        usp_error err;
        usp_status st = output_flush(&err);
        if (st != USP_OK)
            (void)fprintf(stderr, "describe: %s\n", err.message);
        output_free();
        return st != USP_OK;
    }
    (void)fputs("Usage: describe man|bash|zsh|fish\n", stderr);
    return 2;
}
