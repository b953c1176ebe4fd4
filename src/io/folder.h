// Listing and clearing folders. Nothing here allocates, so it can tidy up when memory has run out.
#pragma once

#include <stdalign.h>

#include "base/status.h"

typedef struct sp_listing {
  const char *path; // Borrowed.
  int descriptor, error;
  size_t next, end;
  alignas(8) char entries[2048];
} sp_listing;

// A failure to open or read the folder ends the listing, and sp_listing_close gives it.
void sp_listing_open(const char *path, sp_listing *out);
// A name that lasts until the next call, in no particular order and never "." or "..". NULL at the
// end.
const char *sp_listing_next(sp_listing *listing);
SP_MUST_USE sp_status *sp_listing_close(sp_listing *listing);

// These remove what they can, and follow no link at `path` or below it.
void sp_remove_tree(const char *path);
// The files in a folder whose names begin with `stem`, and then the folder if it is empty.
void sp_remove_folder_of_files(const char *path, const char *stem);
