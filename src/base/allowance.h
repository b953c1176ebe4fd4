// What the machine, and the cgroups that the process is in, let it use.
#pragma once

#include <stddef.h>

// Those of the affinity mask; at least 1.
int sp_schedulable_cpus(void);
// The smaller of that and the quota.
int sp_usable_cpus(void);
// In bytes, swap included.
size_t sp_usable_memory(void);

// The same for the cgroups alone: the least limit on the way from the process's own up to the root.
// `membership` is a file like /proc/self/cgroup, and `mount` a folder like /sys/fs/cgroup.
// INT_MAX and SIZE_MAX if there is no limit.
int sp_cgroup_cpus(const char *membership, const char *mount);
size_t sp_cgroup_memory(const char *membership, const char *mount, size_t swap);
