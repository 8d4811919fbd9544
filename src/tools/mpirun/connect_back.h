// The connection that an agent makes back to mpirun, or to the agent that started it. Each end
// shows that it has the job's key before anything else passes, and without sending the key.
#pragma once

// For so many further agents. The key is made from `key_variable`, or is random if that is NULL.
// Returns the port, or 0 with vb_failure().
int connect_back_listen(int count, const char *key_variable);
void connect_back_stop_if_all_came(void);

// Into the environment that a starter passes on: other users could read an argument.
void connect_back_export_key(void);

// In the agent of `host`. Returns the connection, or quits.
int connect_back(const char *address, const char *port, const char *host, const char *key_variable);
