// Clears what ties a node, a function or a saved object to a TPU or to another host.
#include <string.h>
#include <strings.h>

#include "base/c_locale.h"
#include "base/numbers.h"
#include "convert/object_graph.h"
#include "convert/passes.h"
#include "edit/attrs.h"
#include "proto/decode.h"
#include "tensor/tensor.h"

#define LOCAL_CPU "/device:CPU:0"

// A node that was kept off accelerators still is.
static const char *local_device(const char *device) {
  return strcasestr(device, "cpu:") ? LOCAL_CPU : "";
}

static bool is_for_tpu(const char *attr) {
  static const char *const prefixes[] = {"_tpu",
                                         "_xla",
                                         "_replication_info",
                                         "_pivot_for_cluster",
                                         "_composite_device",
                                         "_is_packed",
                                         "_mirrored_variable",
                                         "_outside_compilation",
                                         "allowed_devices"};
  if (!strcmp(attr, "_XlaMustCompile")) return false; // XLA compiles for CPUs too.
  for (int i = 0; i < SP_LENGTH(prefixes); i++)
    if (!strncasecmp_l(attr, prefixes[i], strlen(prefixes[i]), sp_c_locale())) return true;
  return false;
}

static void localise_iterator(sp_vertex *vertex) {
  static const char device[] = "/job:localhost/replica:0/task:0" LOCAL_CPU;
  size_t count = sp_vertex_list(vertex, "devices")->n_s;
  Sp__AttrValue__ListValue *list = sp_vertex_set_list(vertex, "devices");
  if (!list || !(list->s = SP_EDIT_NEW(vertex->body->editor, ProtobufCBinaryData, count))) return;
  while (list->n_s < count)
    list->s[list->n_s++] = (ProtobufCBinaryData){strlen(device), (uint8_t *)device};
}

static bool lists(const Sp__AttrValue__ListValue *list, const char *word) {
  for (size_t i = 0; i < list->n_s; i++)
    if (sp_bytes_equal(sp_proto_bytes(list->s[i]), sp_bytes_of(word))) return true;
  return false;
}

// XLA would refuse JAX's module for its label alone. True if the node was changed.
static bool allow_any_platform(sp_vertex *call) {
  static const char check[] = "platform";
  const Sp__AttrValue__ListValue *platforms = sp_vertex_list(call, "platforms");
  const Sp__AttrValue__ListValue *old = sp_vertex_list(call, "disabled_checks");
  if (!platforms->n_s || lists(platforms, "CPU") || lists(old, check)) return false;
  Sp__AttrValue__ListValue *list = sp_vertex_set_list(call, "disabled_checks");
  if (!list || !(list->s = SP_EDIT_NEW(call->body->editor, ProtobufCBinaryData, old->n_s + 1)))
    return false;
  for (size_t i = 0; i < old->n_s; i++) list->s[list->n_s++] = old->s[i];
  list->s[list->n_s++] = (ProtobufCBinaryData){strlen(check), (uint8_t *)check};
  return true;
}

static void localise(sp_vertex *vertex) {
  vertex->device = local_device(vertex->device);
  int kept = 0;
  for (int i = 0; i < vertex->attrs.count; i++)
    if (!is_for_tpu(vertex->attrs.items[i]->key))
      vertex->attrs.items[kept++] = vertex->attrs.items[i];
  vertex->attrs.count = kept;
  if (strstr(vertex->op, "MultiDeviceIterator") && sp_vertex_attr(vertex, "devices"))
    localise_iterator(vertex);
}

// A distributed variable becomes its first component, which is the one that checkpoints hold.
static void localise_objects(Sp__SavedObjectGraph *objects) {
  for (size_t i = 0; i < objects->n_nodes; i++) {
    Sp__SavedObject *object = objects->nodes[i];
    if (object->resource) object->resource->device = (char *)local_device(object->resource->device);
    if (!object->variable) continue;
    object->variable->device = (char *)local_device(object->variable->device);
    object->variable->n_experimental_distributed_variable_components = 0;
  }
}

sp_status *sp_convert_placement(sp_conversion *conversion) {
  sp_editor *editor = conversion->editor;
  const sp_vertex *foreign = NULL;
  sp_body *body;
  for (int b = 0; (body = sp_editor_body(editor, b)); b++) {
    localise(&body->header);
    for (int i = 0; i < body->vertices.count; i++) {
      sp_vertex *vertex = body->vertices.items[i];
      localise(vertex);
      if (sp_vertex_is(vertex, "XlaCallModule") && allow_any_platform(vertex)) foreign = vertex;
    }
  }
  if (foreign)
    sp_conversion_warn(
        conversion,
        "'%s' holds StableHLO that was not lowered for a CPU. TensorFlow will try it "
        "anyway; if that fails, export it from JAX for the platform 'cpu'",
        foreign->name);
  Sp__SavedObjectGraph *objects = sp_object_graph(editor);
  if (objects) localise_objects(objects);
  sp_set_object_graph(editor, objects);
  return sp_editor_check(editor);
}
