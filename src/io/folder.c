#include "io/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

#include "base/words.h"

enum { FOLDER_FLAGS = O_RDONLY | O_DIRECTORY | O_CLOEXEC, DEEPEST = 64 };

// ---- Listing ----

static void start(sp_listing *listing, const char *path, int descriptor) {
  *listing = (sp_listing){path, descriptor, descriptor < 0 ? errno : 0};
}

void sp_listing_open(const char *path, sp_listing *out) {
  start(out, path, open(path, FOLDER_FLAGS));
}

static bool refill(sp_listing *listing) {
  ssize_t size = getdents64(listing->descriptor, listing->entries, sizeof listing->entries);
  if (size < 0) listing->error = errno;
  listing->next = 0;
  listing->end = size < 0 ? 0 : (size_t)size;
  return size > 0;
}

const char *sp_listing_next(sp_listing *listing) {
  while (!listing->error && (listing->next < listing->end || refill(listing))) {
    const char *entry = listing->entries + listing->next;
    const char *name = entry + offsetof(struct dirent64, d_name);
    unsigned short size;
    memcpy(&size, entry + offsetof(struct dirent64, d_reclen), sizeof size);
    listing->next += size;
    if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0) return name;
  }
  return NULL;
}

sp_status *sp_listing_close(sp_listing *listing) {
  if (listing->descriptor >= 0) close(listing->descriptor);
  return listing->error ? sp_errno_error(listing->error, "cannot list %s", listing->path) : NULL;
}

// ---- Removing ----

static void clear(int parent, const char *path, const char *stem, int levels) {
  sp_listing listing;
  start(&listing, path, openat(parent, path, FOLDER_FLAGS | O_NOFOLLOW));
  for (const char *name; (name = sp_listing_next(&listing));)
    if (sp_starts_with(name, stem) && unlinkat(listing.descriptor, name, 0) && levels)
      clear(listing.descriptor, name, "", levels - 1);
  if (listing.descriptor >= 0) close(listing.descriptor);
  unlinkat(parent, path, AT_REMOVEDIR);
}

void sp_remove_tree(const char *path) {
  if (unlink(path)) clear(AT_FDCWD, path, "", DEEPEST);
}

void sp_remove_folder_of_files(const char *path, const char *stem) {
  clear(AT_FDCWD, path, stem, 0);
}
