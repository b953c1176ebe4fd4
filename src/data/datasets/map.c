// Datasets that call a function on each element, and give their own in order.
#include "data/calls.h"
#include "data/compose.h"
#include "data/tables.h"
#include "runtime/runtime.h"

typedef struct {
  sp_dataset base;
  sp_closure function;
  sp_call_timing timing;
  bool preserve_cardinality;
} calling_dataset;

typedef struct {
  sp_cursor base;
  sp_calls calls;
} calling_cursor;

static sp_calls *calls_of(sp_cursor *cursor) { return &((calling_cursor *)cursor)->calls; }

static sp_status *open_calling(sp_cursor *cursor) {
  const calling_dataset *dataset = (calling_dataset *)cursor->dataset;
  calls_of(cursor)->function = &dataset->function;
  calls_of(cursor)->timing = dataset->timing;
  return sp_cursor_open_input(cursor, dataset->base.input);
}

static void close_calling(sp_cursor *cursor) { sp_calls_free(calls_of(cursor)); }

static sp_status *bind_function(calling_dataset *dataset, const sp_host_call *call,
                                const char *name) {
  SP_TRY(sp_closure_bind(&dataset->base, call, name, "other_arguments", &dataset->function));
  const sp_graph *function = dataset->function.graph;
  if (sp_input_range(call->node, "num_parallel_calls").first >= 0 && sp_is_order_free(function))
    dataset->timing = SP_CALL_PARALLEL;
  else if (dataset->function.is_pure &&
           sp_optimises(call->context->runtime->settings, SP_OPT_GROUP))
    dataset->timing = SP_CALL_EARLY;
  return NULL;
}

// ---- Map ----

static sp_status *next_mapped(sp_cursor *cursor, const sp_context *context, sp_tensor **element) {
  sp_status *status =
      sp_calls_next(calls_of(cursor), cursor->input, context, cursor->incoming, element);
  sp_tensor_release_all(cursor->incoming, sp_cursor_width(cursor->input));
  if (!status || sp_status_code(status) != SP_OUT_OF_RANGE) return status;

  // The function asks to end the dataset.
  sp_status *refusal = NULL;
  if (((calling_dataset *)cursor->dataset)->preserve_cardinality)
    refusal = sp_error(SP_INVALID_ARGUMENT, "Function invocation produced OutOfRangeError: %s",
                       sp_status_message(status));
  sp_status_free(status);
  return refusal;
}

static sp_status *next_mapped_early(sp_cursor *cursor, const sp_context *context,
                                    sp_tensor **element) {
  return sp_calls_have_result(calls_of(cursor)) ? next_mapped(cursor, context, element) : NULL;
}

static const sp_dataset_kind map_kind = {
    sizeof(calling_dataset), sizeof(calling_cursor), open_calling, next_mapped,
    close_calling,           next_mapped_early};

sp_status *sp_map_dataset(sp_host_call *call) {
  calling_dataset *map;
  SP_TRY(sp_dataset_derive(call, &map_kind, &map));
  SP_TRY(sp_dataset_declare(&map->base, call->node));
  map->base.batch_size = 0;
  map->preserve_cardinality = sp_attr_bool(call->node, "preserve_cardinality");
  if (map->preserve_cardinality) map->base.cardinality = map->base.input->cardinality;
  SP_TRY(bind_function(map, call, "f"));
  const sp_structure *structure = &map->base.structure;
  return sp_check_results(map->function.graph, structure->types, structure->width);
}

// ---- Filter ----

// Leaves the element NULL if it does not pass.
static sp_status *test_next(sp_cursor *cursor, const sp_context *context, sp_tensor **element,
                            bool *ended) {
  sp_calls *calls = calls_of(cursor);
  sp_tensor *verdict = NULL;
  SP_TRY(sp_calls_next(calls, cursor->input, context, element, &verdict));
  if ((*ended = !verdict)) return NULL;
  sp_status *status = NULL;
  if (sp_type_elements(&verdict->type) != 1)
    status = sp_error(SP_INVALID_ARGUMENT, "predicate '%s' must return one bool, but returned %s",
                      calls->function->graph->name, sp_type_text(&verdict->type).text);
  else if (!sp_tensor_int(verdict, 0)) sp_tensor_release_all(element, sp_cursor_width(cursor));
  sp_tensor_release(verdict);
  return status;
}

static sp_status *next_filtered(sp_cursor *cursor, const sp_context *context, sp_tensor **element) {
  for (bool ended = false; !ended && !element[0];)
    SP_TRY(test_next(cursor, context, element, &ended));
  return NULL;
}

static sp_status *next_filtered_early(sp_cursor *cursor, const sp_context *context,
                                      sp_tensor **element) {
  while (!element[0] && sp_calls_have_result(calls_of(cursor)))
    SP_TRY(test_next(cursor, context, element, &(bool){false}));
  return NULL;
}

static const sp_dataset_kind filter_kind = {
    sizeof(calling_dataset), sizeof(calling_cursor), open_calling,
    next_filtered,           close_calling,          next_filtered_early};

static sp_status *next_while_true(sp_cursor *cursor, const sp_context *context,
                                  sp_tensor **element) {
  return test_next(cursor, context, element, &(bool){false});
}

static const sp_dataset_kind take_while_kind = {sizeof(calling_dataset), sizeof(calling_cursor),
                                                open_calling, next_while_true, close_calling};

enum { FILTER, TAKE_WHILE };

static sp_status *filter_op(sp_host_call *call) {
  calling_dataset *filter;
  SP_TRY(sp_dataset_derive(
      call, call->node->op->variant == FILTER ? &filter_kind : &take_while_kind, &filter));
  SP_TRY(bind_function(filter, call, "predicate"));
  return sp_check_results(filter->function.graph, &(sp_dtype){SP_BOOL}, 1);
}

const sp_op sp_map_ops[] = {
    {"MapDataset", .run = sp_map_dataset},
    {"ParallelMapDataset", .run = sp_map_dataset},
    {"ParallelMapDatasetV2", .run = sp_map_dataset},
    {"ExperimentalMapDataset", .run = sp_map_dataset},
    {"TakeWhileDataset", .variant = TAKE_WHILE, .run = filter_op},
    {"ExperimentalTakeWhileDataset", .variant = TAKE_WHILE, .run = filter_op},
    {"FilterDataset", .run = filter_op},
    {"ParallelFilterDataset", .run = filter_op},
    {0},
};
