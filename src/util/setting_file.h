// The syntax of a file of defaults: lines of NAME = VALUE. See docs/site-defaults.md.
#pragma once

#include "util/compiler.h"

// The name is in capitals and without its prefix. False, with vb_failure(), refuses the line.
typedef bool vb_line_taker(const char *path, int line, const char *name, const char *value);

// Stops at the first bad line, and returns false with a vb_failure() that names it.
bool vb_setting_file_read(const char *path, vb_line_taker *take);
