// Types, shapes and shardings, as far as a graph states them.
#include <string.h>

#include "base/numbers.h"
#include "graph/tensor_proto.h"
#include "graph/tiling.h"
#include "inspect/describer.h"
#include "proto/tpu.pb-c.h"

enum { LONGEST_TRACE = 32 };

int64_t sp_total_bytes(const sp_value_list *values) {
  int64_t total = 0;
  for (int i = 0; i < values->count; i++)
    total = sp_saturating_add(total, sp_max_i64(values->items[i].bytes, 0));
  return total;
}

// A type that softpod lacks goes by TensorFlow's name: DT_QINT8 is qint8.
static const char *name_foreign_dtype(sp_notebook *book, Sp__DataType dtype) {
  const ProtobufCEnumValue *entry =
      protobuf_c_enum_descriptor_get_value(&sp__data_type__descriptor, (int)dtype);
  if (!entry || !dtype) return NULL;
  const char *upper = entry->name + strlen("DT_");
  char *name = SP_NOTE_NEW(book, char, strlen(upper) + 1);
  for (size_t i = 0; name && upper[i]; i++)
    name[i] = (char)(upper[i] >= 'A' && upper[i] <= 'Z' ? upper[i] - 'A' + 'a' : upper[i]);
  return name;
}

static void measure(sp_value_info *value) {
  sp_dtype dtype = value->dtype ? sp_dtype_named(value->dtype, strlen(value->dtype)) : SP_NO_DTYPE;
  bool is_known = value->rank >= 0 && sp_dtype_in(dtype, SP_PLAIN);
  value->bytes = is_known ? (int64_t)sp_dtype_size(dtype) : -1;
  for (int axis = 0; axis < value->rank && value->bytes >= 0; axis++)
    value->bytes = value->dims[axis] < 0 ? -1 : sp_saturating_mul(value->bytes, value->dims[axis]);
}

sp_value_info sp_make_value(sp_notebook *book, const char *name, Sp__DataType dtype,
                            const Sp__TensorShapeProto *shape) {
  sp_value_info value = {name, .rank = -1};
  sp_dtype known = SP_NO_DTYPE;
  sp_status_free(sp_dtype_from_proto(dtype, &known));
  value.dtype = known ? sp_dtype_name(known) : name_foreign_dtype(book, dtype);
  int64_t *dims = shape && !shape->unknown_rank ? SP_NOTE_NEW(book, int64_t, shape->n_dim) : NULL;
  if (dims) {
    for (size_t i = 0; i < shape->n_dim; i++) dims[i] = sp_max_i64(shape->dim[i]->size, -1);
    value.rank = (int)shape->n_dim;
    value.dims = dims;
  }
  measure(&value);
  return value;
}

sp_value_list sp_listed_values(sp_notebook *book, const sp_vertex *vertex, const char *types,
                               const char *shapes) {
  const Sp__AttrValue__ListValue *t = sp_vertex_list(vertex, types);
  const Sp__AttrValue__ListValue *s = sp_vertex_list(vertex, shapes);
  sp_value_list values = {0};
  for (size_t i = 0; i < t->n_type; i++)
    SP_NOTE_PUSH(book, &values,
                 sp_make_value(book, NULL, t->type[i], i < s->n_shape ? s->shape[i] : NULL));
  return values;
}

// ---- Tracing ----

static const Sp__TensorShapeProto *stated_shape(sp_outlet outlet) {
  const sp_vertex *vertex = outlet.vertex;
  const Sp__AttrValue *single = sp_vertex_attr(vertex, "shape");
  if (single && single->value_case == SP__ATTR_VALUE__VALUE_SHAPE) return single->shape;
  if (sp_outlet_type(outlet) == SP__DATA_TYPE__DT_RESOURCE) return NULL;
  const Sp__AttrValue__ListValue *list = sp_vertex_list(vertex, "output_shapes");
  if (!list->n_shape) list = sp_vertex_list(vertex, "shapes");
  return (size_t)outlet.index < list->n_shape ? list->shape[outlet.index] : sp_outlet_shape(outlet);
}

static sp_value_info stated_value(sp_notebook *book, sp_outlet outlet) {
  const sp_vertex *vertex = outlet.vertex;
  const Sp__OpDef__ArgDef *argument = vertex->declaration;
  if (argument && argument->n_handle_data)
    return sp_make_value(book, vertex->name, argument->handle_data[0]->dtype,
                         argument->handle_data[0]->shape);
  bool has_dtype = sp_vertex_among(vertex, SP_VARIABLE_OPS " Outfeed* Infeed*");
  Sp__DataType dtype = has_dtype ? sp_vertex_type(vertex, "dtype") : SP__DATA_TYPE__DT_INVALID;
  const char *name = sp_vertex_among(vertex, SP_VARIABLE_OPS) ? sp_resource_name(vertex)
                     : outlet.index                           ? sp_outlet_name(outlet)
                                                              : vertex->name;
  return sp_make_value(book, name, dtype ? dtype : sp_outlet_type(outlet), stated_shape(outlet));
}

// How many tiles a TPUPartitioned* op has along an axis.
static int64_t tiles_along(const sp_vertex *vertex, int axis) {
  const Sp__AttrValue__ListValue *dims = sp_vertex_list(vertex, "partition_dims");
  if (strstr(vertex->op, "V2")) return (size_t)axis < dims->n_i ? sp_max_i64(dims->i[axis], 1) : 1;
  if (axis != sp_vertex_int(vertex, "partition_dim")) return 1;
  bool is_input = sp_vertex_is(vertex, "TPUPartitionedInput");
  return sp_max_i64(is_input ? vertex->inputs.count : sp_vertex_int(vertex, "num_splits"), 1);
}

static void join_tiles(sp_notebook *book, const sp_vertex *partition, sp_value_info *value) {
  int64_t *dims = value->rank > 0 ? SP_NOTE_NEW(book, int64_t, value->rank) : NULL;
  if (!dims) return;
  for (int axis = 0; axis < value->rank; axis++)
    dims[axis] = value->dims[axis] < 0
                     ? -1
                     : sp_saturating_mul(value->dims[axis], tiles_along(partition, axis));
  value->dims = dims;
}

// What the function's caller passes for an argument. No vertex if that may change, or is unknown.
static sp_outlet passed_for(const sp_describer *s, const sp_vertex *argument) {
  const sp_body *function = argument->body;
  const sp_vertex *call = function->name ? sp_map_get_name(&s->callers, function->name) : NULL;
  if (!call) return (sp_outlet){0};
  bool is_handle = sp_vertex_type(argument, "T") == SP__DATA_TYPE__DT_RESOURCE;
  if (!sp_vertex_callee(call) && !sp_vertex_among(call, "TPUPartitionedCall If StatelessIf") &&
      !(is_handle && sp_vertex_among(call, "While StatelessWhile BatchFunction")))
    return (sp_outlet){0};
  // A function's arguments are its first nodes, and a branch's predicate comes before them.
  int position = argument->id, input = position + sp_vertex_among(call, "If StatelessIf");
  bool is_passed = position < function->arguments.count &&
                   function->arguments.items[position] == argument && input < call->inputs.count;
  return is_passed ? call->inputs.items[input] : (sp_outlet){0};
}

// The recursion ends with `steps`.
static sp_value_info trace(const sp_describer *s, sp_outlet outlet, int steps) {
  sp_notebook *book = s->book;
  const sp_vertex *vertex = outlet.vertex;
  sp_value_info stated = stated_value(book, outlet);
  sp_outlet source = {0};
  if (sp_vertex_is(vertex, SP_ARGUMENT_OP)) source = passed_for(s, vertex);
  else if (vertex->inputs.count &&
           sp_vertex_among(
               vertex,
               "Identity Enter ReadVariableOp GuaranteeConst XlaSharding TPUReplicatedInput "
               "TPUReplicatedOutput TPUPartitionedInput*"))
    source = vertex->inputs.items[0];
  if (!steps || !source.vertex) return stated;
  sp_value_info value = trace(s, source, steps - 1);
  if (sp_vertex_among(vertex, "TPUPartitionedInput*")) join_tiles(book, vertex, &value);
  bool says_more = stated.dtype && (!value.dtype || !strcmp(value.dtype, "resource"));
  if (says_more) value.dtype = stated.dtype;
  if (value.rank < 0) {
    value.rank = stated.rank;
    value.dims = stated.dims;
  }
  return value;
}

sp_value_info sp_trace_value(const sp_describer *s, sp_outlet outlet) {
  sp_value_info value = trace(s, outlet, LONGEST_TRACE);
  value.tensor = sp_outlet_name(outlet);
  measure(&value);
  return value;
}

// ---- Shardings ----

static sp_sharding_info tiled(sp_notebook *book, const sp_sharding *sharding) {
  const sp_tiling *tiling = &sharding->tiling;
  int rank = (int)sp_clamp_i64(tiling->least_rank, 0, SP_MAX_RANK),
      count = (int)tiling->piece_count;
  int64_t *tiles = SP_NOTE_NEW(book, int64_t, rank), *cores = SP_NOTE_NEW(book, int64_t, count);
  if (!tiles || !cores) return (sp_sharding_info){0};
  for (int axis = 0; axis < rank; axis++) tiles[axis] = sp_parts_along(tiling, axis);
  for (int i = 0; i < count; i++) cores[i] = sp_core_of_piece(sharding, i);
  return (sp_sharding_info){"tiled", NULL, rank, tiles, count, cores};
}

static sp_sharding_info parse_sharding(sp_notebook *book, sp_bytes bytes, int cores) {
  sp_sharding sharding;
  Sp__OpSharding *proto = NULL;
  sp_status *status = sp_parse_sharding(bytes, cores, &book->arena, &sharding);
  if (!status) status = sp_proto_decode(&sp__op_sharding__descriptor, bytes, &book->arena, &proto);
  if (status) return (sp_sharding_info){"invalid", sp_note_status(book, status)};
  switch (proto->type) {
  case SP__OP_SHARDING__TYPE__REPLICATED: return (sp_sharding_info){"replicated"};
  case SP__OP_SHARDING__TYPE__MANUAL: return (sp_sharding_info){"manual"};
  case SP__OP_SHARDING__TYPE__OTHER: return tiled(book, &sharding);
  case SP__OP_SHARDING__TYPE__MAXIMAL:
    return (sp_sharding_info){"maximal", .core_count = proto->n_tile_assignment_devices > 0,
                              .cores = proto->tile_assignment_devices};
  default: return (sp_sharding_info){0};
  }
}

static sp_sharding_info implied_sharding(sp_notebook *book, const sp_vertex *vertex, int cores) {
  int64_t rank = strstr(vertex->op, "V2")
                     ? (int64_t)sp_vertex_list(vertex, "partition_dims")->n_i
                     : sp_saturating_add(sp_vertex_int(vertex, "partition_dim"), 1);
  if (rank <= 0) return (sp_sharding_info){"replicated"};
  sp_tiling tiling = {1, sp_min_i64(rank, SP_MAX_RANK), .least_rank = rank};
  for (int axis = 0; axis < tiling.axis_count; axis++) {
    tiling.parts[axis] = tiles_along(vertex, axis);
    tiling.piece_count = sp_saturating_mul(tiling.piece_count, tiling.parts[axis]);
  }
  if (tiling.piece_count != cores)
    return (sp_sharding_info){"invalid", "its tiles are not as many as a replica's cores"};
  return tiled(book, &(sp_sharding){tiling});
}

sp_sharding_info sp_read_sharding(sp_notebook *book, const sp_vertex *vertex, int cores) {
  static const char *const annotations[] = {"_XlaShardingV2", "_XlaSharding", "sharding"};
  for (int i = 0; i < SP_LENGTH(annotations); i++)
    if (sp_vertex_attr(vertex, annotations[i]))
      return parse_sharding(book, sp_vertex_bytes(vertex, annotations[i]), cores);
  bool is_partition = sp_vertex_among(vertex, "TPUPartitionedInput* TPUPartitionedOutput*");
  return is_partition ? implied_sharding(book, vertex, cores) : (sp_sharding_info){0};
}
