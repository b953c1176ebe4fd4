// The embedder's own objects, and the nodes that it runs.
#include <stdlib.h>

#include "base/arguments.h"
#include "hostops/tables.h"
#include "runtime/runtime.h"

typedef struct {
  sp_object base;
  void *object;
  void (*release)(void *object);
} foreign_object;

static void destroy(sp_object *object) {
  foreign_object *foreign = (foreign_object *)object;
  if (foreign->release) foreign->release(foreign->object);
  free(foreign);
}

static const sp_object_class foreign_class = {"foreign object", destroy};

sp_status *sp_tensor_wrap(sp_dtype dtype, void *object, void (*release)(void *object),
                          sp_tensor **out) {
  SP_REQUIRE_POINTERS(out);
  if (dtype != SP_RESOURCE && dtype != SP_VARIANT)
    return sp_error(SP_INVALID_ARGUMENT, "a foreign object is a resource or a variant, not %s",
                    sp_dtype_name(dtype));
  if (!object) return sp_error(SP_INVALID_ARGUMENT, "a foreign object cannot be NULL");
  foreign_object *foreign = calloc(1, sizeof *foreign);
  if (!foreign) return sp_out_of_memory();
  sp_object_init(&foreign->base, &foreign_class);
  foreign->object = object;
  SP_TRY(sp_tensor_of_object(dtype, &foreign->base, out));
  foreign->release = release; // Only now, since a failure leaves the object with its owner.
  return NULL;
}

void *sp_tensor_unwrap(const sp_tensor *tensor) {
  if (!sp_dtype_in(tensor->type.dtype, SP_OBJECTS) || sp_type_elements(&tensor->type) != 1 ||
      sp_tensor_is_absent(tensor))
    return NULL;
  const sp_object *object = *(sp_object *const *)tensor->data;
  return object && object->class == &foreign_class ? ((const foreign_object *)object)->object
                                                   : NULL;
}

static sp_status *call_embedder(sp_host_call *call) {
  const sp_runtime *runtime = call->context->runtime;
  if (!runtime->on_foreign_call)
    return sp_error(SP_FAILED_PRECONDITION,
                    "only the program that embeds softpod can run it, through the session option "
                    "on_foreign_call");
  const sp_attr *request = sp_attr_list(call->node, "request");
  sp_foreign_call foreign = {.request_count = (size_t)request->count,
                             .input_count = (size_t)call->node->inputs.count,
                             .output_count = (size_t)call->node->output_count,
                             .request = request->strings,
                             .inputs = call->inputs,
                             .output_dtypes = call->node->output_types,
                             .outputs = call->outputs};
  sp_before_blocking(call->context);
  return runtime->on_foreign_call(runtime->on_foreign_call_context, &foreign);
}

const sp_op sp_foreign_ops[] = {
    {"SoftpodForeignCall", .flags = SP_OP_SLOW, .run = call_embedder},
    {"SoftpodForeignQuery", .flags = SP_OP_SLOW | SP_OP_READS_ONLY, .run = call_embedder},
    {0},
};
