#include "io/mapping.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/thread.h"

enum { MOST_MAPPINGS = 64 };

// It goes to one thread, and is ignored by default if it ever reaches another.
enum { LEASE_SIGNAL = SIGURG };

// A lease that was whole at one check holds writers back until well after the next.
enum { CHECK_NANOSECONDS = 1000000000, LEAST_BREAK_SECONDS = 5 };

struct sp_mapping {
  _Atomic(char *) data; // NULL while the slot is free. The fault handler reads these two.
  atomic_size_t size;
  size_t charged; // What has been read, as far as is known.
  int references;
  int lease; // A descriptor; -1 once the lease has ended.
  dev_t device;
  ino_t inode;
  pthread_t guard;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; // Guards changes to the mappings.
static sp_mapping mappings[MOST_MAPPINGS];
static atomic_int lease_count;
static atomic_int_least64_t losses, next_check;

// ---- Faults ----

static struct sigaction earlier_handler;

static bool blank_mapping_at(uintptr_t address) {
  for (sp_mapping *m = mappings; m < mappings + MOST_MAPPINGS; m++) {
    char *data = m->data;
    if (!data || address - (uintptr_t)data >= m->size) continue;
    losses++;
    // NOLINTNEXTLINE(bugprone-signal-handler,cert-sig30-c): on Linux it is a bare system call.
    return mmap(data, m->size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == data;
  }
  return false;
}

static void on_fault(int number, siginfo_t *info, void *context) {
  if (info->si_code > 0 && blank_mapping_at((uintptr_t)info->si_addr)) return;
  if (earlier_handler.sa_handler == SIG_DFL || earlier_handler.sa_handler == SIG_IGN) {
    sigaction(number, &earlier_handler, NULL);
    raise(number);
  } else if (earlier_handler.sa_flags & SA_SIGINFO) {
    earlier_handler.sa_sigaction(number, info, context);
  } else {
    earlier_handler.sa_handler(number);
  }
}

// ---- Leases ----

static bool may_map;

static long lease_break_seconds(void) {
  char line[32] = "";
  FILE *file = fopen("/proc/sys/fs/lease-break-time", "re");
  if (!file) return 0;
  const char *text = fgets(line, sizeof line, file);
  fclose(file);
  return text ? strtol(text, NULL, 10) : 0;
}

static void prepare_process(void) {
  struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK};
  may_map =
      lease_break_seconds() >= LEAST_BREAK_SECONDS && !sigaction(SIGBUS, &action, &earlier_handler);
}

// Elsewhere a file can change without this kernel's knowledge.
static bool is_local(int descriptor) {
  struct statfs info;
  if (fstatfs(descriptor, &info)) return false;
  uint32_t kind = (uint32_t)info.f_type;
  return kind == EXT4_SUPER_MAGIC || kind == XFS_SUPER_MAGIC || kind == BTRFS_SUPER_MAGIC ||
         kind == F2FS_SUPER_MAGIC || kind == TMPFS_MAGIC || kind == OVERLAYFS_SUPER_MAGIC;
}

// Giving a lease up fails if the kernel has already taken it away.
static void end_lease(sp_mapping *m, bool contents_are_safe) {
  if (!contents_are_safe) losses++;
  if (fcntl(m->lease, F_SETLEASE, F_UNLCK) && contents_are_safe) losses++;
  close(m->lease);
  m->lease = -1;
  lease_count--;
}

// Readers never notice, because mremap replaces the pages in one step.
static bool swap_for_copy(const sp_mapping *m) {
  size_t size = m->size;
  char *copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (copy == MAP_FAILED) return false;
  madvise(copy, size, MADV_HUGEPAGE);
  memcpy(copy, m->data, size);
  if (mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, m->data) != MAP_FAILED) return true;
  munmap(copy, size);
  return false;
}

// Returns whether it is still leased. The caller holds the mutex.
static bool yield_to_any_writer(sp_mapping *m) {
  if (m->lease >= 0 && fcntl(m->lease, F_GETLEASE) != F_RDLCK) end_lease(m, swap_for_copy(m));
  return m->lease >= 0;
}

static void *guard(void *mapping) {
  sp_mapping *m = mapping;
  sigset_t wanted;
  sigemptyset(&wanted);
  sigaddset(&wanted, LEASE_SIGNAL);
  pthread_mutex_lock(&mutex);
  if (m->lease >= 0) fcntl(m->lease, F_SETOWN_EX, &(struct f_owner_ex){F_OWNER_TID, gettid()});
  while (m->references) {
    yield_to_any_writer(m);
    pthread_mutex_unlock(&mutex);
    sigwaitinfo(&wanted, NULL);
    pthread_mutex_lock(&mutex);
  }
  pthread_mutex_unlock(&mutex);
  return NULL;
}

int64_t sp_mapping_losses(void) {
  int64_t now = lease_count ? sp_now() : 0;
  if (now > next_check) {
    pthread_mutex_lock(&mutex);
    for (sp_mapping *m = mappings; m < mappings + MOST_MAPPINGS; m++)
      if (m->references) yield_to_any_writer(m);
    next_check = now + CHECK_NANOSECONDS;
    pthread_mutex_unlock(&mutex);
  }
  return losses;
}

// ---- Mappings ----

// A new descriptor, or -1. The file must still have the size that its reader relies on.
static int take_lease(const sp_file *file) {
  struct stat info;
  int lease = is_local(file->descriptor) ? fcntl(file->descriptor, F_DUPFD_CLOEXEC, 0) : -1;
  if (lease < 0) return -1;
  if (!fcntl(lease, F_SETSIG, LEASE_SIGNAL) && !fcntl(lease, F_SETLEASE, F_RDLCK) &&
      !fstat(lease, &info) && info.st_size == file->size)
    return lease;
  fcntl(lease, F_SETLEASE, F_UNLCK);
  close(lease);
  return -1;
}

static bool start_mapping(sp_mapping *m, const sp_file *file) {
  m->lease = take_lease(file);
  if (m->lease < 0) return false;
  lease_count++;
  m->size = (size_t)file->size;
  char *data = mmap(NULL, m->size, PROT_READ, MAP_PRIVATE, m->lease, 0);
  sp_status *failure = data == MAP_FAILED ? sp_out_of_memory()
                                          : sp_thread_start("softpod-lease", guard, m, &m->guard);
  if (!failure) {
    m->data = data;
    return true;
  }
  sp_status_free(failure);
  if (data != MAP_FAILED) munmap(data, m->size);
  end_lease(m, true);
  return false;
}

static sp_mapping *find_or_start(const sp_file *file, const struct stat *info) {
  sp_mapping *vacant = NULL;
  for (sp_mapping *m = mappings; m < mappings + MOST_MAPPINGS; m++) {
    if (!m->data && !vacant) vacant = m;
    if (m->references && m->device == info->st_dev && m->inode == info->st_ino &&
        yield_to_any_writer(m))
      return m->size == (size_t)file->size ? m : NULL;
  }
  if (!vacant || !start_mapping(vacant, file)) return NULL;
  vacant->device = info->st_dev;
  vacant->inode = info->st_ino;
  return vacant;
}

sp_mapping *sp_map_file(const sp_file *file) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, prepare_process);
  struct stat info;
  if (!may_map || fstat(file->descriptor, &info)) return NULL;
  pthread_mutex_lock(&mutex);
  sp_mapping *m = find_or_start(file, &info);
  if (m) m->references++;
  pthread_mutex_unlock(&mutex);
  return m;
}

// Several sessions may read the same part, which is in memory once.
static bool charge(sp_mapping *m, size_t bytes) {
  pthread_mutex_lock(&mutex);
  if (bytes > m->size - m->charged) bytes = m->size - m->charged;
  bool fits = sp_memory_charge(bytes);
  if (fits) m->charged += bytes;
  pthread_mutex_unlock(&mutex);
  return fits;
}

const char *sp_mapping_bytes(sp_mapping *mapping, int64_t offset, int64_t size) {
  if (!charge(mapping, (size_t)size)) return NULL;
  char *data = mapping->data;
#ifdef MADV_POPULATE_READ // One call costs less than a fault for every few pages.
  int64_t before = offset % sysconf(_SC_PAGESIZE);
  madvise(data + offset - before, (size_t)(before + size), MADV_POPULATE_READ);
#endif
  return data + offset;
}

void sp_mapping_release(void *mapping) {
  sp_mapping *m = mapping;
  pthread_mutex_lock(&mutex);
  bool is_last = !--m->references;
  if (is_last && m->lease >= 0) end_lease(m, true);
  if (is_last) pthread_kill(m->guard, LEASE_SIGNAL);
  pthread_mutex_unlock(&mutex);
  if (!is_last) return;
  pthread_join(m->guard, NULL);
  sp_memory_refund(m->charged);
  m->charged = 0;
  size_t size = m->size;
  munmap(atomic_exchange(&m->data, NULL), size);
}
