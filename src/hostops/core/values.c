// Ops that give or pass on a value. They are most of any graph, so the host skips their lowerings.
#include "hostops/core/tables.h"
#include "lower/compound.h"
#include "lower/flow/control.h"
#include "runtime/host.h"

static sp_status *run_identity(sp_host_call *call) {
  for (int i = 0; i < call->node->output_count && i < call->node->inputs.count; i++)
    call->outputs[i] = sp_tensor_retain(call->inputs[i]);
  return NULL;
}

static sp_status *run_const(sp_host_call *call) {
  call->outputs[0] = sp_tensor_retain(sp_attr_tensor(call->node, "value"));
  return NULL;
}

static void lower_placeholder(sp_builder *b, sp_call *call) {
  (void)call;
  sp_fail(
      b, SP_INVALID_ARGUMENT,
      "a placeholder inside a function or cluster cannot be fed; pass the value as an argument");
}

// It stands in for a value that only the other branch of a conditional computes.
static void lower_fake_param(sp_builder *b, sp_call *call) {
  const sp_shape *shape = sp_attr_shape(call->node, "shape");
  sp_type type = SP_SCALAR(sp_attr_type(call->node, "dtype"));
  if (type.dtype == SP_VARIANT && !sp_on_host(call)) {
    call->outputs[0] = sp_nothing();
    return;
  }
  for (; type.rank < shape->rank; type.rank++)
    type.dims[type.rank] = shape->dims[type.rank] < 0 ? 0 : shape->dims[type.rank];
  sp_set_output(call, 0, sp_full(b, &type, 0));
}

// A name that is not listed gives the list's length.
static void lower_device_index(sp_builder *b, sp_call *call) {
  const sp_attr *names = sp_attr_list(call->node, "device_names");
  int index = 0;
  // XLA compiles the default branch, which is the last, whatever the device.
  while (index < names->count &&
         !(sp_on_host(call) && sp_bytes_equal(names->strings[index], sp_bytes_of("CPU"))))
    index++;
  sp_set_output(call, 0, sp_int_scalar(b, SP_I32, index));
}

#define IDENTITY(name)                                                                             \
  {                                                                                                \
    name, sp_lower_identity, .flags = SP_OP_SEES_SHARDS | SP_OP_TRANSPARENT | SP_OP_FORWARDS,      \
                             .run = run_identity                                                   \
  }

const sp_op sp_value_ops[] = {
    {"Const", sp_lower_const, .flags = SP_OP_TRANSPARENT, .run = run_const},
    {"HostConst", sp_lower_const, .flags = SP_OP_TRANSPARENT, .run = run_const},
    {"Placeholder", lower_placeholder},
    {"PlaceholderV2", lower_placeholder},
    {"FakeParam", lower_fake_param},
    IDENTITY("NoOp"),
    IDENTITY("Identity"),
    IDENTITY("IdentityN"),
    IDENTITY("RefIdentity"),
    IDENTITY("Snapshot"),
    IDENTITY("DeepCopy"),
    IDENTITY("StopGradient"),
    IDENTITY("PreventGradient"),
    IDENTITY("GuaranteeConst"),
    IDENTITY("PlaceholderWithDefault"),
    IDENTITY("XlaOptimizationBarrier"),
    IDENTITY("DisableCopyOnRead"),
    IDENTITY("_EagerConst"),
    IDENTITY("_ArrayToList"),
    IDENTITY("_ListToArray"),
    IDENTITY("TPUAnnotateTensorsWithDynamicShape"),
    IDENTITY("XlaSetBound"),
    {"DeviceIndex", lower_device_index},
    {0},
};
