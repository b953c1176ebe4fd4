#include "io/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"

static sp_status *check_regular(const char *path, const struct stat *info) {
  if (S_ISREG(info->st_mode)) return NULL;
  if (S_ISDIR(info->st_mode))
    return sp_error(SP_INVALID_ARGUMENT, "%s is a folder, not a file", path);
  return sp_error(SP_INVALID_ARGUMENT,
                  "%s is a pipe, socket or device; save the data to a regular file first", path);
}

sp_status *sp_file_open(const char *path, sp_file *out) {
  // Merely opening a device can have effects, so look first. The flags and the second look cover a
  // path that changes in between.
  struct stat info;
  if (stat(path, &info)) return sp_errno_error(errno, "cannot open %s", path);
  SP_TRY(check_regular(path, &info));
  int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
  if (descriptor < 0) return sp_errno_error(errno, "cannot open %s", path);
  sp_status *status = fstat(descriptor, &info) ? sp_errno_error(errno, "cannot read %s", path)
                                               : check_regular(path, &info);
  if (status) close(descriptor);
  else *out = (sp_file){path, descriptor, info.st_size};
  return status;
}

void sp_file_close(sp_file *file) {
  close(file->descriptor);
  file->descriptor = -1;
}

sp_status *sp_file_read_up_to(const sp_file *file, int64_t offset, void *buffer, size_t size,
                              size_t *got) {
  size_t done = 0;
  while (done < size) {
    ssize_t count =
        pread(file->descriptor, (char *)buffer + done, size - done, offset + (int64_t)done);
    if (count == 0) break;
    if (count > 0) done += (size_t)count;
    else if (errno != EINTR) return sp_errno_error(errno, "cannot read %s", file->path);
  }
  *got = done;
  return NULL;
}

sp_status *sp_file_read_at(const sp_file *file, int64_t offset, void *buffer, size_t size) {
  size_t got = 0;
  SP_TRY(sp_file_read_up_to(file, offset, buffer, size, &got));
  if (got == size) return NULL;
  return sp_error(SP_DATA_LOSS, "%s is truncated: it lacks the %zu bytes from byte %" PRId64,
                  file->path, size, offset);
}

static sp_status *read_whole(const sp_file *file, int64_t limit, sp_arena *arena, sp_bytes *out) {
  if (file->size > limit)
    return sp_error(SP_RESOURCE_EXHAUSTED, "%s has %" PRId64 " bytes, beyond the limit of %" PRId64,
                    file->path, file->size, limit);
  size_t size = (size_t)file->size;
  char *data = SP_NEW(arena, char, size + 1);
  if (!data) return sp_out_of_memory_for("%s", file->path);
  SP_TRY(sp_file_read_at(file, 0, data, size));
  *out = (sp_bytes){data, size};
  return NULL;
}

sp_status *sp_read_file(const char *path, int64_t limit, sp_arena *arena, sp_bytes *out) {
  sp_file file = {0};
  SP_TRY(sp_file_open(path, &file));
  sp_status *status = read_whole(&file, limit, arena, out);
  sp_file_close(&file);
  return status;
}

bool sp_is_file(const char *path) {
  struct stat info;
  return !stat(path, &info) && S_ISREG(info.st_mode);
}

bool sp_is_folder(const char *path) {
  struct stat info;
  return !stat(path, &info) && S_ISDIR(info.st_mode);
}

bool sp_may_be_file(const char *path) {
  struct stat info;
  return stat(path, &info) ? !sp_means_absent(errno) : S_ISREG(info.st_mode);
}

bool sp_may_be_folder(const char *path) {
  struct stat info;
  return stat(path, &info) ? !sp_means_absent(errno) : S_ISDIR(info.st_mode);
}

bool sp_means_absent(int error) {
  return error == ENOENT || error == ENOTDIR || error == ENAMETOOLONG || error == ELOOP;
}

bool sp_is_passing_failure(const sp_status *status) {
  return sp_status_code(status) == SP_RESOURCE_EXHAUSTED || sp_status_code(status) == SP_UNKNOWN;
}

sp_status *sp_refuse_lfs_pointer(const char *path, sp_bytes start) {
  static const char mark[] = "version https://git-lfs";
  if (start.size < sizeof mark - 1 || memcmp(start.data, mark, sizeof mark - 1) != 0) return NULL;
  return sp_error(SP_INVALID_ARGUMENT,
                  "%s is a Git LFS pointer, not the file itself; run 'git lfs pull'", path);
}
