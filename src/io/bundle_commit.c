// Renaming the index is the one step that changes a checkpoint. So the data that the old index
// names must stay untouched until then, and the new data needs other names.
//
// A data file's name holds the number of shards, which the index states. If the old and new
// checkpoints both have N, the new one first goes live as N + 1 shards, of which the last is never
// used. That frees the usual names, and it moves there in a second step. Hard links give its data
// both names meanwhile; on a file system without them, it stays as N + 1 shards.
#include "io/bundle_commit.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "io/bundle.h"
#include "io/output.h"
#include "proto/bundle.pb-c.h"
#include "proto/decode.h"

typedef struct {
  const char *prefix;
  sp_table index; // The header comes first.
  sp_path_list shards;
  sp_arena *scratch;
} commit;

static sp_status *write_index(commit *c, int shard_count) {
  Sp__VersionDef version = SP__VERSION_DEF__INIT;
  Sp__BundleHeaderProto header = SP__BUNDLE_HEADER_PROTO__INIT;
  version.producer = 1;
  header.version = &version;
  header.num_shards = shard_count;
  SP_TRY(sp_proto_encode(&header, c->scratch, &c->index.items[0].value));
  const char *path = sp_arena_format(c->scratch, "%s.index", c->prefix);
  if (!path) return sp_out_of_memory();
  SP_TRY(sp_sync_folder_of(path));

  sp_text file = {0};
  sp_table_format(&c->index, &file);
  sp_status *status = sp_text_check(&file);
  if (!status) status = sp_write_file(path, (sp_bytes){file.data, file.size});
  sp_text_free(&file);
  return status;
}

// With `is_linked`, the data keeps its present names too, or *is_linked becomes false.
static sp_status *go_live(commit *c, int shard_count, bool *is_linked) {
  for (int i = 0; i < c->shards.count; i++) {
    const char *from = c->shards.items[i];
    const char *to = sp_bundle_shard_path(c->prefix, i, shard_count, c->scratch);
    if (!to) return sp_out_of_memory();
    unlink(to);
    if (is_linked && !link(from, to)) continue;
    if (is_linked) *is_linked = false;
    if (rename(from, to)) return sp_errno_error(errno, "cannot move %s to %s", from, to);
  }
  return write_index(c, shard_count);
}

// Only one count of shards is in use. Failing to remove the others does no harm.
static void remove_stale_shards(const commit *c, int shard_count) {
  const char *folder = sp_folder_name(c->prefix, c->scratch), *base = sp_base_name(c->prefix);
  DIR *listing = folder ? opendir(folder) : NULL;
  if (!listing) return;
  for (const struct dirent *entry; (entry = readdir(listing));) {
    if (strncmp(entry->d_name, base, strlen(base)) != 0) continue;
    const char *ending = entry->d_name + strlen(base);
    if (fnmatch(".data-????[0-9]-of-[0-9][0-9][0-9][0-9][0-9]", ending, 0)) continue;
    if (strtol(strrchr(ending, '-') + 1, NULL, 10) != shard_count)
      unlinkat(dirfd(listing), entry->d_name, 0);
  }
  closedir(listing);
}

// 0 if there is no checkpoint worth keeping.
static sp_status *count_live_shards(const char *prefix, int *out) {
  sp_bundle *bundle = NULL;
  sp_status *status = sp_bundle_open(prefix, &bundle);
  *out = status ? 0 : sp_bundle_shard_count(bundle);
  sp_bundle_close(bundle);
  if (sp_status_code(status) == SP_RESOURCE_EXHAUSTED) return status;
  sp_status_free(status);
  return NULL;
}

sp_status *sp_bundle_commit(const char *prefix, sp_table entries, sp_path_list shards,
                            sp_arena *scratch) {
  commit c = {prefix, .shards = shards, .scratch = scratch};
  if (!SP_PUSH(scratch, &c.index, (sp_table_entry){{"", 0}})) return sp_out_of_memory();
  for (int i = 0; i < entries.count; i++)
    if (!SP_PUSH(scratch, &c.index, entries.items[i])) return sp_out_of_memory();

  int live;
  SP_TRY(sp_lock_name(prefix, "commit", scratch));
  SP_TRY(count_live_shards(prefix, &live));
  bool can_move = true;
  if (live == shards.count) SP_TRY(go_live(&c, shards.count + 1, &can_move));
  if (can_move) SP_TRY(go_live(&c, shards.count, NULL));
  remove_stale_shards(&c, shards.count + !can_move);
  return NULL;
}
