// Restoring tensors from a checkpoint.
#include "hostops/files.h"
#include "hostops/tables.h"
#include "runtime/paths.h"
#include "runtime/pod/checkpoints/checkpoints.h"
#include "runtime/pod/placement/destinations.h"

static sp_status *describe_output(sp_host_call *call, const sp_bundle *bundle, int index,
                                  sp_wanted_tensor *out) {
  sp_bytes key = ((const sp_bytes *)call->inputs[1]->data)[index];
  sp_bytes slice = ((const sp_bytes *)call->inputs[2]->data)[index];
  sp_type stored;
  SP_TRY(sp_bundle_type(bundle, key, &stored));
  sp_dtype wanted = call->node->output_types[index];
  if (stored.dtype != wanted)
    return sp_error(SP_INVALID_ARGUMENT, "the checkpoint's '%.*s' is %s, but the graph expects %s",
                    (int)key.size, key.data, sp_type_text(&stored).text, sp_dtype_name(wanted));
  int host = sp_is_cut_up(call, index) ? SP_ANY_HOST : sp_destination_of_output(call, index);
  *out = (sp_wanted_tensor){key, slice, host, &call->outputs[index]};
  return NULL;
}

static sp_status *restore_outputs(sp_host_call *call, sp_arena *scratch) {
  int count = call->node->output_count;
  sp_bytes prefix;
  SP_TRY(sp_string_argument(call, 0, &prefix));
  sp_wanted_tensor *wanted = SP_NEW(scratch, sp_wanted_tensor, count);
  if (!wanted) return sp_out_of_memory();
  sp_bundle *bundle;
  SP_TRY(sp_checkpoint_to_read(call->context->runtime, prefix, scratch, &bundle));
  sp_status *status = NULL;
  for (int i = 0; i < count && !status; i++) status = describe_output(call, bundle, i, &wanted[i]);
  if (!status) status = sp_restore_tensors(call->context, prefix, bundle, wanted, count);
  sp_bundle_close(bundle);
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
  return sp_with_scratch(call, restore_outputs);
}

const sp_op sp_checkpoint_ops[] = {{"RestoreV2", .flags = SP_OP_SLOW, .run = restore}, {0}};
