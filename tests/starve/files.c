// Calls on files that fail on request.
#include "starve/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "starve/shortage.h"

static bool cannot_read(void) { return lacks(DISK); }
static bool cannot_write(void) { return lacks(SPACE) || lacks(DISK); }
static bool cannot_open(void) { return lacks(DESCRIPTORS) || lacks(DISK); }
static bool cannot_create(void) { return cannot_open() || lacks(SPACE); }

// Pipes and sockets are not on the disk.
static bool is_file(int file) {
  struct stat info;
  return is_watching && !fstatat(file, "", &info, AT_EMPTY_PATH) && S_ISREG(info.st_mode);
}

// ---- Descriptors ----

WRAP(int, open, const char *path, int flags, ...) {
  va_list args;
  va_start(args, flags);
  mode_t mode = flags & O_CREAT ? va_arg(args, mode_t) : 0;
  va_end(args);
  return (flags & O_CREAT ? cannot_create() : cannot_open()) ? -1 : REAL(open)(path, flags, mode);
}

WRAP(int, mkstemp, char *pattern) { return cannot_create() ? -1 : REAL(mkstemp)(pattern); }

// Every other call is interrupted, and the rest do half of the work. False for the first kind.
static bool shorten(size_t *size) {
  static _Thread_local bool was_interrupted;
  if (!lacks(PATIENCE)) return true;
  was_interrupted = !was_interrupted;
  *size -= *size / 2;
  return !was_interrupted;
}

WRAP(ssize_t, pread, int file, void *buffer, size_t size, off_t offset) {
  return cannot_read() || !shorten(&size) ? -1 : REAL(pread)(file, buffer, size, offset);
}

__typeof__(write) REAL(write);

// A disk that fills up takes a part, and refuses the next write.
static ssize_t write_to_disk(int file, const void *bytes, size_t size) {
  static _Thread_local int full_file = -1;
  bool was_full = file == full_file;
  full_file = -1;
  if (!was_full && !lacks(SPACE)) return lacks(DISK) ? -1 : REAL(write)(file, bytes, size);
  errno = ENOSPC;
  if (was_full || size < 2) return -1;
  full_file = file;
  return REAL(write)(file, bytes, size / 2);
}

WRAP(ssize_t, write, int file, const void *bytes, size_t size) {
  if (!is_file(file)) return REAL(write)(file, bytes, size);
  return shorten(&size) ? write_to_disk(file, bytes, size) : -1;
}

// One that fails loses the data. Nothing waits for the real disk.
static int sync_file(int file) {
  if (!is_file(file)) return lacks(DISK) ? -1 : 0;
  if (!cannot_write()) return 0;
  int error = errno;
  if (ftruncate(file, 0)) abort();
  errno = error;
  return -1;
}

WRAP(int, fsync, int file) { return sync_file(file); }
WRAP(int, fdatasync, int file) { return sync_file(file); }

WRAP(int, close, int file) {
  bool may_fail = is_file(file);
  if (REAL(close)(file) && errno == EBADF) abort();
  return may_fail && lacks(DISK) ? -1 : 0;
}

// ---- Streams ----

// The C library's own system calls cannot be wrapped, so its streams are made of the ones above.

enum { MOST_DESCRIPTORS = 1024 };
static _Atomic(FILE *) streams[MOST_DESCRIPTORS]; // A stream's cookie is its place here.

static int descriptor_of(void *cookie) { return (int)((_Atomic(FILE *) *)cookie - streams); }

static ssize_t read_stream(void *cookie, char *buffer, size_t size) {
  return cannot_read() ? -1 : read(descriptor_of(cookie), buffer, size);
}

static ssize_t write_stream(void *cookie, const char *bytes, size_t size) {
  ssize_t done = 0;
  for (ssize_t count; (size_t)done < size; done += count)
    if ((count = write_to_disk(descriptor_of(cookie), bytes + done, size - (size_t)done)) < 0)
      break;
  return done;
}

static int seek_stream(void *cookie, off64_t *offset, int whence) {
  *offset = lseek(descriptor_of(cookie), *offset, whence);
  return *offset < 0 ? -1 : 0;
}

static int close_stream(void *cookie) {
  streams[descriptor_of(cookie)] = NULL;
  return close(descriptor_of(cookie));
}

FILE *open_failing_stream(int file, const char *mode) {
  cookie_io_functions_t functions = {read_stream, write_stream, seek_stream, close_stream};
  if (file >= MOST_DESCRIPTORS) abort();
  FILE *stream = fopencookie((void *)&streams[file], mode, functions);
  streams[file] = stream;
  return stream;
}

// This is how libzip opens an archive.
__attribute__((visibility("default"))) FILE *fdopen(int file, const char *mode) {
  return open_failing_stream(file, mode);
}

WRAP(FILE *, fopen, const char *path, const char *mode) {
  int flags = *mode == 'r' ? O_RDONLY : O_WRONLY | O_CREAT | (*mode == 'a' ? O_APPEND : O_TRUNC);
  if (strchr(mode, 'x')) flags |= O_EXCL;
  FILE *stream = NULL;
  int file = lacks(MEMORY) ? -1 : open(path, flags | O_CLOEXEC, 0666);
  if (file < 0 || (stream = open_failing_stream(file, mode))) return stream;
  // The C library allocates first, so it would not have made the file.
  if (flags & O_EXCL) unlink(path);
  close(file);
  errno = ENOMEM;
  return NULL;
}

WRAP(int, fileno, FILE *stream) {
  for (int file = 0; file < MOST_DESCRIPTORS; file++)
    if (streams[file] == stream) return file;
  return REAL(fileno)(stream);
}

// ---- Names ----

WRAP(int, mkdir, const char *path, mode_t mode) {
  return cannot_write() ? -1 : REAL(mkdir)(path, mode);
}

WRAP(char *, mkdtemp, char *pattern) { return cannot_write() ? NULL : REAL(mkdtemp)(pattern); }

WRAP(int, link, const char *from, const char *to) {
  return cannot_write() ? -1 : REAL(link)(from, to);
}

WRAP(int, rename, const char *from, const char *to) {
  return cannot_write() ? -1 : REAL(rename)(from, to);
}

WRAP(int, renameat2, int at, const char *from, int to_at, const char *to, unsigned flags) {
  return cannot_write() ? -1 : REAL(renameat2)(at, from, to_at, to, flags);
}

WRAP(DIR *, opendir, const char *path) { return cannot_open() ? NULL : REAL(opendir)(path); }

WRAP(struct dirent *, readdir, DIR *folder) { return cannot_read() ? NULL : REAL(readdir)(folder); }

WRAP(ssize_t, getdents64, int folder, void *buffer, size_t size) {
  return cannot_read() ? -1 : REAL(getdents64)(folder, buffer, size);
}

WRAP(int, scandir, const char *path, struct dirent ***out, int (*keeps)(const struct dirent *),
     int (*compare)(const struct dirent **, const struct dirent **)) {
  return cannot_open() ? -1 : REAL(scandir)(path, out, keeps, compare);
}

static void *open_folder(const char *path) { return opendir(path); }
static struct dirent *read_folder(void *folder) { return readdir(folder); }
static void close_folder(void *folder) { closedir(folder); }

WRAP(int, glob, const char *pattern, int flags, int (*on_error)(const char *, int), glob_t *out) {
  if (!(flags & GLOB_ALTDIRFUNC)) {
    out->gl_opendir = open_folder;
    out->gl_readdir = read_folder;
    out->gl_closedir = close_folder;
    out->gl_stat = stat;
    out->gl_lstat = lstat;
  }
  return REAL(glob)(pattern, flags | GLOB_ALTDIRFUNC, on_error, out);
}

WRAP(int, stat, const char *path, struct stat *out) {
  return lacks(LOOKUPS) ? -1 : REAL(stat)(path, out);
}

WRAP(int, lstat, const char *path, struct stat *out) {
  return lacks(LOOKUPS) ? -1 : REAL(lstat)(path, out);
}

WRAP(int, fstat, int file, struct stat *out) {
  return lacks(LOOKUPS) ? -1 : REAL(fstat)(file, out);
}

WRAP(int, access, const char *path, int mode) {
  return lacks(LOOKUPS) ? -1 : REAL(access)(path, mode);
}

WRAP(char *, realpath, const char *path, char *out) {
  return lacks(LOOKUPS) ? NULL : REAL(realpath)(path, out);
}
