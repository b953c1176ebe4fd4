// Ops that read a whole dataset, as `for x in dataset` does inside a tf.function.
#include <stdlib.h>

#include "data/closure.h"
#include "data/tables.h"

static sp_status *open_input(const sp_host_call *call, sp_cursor **out) {
  sp_dataset *dataset;
  sp_data_session *session;
  SP_TRY(sp_dataset_in(call->inputs[0], &dataset));
  SP_TRY(sp_data_session_of(call->context->runtime, &session));
  return sp_cursor_open(session, dataset, out);
}

// `arguments` holds the state and then room for an element. The node's outputs take each new state.
static sp_status *fold(sp_host_call *call, sp_cursor *cursor, sp_tensor **arguments) {
  int state = call->node->output_count, count = state + sp_cursor_width(cursor);
  sp_range captured = sp_input_range(call->node, "other_arguments");
  sp_closure function = {sp_attr_func(call->node, "f"), (sp_tensor **)call->inputs + captured.first,
                         captured.count};
  SP_TRY(sp_check_results(function.graph, call->node->output_types, state));
  if (sp_input_range(call->node, "initial_state").count != state)
    return sp_error(SP_INVALID_ARGUMENT, "initial_state must have one tensor for each output");
  sp_element_share(call->outputs, call->inputs + 1, state);
  for (;;) {
    SP_TRY(sp_cursor_next(cursor, call->context, arguments + state));
    if (cursor->ended) return NULL;
    sp_element_move(arguments, call->outputs, state);
    sp_status *status = sp_closure_run(&function, call->context, arguments, count, call->outputs);
    sp_tensor_release_all(arguments, count);
    SP_TRY(status);
  }
}

static sp_status *take_only_element(sp_host_call *call, sp_cursor *cursor, sp_tensor **spare) {
  if (sp_cursor_width(cursor) != call->node->output_count)
    return sp_error(SP_INVALID_ARGUMENT, "the dataset has %d components, but the node %d outputs",
                    sp_cursor_width(cursor), call->node->output_count);
  SP_TRY(sp_cursor_next(cursor, call->context, call->outputs));
  if (cursor->ended) return sp_error(SP_INVALID_ARGUMENT, "the dataset is empty");
  SP_TRY(sp_cursor_next(cursor, call->context, spare));
  sp_tensor_release_all(spare, sp_cursor_width(cursor));
  return cursor->ended ? NULL
                       : sp_error(SP_INVALID_ARGUMENT, "the dataset has more than one element");
}

static sp_status *consume(sp_host_call *call) {
  sp_cursor *cursor = NULL;
  SP_TRY(open_input(call, &cursor));
  sp_tensor **room = calloc((size_t)call->node->output_count + (size_t)sp_cursor_width(cursor),
                            sizeof(sp_tensor *));
  sp_status *status = sp_out_of_memory();
  if (room)
    status = sp_find_attr(call->node, "f") ? fold(call, cursor, room)
                                           : take_only_element(call, cursor, room);
  free(room);
  sp_cursor_close(cursor);
  return status;
}

const sp_op sp_consuming_ops[] = {
    {"ReduceDataset", .flags = SP_OP_SLOW, .run = consume},
    {"DatasetToSingleElement", .flags = SP_OP_SLOW, .run = consume},
    {0},
};
