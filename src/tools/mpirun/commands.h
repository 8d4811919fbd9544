// Builds options.commands, one program at a time. Each function exits after a mistake.
#pragma once

#include "tools/mpirun/options.h"

// --app or -configfile
extern struct command_file {
    const char *path;
    bool is_hydras; // Its first program's options are the default for the others, as with colons.
} command_file;

// A program starts from the defaults, and takes its options. It ends with its arguments, or with
// none if those options are to be the defaults.
void command_begin(void);
void command_end(char **argv);

// Each takes an option's values.
void command_take_count(char **values);
void command_take_hosts(char **values);
void command_take_hostfile(char **values);
void command_take_directory(char **values);
void command_take_common_directory(char **values);
void command_take_path(char **values);
void command_take_export(char **values);
void command_take_variable(char **values);
void command_take_common_variable(char **values);
void command_take_file(char **values);
