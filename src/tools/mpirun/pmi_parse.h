// PMI-2's wire format: six characters of length, then "cmd=NAME;key=value;...", where a value's
// semicolons are doubled. A client's first request is instead a line of PMI-1: "cmd=init a=b\n".
#pragma once

#include "boot/wire.h"

enum { PMI_MOST_BYTES = 8192, PMI_MOST_FIELDS = 16 };

struct pmi_request {
    bool is_line;
    int field_count;
    struct {
        const char *key, *value;
    } fields[PMI_MOST_FIELDS];
    char text[PMI_MOST_BYTES + 1];
};

enum pmi_result { PMI_INCOMPLETE, PMI_COMPLETE, PMI_MALFORMED };

// Takes the first request out of `input`.
enum pmi_result pmi_parse(struct vb_bytes *input, struct pmi_request *request);

// "" if there is none.
const char *pmi_field(const struct pmi_request *request, const char *key);

// Appends a whole message. `fields` has keys and values by turns, and ends with NULL.
void pmi_format(struct vb_bytes *output, const char *const *fields);
