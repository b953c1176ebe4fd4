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

// Given the start of a file, refuses the note that Git LFS leaves in place of the real one.
SP_MUST_USE sp_status *sp_refuse_lfs_pointer(const char *path, sp_bytes start);
