#include "base/allowance.h"

#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "base/numbers.h"

// The start of a small file, or nothing. It allocates no memory, since the allocator asks.
static void read_text(const char *path, char *text, size_t capacity) {
  int descriptor = open(path, O_RDONLY | O_CLOEXEC);
  ssize_t size = descriptor < 0 ? 0 : read(descriptor, text, capacity - 1);
  if (descriptor >= 0) close(descriptor);
  text[size > 0 ? size : 0] = '\0';
}

// The number at `position` in the file; `absent` if there is none, as for "max".
static int64_t read_number(const char *path, int position, int64_t absent) {
  char line[64], *next = line;
  read_text(path, line, sizeof line);
  int64_t number = absent;
  for (int i = 0; i <= position; i++) {
    const char *start = next;
    number = strtoll(start, &next, 10);
    if (next == start) return absent;
  }
  return number;
}

// Whole CPUs, rounded up; 0 without a quota.
static int64_t cgroup_quota(void) {
  int64_t quota = read_number("/sys/fs/cgroup/cpu.max", 0, 0);
  int64_t period = read_number("/sys/fs/cgroup/cpu.max", 1, 0);
  if (quota <= 0) {
    quota = read_number("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", 0, 0);
    period = read_number("/sys/fs/cgroup/cpu/cpu.cfs_period_us", 0, 0);
  }
  return quota > 0 && period > 0 ? sp_ceil_div(quota, period) : 0;
}

int sp_usable_cpus(void) {
  cpu_set_t allowed;
  int64_t cpus = sched_getaffinity(0, sizeof allowed, &allowed) ? sysconf(_SC_NPROCESSORS_ONLN)
                                                                : CPU_COUNT(&allowed);
  int64_t quota = cgroup_quota();
  return (int)sp_max_i64(1, quota ? sp_min_i64(cpus, quota) : cpus);
}

// ---- Memory ----

// The least of the numbers in the files called `name`, in a cgroup and those above it. A container
// often sees its own cgroup as the root, so those that it names need not be there.
static int64_t least_limit(const char *mount, const char *hierarchy, const char *group,
                           const char *name) {
  int64_t least = INT64_MAX;
  for (int size = (int)strcspn(group, "\n"), end = size; end >= 0; end--) {
    if (end < size && group[end] != '/') continue;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s%s%.*s/%s", mount, hierarchy, end, group, name);
    least = sp_min_i64(least, read_number(path, 0, INT64_MAX));
  }
  return least;
}

size_t sp_cgroup_memory(const char *membership, const char *mount, size_t swap) {
  char lines[4096] = "\n";
  read_text(membership, lines + 1, sizeof lines - 1);
  const char *old = strstr(lines, ":memory:"), *unified = strstr(lines, "\n0::");
  int64_t memory, with_swap;
  if (old) {
    const char *group = old + strlen(":memory:");
    memory = least_limit(mount, "/memory", group, "memory.limit_in_bytes");
    with_swap = least_limit(mount, "/memory", group, "memory.memsw.limit_in_bytes");
  } else {
    const char *group = unified ? unified + strlen("\n0::") : "";
    memory = least_limit(mount, "", group, "memory.max");
    with_swap = sp_saturating_add(memory, least_limit(mount, "", group, "memory.swap.max"));
  }
  int64_t limit = sp_min_i64(with_swap, sp_saturating_add(memory, (int64_t)swap));
  return limit > 0 && limit < INT64_MAX ? (size_t)limit : SIZE_MAX;
}

size_t sp_usable_memory(void) {
  struct sysinfo info;
  bool is_known = !sysinfo(&info);
  size_t swap = is_known ? (size_t)info.totalswap * info.mem_unit : 0;
  size_t machine = is_known ? (size_t)info.totalram * info.mem_unit + swap : SIZE_MAX;
  size_t group = sp_cgroup_memory("/proc/self/cgroup", "/sys/fs/cgroup", swap);
  return group < machine ? group : machine;
}
