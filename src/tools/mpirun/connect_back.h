// The connection that an agent started by srun makes back to mpirun, or to the agent that ran srun.
// Each end shows that it has the job's key before anything else passes, and without sending the
// key.
#pragma once

// For so many further agents. Returns the port, or 0 with vb_failure().
int connect_back_listen(int count);

// Into the environment that srun passes on: other users could read an argument.
void connect_back_export_key(void);

// In the agent. Returns the connection, or quits.
int connect_back(const char *port);
