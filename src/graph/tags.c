#include "graph/tags.h"

#include <string.h>

#include "base/text.h"
#include "tensor/tensor.h"

enum { MAX_LISTED_GRAPHS = 32 };

// The next tag of a comma-separated list, without the spaces around it. False at the end.
static bool take_tag(const char **rest, sp_bytes *out) {
  *rest += strspn(*rest, ", ");
  *out = (sp_bytes){*rest, strcspn(*rest, ",")};
  *rest += out->size;
  while (out->size && out->data[out->size - 1] == ' ') out->size--;
  return out->size;
}

static bool is_listed(const char *tags, const char *wanted) {
  for (sp_bytes tag; take_tag(&tags, &tag);)
    if (sp_bytes_equal(tag, sp_bytes_of(wanted))) return true;
  return false;
}

static size_t tag_count(sp_tag_set set) { return set ? set->n_tags : 0; }

static bool has_tag(sp_tag_set set, sp_bytes tag) {
  for (size_t i = 0; i < tag_count(set); i++)
    if (sp_bytes_equal(tag, sp_bytes_of(set->tags[i]))) return true;
  return false;
}

static bool has_exactly(sp_tag_set set, const char *tags) {
  for (size_t i = 0; i < tag_count(set); i++)
    if (!is_listed(tags, set->tags[i])) return false;
  for (sp_bytes tag; take_tag(&tags, &tag);)
    if (!has_tag(set, tag)) return false;
  return true;
}

// `count` if there is none.
static size_t find(const sp_tag_set *sets, size_t count, const char *tags) {
  size_t i = 0;
  while (i < count && !has_exactly(sets[i], tags)) i++;
  return i;
}

static sp_status *no_match_error(const sp_tag_set *sets, size_t count, const char *tags) {
  sp_text text = {0};
  if (tags) sp_text_format(&text, "no meta graph has the tags '%s'", tags);
  else sp_text_format(&text, "there are %zu meta graphs, and none is the default", count);
  sp_text_format(&text, "; the tags to choose from are ");
  for (size_t i = 0; i < count && i < MAX_LISTED_GRAPHS; i++) {
    sp_text_format(&text, i ? ", '" : "'");
    for (size_t k = 0; k < tag_count(sets[i]); k++)
      sp_text_format(&text, "%s%s", k ? "," : "", sets[i]->tags[k]);
    sp_text_format(&text, "'");
  }
  if (count > MAX_LISTED_GRAPHS) sp_text_format(&text, " and %zu more", count - MAX_LISTED_GRAPHS);
  return sp_text_to_error(&text, tags ? SP_NOT_FOUND : SP_INVALID_ARGUMENT);
}

sp_status *sp_choose_by_tags(const sp_tag_set *sets, size_t count, const char *tags,
                             size_t *index) {
  if (!count) return sp_error(SP_DATA_LOSS, "the SavedModel has no meta graph");
  size_t chosen = find(sets, count, tags ? tags : "serve,tpu");
  if (chosen == count && !tags) chosen = count == 1 ? 0 : find(sets, count, "serve");
  if (chosen == count) return no_match_error(sets, count, tags);
  *index = chosen;
  return NULL;
}
