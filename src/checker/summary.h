// The checker's last lines: how much was found, and how often.
#pragma once

void vb_summary_listen(void);

// On all ranks of the job, for rank 0 to print. It forgets the counts.
void vb_summary_gather(void);

// The same for a rank on its own. It prints nothing if nothing was found.
void vb_summary_print_own(void);
