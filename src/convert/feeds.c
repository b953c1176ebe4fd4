// Each core's infeed and outfeed become unbounded FIFO queues, which the two ends find by name.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "convert/clusters/region.h"
#include "convert/passes.h"

typedef struct feeds {
  int64_t tasks, cores_per_task; // As far as the host's ops show.
  sp_vertex *infeed_reader;      // One, for messages.
  bool has_infeed_writer;
} feeds;

static bool writes_infeed(const sp_vertex *vertex) {
  return sp_vertex_among(vertex,
                         "InfeedEnqueue InfeedEnqueueTuple InfeedEnqueuePrelinearizedBuffer");
}

static bool is_host_end(const sp_vertex *vertex) {
  return writes_infeed(vertex) ||
         sp_vertex_among(
             vertex, "OutfeedDequeue OutfeedDequeueTuple OutfeedDequeueV2 OutfeedDequeueTupleV2");
}

// The number after `field` in the node's device, or else `otherwise`.
static int64_t device_field(const sp_vertex *vertex, const char *field, int64_t otherwise) {
  const char *at = vertex->device ? strstr(vertex->device, field) : NULL;
  return at ? sp_clamp_i64(strtoll(at + strlen(field), NULL, 10), 0, INT32_MAX) : otherwise;
}

static int64_t ordinal_of(const sp_spot *spot) {
  int64_t ordinal = sp_vertex_int(spot->vertex, "device_ordinal");
  if (sp_vertex_among(spot->vertex, "OutfeedDequeueV2 OutfeedDequeueTupleV2")) {
    const sp_tensor *value = sp_spot_integers(spot, 0, "device_ordinal");
    ordinal = value && sp_type_elements(&value->type) == 1 ? sp_tensor_int(value, 0) : -1;
  }
  if (ordinal < 0) ordinal = device_field(spot->vertex, "TPU:", -1);
  sp_spot_require(spot, ordinal >= 0 && ordinal < INT32_MAX, SP_INVALID_ARGUMENT,
                  "it names no core; set its device_ordinal");
  return sp_clamp_i64(ordinal, 0, INT32_MAX);
}

static void survey(feeds *f, sp_vertex *vertex) {
  sp_spot spot = sp_spot_of(vertex, false);
  if (sp_vertex_among(vertex, "InfeedDequeue InfeedDequeueTuple") &&
      sp_vertex_attr(vertex, SP_FEED_CORE_ATTR))
    f->infeed_reader = vertex;
  if (!is_host_end(vertex)) return;
  f->has_infeed_writer |= writes_infeed(vertex);
  f->tasks = sp_max_i64(f->tasks, device_field(vertex, "task:", 0) + 1);
  f->cores_per_task = sp_max_i64(f->cores_per_task, ordinal_of(&spot) + 1);
}

static const char *core_name(const feeds *f, const sp_spot *spot) {
  const Sp__AttrValue__ListValue *core = sp_vertex_list(spot->vertex, SP_FEED_CORE_ATTR);
  int64_t task = core->n_i == 2 ? core->i[0] : device_field(spot->vertex, "task:", 0);
  int64_t ordinal = core->n_i == 2 ? core->i[1] : ordinal_of(spot);
  if (task < 0 && f->tasks > 1) {
    task = ordinal / f->cores_per_task;
    ordinal %= f->cores_per_task;
  }
  return sp_editor_format(spot->editor, "%" PRId64 "_%" PRId64, sp_max_i64(task, 0), ordinal);
}

// A TensorFlow queue holds one kind of tuple, so a core has one for each kind that it is sent.
static sp_outlet add_queue(const feeds *f, const sp_spot *spot, const Sp__AttrValue *types) {
  const char *kind = strstr(spot->vertex->op, "Infeed") ? "infeed" : "outfeed";
  uint32_t hash = 0;
  for (size_t i = 0; i < types->list->n_type; i++) hash = hash * 127 + types->list->type[i];
  sp_vertex *queue = sp_spot_add(spot, "FIFOQueueV2");
  sp_vertex_set(queue, "component_types", types);
  sp_vertex_set_string(
      queue, "shared_name",
      sp_editor_format(spot->editor, "%s_%s_%" PRIx32, kind, core_name(f, spot), hash));
  return (sp_outlet){queue};
}

static void convert_enqueue(const feeds *f, const sp_spot *spot) {
  sp_vertex *vertex = spot->vertex;
  sp_outlets values = vertex->inputs;
  if (!sp_spot_has_inputs(spot, 1)) return;
  if (sp_vertex_is(vertex, "InfeedEnqueuePrelinearizedBuffer")) {
    sp_vertex *buffer = sp_outlet_source(values.items[0]).vertex;
    if (!sp_spot_require(spot, sp_vertex_among(buffer, "Prelinearize PrelinearizeTuple"),
                         SP_UNIMPLEMENTED,
                         "its buffer comes from elsewhere; use InfeedEnqueueTuple, or cut the "
                         "forward pass out with --inputs and --outputs"))
      return;
    values = buffer->inputs;
  }
  sp_vertex_set_types_of(vertex, "dtypes", values.items, values.count);
  if (spot->editor->status) return;
  const Sp__AttrValue *types = sp_vertex_attr(vertex, "dtypes");
  sp_outlet queue = add_queue(f, spot, types);
  sp_vertex_reset(vertex, "QueueEnqueueV2");
  sp_vertex_set(vertex, "Tcomponents", types);
  sp_vertex_add_input(vertex, queue);
  for (int i = 0; i < values.count; i++) sp_vertex_add_input(vertex, values.items[i]);
}

static void convert_dequeue(const feeds *f, const sp_spot *spot) {
  sp_vertex *vertex = spot->vertex;
  Sp__DataType single = sp_vertex_type(vertex, "dtype");
  Sp__AttrValue__ListValue *list = single ? sp_vertex_set_list(vertex, "dtypes") : NULL;
  if (list && (list->type = SP_EDIT_NEW(spot->editor, Sp__DataType, 1)))
    list->type[list->n_type++] = single;
  if (!sp_spot_require(spot, sp_vertex_list(vertex, "dtypes")->n_type, SP_INVALID_ARGUMENT,
                       "it has no types"))
    return;
  const Sp__AttrValue *types = sp_vertex_attr(vertex, "dtypes");
  sp_outlet queue = add_queue(f, spot, types);
  sp_vertex_reset(vertex, "QueueDequeueV2");
  sp_vertex_set(vertex, "component_types", types);
  sp_vertex_add_input(vertex, queue);
}

static void convert_body(const feeds *f, sp_body *body) {
  bool in_frames = sp_body_has_frames(body);
  int count = body->vertices.count;
  for (int i = 0; i < count && !body->editor->status; i++) {
    sp_spot spot = sp_spot_of(body->vertices.items[i], in_frames);
    if (!is_host_end(spot.vertex) && !sp_vertex_attr(spot.vertex, SP_FEED_CORE_ATTR)) continue;
    if (strstr(spot.vertex->op, "Enqueue")) convert_enqueue(f, &spot);
    else convert_dequeue(f, &spot);
  }
  for (int i = 0; i < count && !body->editor->status; i++) {
    sp_spot spot = sp_spot_of(body->vertices.items[i], in_frames);
    if (!sp_vertex_among(spot.vertex, "Prelinearize PrelinearizeTuple")) continue;
    sp_vertex_reset(spot.vertex, "OptionalNone"); // A variant that nothing reads any more.
  }
}

sp_status *sp_convert_feeds(sp_conversion *conversion) {
  sp_editor *editor = conversion->editor;
  feeds f = {0};
  sp_body *body;
  for (int i = 0; (body = sp_editor_body(editor, i)); i++)
    for (int j = 0; j < body->vertices.count; j++) survey(&f, body->vertices.items[j]);
  SP_TRY(sp_editor_check(editor));
  if (f.infeed_reader && !f.has_infeed_writer)
    return sp_vertex_error(f.infeed_reader, SP_FAILED_PRECONDITION,
                           "nothing in the model fills this infeed; make its components inputs "
                           "with --inputs and --outputs, which `softpod inspect` suggests");
  if (f.infeed_reader)
    sp_conversion_warn(conversion,
                       "the infeed '%s' became a queue, which the model's enqueue ops must fill; "
                       "for inference, cut the forward pass out with --inputs and --outputs",
                       f.infeed_reader->name);
  for (int i = 0; (body = sp_editor_body(editor, i)); i++) convert_body(&f, body);
  return sp_editor_check(editor);
}
