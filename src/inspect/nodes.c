// Telling kinds of node apart, and counting those that are alike.
#include <inttypes.h>
#include <string.h>

#include "graph/cluster.h"
#include "graph/op_families.h"
#include "graph/tensor_proto.h"
#include "inspect/describer.h"
#include "inspect/phrases.h"

sp_bytes sp_cluster_mark(const sp_vertex *vertex) {
  if (sp_vertex_is(vertex, "_TPUReplicate")) return sp_bytes_of(vertex->name);
  sp_bytes mark = vertex->origin ? sp_cluster_of_def(vertex->origin) : sp_bytes_of("");
  bool is_boundary =
      mark.size &&
      sp_vertex_among(vertex, "TPUReplicatedInput TPUReplicatedOutput TPUPartitionedInput* "
                              "TPUPartitionedOutput* TPUCompilationResult");
  return is_boundary ? sp_bytes_of("") : mark;
}

const char *sp_resource_name(const sp_vertex *vertex) {
  const char *shared = sp_vertex_string(vertex, "shared_name");
  return *shared && strcmp(shared, SP_ANONYMOUS_NAME) != 0 ? shared : vertex->name;
}

sp_tally *sp_count_node(sp_notebook *book, sp_tallies *tallies, const sp_vertex *vertex,
                        const char *detail) {
  const char *key = detail ? sp_note_format(book, "%s %s", vertex->op, detail) : vertex->op;
  sp_tally *tally = sp_map_get_name(&tallies->by_key, key);
  if (!tally) {
    tally = SP_NOTE_NEW(book, sp_tally, 1);
    if (!tally) return NULL;
    *tally = (sp_tally){vertex->op, vertex->name, vertex->body->name};
    sp_note_put(book, &tallies->by_key, key, strlen(key), tally);
    SP_NOTE_PUSH(book, &tallies->list, tally);
  }
  tally->count++;
  return tally;
}

void sp_count_transfer(const sp_describer *s, sp_tallies *tallies, const sp_vertex *vertex) {
  sp_notebook *book = s->book;
  if (!sp_vertex_among(vertex, SP_TRANSFER_OPS)) return;
  sp_value_list values = {0};
  if (sp_vertex_among(vertex, "OutfeedEnqueue*") || !strcmp(vertex->op, "InfeedEnqueue")) {
    for (int i = 0; i < vertex->inputs.count; i++)
      SP_NOTE_PUSH(book, &values, sp_trace_value(s, vertex->inputs.items[i]));
  } else if (sp_vertex_attr(vertex, "dtype")) {
    SP_NOTE_PUSH(book, &values, sp_trace_value(s, (sp_outlet){(sp_vertex *)vertex, 0}));
  } else {
    values = sp_listed_values(book, vertex, "dtypes", "shapes");
  }
  sp_tally *tally = sp_count_node(book, tallies, vertex, sp_types_phrase(book, &values, INT32_MAX));
  if (tally && tally->count == 1) tally->values = values;
}

// The matrix of replicas in a collective's second input, or NULL. The caller releases it.
static sp_tensor *read_groups(sp_notebook *book, const sp_vertex *vertex) {
  if (vertex->inputs.count != 2) return NULL;
  sp_outlet source = sp_outlet_source(vertex->inputs.items[1]);
  const Sp__AttrValue *value = sp_vertex_attr(source.vertex, "value");
  if (!value || value->value_case != SP__ATTR_VALUE__VALUE_TENSOR) return NULL;
  sp_value_info type = sp_make_value(book, "", value->tensor->dtype, value->tensor->tensor_shape);
  if (value->tensor->dtype != SP__DATA_TYPE__DT_INT32 || type.rank != 2 || type.bytes <= 0 ||
      type.bytes > (int64_t)sizeof(int32_t) * 2 * SP_MAX_CORES)
    return NULL;
  sp_tensor *groups = NULL;
  sp_note_status(book, sp_tensor_from_proto(value->tensor, &groups));
  return groups;
}

static uint64_t hash_groups(const sp_tensor *groups) {
  uint64_t hash = (uint64_t)groups->type.dims[0];
  for (int64_t i = 0; i < sp_type_elements(&groups->type); i++)
    hash = (hash ^ (uint64_t)sp_tensor_int(groups, i)) * 0x100000001b3U + (hash >> 29);
  return hash;
}

static void keep_groups(sp_notebook *book, const sp_tensor *groups, sp_tally *tally) {
  int64_t count = sp_type_elements(&groups->type), *members = SP_NOTE_NEW(book, int64_t, count);
  if (!members) return;
  for (int64_t i = 0; i < count; i++) members[i] = sp_tensor_int(groups, i);
  tally->groups = members;
  tally->group_count = (int)groups->type.dims[0];
  tally->group_size = (int)groups->type.dims[1];
}

void sp_count_collective(sp_notebook *book, sp_tallies *tallies, const sp_vertex *vertex) {
  if (!sp_vertex_among(vertex, SP_COLLECTIVE_OPS)) return;
  sp_tensor *groups = read_groups(book, vertex);
  const char *detail = groups ? sp_note_format(book, "%" PRIx64, hash_groups(groups)) : NULL;
  sp_tally *tally = sp_count_node(book, tallies, vertex, detail);
  if (tally && tally->count == 1 && groups) keep_groups(book, groups, tally);
  sp_tensor_release(groups);
}
