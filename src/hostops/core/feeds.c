// Infeed, outfeed and named transfers. A core's end of each is a host call, so both ends are
// kernels.
#include <inttypes.h>

#include "base/memory.h"
#include "hostops/core/tables.h"
#include "runtime/pod/placement/routing.h"
#include "runtime/runtime.h"

static const char INFEED[] = "infeed", OUTFEED[] = "outfeed";
static const char TO_HOST[] = "transfer to the host", TO_CORE[] = "transfer from the host";

// Where a node's core comes from.
enum { OWN_CORE, FROM_ATTRIBUTE, FROM_LAST_INPUT };

// -1 stands for the TPU that the node is placed on. An ordinal counts within the node's task.
static sp_status *read_core(const sp_host_call *call, int *out) {
  const sp_node *node = call->node;
  *out = call->context->core;
  if (node->op->variant == OWN_CORE) return NULL;
  int64_t ordinal = -1;
  if (node->op->variant == FROM_ATTRIBUTE) ordinal = sp_attr_int(node, "device_ordinal");
  if (node->op->variant == FROM_LAST_INPUT)
    SP_TRY(sp_int_argument(call, node->inputs.count - 1, &ordinal));
  if (ordinal == -1) ordinal = sp_ordinal_of_device(sp_bytes_of(node->device));
  if (ordinal == -1)
    return sp_error(
        SP_INVALID_ARGUMENT,
        "device_ordinal is -1, but the node is not placed on a TPU; give the core's ordinal");
  const sp_devices *devices = &call->context->runtime->devices;
  int task = devices->task_count > 1 ? sp_task_of_call(call) : SP_UNPLACED;
  *out = sp_core_of_ordinal(devices, task, ordinal);
  if (*out != SP_UNPLACED) return NULL;
  return sp_error(SP_INVALID_ARGUMENT,
                  "device_ordinal is %" PRId64 ", but %s has %d cores; raise --cores", ordinal,
                  task == SP_UNPLACED ? "the system" : "its task", sp_cores_of_task(devices, task));
}

static sp_status *check_shapes(const sp_node *node, sp_tensor *const *tensors, int count) {
  const sp_attr *shapes =
      sp_find_attr(node, "shapes") ? sp_find_attr(node, "shapes") : sp_find_attr(node, "shape");
  if (!shapes) return NULL;
  if (shapes->count != count)
    return sp_error(SP_INVALID_ARGUMENT, "it has %d shapes for %d tensors", shapes->count, count);
  for (int i = 0; i < count; i++)
    if (!sp_shape_accepts(&shapes->shapes[i], &tensors[i]->type))
      return sp_error(SP_INVALID_ARGUMENT, "tensor %d is %s, but the node declares the shape %s", i,
                      sp_type_text(&tensors[i]->type).text, sp_shape_text(&shapes->shapes[i]).text);
  return NULL;
}

static sp_status *enqueue(sp_host_call *call, const char *kind, const char *key,
                          sp_tensor *const *tensors, int count) {
  sp_channel_id id = {kind, key};
  SP_TRY(read_core(call, &id.core));
  return sp_channel_send(call->context, id, tensors, count);
}

static sp_status *dequeue(sp_host_call *call, const char *kind, const char *key) {
  sp_channel_id id = {kind, key};
  SP_TRY(read_core(call, &id.core));
  SP_TRY(sp_channel_receive(call->context, id, call->outputs, call->node->output_count));
  return check_shapes(call->node, call->outputs, call->node->output_count);
}

static sp_status *infeed_enqueue(sp_host_call *call) {
  SP_TRY(check_shapes(call->node, call->inputs, call->node->inputs.count));
  return enqueue(call, INFEED, "", call->inputs, call->node->inputs.count);
}

static sp_status *infeed_dequeue(sp_host_call *call) { return dequeue(call, INFEED, ""); }

static sp_status *outfeed_enqueue(sp_host_call *call) {
  return enqueue(call, OUTFEED, "", call->inputs, call->node->inputs.count);
}

static sp_status *outfeed_dequeue(sp_host_call *call) { return dequeue(call, OUTFEED, ""); }

// ---- A prelinearized buffer is the tuple as it is: layouts change nothing here. ----

typedef struct {
  sp_object object;
  int count;
  sp_tensor *tensors[];
} tuple;

static void destroy_tuple(sp_object *object) {
  sp_tensor_release_all(((tuple *)object)->tensors, ((tuple *)object)->count);
  sp_memory_free(object);
}

static const sp_object_class tuple_class = {"prelinearized buffer", destroy_tuple};

static sp_status *prelinearize(sp_host_call *call) {
  int count = call->node->inputs.count;
  SP_TRY(check_shapes(call->node, call->inputs, count));
  tuple *buffer = sp_memory_alloc(sizeof *buffer + (size_t)count * sizeof(sp_tensor *));
  if (!buffer) return sp_out_of_memory();
  sp_object_init(&buffer->object, &tuple_class);
  buffer->count = count;
  for (int i = 0; i < count; i++) buffer->tensors[i] = sp_tensor_retain(call->inputs[i]);
  return sp_tensor_of_object(SP_VARIANT, &buffer->object, &call->outputs[0]);
}

static sp_status *enqueue_prelinearized(sp_host_call *call) {
  sp_object *buffer;
  SP_TRY(sp_tensor_object(call->inputs[0], &tuple_class, &buffer));
  return enqueue(call, INFEED, "", ((tuple *)buffer)->tensors, ((tuple *)buffer)->count);
}

// ---- Named transfers ----

static const char *key_of(const sp_node *node, const char *preferred) {
  bool is_set = sp_find_attr(node, preferred) && sp_attr_bytes(node, preferred).size;
  return is_set || !sp_find_attr(node, "key") ? sp_attr_string(node, preferred)
                                              : sp_attr_string(node, "key");
}

static sp_status *send_to_host(sp_host_call *call) {
  return enqueue(call, TO_HOST, key_of(call->node, "send_key"), call->inputs,
                 call->node->inputs.count);
}

static sp_status *receive_from_host(sp_host_call *call) {
  return dequeue(call, TO_CORE, key_of(call->node, "recv_key"));
}

// The host's reply is only awaited if it carries something.
static sp_status *host_compute(sp_host_call *call) {
  SP_TRY(send_to_host(call));
  return call->node->output_count ? receive_from_host(call) : NULL;
}

static sp_status *receive_at_host(sp_host_call *call) {
  return dequeue(call, TO_HOST, sp_attr_string(call->node, "key"));
}

static sp_status *send_from_host(sp_host_call *call) {
  int count = sp_input_range(call->node, "inputs").count;
  return count ? enqueue(call, TO_CORE, sp_attr_string(call->node, "key"), call->inputs, count)
               : NULL;
}

#define ON_CORE(name, kernel)                                                                      \
  { name, NULL, OWN_CORE, SP_OP_CALLS_HOST | SP_OP_CLUSTER_ONLY | SP_OP_FORWARDS, kernel }

const sp_op sp_feed_ops[] = {
    {"InfeedEnqueue", NULL, FROM_ATTRIBUTE, SP_OP_FORWARDS, infeed_enqueue},
    {"InfeedEnqueueTuple", NULL, FROM_ATTRIBUTE, SP_OP_FORWARDS, infeed_enqueue},
    {"InfeedEnqueuePrelinearizedBuffer", NULL, FROM_ATTRIBUTE, 0, enqueue_prelinearized},
    {"Prelinearize", .run = prelinearize},
    {"PrelinearizeTuple", .run = prelinearize},
    {"OutfeedDequeue", NULL, FROM_ATTRIBUTE, SP_OP_SLOW, outfeed_dequeue},
    {"OutfeedDequeueTuple", NULL, FROM_ATTRIBUTE, SP_OP_SLOW, outfeed_dequeue},
    {"OutfeedDequeueV2", NULL, FROM_LAST_INPUT, SP_OP_SLOW, outfeed_dequeue},
    {"OutfeedDequeueTupleV2", NULL, FROM_LAST_INPUT, SP_OP_SLOW, outfeed_dequeue},
    {"_XlaRecvAtHost", NULL, FROM_ATTRIBUTE, SP_OP_SLOW, receive_at_host},
    {"_XlaRecvAtHostV2", NULL, FROM_LAST_INPUT, SP_OP_SLOW, receive_at_host},
    {"_XlaSendFromHost", NULL, FROM_ATTRIBUTE, 0, send_from_host},
    {"_XlaSendFromHostV2", NULL, FROM_LAST_INPUT, 0, send_from_host},
    ON_CORE("InfeedDequeue", infeed_dequeue),
    ON_CORE("InfeedDequeueTuple", infeed_dequeue),
    ON_CORE("OutfeedEnqueue", outfeed_enqueue),
    ON_CORE("OutfeedEnqueueTuple", outfeed_enqueue),
    ON_CORE("XlaSendToHost", send_to_host),
    ON_CORE("XlaRecvFromHost", receive_from_host),
    ON_CORE("XlaHostCompute", host_compute),
    ON_CORE("_XlaHostComputeMlir", host_compute),
    {0},
};
