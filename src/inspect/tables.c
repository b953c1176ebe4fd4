#include "inspect/tables.h"

#include <string.h>

#include "inspect/phrases.h"

typedef struct {
  sp_notebook *book;
  const sp_part_info *part;
  int most;
  sp_sections sections;
  sp_section open;
} tabulator;

static void add_row(tabulator *t, const char *a, const char *b, const char *c, const char *d) {
  SP_NOTE_PUSH(t->book, &t->open.rows, (sp_row){{a, b, c ? c : "", d ? d : ""}});
}

// Drives a loop over a list. Saying that one more is left out would save nothing.
static bool lists(tabulator *t, int index, int count, const char *label) {
  if (index < count && (index < t->most || count == t->most + 1)) return true;
  if (index < count)
    add_row(t, label,
            sp_note_format(t->book, "... and %s more", sp_count_phrase(t->book, count - index, "")),
            "", "");
  return false;
}

static void begin(tabulator *t, const char *title, const char *summary, sp_row heading) {
  t->open = (sp_section){title, summary, NULL, heading};
}

static void end(tabulator *t) {
  if (t->open.rows.count || t->open.problem || *t->open.summary)
    SP_NOTE_PUSH(t->book, &t->sections, t->open);
}

static const char *place_of(tabulator *t, const sp_tally *tally) {
  if (!tally->function) return strcmp(tally->node, tally->op) ? tally->node : "";
  return sp_note_format(t->book, "%s in %s", tally->node, tally->function);
}

// ---- The interface ----

static void add_values(tabulator *t, const char *label, const sp_value_list *values) {
  for (int i = 0; lists(t, i, values->count, label); i++) {
    const sp_value_info *value = &values->items[i];
    add_row(t, label, value->name, sp_type_phrase(t->book, value), value->tensor);
  }
}

static void add_signatures(tabulator *t) {
  const sp_part_info *part = t->part;
  for (int i = 0; i < part->signatures.count && i < t->most; i++) {
    const sp_signature_info *signature = &part->signatures.items[i];
    const char *entry = part->source->model->entry_function;
    begin(t, sp_note_format(t->book, "Signature %s", signature->name),
          entry ? sp_note_format(t->book, "function @%s", entry) : "",
          (sp_row){{"", "Key", "Type", "Tensor"}});
    add_values(t, "input", &signature->inputs);
    add_values(t, "output", &signature->outputs);
    end(t);
  }
  begin(t, "Other signatures", "", (sp_row){{"", "Name"}});
  for (int i = 0; lists(t, i, part->signatures.count - t->most, ""); i++)
    add_row(t, "", part->signatures.items[t->most + i].name, "", "");
  end(t);
  begin(t, "Placeholders", "", (sp_row){{"", "Name", "Type"}});
  for (int i = 0; !part->signatures.count && lists(t, i, part->placeholders.count, ""); i++)
    add_row(t, "", part->placeholders.items[i].name,
            sp_type_phrase(t->book, &part->placeholders.items[i]), "");
  end(t);
}

static const char *totals(tabulator *t, const sp_value_list *values, const char *noun) {
  return sp_note_format(t->book, "%s, %s", sp_count_phrase(t->book, values->count, noun),
                        sp_size_phrase(t->book, sp_total_bytes(values)));
}

static void add_sized(tabulator *t, const sp_value_list *values) {
  for (int i = 0; lists(t, i, values->count, ""); i++) {
    const sp_value_info *value = &values->items[i];
    add_row(t, "", value->name, sp_type_phrase(t->book, value),
            sp_size_phrase(t->book, value->bytes));
  }
}

static void add_state(tabulator *t) {
  const sp_part_info *part = t->part;
  const sp_row heading = {{"", "Name", "Type", "Size"}};
  begin(t, "Variables", part->variables.count ? totals(t, &part->variables, "variable") : "",
        heading);
  add_sized(t, &part->variables);
  end(t);
  begin(t, "Checkpoint",
        part->checkpoint.prefix ? totals(t, &part->checkpoint.tensors, "tensor") : "", heading);
  t->open.problem = part->checkpoint.problem;
  if (!part->variables.count) add_sized(t, &part->checkpoint.tensors);
  end(t);
  begin(t, "Assets", "", (sp_row){{"", "File", "Fed to"}});
  for (int i = 0; lists(t, i, part->assets.count, ""); i++) {
    const sp_asset_info *asset = &part->assets.items[i];
    const char *slash = strrchr(asset->path, '/');
    add_row(t, asset->exists ? "" : "missing", slash ? slash + 1 : asset->path, asset->tensor, "");
  }
  end(t);
}

// ---- Clusters and the host ----

static void add_edges(tabulator *t, const char *label, const sp_edge_list *edges) {
  for (int i = 0; lists(t, i, edges->count, label); i++) {
    const sp_edge_info *edge = edges->items[i];
    const char *sharding = sp_sharding_phrase(t->book, &edge->sharding);
    add_row(t, label, edge->value.name, sp_type_phrase(t->book, &edge->value),
            *sharding ? sp_note_format(t->book, "%s, %s", edge->kind, sharding) : edge->kind);
  }
}

static void add_tallies(tabulator *t, const char *label, const sp_tallies *tallies) {
  for (int i = 0; lists(t, i, tallies->list.count, label); i++) {
    const sp_tally *tally = tallies->list.items[i];
    const char *detail = tally->note     ? tally->note
                         : tally->groups ? sp_groups_phrase(t->book, tally)
                                         : sp_types_phrase(t->book, &tally->values, t->most);
    // A list of types is long, so it goes last.
    if (tally->values.count) add_row(t, label, sp_tally_phrase(t->book, tally), "", detail);
    else add_row(t, label, sp_tally_phrase(t->book, tally), detail, place_of(t, tally));
  }
}

static void add_assignment(tabulator *t, const sp_cluster_info *cluster) {
  int each = cluster->cores_per_replica;
  if (each == 1) {
    add_row(t, "placement", "replicas", "on cores",
            sp_numbers_phrase(t->book, cluster->cores, cluster->replicas, 2 * t->most, " "));
    return;
  }
  for (int r = 0; lists(t, r, cluster->replicas, "placement"); r++)
    add_row(
        t, "placement", sp_note_format(t->book, "replica %d", r), "on cores",
        sp_numbers_phrase(t->book, cluster->cores + (ptrdiff_t)r * each, each, 2 * t->most, " "));
}

static void add_clusters(tabulator *t) {
  const sp_part_info *part = t->part;
  for (int i = 0; i < part->clusters.count && i < t->most; i++) {
    const sp_cluster_info *cluster = part->clusters.items[i];
    begin(t, sp_note_format(t->book, "Cluster %s", cluster->name),
          sp_cluster_phrase(t->book, cluster), (sp_row){{"", "Name", "What", "Where"}});
    t->open.problem = cluster->problem;
    if (cluster->function) add_row(t, "function", cluster->function, "", "");
    if (cluster->cores) add_assignment(t, cluster);
    add_edges(t, "argument", &cluster->arguments);
    add_edges(t, "result", &cluster->results);
    add_tallies(t, "queue", &cluster->transfers);
    add_tallies(t, "collective", &cluster->collectives);
    add_tallies(t, "on the host", &cluster->outside);
    end(t);
  }
  begin(t, "Other clusters", "", (sp_row){{"", "Name", "Size"}});
  for (int i = 0; lists(t, i, part->clusters.count - t->most, ""); i++) {
    const sp_cluster_info *cluster = part->clusters.items[t->most + i];
    add_row(t, "", cluster->name, sp_cluster_phrase(t->book, cluster), "");
  }
  end(t);
}

static void add_iterator(tabulator *t, const sp_iterator_info *iterator) {
  const char *shards = iterator->shards ? sp_count_phrase(t->book, iterator->shards, "shard") : "";
  add_row(t, "iterator", iterator->name, shards,
          sp_types_phrase(t->book, &iterator->elements, t->most));
  sp_text stages = {0};
  for (int i = 0; i < iterator->stages.count; i++)
    sp_text_format(&stages, "%s%s", i ? " > " : "",
                   sp_stage_phrase(t->book, iterator->stages.items[i]));
  if (iterator->stages.count) add_row(t, "pipeline", sp_note_text(t->book, &stages), "", "");
}

static void add_host(tabulator *t) {
  const sp_part_info *part = t->part;
  begin(t, "Host", "", (sp_row){{"", "Name", "What", "Details"}});
  for (int i = 0; lists(t, i, part->iterators.count, "iterator"); i++)
    add_iterator(t, part->iterators.items[i]);
  add_tallies(t, "queue", &part->transfers);
  add_tallies(t, "service", &part->services);
  end(t);
}

// ---- Advice ----

static void add_unsupported(tabulator *t) {
  const sp_tallies *unsupported = &t->part->unsupported;
  begin(t, "Unsupported ops", "", (sp_row){{"", "Op", "First node", "Advice"}});
  for (int i = 0; lists(t, i, unsupported->list.count, ""); i++) {
    const sp_tally *tally = unsupported->list.items[i];
    add_row(t, "", sp_tally_phrase(t->book, tally),
            tally->function ? place_of(t, tally) : tally->node, tally->note);
  }
  end(t);
}

static void add_candidates(tabulator *t, const char *flag, const sp_cut_candidates *candidates,
                           sp_words uses) {
  for (int i = 0; lists(t, i, candidates->count, flag); i++) {
    const sp_cut_candidate *c = &candidates->items[i];
    const char *use = i < uses.count ? uses.items[i] : NULL;
    add_row(t, flag, c->key, c->type,
            use ? sp_note_format(t->book, "%s, read by %s", c->tensor, use) : c->tensor);
  }
}

static void add_cut(tabulator *t) {
  const sp_cut_suggestion *cut = &t->part->cut;
  begin(t, "Forward pass",
        cut->outputs.count ? "candidates for convert and run, as KEY=TENSOR" : "",
        (sp_row){{"", "Key", "Type", "Tensor"}});
  t->open.problem = t->part->conversion.obstacle;
  add_candidates(t, "--inputs", &cut->inputs, t->part->input_uses);
  add_candidates(t, "--outputs", &cut->outputs, (sp_words){0});
  if (cut->has_dropout) add_row(t, "note", "it has dropout; add --remove-dropout", "", "");
  if (cut->has_batch_statistics)
    add_row(t, "note", "it has batch statistics; add --moving-averages", "", "");
  end(t);
}

sp_sections sp_tabulate(sp_notebook *book, const sp_part_info *part, int most) {
  tabulator t = {book, part, most};
  add_signatures(&t);
  add_state(&t);
  add_clusters(&t);
  add_host(&t);
  add_unsupported(&t);
  add_cut(&t);
  return t.sections;
}

const char *sp_part_summary(sp_notebook *book, const sp_part_info *part) {
  sp_text text = {0};
  if (*part->source->tags) sp_text_format(&text, "tags %s; ", part->source->tags);
  if (part->tensorflow_version) sp_text_format(&text, "TensorFlow %s; ", part->tensorflow_version);
  if (part->producer) sp_text_format(&text, "graph version %d; ", part->producer);
  sp_text_format(&text, "%s", sp_count_phrase(book, part->node_count, "node"));
  if (part->function_count)
    sp_text_format(&text, ", %s", sp_count_phrase(book, part->function_count, "function"));
  if (!part->clusters.count) sp_text_format(&text, "; no TPU cluster");
  return sp_note_text(book, &text);
}
