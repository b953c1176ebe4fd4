// Restoring tensors from a checkpoint.
#include "hostops/tables.h"
#include "io/bundle.h"
#include "runtime/paths.h"
#include "runtime/runtime.h"

typedef struct {
  sp_host_call *call;
  const sp_bundle *bundle;
} restoration;

static sp_status *restore_one(void *context, int64_t index) {
  const restoration *job = context;
  sp_host_call *call = job->call;
  SP_TRY(sp_cancel_check(call->context->cancel));
  sp_bytes key = ((const sp_bytes *)call->inputs[1]->data)[index];
  sp_bytes slice = ((const sp_bytes *)call->inputs[2]->data)[index];
  sp_type stored;
  SP_TRY(sp_bundle_type(job->bundle, key, &stored));
  sp_dtype wanted = call->node->output_types[index];
  if (stored.dtype != wanted)
    return sp_error(SP_INVALID_ARGUMENT, "the checkpoint's '%.*s' is %s, but the graph expects %s",
                    (int)key.size, key.data, sp_type_text(&stored).text, sp_dtype_name(wanted));
  return sp_bundle_read(job->bundle, key, slice, &call->outputs[index]);
}

static sp_status *open_bundle(const sp_host_call *call, sp_bundle **out) {
  sp_bytes prefix;
  SP_TRY(sp_string_argument(call, 0, &prefix));
  sp_arena arena = {0};
  const char *path;
  sp_status *status = sp_path_to_read(call->context->runtime, prefix, &arena, &path);
  if (!status) status = sp_bundle_open(path, out);
  if (!status && call->context->runtime->maps_checkpoints) sp_bundle_allow_mapping(*out);
  sp_arena_free(&arena);
  return status;
}

static sp_status *restore(sp_host_call *call) {
  int count = call->node->output_count;
  const sp_type *names = &call->inputs[1]->type, *slices = &call->inputs[2]->type;
  if (names->rank != 1 || names->dims[0] != count || !sp_same_dims(names, slices))
    return sp_error(SP_INVALID_ARGUMENT,
                    "tensor_names and shape_and_slices must each list %d strings, one for each of "
                    "dtypes, but are %s and %s",
                    count, sp_type_text(names).text, sp_type_text(slices).text);
  sp_bundle *bundle;
  SP_TRY(open_bundle(call, &bundle));
  sp_status *status = sp_parallel_try(sp_runtime_pool(call->context->runtime), count, restore_one,
                                      &(restoration){call, bundle});
  sp_bundle_close(bundle);
  return status;
}

const sp_op sp_checkpoint_ops[] = {{"RestoreV2", .flags = SP_OP_SLOW, .run = restore}, {0}};
