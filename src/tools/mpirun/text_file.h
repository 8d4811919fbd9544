// Files that people type: hostfiles, rankfiles and lists of programs. Failures return false with
// vb_failure().
#pragma once

#include "util/compiler.h"

#define SPACE " \t"
#define DIGITS "0123456789"

// `where` is "FILE, line N". It and the line, which may be changed, are good until this returns.
typedef bool line_reader(void *state, char *line, const char *where);

// Takes any ends of lines, and blanks out the invisible characters that editors leave.
bool text_file_read(const char *path, line_reader *read_line, void *state);

// Cuts a comment off, and removes the spaces on either side of these signs.
void text_file_tidy(char *line, const char *signs);
