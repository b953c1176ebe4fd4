// Shapes for made-up inputs, where the graph leaves sizes or ranks open.
#include <string.h>

#include "base/numbers.h"
#include "check/check.h"
#include "inspect/outing.h"

enum { HIGHEST_RANK = 4, LARGER_BATCH = 8 };

// The program may deal a batch out among its cores.
static int64_t even_batch(const sp_part_info *part) {
  int64_t batch = 1;
  for (int i = 0; i < part->clusters.count; i++) {
    const sp_cluster_info *cluster = part->clusters.items[i];
    batch = sp_max_i64(batch, (int64_t)cluster->replicas * cluster->cores_per_replica);
  }
  return batch;
}

static sp_tensor_spec guessed_spec(sp_notebook *book, const sp_outing *o,
                                   const sp_value_info *feed) {
  int rank = feed->rank < 0 ? o->open_rank : feed->rank;
  int64_t *dims = SP_NOTE_NEW(book, int64_t, rank);
  for (int axis = 0; dims && axis < rank; axis++)
    dims[axis] = feed->rank < 0 ? 1 : feed->dims[axis] < 0 ? o->batch : feed->dims[axis];
  return (sp_tensor_spec){.rank = rank, .dims = dims};
}

// The checker follows shapes without weights. A TPU's own limits are no concern here.
static bool shapes_fit(sp_describer *s, const sp_outing *o) {
  const char **names = SP_NOTE_NEW(s->book, const char *, o->feeds.count);
  sp_tensor_spec *specs = SP_NOTE_NEW(s->book, sp_tensor_spec, o->feeds.count);
  for (int i = 0; !s->book->failed && i < o->feeds.count; i++) {
    names[i] = o->feeds.items[i].tensor;
    specs[i] = guessed_spec(s->book, o, &o->feeds.items[i]);
  }
  if (s->book->failed) return false;
  sp_check_options options = {sizeof options,
                              .fetches = o->fetches.items,
                              .fetch_count = (size_t)o->fetches.count,
                              .targets = o->targets.items,
                              .target_count = (size_t)o->targets.count,
                              .inputs = names,
                              .input_specs = specs,
                              .input_count = (size_t)o->feeds.count};
  sp_findings findings = {0};
  // A check that cannot be made says nothing against the guess.
  sp_note_status(s->book, sp_check_model(s->model, &options, s->ops, &findings));
  bool fit = true;
  for (int i = 0; i < findings.list.count; i++)
    fit &= strcmp(findings.list.items[i]->rule->name, "invalid-node") != 0;
  sp_arena_free(&findings.arena);
  return fit;
}

bool sp_guess_shapes(sp_describer *s, sp_outing *o) {
  bool has_open_rank = false, has_open_size = false;
  for (int i = 0; i < o->feeds.count; i++) {
    const sp_value_info *feed = &o->feeds.items[i];
    has_open_rank |= feed->rank < 0;
    for (int axis = 0; axis < feed->rank; axis++) has_open_size |= feed->dims[axis] < 0;
  }
  o->batch = has_open_size ? even_batch(s->part) : 1;
  if (!has_open_rank && !has_open_size) return true;
  for (int round = 0; round <= has_open_size; round++, o->batch *= LARGER_BATCH)
    for (o->open_rank = 0; o->open_rank <= HIGHEST_RANK * has_open_rank; o->open_rank++)
      if (shapes_fit(s, o)) return true;
  return false;
}
