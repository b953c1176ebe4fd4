// Reading and writing the files of a mapped bucket.
#include "gcs.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
  FILE *stream; // Null once closed.
  void *region;
  size_t region_size;
  char path[]; // For messages.
} open_file;

// A bucket has no folders to create, so writing makes the local ones.
static open_file *open_path(const char *path, const char *mode, TF_Status *status) {
  char *local = gcs_locate(path, status);
  if (!local) return NULL;
  size_t path_size = strlen(path) + 1;
  open_file *file = calloc(1, sizeof *file + path_size);
  if (file && (mode[0] == 'r' || gcs_create_parents(local))) file->stream = fopen(local, mode);
  if (file && file->stream) {
    memcpy(file->path, path, path_size);
  } else {
    gcs_fail(path, status);
    free(file);
    file = NULL;
  }
  free(local);
  return file;
}

static void release(gcs_handle *handle) {
  open_file *file = handle->state;
  if (file->region) munmap(file->region, file->region_size);
  if (file->stream) fclose(file->stream);
  free(file);
}

void gcs_open_to_read(const gcs_handle *system, const char *path, gcs_handle *file,
                      TF_Status *status) {
  (void)system;
  file->state = open_path(path, "rbe", status);
}

void gcs_open_to_write(const gcs_handle *system, const char *path, gcs_handle *file,
                       TF_Status *status) {
  (void)system;
  file->state = open_path(path, "wbe", status);
}

void gcs_open_to_append(const gcs_handle *system, const char *path, gcs_handle *file,
                        TF_Status *status) {
  (void)system;
  file->state = open_path(path, "abe", status);
}

static bool map_region(open_file *file) {
  struct stat facts;
  if (fstat(fileno(file->stream), &facts) != 0) return false;
  void *region = mmap(NULL, (size_t)facts.st_size, PROT_READ, MAP_PRIVATE, fileno(file->stream), 0);
  if (region == MAP_FAILED) return false;
  file->region = region;
  file->region_size = (size_t)facts.st_size;
  return true;
}

void gcs_open_region(const gcs_handle *system, const char *path, gcs_handle *file,
                     TF_Status *status) {
  gcs_open_to_read(system, path, file, status);
  if (file->state && !map_region(file->state)) {
    gcs_fail(path, status);
    release(file);
  }
}

static int64_t read_at(const gcs_handle *handle, uint64_t offset, size_t size, char *buffer,
                       TF_Status *status) {
  const open_file *file = handle->state;
  size_t done = 0;
  while (done < size) {
    ssize_t count = pread(fileno(file->stream), buffer + done, size - done, (off_t)(offset + done));
    if (count > 0) {
      done += (size_t)count;
    } else if (count == 0) {
      tf.SetStatus(status, SP_OUT_OF_RANGE, "the file ended");
      break;
    } else if (errno != EINTR) {
      gcs_fail(file->path, status);
      return -1;
    }
  }
  return (int64_t)done;
}

static FILE *stream_of(const open_file *file, TF_Status *status) {
  if (!file->stream) tf.SetStatusFromIOError(status, EBADF, file->path);
  return file->stream;
}

static void append(const gcs_handle *handle, const char *data, size_t size, TF_Status *status) {
  const open_file *file = handle->state;
  FILE *stream = stream_of(file, status);
  if (stream && size && fwrite(data, 1, size, stream) != size) gcs_fail(file->path, status);
}

static int64_t tell(const gcs_handle *handle, TF_Status *status) {
  const open_file *file = handle->state;
  FILE *stream = stream_of(file, status);
  if (!stream) return -1;
  off_t position = ftello(stream);
  if (position < 0) gcs_fail(file->path, status);
  return position;
}

static void flush(const gcs_handle *handle, TF_Status *status) {
  const open_file *file = handle->state;
  FILE *stream = stream_of(file, status);
  if (stream && fflush(stream) != 0) gcs_fail(file->path, status);
}

static void close_file(const gcs_handle *handle, TF_Status *status) {
  open_file *file = handle->state;
  if (file->stream && fclose(file->stream) != 0) gcs_fail(file->path, status);
  file->stream = NULL;
}

static const void *region_data(const gcs_handle *handle) {
  return ((const open_file *)handle->state)->region;
}

static uint64_t region_length(const gcs_handle *handle) {
  return ((const open_file *)handle->state)->region_size;
}

const gcs_reader_ops gcs_reader = {.cleanup = release, .read = read_at};

const gcs_writer_ops gcs_writer = {
    .cleanup = release, .append = append, .tell = tell, .flush = flush, .close = close_file};

const gcs_region_ops gcs_region = {
    .cleanup = release, .data = region_data, .length = region_length};
