// Finds the versions in a base folder, and tells when a version's files have changed.
#pragma once

#include "base/arena.h"

typedef struct sv_version_folder {
  int64_t number;
  const char *path;
} sv_version_folder;

typedef SP_VECTOR(sv_version_folder) sv_version_folders;

// False unless the name is all digits, and fits.
bool sv_version_of_name(const char *name, int64_t *out);
// Puts the numbers in falling order without repeats, and returns how many are left.
size_t sv_sort_numbers(int64_t *numbers, size_t count);

// Appends the subfolders whose names are numbers, the latest first and one for each number.
SP_MUST_USE sp_status *sv_list_versions(const char *base, sp_arena *arena, sv_version_folders *out);

bool sv_is_saved_model(const char *folder);

// A hash of the path, and of the name, size and times of everything under it. What is absent or
// forbidden is left out.
SP_MUST_USE sp_status *sv_fingerprint(const char *folder, uint64_t *out);
