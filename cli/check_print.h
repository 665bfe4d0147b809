/* A check's findings on standard output, for people and as JSON. */
#ifndef CLI_CHECK_PRINT_H
#define CLI_CHECK_PRINT_H

#include <unspool/check.h>

/* `options` are those that the check was given. */
void check_print_text(const usp_check_report *report, const usp_options *options);

/* One object, written as the check goes. It ends with the report, or with why there is none. */
void check_json_problem(const usp_problem *problem, bool first);
void check_json_report(const usp_check_report *report, bool after_problems);
void check_json_failure(const usp_error *failure);

#endif
