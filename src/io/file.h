// Reading files. Every error names the path.
#pragma once

#include "base/arena.h"

// A regular file, open for reading. Several threads may read it at once.
typedef struct sp_file {
  const char *path; // Borrowed from the caller of sp_file_open.
  int descriptor;
  int64_t size; // When it was opened.
} sp_file;

// Refuses a folder, and a pipe or device, which could block or never end (INVALID_ARGUMENT).
SP_MUST_USE sp_status *sp_file_open(const char *path, sp_file *out);
void sp_file_close(sp_file *file);

// Reads `size` bytes; *got is less only at the end of the file.
SP_MUST_USE sp_status *sp_file_read_up_to(const sp_file *file, int64_t offset, void *buffer,
                                          size_t size, size_t *got);
// Reads exactly `size` bytes. DATA_LOSS if the file ends first.
SP_MUST_USE sp_status *sp_file_read_at(const sp_file *file, int64_t offset, void *buffer,
                                       size_t size);

// The whole of a regular file, in the arena, followed by a terminator. RESOURCE_EXHAUSTED if it is
// larger than `limit` bytes.
SP_MUST_USE sp_status *sp_read_file(const char *path, int64_t limit, sp_arena *arena,
                                    sp_bytes *out);

// Both follow symbolic links.
bool sp_is_file(const char *path);
bool sp_is_folder(const char *path);
// For what is optional. These are also true if the path cannot be looked up, so that its reader
// reports the failure, where it would otherwise go on without it.
bool sp_may_be_file(const char *path);
bool sp_may_be_folder(const char *path);

// Whether an errno value says that nothing has that path.
bool sp_means_absent(int error);
// Whether memory or the disk let a reader down, which says nothing about the file.
bool sp_is_passing_failure(const sp_status *status);

// Given the start of a file, refuses the note that Git LFS leaves in place of the real one.
SP_MUST_USE sp_status *sp_refuse_lfs_pointer(const char *path, sp_bytes start);
