// The command as one host of a pod, when mpirun or srun has started several.
#pragma once

#include "cli/steps/run_options.h"

// Whether the launcher and the command line, which has not been parsed, ask for a pod.
bool pod_is_wanted(char *const *words);
// Call it after interrupt_start. From then on only the driver prints.
bool pod_join(const run_options *options, sp_hosts **out);
static inline bool pod_is_served_by(const sp_hosts *hosts) {
  return hosts && sp_hosts_index(hosts);
}
// Waits for the other hosts, and returns the exit status of them all. `hosts` may be NULL.
int pod_leave(sp_hosts *hosts, int exit_status);
