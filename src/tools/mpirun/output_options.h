// What the user wants done with the ranks' output.
#pragma once

#include <stdbool.h>

// A pattern has Hydra's %r, %g, %p, %h and %t. For Open MPI's names we add %R, the rank with as
// many digits as the job's size, and %G, the job counted from 1.
extern struct output_options {
    bool has_tags, has_times, merges_errors;
    const char *prefix_pattern;
    const char *file_patterns[3]; // By descriptor; NULL for none.
    bool is_only_in_file[3];
} output_options;

// Each takes an option's values, and exits after a mistake.
void output_take_prefix(char **values);
void output_take_directory(char **values);
void output_take_out_pattern(char **values);
void output_take_error_pattern(char **values);
void output_take_directives(char **values);
