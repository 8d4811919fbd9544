// Turns what other MPIs' flags and variables say about TCP into our settings.
#pragma once

// Notes a flag that means the same as one of their variables.
void translate_note(const char *prefix, const char *name, const char *value);

// Takes the command line's NAME=VALUE, which may be NULL, and gives those to add. Both lists end
// with NULL. The command line outweighs the environment, and in either our own variable theirs.
char **translate_variables(char *const *given);
