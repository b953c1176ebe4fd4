// Chooses among a SavedModel's meta graphs.
#include <string.h>

#include "base/text.h"
#include "import/meta_graph.h"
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

static size_t tag_count(const Sp__MetaGraphDef *graph) {
  return graph->meta_info_def ? graph->meta_info_def->n_tags : 0;
}

static bool has_tag(const Sp__MetaGraphDef *graph, sp_bytes tag) {
  for (size_t i = 0; i < tag_count(graph); i++)
    if (sp_bytes_equal(tag, sp_bytes_of(graph->meta_info_def->tags[i]))) return true;
  return false;
}

static bool has_exactly(const Sp__MetaGraphDef *graph, const char *tags) {
  for (size_t i = 0; i < tag_count(graph); i++)
    if (!is_listed(tags, graph->meta_info_def->tags[i])) return false;
  for (sp_bytes tag; take_tag(&tags, &tag);)
    if (!has_tag(graph, tag)) return false;
  return true;
}

static const Sp__MetaGraphDef *find(Sp__MetaGraphDef *const *graphs, size_t count,
                                    const char *tags) {
  for (size_t i = 0; i < count; i++)
    if (has_exactly(graphs[i], tags)) return graphs[i];
  return NULL;
}

static sp_status *no_match_error(Sp__MetaGraphDef *const *graphs, size_t count, const char *tags) {
  sp_text text = {0};
  if (tags) sp_text_format(&text, "no meta graph has the tags '%s'", tags);
  else sp_text_format(&text, "there are %zu meta graphs, and none is the default", count);
  sp_text_format(&text, "; the tags to choose from are ");
  for (size_t i = 0; i < count && i < MAX_LISTED_GRAPHS; i++) {
    sp_text_format(&text, i ? ", '" : "'");
    for (size_t k = 0; k < tag_count(graphs[i]); k++)
      sp_text_format(&text, "%s%s", k ? "," : "", graphs[i]->meta_info_def->tags[k]);
    sp_text_format(&text, "'");
  }
  if (count > MAX_LISTED_GRAPHS) sp_text_format(&text, " and %zu more", count - MAX_LISTED_GRAPHS);
  return sp_text_to_error(&text, tags ? SP_NOT_FOUND : SP_INVALID_ARGUMENT);
}

sp_status *sp_choose_meta_graph(Sp__MetaGraphDef *const *graphs, size_t count, const char *tags,
                                const Sp__MetaGraphDef **out) {
  if (!count) return sp_error(SP_DATA_LOSS, "the SavedModel has no meta graph");
  const Sp__MetaGraphDef *chosen = find(graphs, count, tags ? tags : "serve,tpu");
  if (!chosen && !tags) chosen = count == 1 ? graphs[0] : find(graphs, count, "serve");
  if (!chosen) return no_match_error(graphs, count, tags);
  *out = chosen;
  return NULL;
}
