#include "runtime/pod/placement/roles.h"

#include <fnmatch.h>

#include "base/numbers.h"
#include "lower/flow/control.h"

// The first row whose shell pattern fits an op's name decides.
static const struct {
  const char *pattern;
  sp_role role;
} named_roles[] = {
    {"AssignVariableOp", SP_ROLE_ASSIGNS},
    {"Assign", SP_ROLE_ASSIGNS},
    {"VarIsInitializedOp", SP_ROLE_COORDINATES},
    {"IsVariableInitialized", SP_ROLE_COORDINATES},
    {"*VarHandleOp", SP_ROLE_COORDINATES},
    {"Variable", SP_ROLE_COORDINATES},
    {"VariableV2", SP_ROLE_COORDINATES},
    {"ReadVariableOp", SP_ROLE_COORDINATES},
    {"*TPU*", SP_ROLE_COORDINATES},
    {"GetTpuTaskId", SP_ROLE_COORDINATES},
    {"UpdateTaskIdAndGlobalCoreArray", SP_ROLE_COORDINATES},
    {"Infeed*", SP_ROLE_COORDINATES},
    {"Outfeed*", SP_ROLE_COORDINATES},
    {"Prelinearize*", SP_ROLE_COORDINATES},
    {"_XlaRecvAtHost*", SP_ROLE_COORDINATES},
    {"_XlaSendFromHost*", SP_ROLE_COORDINATES},
    {"BatchFunction", SP_ROLE_COORDINATES},
    {"SaveV2", SP_ROLE_COORDINATES},
    {"RestoreV2", SP_ROLE_COORDINATES},
    {"MergeV2Checkpoints", SP_ROLE_COORDINATES},
    {"RemoteCall", SP_ROLE_CALLS},
    {"*IteratorFromStringHandle*", SP_ROLE_OPENS_HANDLE},
    {"ReduceDataset", SP_ROLE_OTHER},
    {"DatasetToSingleElement", SP_ROLE_OTHER},
    {"*DatasetCardinality", SP_ROLE_OTHER},
    {"*Dataset*", SP_ROLE_MAKES_DATASET},
    {"Anonymous*SeedGenerator", SP_ROLE_MAKES_DATASET},
    {"AnonymousMemoryCache", SP_ROLE_MAKES_DATASET},
    {"Dummy*", SP_ROLE_MAKES_DATASET},
};

sp_role sp_routing_role(const sp_node *node) {
  const sp_op *op = node->op;
  if (node->cluster || (op && (op->flags & SP_OP_CLUSTER_ONLY))) return SP_ROLE_COORDINATES;
  if (!op || op->lower == sp_lower_identity || op->lower == sp_lower_const ||
      sp_node_is(node, SP_DEAD_OP))
    return SP_ROLE_PASSES_ON;
  if (op->lower == sp_lower_call) return SP_ROLE_CALLS;
  if (op->lower == sp_lower_if || op->lower == sp_lower_case || op->lower == sp_lower_while)
    return SP_ROLE_STEERS;
  bool is_pure = !node->stateful || (op->flags & SP_OP_RANDOM);
  if (op->lower && is_pure && !sp_node_touches(node, SP_OBJECTS)) return SP_ROLE_COMPUTES;
  for (size_t i = 0; i < SP_LENGTH(named_roles); i++)
    if (!fnmatch(named_roles[i].pattern, op->name, 0)) return named_roles[i].role;
  return SP_ROLE_OTHER;
}
