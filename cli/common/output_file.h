// A file that appears whole or not at all: written under a temporary name, synced and renamed.
#pragma once

#include <stdbool.h>
#include <stdio.h>

typedef struct {
  const char *path; // As the user typed it.
  char *destination, *temporary;
  FILE *stream;
} output_file;

// Follows symbolic links, and refuses to replace anything but a regular file.
// On success, call either output_file_commit or output_file_discard.
bool output_file_open(const char *path, output_file *out);
bool output_file_commit(output_file *file);
void output_file_discard(output_file *file);

// Finds out whether the file could be written, and leaves no trace.
bool output_file_check(const char *path);
