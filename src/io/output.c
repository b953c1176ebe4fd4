#include "io/output.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/file.h"
#include "io/path.h"

sp_status *sp_make_folders_for(const char *path) {
  char *folder = strdup(path);
  if (!folder) return sp_out_of_memory();
  sp_status *status = NULL;
  for (char *end = folder; *end && !status && (end = strchr(end + 1, '/'));) {
    *end = '\0';
    if (!sp_is_folder(folder) && mkdir(folder, 0777) && errno != EEXIST)
      status = sp_errno_error(errno, "cannot make the folder %s", folder);
    *end = '/';
  }
  free(folder);
  return status;
}

// It allocates nothing, since the file already has its name.
sp_status *sp_sync_folder_of(const char *path) {
  char folder[PATH_MAX];
  snprintf(folder, sizeof folder, "%.*s.", (int)(sp_base_name(path) - path), path);
  int descriptor = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  int error = descriptor < 0 || fsync(descriptor) ? errno : 0;
  if (descriptor >= 0) close(descriptor);
  // Some folders cannot be read, and some file systems cannot sync one.
  if (!error || error == EACCES || error == EPERM || error == EINVAL || error == ENOTSUP)
    return NULL;
  return sp_errno_error(error, "cannot sync the folder of %s", path);
}

static bool still_has_its_name(const sp_output *file, struct stat *info) {
  struct stat named;
  return !fstat(file->descriptor, info) && !lstat(file->temporary, &named) &&
         named.st_dev == info->st_dev && named.st_ino == info->st_ino;
}

static void discard(void *output) {
  sp_output *file = output;
  if (file->descriptor < 0) return;
  struct stat info;
  if (still_has_its_name(file, &info)) unlink(file->temporary);
  close(file->descriptor);
  file->descriptor = -1;
}

// Leaves the descriptor negative if it must be tried again: the writer before has just renamed the
// file, or it is left over. That is never emptied in place, as it may have a second name in use.
static sp_status *try_to_claim(sp_output *file) {
  int flags = O_WRONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
  file->descriptor = open(file->temporary, flags, 0666);
  if (file->descriptor < 0) return sp_errno_error(errno, "cannot write %s", file->temporary);
  while (flock(file->descriptor, LOCK_EX) && errno == EINTR) continue;
  struct stat info;
  bool is_new = still_has_its_name(file, &info) && S_ISREG(info.st_mode) && !info.st_size &&
                info.st_nlink <= 1;
  if (!is_new) discard(file);
  return NULL;
}

sp_status *sp_output_open(const char *path, sp_arena *arena, sp_output **out) {
  enum { MOST_ATTEMPTS = 10000 };
  struct stat info;
  if (!stat(path, &info) && !S_ISREG(info.st_mode))
    return sp_error(SP_FAILED_PRECONDITION, "cannot write %s: it is a folder, pipe or device",
                    path);
  SP_TRY(sp_make_folders_for(path));
  sp_output *file = SP_NEW(arena, sp_output, 1);
  if (!file) return sp_out_of_memory();
  *file = (sp_output){sp_arena_format(arena, "%s", path), sp_arena_format(arena, "%s.tmp", path),
                      .descriptor = -1};
  if (!file->path || !file->temporary || !sp_arena_defer(arena, discard, file))
    return sp_out_of_memory();
  for (int i = 0; i < MOST_ATTEMPTS && file->descriptor < 0; i++) SP_TRY(try_to_claim(file));
  if (file->descriptor < 0)
    return sp_error(SP_FAILED_PRECONDITION, "%s is in the way; remove it", file->temporary);
  *out = file;
  return NULL;
}

// Returns how much was written. If that is not all, errno says why.
static size_t write_fully(int descriptor, const char *data, size_t size) {
  size_t done = 0;
  while (done < size) {
    ssize_t count = write(descriptor, data + done, size - done);
    if (!count) errno = ENOSPC;
    if (count > 0) done += (size_t)count;
    else if (errno != EINTR) break;
  }
  return done;
}

sp_status *sp_append_whole(int descriptor, const char *path, sp_bytes entry) {
  size_t done = write_fully(descriptor, entry.data, entry.size);
  if (done == entry.size) return NULL;
  int error = errno;
  bool is_torn = done && ftruncate(descriptor, lseek(descriptor, 0, SEEK_CUR) - (off_t)done);
  return sp_errno_error(error, "cannot write to %s%s", path, is_torn ? ", which is cut short" : "");
}

sp_status *sp_output_write(sp_output *file, const void *data, size_t size) {
  if (write_fully(file->descriptor, data, size) < size)
    return sp_errno_error(errno, "cannot write %s", file->path);
  file->size += (int64_t)size;
  return NULL;
}

sp_status *sp_output_sync(sp_output *file) {
  return fsync(file->descriptor) ? sp_errno_error(errno, "cannot write %s", file->path) : NULL;
}

sp_status *sp_output_commit(sp_output *file) {
  SP_TRY(sp_output_sync(file));
  if (rename(file->temporary, file->path))
    return sp_errno_error(errno, "cannot write %s", file->path);
  close(file->descriptor);
  file->descriptor = -1;
  return sp_sync_folder_of(file->path);
}

static sp_status *write_whole(const char *path, sp_bytes content, sp_arena *scratch) {
  sp_output *file = NULL;
  SP_TRY(sp_output_open(path, scratch, &file));
  SP_TRY(sp_output_write(file, content.data, content.size));
  return sp_output_commit(file);
}

sp_status *sp_write_file(const char *path, sp_bytes content) {
  sp_arena scratch = {0};
  sp_status *status = write_whole(path, content, &scratch);
  sp_arena_free(&scratch);
  return status;
}

sp_status *sp_lock_name(const char *path, const char *purpose, sp_arena *arena) {
  const char *name = sp_arena_format(arena, "%s.%s", path, purpose);
  sp_output *never_committed;
  return name ? sp_output_open(name, arena, &never_committed) : sp_out_of_memory();
}
