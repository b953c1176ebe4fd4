#include "base/thread.h"

#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/numbers.h"

enum { STACK_BYTES = 8 << 20 };

sp_status *sp_thread_start(const char *name, void *(*run)(void *), void *argument, pthread_t *out) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, STACK_BYTES);
  sigset_t all, before;
  sigfillset(&all);
  sigdelset(&all, SIGBUS);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  int error = pthread_create(out, &attributes, run, argument);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  pthread_attr_destroy(&attributes);
  if (error) return sp_errno_error(error, "cannot start the thread '%s'", name);
  pthread_setname_np(*out, name);
  return NULL;
}

// The number at `position` on the file's first line; 0 if there is none, as for "max".
static int64_t read_number(const char *path, int position) {
  char line[64] = "";
  FILE *file = fopen(path, "re");
  if (!file) return 0;
  char *next = fgets(line, sizeof line, file);
  fclose(file);
  int64_t number = 0;
  for (int i = 0; next && i <= position; i++) number = strtoll(next, &next, 10);
  return number;
}

// Whole CPUs, rounded up; 0 without a quota.
static int64_t cgroup_quota(void) {
  int64_t quota = read_number("/sys/fs/cgroup/cpu.max", 0);
  int64_t period = read_number("/sys/fs/cgroup/cpu.max", 1);
  if (quota <= 0) {
    quota = read_number("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", 0);
    period = read_number("/sys/fs/cgroup/cpu/cpu.cfs_period_us", 0);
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
