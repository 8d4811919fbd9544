// Finds whether the job's ranks on this host lack processors, and if so sets
// vb_boot.oversubscribed.
#pragma once

// Before a barrier of the whole job, with vb_boot.local_size that of the real host.
void vb_crowding_claim(void);

// After that barrier.
void vb_crowding_conclude(void);
