// Ops that leave a dataset's elements as they are: hints for TensorFlow's optimiser and thread
// pools, and bookkeeping.
#include <inttypes.h>

#include "data/dataset.h"
#include "data/tables.h"

static sp_status *same_dataset(sp_host_call *call) {
  sp_dataset *dataset;
  SP_TRY(sp_dataset_in(call->inputs[0], &dataset));
  call->outputs[0] = sp_tensor_retain(call->inputs[0]);
  return NULL;
}

// A handle to nothing; see sp_helper_resource.
static sp_status *dummy_resource(sp_host_call *call) {
  return sp_tensor_create(&SP_SCALAR(SP_RESOURCE), &call->outputs[0]);
}

// Seed generators and caches go with their last handle or dataset.
static sp_status *delete_counted_resource(sp_host_call *call) {
  (void)call;
  return NULL;
}

// ---- Cardinality ----

static sp_status *cardinality_op(sp_host_call *call) {
  sp_dataset *dataset;
  SP_TRY(sp_dataset_in(call->inputs[0], &dataset));
  return sp_tensor_create_from(&SP_SCALAR(SP_I64), &dataset->cardinality, &call->outputs[0]);
}

typedef struct {
  sp_cursor base;
  int64_t seen;
} counting_cursor;

static sp_status *next_counted(sp_cursor *cursor, const sp_context *context, sp_tensor **element) {
  counting_cursor *at = (counting_cursor *)cursor;
  SP_TRY(sp_cursor_next(cursor->input, context, element));
  int64_t promised = cursor->dataset->cardinality;
  bool kept = element[0] ? ++at->seen <= promised || promised == SP_INFINITE : at->seen == promised;
  if (kept) return NULL;
  return sp_error(SP_FAILED_PRECONDITION,
                  "the dataset's cardinality was asserted to be %" PRId64 ", but is %s%" PRId64,
                  promised, element[0] ? "at least " : "", at->seen);
}

static const sp_dataset_kind asserting_kind = {sizeof(sp_dataset), sizeof(counting_cursor),
                                               .next = next_counted};

static sp_status *assert_cardinality_op(sp_host_call *call) {
  sp_dataset *dataset;
  SP_TRY(sp_dataset_derive(call, &asserting_kind, &dataset));
  return sp_size_argument(call, "cardinality", SP_UNCOUNTED, &dataset->cardinality);
}

// ---- IgnoreErrors ----

static sp_status *next_good(sp_cursor *cursor, const sp_context *context, sp_tensor **element) {
  for (;;) {
    sp_status *status = sp_cursor_next(cursor->input, context, element);
    sp_code code = sp_status_code(status);
    if (!status || code == SP_CANCELLED || code == SP_RESOURCE_EXHAUSTED) return status;
    sp_status_free(status);
  }
}

static const sp_dataset_kind ignoring_kind = {sizeof(sp_dataset), sizeof(sp_cursor),
                                              .next = next_good};

static sp_status *ignore_errors_op(sp_host_call *call) {
  sp_dataset *dataset;
  return sp_dataset_derive(call, &ignoring_kind, &dataset);
}

const sp_op sp_wrapper_ops[] = {
    {"IgnoreErrorsDataset", .run = ignore_errors_op},
    {"ExperimentalIgnoreErrorsDataset", .run = ignore_errors_op},
    {"AssertNextDataset", .run = same_dataset},
    {"ExperimentalAssertNextDataset", .run = same_dataset},
    {"ExperimentalDatasetCardinality", .run = cardinality_op},
    {"OptionsDataset", .run = same_dataset},
    {"ModelDataset", .run = same_dataset},
    {"OptimizeDataset", .run = same_dataset},
    {"OptimizeDatasetV2", .run = same_dataset},
    {"FinalizeDataset", .run = same_dataset},
    {"MaxIntraOpParallelismDataset", .run = same_dataset},
    {"ExperimentalMaxIntraOpParallelismDataset", .run = same_dataset},
    {"PrivateThreadPoolDataset", .run = same_dataset},
    {"ExperimentalPrivateThreadPoolDataset", .run = same_dataset},
    {"NonSerializableDataset", .run = same_dataset},
    {"ExperimentalNonSerializableDataset", .run = same_dataset},
    {"WrapDatasetVariant", .run = same_dataset},
    {"UnwrapDatasetVariant", .run = same_dataset},
    {"DummySeedGenerator", .run = dummy_resource},
    {"DummyMemoryCache", .run = dummy_resource},
    {"DeleteSeedGenerator", .run = delete_counted_resource},
    {"DeleteRandomSeedGenerator", .run = delete_counted_resource},
    {"DeleteMemoryCache", .run = delete_counted_resource},
    {"DatasetCardinality", .run = cardinality_op},
    {"AssertCardinalityDataset", .run = assert_cardinality_op},
    {0},
};
