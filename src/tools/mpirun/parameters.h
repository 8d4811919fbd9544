// Other launchers' parameters and variables that decide where ranks run.
#pragma once

#include <stdbool.h>

// The option of ours that one of Open MPI's parameters stands for, or NULL.
const char *parameter_option(const char *name);

// Whether it would place or bind ranks, or choose their hosts.
bool parameter_places(const char *name, const char *value);

bool parameter_is_off(const char *value);

// The parameter's name in a variable such as OMPI_MCA_NAME=VALUE, or NULL. It is never freed.
char *parameter_in_variable(const char *variable);

// One line for each NAME=VALUE that would place ranks under another launcher. `are_read` if
// mpirun has taken those that stand for an option.
void parameters_warn(char *const *variables, bool are_read);
