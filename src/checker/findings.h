// Reporting. Findings of one kind at the same sites are one, which is printed once in the job.
// All of this needs the process's lock.
#pragma once

#include "checker/catalogue.h"
#include "checker/sites.h"
#include "util/map.h"
#include "util/memory.h"

// A line of a report: "rank 3: MPI_Send (main at a.c:12) TEXT."
struct vb_party {
    int id;                     // In boot/directory.h.
    const struct vb_site *site; // Or NULL.
    char *text;                 // The report frees it.
};

#define vb_party(id, site, ...) ((struct vb_party){id, site, vb_format(__VA_ARGS__)})

struct vb_finding {
    enum vb_finding_kind kind;
    bool is_fatal;              // The program could only hang, so the job is ended.
    const char *advice;         // Or NULL for that of its kind.
    struct vb_party parties[9]; // Up to the first without a text. The first has a site.
};

// vb_found(VB_FOUND_LEAK, .parties = {vb_party(...)}). It does not wait, so it is safe in progress.
#define vb_found(...) vb_finding_report(&(struct vb_finding){__VA_ARGS__})
void vb_finding_report(const struct vb_finding *finding);

// Waits until this rank's findings are printed, lest they be lost to a crash.
void vb_findings_await(void);

// Whether they are; and, if set, what runs whenever they have become so.
bool vb_findings_are_printed(void);
VB_EXTERN void (*vb_after_findings)(void);

void vb_findings_listen(void);

// The rest is for checker/summary.c.

struct vb_finding_count {
    struct vb_key key;
    enum vb_finding_kind kind;
    const struct vb_site *site;
    int64_t times, ranks;
};

VB_EXTERN struct vb_map vb_finding_counts;

// The ranks form a tree for this.
#define VB_CHECKER_FANOUT 16
struct vb_peer *vb_checker_parent(void);

// Resolves the sites' tokens in it, and frees it.
void vb_checker_print(struct vb_bytes *text);
