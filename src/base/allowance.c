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

static const char MEMBERSHIP[] = "/proc/self/cgroup", MOUNT[] = "/sys/fs/cgroup";

// The start of a small file, or nothing. It allocates no memory, since the allocator asks.
static void read_text(const char *path, char *text, size_t capacity) {
  int descriptor = open(path, O_RDONLY | O_CLOEXEC);
  ssize_t size = descriptor < 0 ? 0 : read(descriptor, text, capacity - 1);
  if (descriptor >= 0) close(descriptor);
  text[size > 0 ? size : 0] = '\0';
}

// The number at `position` in the file; `absent` if there is none, as for "max".
static int64_t read_number(const char *folder, const char *name, int position, int64_t absent) {
  char path[PATH_MAX], line[64], *next = line;
  if (snprintf(path, sizeof path, "%s/%s", folder, name) >= (int)sizeof path) return absent;
  read_text(path, line, sizeof line);
  int64_t number = absent;
  for (int i = 0; i <= position; i++) {
    const char *start = next;
    number = strtoll(start, &next, 10);
    if (next == start) return absent;
  }
  return number;
}

// ---- Cgroups ----

// A line of /proc/self/cgroup, such as "4:cpu,cpuacct:/jobs/7", or "0::/jobs/7" in version 2.
typedef struct {
  char root[PATH_MAX / 4]; // Of its hierarchy.
  char path[PATH_MAX / 2];
  bool is_version_1;
} cgroup;

static bool lists_controller(const char *list, const char *controller) {
  for (size_t size; (size = strcspn(list, ",:")); list += size + (list[size] == ','))
    if (size == strlen(controller) && !strncmp(list, controller, size)) return true;
  return false;
}

static cgroup find_cgroup(const char *membership, const char *mount, const char *controller) {
  char lines[4096], *rest;
  read_text(membership, lines, sizeof lines);
  cgroup group = {0};
  for (const char *line = strtok_r(lines, "\n", &rest); line && !group.is_version_1;
       line = strtok_r(NULL, "\n", &rest)) {
    const char *list = strchr(line, ':'), *path = list ? strchr(++list, ':') : NULL;
    if (!path) continue;
    group.is_version_1 = lists_controller(list, controller);
    if (group.is_version_1 || path == list) snprintf(group.path, sizeof group.path, "%s", path + 1);
  }
  snprintf(group.root, sizeof group.root, "%s/%s", mount, group.is_version_1 ? controller : ".");
  return group;
}

// A limit from a file of a cgroup's folder; INT64_MAX if it sets none.
typedef int64_t limit_reader(const char *folder, const char *name);

// The least limit of a cgroup and those above it. A container often sees its own cgroup as the
// root, so those that it names need not be there.
static int64_t least_limit(const cgroup *group, limit_reader *read_limit, const char *name) {
  int64_t least = INT64_MAX;
  for (int size = (int)strlen(group->path), end = size; end >= 0; end--) {
    if (end < size && group->path[end] != '/') continue;
    char folder[sizeof group->root + sizeof group->path];
    snprintf(folder, sizeof folder, "%s%.*s", group->root, end, group->path);
    least = sp_min_i64(least, read_limit(folder, name));
  }
  return least;
}

// ---- CPUs ----

// Whole CPUs, rounded up. Version 2 has the period in the quota's file.
static int64_t read_cpus(const char *folder, const char *name) {
  int64_t quota = read_number(folder, name, 0, 0);
  if (quota <= 0) return INT64_MAX;
  int64_t period = read_number(folder, name, 1, 0);
  if (!period) period = read_number(folder, "cpu.cfs_period_us", 0, 0);
  return period > 0 ? sp_ceil_div(quota, period) : INT64_MAX;
}

int sp_cgroup_cpus(const char *membership, const char *mount) {
  cgroup group = find_cgroup(membership, mount, "cpu");
  const char *name = group.is_version_1 ? "cpu.cfs_quota_us" : "cpu.max";
  return (int)sp_min_i64(least_limit(&group, read_cpus, name), INT_MAX);
}

int sp_schedulable_cpus(void) {
  cpu_set_t allowed;
  if (!sched_getaffinity(0, sizeof allowed, &allowed)) return CPU_COUNT(&allowed);
  return (int)sp_max_i64(1, sysconf(_SC_NPROCESSORS_ONLN));
}

int sp_usable_cpus(void) {
  return (int)sp_min_i64(sp_schedulable_cpus(), sp_cgroup_cpus(MEMBERSHIP, MOUNT));
}

// ---- Memory ----

static int64_t read_bytes(const char *folder, const char *name) {
  return read_number(folder, name, 0, INT64_MAX);
}

size_t sp_cgroup_memory(const char *membership, const char *mount, size_t swap) {
  cgroup group = find_cgroup(membership, mount, "memory");
  int64_t memory, with_swap;
  if (group.is_version_1) {
    memory = least_limit(&group, read_bytes, "memory.limit_in_bytes");
    with_swap = least_limit(&group, read_bytes, "memory.memsw.limit_in_bytes");
  } else {
    memory = least_limit(&group, read_bytes, "memory.max");
    with_swap = sp_saturating_add(memory, least_limit(&group, read_bytes, "memory.swap.max"));
  }
  int64_t limit = sp_min_i64(with_swap, sp_saturating_add(memory, (int64_t)swap));
  return limit > 0 && limit < INT64_MAX ? (size_t)limit : SIZE_MAX;
}

size_t sp_usable_memory(void) {
  struct sysinfo info;
  bool is_known = !sysinfo(&info);
  size_t swap = is_known ? (size_t)info.totalswap * info.mem_unit : 0;
  size_t machine = is_known ? (size_t)info.totalram * info.mem_unit + swap : SIZE_MAX;
  size_t group = sp_cgroup_memory(MEMBERSHIP, MOUNT, swap);
  return group < machine ? group : machine;
}
