// Files of options and programs, as --app, -configfile and --tune name them.
#pragma once

// Gives `take` the words of each line that has any, in a list that ends with NULL and is never
// freed. Quotes keep spaces, and a backslash at the end joins the next line; nothing is expanded.
// Meanwhile usage.where names the line. Exits after a mistake.
void app_file_read(const char *path, void (*take)(char **words));
