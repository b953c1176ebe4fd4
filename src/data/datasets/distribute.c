// What experimental_distribute_dataset does to a pipeline before it deals it out.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "data/compose.h"
#include "data/tables.h"

static sp_status *compute_batch_size(sp_host_call *call) {
  sp_dataset *dataset;
  SP_TRY(sp_dataset_in(call->inputs[0], &dataset));
  int64_t size = dataset->batch_size > 0 ? dataset->batch_size : -1;
  return sp_tensor_create_from(&SP_SCALAR(SP_I64), &size, &call->outputs[0]);
}

// To shard by data, TensorFlow goes back to its first way of rebatching, which spreads a short last
// batch over the replicas. It does so for one worker too.
static sp_status *rebatch_evenly(sp_host_call *call) {
  sp_dataset *dataset;
  SP_TRY(sp_dataset_in(call->inputs[0], &dataset));
  const sp_attr *replicas = sp_find_attr(call->node, "num_replicas");
  if (!dataset->rebatched) {
    call->outputs[0] = sp_tensor_retain(call->inputs[0]);
    return NULL;
  }
  if (replicas && replicas->ints[0] > 0)
    return sp_cut_dataset(call, dataset->rebatched, replicas->ints[0]);
  return sp_error(SP_INVALID_ARGUMENT,
                  "num_replicas must be positive to shard a rebatched dataset");
}

static sp_status *read_worker(const sp_host_call *call, int64_t *workers, int64_t *index) {
  SP_TRY(sp_size_argument(call, "num_workers", 1, workers));
  SP_TRY(sp_size_argument(call, "index", 0, index));
  if (*index < *workers) return NULL;
  return sp_error(SP_INVALID_ARGUMENT, "index is %" PRId64 ", but num_workers is only %" PRId64,
                  *index, *workers);
}

static sp_status *keep_own_share(sp_host_call *call) {
  int64_t workers, index;
  SP_TRY(read_worker(call, &workers, &index));
  return sp_shard_dataset(call, workers, index);
}

static sp_status *auto_shard(sp_host_call *call) {
  enum { OFF = -1, AUTO = 0, BY_FILE = 1, BY_DATA = 2 };
  sp_dataset *dataset;
  int64_t workers, index, policy = sp_attr_int(call->node, "auto_shard_policy");
  SP_TRY(sp_dataset_in(call->inputs[0], &dataset));
  SP_TRY(read_worker(call, &workers, &index));
  if (policy == BY_DATA || (policy == AUTO && !dataset->reads_files))
    return sp_compose_datasets(call, rebatch_evenly, keep_own_share);
  if (workers > 1 && policy != OFF)
    return sp_error(SP_UNIMPLEMENTED,
                    "sharding files among %" PRId64 " workers is not supported; set "
                    "auto_shard_policy to DATA, or shard the list of files yourself",
                    workers);
  call->outputs[0] = sp_tensor_retain(call->inputs[0]);
  return NULL;
}

// ---- Every worker is this process, so a "serialised" dataset is only a name for it. ----

typedef struct {
  sp_member member;
  sp_tensor *dataset;
} named_dataset;

static void reset_named(sp_member *member) {
  sp_tensor_release_all(&((named_dataset *)member)->dataset, 1);
}

static void destroy_named(sp_object *object) {
  sp_member_leave((sp_member *)object);
  reset_named((sp_member *)object);
  free(object);
}

static const sp_object_class named_class = {"serialised dataset", destroy_named};

static sp_status *dataset_to_graph(sp_host_call *call) {
  sp_dataset *dataset;
  sp_data_session *session;
  SP_TRY(sp_dataset_in(call->inputs[0], &dataset));
  SP_TRY(sp_data_session_of(call->context->runtime, &session));
  named_dataset *named = calloc(1, sizeof *named);
  if (!named) return sp_out_of_memory();
  sp_object_init(&named->member.object, &named_class);
  named->member.reset = reset_named;
  named->dataset = sp_tensor_retain(call->inputs[0]);
  sp_member_join(&named->member, session);
  return sp_tensor_naming_object(sp_bytes_of(named->member.name), &named->member.object,
                                 &call->outputs[0]);
}

static sp_status *dataset_from_graph(sp_host_call *call) {
  sp_bytes text;
  sp_data_session *session;
  SP_TRY(sp_string_argument(call, 0, &text));
  SP_TRY(sp_data_session_of(call->context->runtime, &session));
  char name[sizeof((sp_member *)0)->name] = "";
  if (text.size < sizeof name) memcpy(name, text.data, text.size);
  sp_object *found = (sp_object *)sp_member_find(session, name);
  if (found && found->class == &named_class)
    call->outputs[0] = sp_tensor_retain(((named_dataset *)found)->dataset);
  sp_object_release(found);
  if (call->outputs[0]) return NULL;
  return sp_error(SP_UNIMPLEMENTED,
                  "its input must come from a DatasetToGraph of the same session; "
                  "a dataset that was serialised elsewhere cannot be read");
}

const sp_op sp_distribution_ops[] = {
    {"ComputeBatchSize", .run = compute_batch_size},
    {"AutoShardDataset", .run = auto_shard},
    {"ExperimentalAutoShardDataset", .run = auto_shard},
    {"DatasetToGraph", .run = dataset_to_graph},
    {"DatasetToGraphV2", .run = dataset_to_graph},
    {"DatasetFromGraph", .run = dataset_from_graph},
    {0},
};
