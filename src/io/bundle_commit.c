// Renaming the index is the one step that changes a checkpoint. So the data that the old index
// names must stay untouched until then, and the new data needs other names.
//
// A data file's name holds the number of shards, which the index states. If the old and new
// checkpoints both have N, the new one first goes live as N + 1 shards, of which the last is never
// used. That frees the usual names, and it moves there in a second step. Hard links give its data
// both names meanwhile; on a file system without them, it stays as N + 1 shards.
#include "io/bundle_commit.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/words.h"
#include "io/bundle.h"
#include "io/file.h"
#include "io/folder.h"
#include "io/output.h"
#include "proto/bundle.pb-c.h"
#include "proto/decode.h"

typedef struct {
  const char *prefix, *folder;
  sp_table index; // The header comes first.
  sp_path_list shards;
  sp_arena *scratch;
  int live;       // How many shards the index states; 0 if there is no checkpoint worth keeping.
  bool is_unsure; // The index has been renamed, but the disk may still hold the one before.
} commit;

static sp_status *replace_index(commit *c, const char *path, const sp_text *content) {
  SP_TRY(sp_text_check(content));
  sp_output *file;
  SP_TRY(sp_output_open(path, c->scratch, &file));
  SP_TRY(sp_output_write(file, content->data, content->size));
  sp_status *status = sp_output_commit(file);
  c->is_unsure = status && file->descriptor < 0;
  return status;
}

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
  sp_status *status = replace_index(c, path, &file);
  sp_text_free(&file);
  if (!status) c->live = shard_count;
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
static void remove_stale_shards(const commit *c) {
  const char *base = sp_base_name(c->prefix);
  sp_listing listing;
  sp_listing_open(c->folder, &listing);
  for (const char *name; (name = sp_listing_next(&listing));) {
    if (!sp_starts_with(name, base)) continue;
    const char *ending = name + strlen(base);
    if (fnmatch(".data-????[0-9]-of-[0-9][0-9][0-9][0-9][0-9]", ending, 0)) continue;
    if (strtol(strrchr(ending, '-') + 1, NULL, 10) != c->live)
      unlinkat(listing.descriptor, name, 0);
  }
  sp_status_free(sp_listing_close(&listing));
}

// An index that merely cannot be read at present is worth keeping.
static sp_status *count_live_shards(commit *c) {
  sp_bundle *bundle = NULL;
  sp_status *status = sp_bundle_open(c->prefix, &bundle);
  c->live = status ? 0 : sp_bundle_shard_count(bundle);
  sp_bundle_close(bundle);
  if (sp_is_passing_failure(status)) return status;
  sp_status_free(status);
  return NULL;
}

static sp_status *replace_checkpoint(commit *c) {
  bool can_move = true;
  if (c->live == c->shards.count) SP_TRY(go_live(c, c->shards.count + 1, &can_move));
  return can_move ? go_live(c, c->shards.count, NULL) : NULL;
}

sp_status *sp_bundle_commit(const char *prefix, sp_table entries, sp_path_list shards,
                            sp_arena *scratch) {
  commit c = {prefix, sp_folder_name(prefix, scratch), .shards = shards, .scratch = scratch};
  if (!c.folder || !SP_PUSH(scratch, &c.index, (sp_table_entry){{"", 0}}))
    return sp_out_of_memory();
  for (int i = 0; i < entries.count; i++)
    if (!SP_PUSH(scratch, &c.index, entries.items[i])) return sp_out_of_memory();

  SP_TRY(sp_lock_name(prefix, "commit", scratch));
  SP_TRY(count_live_shards(&c));
  sp_status *status = replace_checkpoint(&c);
  if (!c.is_unsure) remove_stale_shards(&c);
  return status;
}
