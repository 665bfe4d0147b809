#include <stdio.h>
#include <string.h>

#include "cli/manual/manual.h"

manual_values manual_values_of(const cli_flag *flag)
{
    const char *choice = flag->argument;
    if (!choice)
        return (manual_values){ .kind = MANUAL_SWITCH };
    if (strcmp(choice, "FILE") == 0 || strcmp(choice, "PATH") == 0)
        return (manual_values){ .kind = MANUAL_FILES };
    if (strcmp(choice, "DIR") == 0)
        return (manual_values){ .kind = MANUAL_DIRECTORIES };

    /* Capitals stand for what the user fills in: SIZE gives no word, and fixed:N gives "fixed:". */
    manual_values values = { .kind = MANUAL_WORDS };
    for (; *choice; choice += strcspn(choice, "|"), choice += *choice == '|') {
        int size = (int)strspn(choice, "abcdefghijklmnopqrstuvwxyz0123456789-:");
        size_t used = strlen(values.words);
        if (size)
            (void)snprintf(values.words + used, sizeof values.words - used, "%s%.*s",
                           used ? " " : "", size, choice);
    }
    return values;
}
