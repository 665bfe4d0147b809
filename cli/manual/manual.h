/* Prints the commands' tables in the languages of man(1) and of three shells. */
#ifndef CLI_MANUAL_MANUAL_H
#define CLI_MANUAL_MANUAL_H

#include "cli/args.h"
#include "cli/output.h"

void manual_man(void);
void manual_bash(void);
void manual_zsh(void);
void manual_fish(void);

/* What a shell can offer for a flag's value. */
typedef struct manual_values {
    enum { MANUAL_SWITCH, MANUAL_WORDS, MANUAL_FILES, MANUAL_DIRECTORIES } kind;
    char words[256]; /* with spaces between them; "" if any text or number will do */
} manual_values;

manual_values manual_values_of(const cli_flag *flag);

#endif
