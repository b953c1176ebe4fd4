// What a path names on this machine. No URL is ever contacted: a map points it at a local folder.
#pragma once

#include "base/arena.h"

typedef SP_VECTOR(const char *) sp_path_list;

// A zeroed struct maps nothing. Neither a URL nor a folder in it ends with a slash, but "gs://"
// does.
typedef SP_VECTOR(sp_path_mapping) sp_path_map;

// Checks the mappings and copies them into the arena.
SP_MUST_USE sp_status *sp_path_map_create(const sp_path_mapping *mappings, size_t count,
                                          sp_arena *arena, sp_path_map *out);

// A terminated path: `name` without any "file://", or with the longest mapped URL that begins it
// replaced by its folder. UNIMPLEMENTED for any other URL.
SP_MUST_USE sp_status *sp_local_path(const sp_path_map *map, sp_bytes name, sp_arena *arena,
                                     const char **out);

// What matches a shell pattern, hidden files too, in byte order. A URL's matches are URLs.
SP_MUST_USE sp_status *sp_match_paths(const sp_path_map *map, sp_bytes pattern, sp_arena *arena,
                                      sp_path_list *out);
void sp_sort_paths(sp_path_list *paths);

// The absolute path without ".", ".." or symbolic links. Its last parts need not exist.
SP_MUST_USE sp_status *sp_real_path(const char *path, sp_arena *arena, const char **out);
// Adds the real path of each folder or mapped URL. `kind` describes them in a message.
SP_MUST_USE sp_status *sp_add_real_folders(const sp_path_map *map, const char *kind,
                                           const char *const *names, size_t count, sp_arena *arena,
                                           sp_path_list *folders);
// The real path of something to read. PERMISSION_DENIED unless it is one of `folders`, which are
// real paths, or lies under one. If there are no folders, it is `path` itself.
SP_MUST_USE sp_status *sp_confine_path(sp_path_list folders, const char *path, sp_arena *arena,
                                       const char **out);

// Whether a name from a file is relative, and has no ".." part.
bool sp_stays_in_folder(const char *name);

// What follows the last slash.
const char *sp_base_name(const char *path);
// What precedes it, or "." or "/". NULL when memory runs out.
const char *sp_folder_name(const char *path, sp_arena *arena);
