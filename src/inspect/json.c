// The whole description, for scripts. docs/inspect.md is its schema.
#include "base/json/writer.h"
#include "graph/tags.h"
#include "inspect/description.h"

// It changes only when a field is removed, or changes its meaning.
enum { SCHEMA_VERSION = 1 };

static void put_known(sp_json *json, const char *key, int64_t number, bool is_known) {
  if (is_known) sp_json_int(json, key, number);
  else sp_json_null(json, key);
}

static void put_words(sp_json *json, const char *key, const char *const *words, size_t count) {
  sp_json_begin_array(json, key);
  sp_json_one_line(json);
  for (size_t i = 0; i < count; i++) sp_json_string(json, NULL, words[i]);
  sp_json_end_array(json);
}

static void put_matrix(sp_json *json, const char *key, const int64_t *numbers, int rows,
                       int columns) {
  if (!numbers) {
    sp_json_null(json, key);
    return;
  }
  sp_json_begin_array(json, key);
  sp_json_one_line(json);
  for (int i = 0; i < rows; i++)
    sp_json_ints(json, NULL, numbers + (ptrdiff_t)i * columns, columns);
  sp_json_end_array(json);
}

static void begin_line(sp_json *json) {
  sp_json_begin_object(json, NULL);
  sp_json_one_line(json);
}

static void put_value_fields(sp_json *json, const sp_value_info *value) {
  sp_json_string(json, "name", value->name);
  sp_json_string(json, "tensor", value->tensor);
  sp_json_string(json, "dtype", value->dtype);
  sp_json_ints(json, "shape", value->dims, value->rank);
  put_known(json, "bytes", value->bytes, value->bytes >= 0);
}

static void put_values(sp_json *json, const char *key, const sp_value_list *values) {
  sp_json_begin_array(json, key);
  for (int i = 0; i < values->count; i++) {
    begin_line(json);
    put_value_fields(json, &values->items[i]);
    sp_json_end_object(json);
  }
  sp_json_end_array(json);
}

typedef enum { WITH_NOTE, WITH_VALUES, WITH_GROUPS } tally_kind;

static void put_tallies(sp_json *json, const char *key, const sp_tallies *tallies,
                        tally_kind kind) {
  sp_json_begin_array(json, key);
  for (int i = 0; i < tallies->list.count; i++) {
    const sp_tally *tally = tallies->list.items[i];
    begin_line(json);
    sp_json_string(json, "op", tally->op);
    sp_json_int(json, "count", tally->count);
    sp_json_string(json, "node", tally->node);
    sp_json_string(json, "function", tally->function);
    if (kind == WITH_NOTE) sp_json_string(json, "note", tally->note);
    else if (kind == WITH_VALUES) put_values(json, "values", &tally->values);
    else put_matrix(json, "groups", tally->groups, tally->group_count, tally->group_size);
    sp_json_end_object(json);
  }
  sp_json_end_array(json);
}

// ---- Clusters ----

static void put_sharding(sp_json *json, const sp_sharding_info *sharding) {
  if (!sharding->kind) {
    sp_json_null(json, "sharding");
    return;
  }
  sp_json_begin_object(json, "sharding");
  sp_json_string(json, "kind", sharding->kind);
  sp_json_ints(json, "tiles", sharding->tiles, sharding->tiles ? sharding->rank : -1);
  sp_json_ints(json, "cores", sharding->cores, sharding->core_count ? sharding->core_count : -1);
  sp_json_string(json, "problem", sharding->problem);
  sp_json_end_object(json);
}

static void put_edges(sp_json *json, const char *key, const sp_edge_list *edges) {
  sp_json_begin_array(json, key);
  for (int i = 0; i < edges->count; i++) {
    begin_line(json);
    put_value_fields(json, &edges->items[i]->value);
    sp_json_string(json, "kind", edges->items[i]->kind);
    put_sharding(json, &edges->items[i]->sharding);
    sp_json_end_object(json);
  }
  sp_json_end_array(json);
}

static void put_cluster(sp_json *json, const sp_cluster_info *c) {
  sp_json_begin_object(json, NULL);
  sp_json_string(json, "name", c->name);
  sp_json_string(json, "function", c->function);
  sp_json_string(json, "problem", c->problem);
  sp_json_int(json, "nodes", c->node_count);
  sp_json_int(json, "replicas", c->replicas);
  sp_json_int(json, "cores_per_replica", c->cores_per_replica);
  sp_json_int(json, "hosts", c->hosts);
  sp_json_bool(json, "spmd", c->spmd);
  sp_json_bool(json, "soft_placement", c->soft_placement);
  put_matrix(json, "device_assignment", c->cores, c->replicas, c->cores_per_replica);
  put_matrix(json, "host_assignment", c->host_of_core, c->replicas, c->cores_per_replica);
  put_edges(json, "arguments", &c->arguments);
  put_edges(json, "results", &c->results);
  put_tallies(json, "collectives", &c->collectives, WITH_GROUPS);
  put_tallies(json, "queues", &c->transfers, WITH_VALUES);
  put_tallies(json, "outside_compilation", &c->outside, WITH_NOTE);
  sp_json_end_object(json);
}

// ---- Parts ----

static void put_origin(sp_json *json, const sp_part_info *part) {
  const sp_part *source = part->source;
  sp_tag_set tags = source->meta ? source->meta->meta_info_def : NULL;
  put_words(json, "tags", tags ? (const char *const *)tags->tags : NULL, tags ? tags->n_tags : 0);
  sp_json_ints(json, "lines", (int64_t[]){source->first_line, source->last_line},
               source->first_line ? 2 : -1);
  sp_json_string(json, "entry_function", source->model ? source->model->entry_function : NULL);
  sp_json_bool(json, "default", source->is_default);
  sp_json_string(json, "problem", part->problem);
  sp_json_string(json, "tensorflow_version", part->tensorflow_version);
  put_known(json, "graph_version", part->producer, part->producer);
  sp_json_int(json, "nodes", part->node_count);
  sp_json_int(json, "functions", part->function_count);
  sp_json_begin_object(json, "ops");
  for (int i = 0; i < part->ops.list.count; i++)
    sp_json_int(json, part->ops.list.items[i]->op, part->ops.list.items[i]->count);
  sp_json_end_object(json);
}

static void put_interface(sp_json *json, const sp_part_info *part) {
  sp_json_begin_array(json, "signatures");
  for (int i = 0; i < part->signatures.count; i++) {
    sp_json_begin_object(json, NULL);
    sp_json_string(json, "name", part->signatures.items[i].name);
    put_values(json, "inputs", &part->signatures.items[i].inputs);
    put_values(json, "outputs", &part->signatures.items[i].outputs);
    sp_json_end_object(json);
  }
  sp_json_end_array(json);
  put_values(json, "placeholders", &part->placeholders);
}

static void put_state(sp_json *json, const sp_part_info *part) {
  put_values(json, "variables", &part->variables);
  sp_json_int(json, "variable_bytes", sp_total_bytes(&part->variables));
  if (part->checkpoint.prefix) {
    sp_json_begin_object(json, "checkpoint");
    sp_json_string(json, "prefix", part->checkpoint.prefix);
    sp_json_string(json, "problem", part->checkpoint.problem);
    put_values(json, "tensors", &part->checkpoint.tensors);
    sp_json_int(json, "bytes", sp_total_bytes(&part->checkpoint.tensors));
    sp_json_end_object(json);
  } else {
    sp_json_null(json, "checkpoint");
  }
  sp_json_begin_array(json, "assets");
  for (int i = 0; i < part->assets.count; i++) {
    begin_line(json);
    sp_json_string(json, "path", part->assets.items[i].path);
    sp_json_string(json, "tensor", part->assets.items[i].tensor);
    sp_json_bool(json, "exists", part->assets.items[i].exists);
    sp_json_end_object(json);
  }
  sp_json_end_array(json);
}

static void put_host(sp_json *json, const sp_part_info *part) {
  sp_json_begin_object(json, "host");
  sp_json_begin_array(json, "iterators");
  for (int i = 0; i < part->iterators.count; i++) {
    const sp_iterator_info *iterator = part->iterators.items[i];
    sp_json_begin_object(json, NULL);
    sp_json_string(json, "name", iterator->name);
    sp_json_string(json, "op", iterator->op);
    sp_json_string(json, "function", iterator->function);
    put_known(json, "shards", iterator->shards, iterator->shards);
    put_words(json, "pipeline", iterator->stages.items, (size_t)iterator->stages.count);
    put_values(json, "elements", &iterator->elements);
    sp_json_end_object(json);
  }
  sp_json_end_array(json);
  put_tallies(json, "queues", &part->transfers, WITH_VALUES);
  put_tallies(json, "services", &part->services, WITH_NOTE);
  sp_json_end_object(json);
}

static void put_candidates(sp_json *json, const char *key, const sp_cut_candidates *candidates,
                           const sp_words *uses) {
  sp_json_begin_array(json, key);
  for (int i = 0; i < candidates->count; i++) {
    begin_line(json);
    sp_json_string(json, "key", candidates->items[i].key);
    sp_json_string(json, "tensor", candidates->items[i].tensor);
    sp_json_string(json, "type", candidates->items[i].type);
    if (uses) sp_json_string(json, "first_use", i < uses->count ? uses->items[i] : NULL);
    sp_json_end_object(json);
  }
  sp_json_end_array(json);
}

static void put_command_fields(sp_json *json, const sp_command_info *command) {
  sp_json_string(json, "line", command->line);
  put_words(json, "argv", command->words.items, (size_t)command->words.count);
  sp_json_string(json, "obstacle", command->obstacle);
}

static void put_faults(sp_json *json, const sp_part_info *part) {
  sp_json_begin_array(json, "faults");
  for (int i = 0; i < part->faults.count; i++) {
    const sp_fault_info *fault = &part->faults.items[i];
    begin_line(json);
    sp_json_string(json, "rule", fault->rule);
    sp_json_string(json, "node", fault->node);
    sp_json_string(json, "function", fault->function);
    sp_json_string(json, "message", fault->message);
    sp_json_string(json, "remedy", fault->remedy);
    sp_json_end_object(json);
  }
  sp_json_end_array(json);
}

static void put_advice(sp_json *json, const sp_part_info *part) {
  put_faults(json, part);
  put_tallies(json, "unsupported", &part->unsupported, WITH_NOTE);
  sp_json_begin_object(json, "forward_pass");
  put_candidates(json, "inputs", &part->cut.inputs, &part->input_uses);
  put_candidates(json, "outputs", &part->cut.outputs, NULL);
  sp_json_bool(json, "dropout", part->cut.has_dropout);
  sp_json_bool(json, "batch_statistics", part->cut.has_batch_statistics);
  put_command_fields(json, &part->conversion);
  sp_json_end_object(json);
  sp_json_begin_object(json, "run");
  put_command_fields(json, &part->command);
  put_values(json, "feeds", &part->command.feeds);
  sp_json_bool(json, "makes_up_feeds", part->command.makes_up_feeds);
  sp_json_string(json, "url", part->command.url);
  sp_json_end_object(json);
}

static void put_part(sp_json *json, const sp_part_info *part) {
  sp_json_begin_object(json, NULL);
  put_origin(json, part);
  put_interface(json, part);
  put_state(json, part);
  sp_json_begin_array(json, "clusters");
  for (int i = 0; i < part->clusters.count; i++) put_cluster(json, part->clusters.items[i]);
  sp_json_end_array(json);
  put_host(json, part);
  put_advice(json, part);
  sp_json_end_object(json);
}

void sp_describe_as_json(const sp_description *description, sp_text *out) {
  const sp_contents *contents = &description->contents;
  sp_json json = {out};
  sp_json_begin_object(&json, NULL);
  sp_json_int(&json, "version", SCHEMA_VERSION);
  sp_json_string(&json, "path", contents->path);
  sp_json_string(&json, "format", description->format);
  sp_json_bool(&json, "text", contents->format.is_text || !contents->format.descriptor);
  sp_json_begin_array(&json, "programs");
  for (int i = 0; i < contents->part_count; i++) put_part(&json, &description->parts[i]);
  sp_json_end_array(&json);
  sp_json_end_object(&json);
}
