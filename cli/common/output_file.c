#include "cli/common/output_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/common/interrupt.h"
#include "cli/common/report.h"

enum { NAME_ATTEMPTS = 100 };

// The name is short, so that it fits wherever the destination's does. Sets errno on failure.
static bool create_temporary(output_file *file) {
  const char *slash = strrchr(file->destination, '/');
  int folder_size = slash ? (int)(slash + 1 - file->destination) : 0;
  for (int attempt = 0; attempt < NAME_ATTEMPTS; attempt++) {
    char *name;
    if (asprintf(&name, "%.*s.softpod-%d-%d.tmp", folder_size, file->destination, getpid(),
                 attempt) < 0)
      return false;
    file->stream = fopen(name, "wbxe");
    if (file->stream) {
      file->temporary = name;
      interrupt_guard_file(name);
      return true;
    }
    free(name);
    if (errno != EEXIST) break;
  }
  return false;
}

bool output_file_open(const char *path, output_file *out) {
  struct stat old;
  bool exists = !stat(path, &old);
  if (exists ? faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) : errno != ENOENT)
    return FAIL_ERRNO(errno, "cannot write %s", path);
  if (exists && !S_ISREG(old.st_mode))
    return FAIL(SP_FAILED_PRECONDITION, "cannot write %s: it is %s", path,
                S_ISDIR(old.st_mode) ? "a folder; name a file in it" : "not a regular file");

  output_file file = {path, exists ? realpath(path, NULL) : strdup(path)};
  if (!file.destination || !create_temporary(&file)) {
    report_errno(errno, "cannot write %s", path);
    free(file.destination);
    return false;
  }
  // A private file stays private. Some file systems have no modes, so this may fail.
  if (exists) fchmod(fileno(file.stream), old.st_mode & ACCESSPERMS);
  *out = file;
  return true;
}

static void release_names(output_file *file) {
  interrupt_guard_file(NULL);
  free(file->temporary);
  free(file->destination);
}

bool output_file_commit(output_file *file) {
  // A stream drops what it could not write, and the writes after that may succeed.
  int error = ferror(file->stream) ? (errno ? errno : EIO) : 0;
  if (!error && (fflush(file->stream) || fsync(fileno(file->stream)))) error = errno;
  if (fclose(file->stream) && !error) error = errno;
  if (!error && rename(file->temporary, file->destination)) error = errno;
  if (error) {
    report_errno(error, "cannot write %s", file->path);
    unlink(file->temporary);
  }
  release_names(file);
  return !error;
}

void output_file_discard(output_file *file) {
  fclose(file->stream);
  unlink(file->temporary);
  release_names(file);
}

bool output_file_check(const char *path) {
  output_file file;
  if (!output_file_open(path, &file)) return false;
  output_file_discard(&file);
  return true;
}
