#include "runtime/pod/blueprints.h"

#include <stdlib.h>

#include "base/map.h"
#include "runtime/pod/placement/routing.h"
#include "runtime/pod/remote.h"
#include "runtime/pod/remote_nodes.h"

// Datasets nest less deeply than this, so it only bounds the recursion for other variants.
enum { MOST_DEPTH = 1024 };

typedef struct {
  sp_object object;
  sp_host_call maker; // Without a context or tensors.
  int output, input_count;
  sp_tensor *original;
  sp_tensor *inputs[];
} blueprint;

static void destroy(sp_object *object) {
  blueprint *b = (blueprint *)object;
  sp_tensor_release(b->original);
  sp_tensor_release_all(b->inputs, b->input_count);
  free(b);
}

static const sp_object_class blueprint_class = {"dataset", destroy};

static blueprint *blueprint_in(const sp_tensor *tensor) {
  if (!sp_dtype_in(tensor->type.dtype, SP_OBJECTS) || tensor->type.rank) return NULL;
  sp_object *object = *(sp_object **)tensor->data;
  return object && object->class == &blueprint_class ? (blueprint *)object : NULL;
}

bool sp_is_blueprint(const sp_tensor *tensor) { return blueprint_in(tensor); }

sp_tensor *sp_original_of(sp_tensor *tensor) {
  const blueprint *b = blueprint_in(tensor);
  return b ? b->original : tensor;
}

static sp_status *wrap(sp_host_call *call, sp_tensor *const *inputs, int output, int depth) {
  int count = call->node->inputs.count;
  blueprint *b = malloc(sizeof *b + (size_t)count * sizeof(sp_tensor *));
  if (!b) return sp_out_of_memory();
  sp_object_init(&b->object, &blueprint_class);
  b->object.depth = depth;
  b->maker = (sp_host_call){NULL, call->node, call->graph, .memo = call->memo, call->plan};
  b->output = output;
  b->input_count = count;
  b->original = call->outputs[output];
  for (int i = 0; i < count; i++) b->inputs[i] = sp_tensor_retain(inputs[i]);
  call->outputs[output] = NULL;
  return sp_tensor_of_object(b->original->type.dtype, &b->object, &call->outputs[output]);
}

sp_status *sp_keep_blueprints(sp_host_call *call, sp_tensor *const *inputs) {
  int depth = 0;
  for (int i = 0; i < call->node->inputs.count; i++) {
    const blueprint *inner = blueprint_in(inputs[i]);
    if (inner && inner->object.depth >= depth) depth = inner->object.depth + 1;
  }
  for (int i = 0; depth < MOST_DEPTH && i < call->node->output_count; i++)
    if (sp_dtype_in(call->outputs[i]->type.dtype, SP_OBJECTS) && !call->outputs[i]->type.rank)
      SP_TRY(wrap(call, inputs, i, depth));
  return NULL;
}

// ---- Building ----

typedef struct {
  const sp_context *context;
  int host;
  sp_arena *arena;
  sp_map built; // A blueprint's address to its instance, since datasets may share an input.
} builder;

static sp_status *build_all(builder *site, sp_tensor *const *tensors, int count,
                            sp_tensor *const **out);

static sp_status *rebuild(builder *site, const blueprint *b, sp_tensor **out) {
  sp_host_call call = b->maker;
  call.context = site->context;
  call.outputs = SP_NEW(site->arena, sp_tensor *, call.node->output_count);
  if (!call.outputs) return sp_out_of_memory();
  SP_TRY(build_all(site, b->inputs, b->input_count, &call.inputs));
  sp_status *status =
      site->host == SP_DRIVER ? sp_run_node_here(&call) : sp_run_node_on(&call, site->host);
  *out = status ? NULL : sp_tensor_retain(call.outputs[b->output]);
  sp_tensor_release_all(call.outputs, call.node->output_count);
  return status || sp_arena_hold_tensor(site->arena, *out) ? status : sp_out_of_memory();
}

static sp_status *build(builder *site, sp_tensor *tensor, sp_tensor **out) {
  const blueprint *b = blueprint_in(tensor);
  *out = sp_original_of(tensor);
  if (!b || sp_home_of(b->original) == site->host) return NULL;
  *out = sp_map_get(&site->built, tensor->data, sizeof(sp_object *));
  if (*out) return NULL;
  SP_TRY(rebuild(site, b, out));
  return sp_map_put(&site->built, site->arena, tensor->data, sizeof(sp_object *), *out)
             ? NULL
             : sp_out_of_memory();
}

static sp_status *build_all(builder *site, sp_tensor *const *tensors, int count,
                            sp_tensor *const **out) {
  sp_tensor **instances = SP_NEW(site->arena, sp_tensor *, count);
  if (!instances) return sp_out_of_memory();
  for (int i = 0; i < count; i++) SP_TRY(build(site, tensors[i], &instances[i]));
  *out = instances;
  return NULL;
}

sp_status *sp_build_on(const sp_context *context, int host, sp_tensor *const *tensors, int count,
                       sp_arena *arena, sp_tensor *const **out) {
  return build_all(&(builder){context, host, arena}, tensors, count, out);
}
