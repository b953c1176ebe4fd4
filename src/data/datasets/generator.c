// A dataset made by three functions, and RemoteCall. Python reads a shard of a multi-device
// iterator through these two.
#include <stdlib.h>

#include "data/closure.h"
#include "data/tables.h"

typedef struct {
  sp_dataset base;
  sp_closure init, next, finalize;
} generator_dataset;

typedef struct {
  sp_cursor base;
  sp_tensor **state; // What `init` returned; NULL before that, and after `finalize`.
} generator_cursor;

// The caller frees *out, which is set only on success.
static sp_status *run_into_new_array(const sp_closure *function, const sp_context *context,
                                     sp_tensor **arguments, int count, sp_tensor ***out) {
  sp_tensor **results = calloc((size_t)function->graph->results.count + 1, sizeof(sp_tensor *));
  if (!results) return sp_out_of_memory();
  sp_status *status = sp_closure_run(function, context, arguments, count, results);
  if (status) free(results);
  else *out = results;
  return status;
}

static void free_results(const sp_closure *function, sp_tensor **results) {
  if (results) sp_tensor_release_all(results, function->graph->results.count);
  free(results);
}

static sp_status *finalize(generator_cursor *at, const sp_context *context) {
  const generator_dataset *generator = (generator_dataset *)at->base.dataset;
  SP_TRY(sp_cancel_check(context->cancel));
  sp_tensor **ignored = NULL;
  SP_TRY(run_into_new_array(&generator->finalize, context, at->state,
                            generator->init.graph->results.count, &ignored));
  free_results(&generator->finalize, ignored);
  free_results(&generator->init, at->state);
  at->state = NULL;
  return NULL;
}

static sp_status *next_generated(sp_cursor *cursor, const sp_context *context,
                                 sp_tensor **element) {
  const generator_dataset *generator = (generator_dataset *)cursor->dataset;
  generator_cursor *at = (generator_cursor *)cursor;
  if (!at->state) SP_TRY(run_into_new_array(&generator->init, context, NULL, 0, &at->state));
  sp_status *status = sp_closure_run(&generator->next, context, at->state,
                                     generator->init.graph->results.count, element);
  if (sp_status_code(status) != SP_OUT_OF_RANGE) return status;
  sp_status_free(status);
  return finalize(at, context);
}

// A pass that is abandoned is finalised too, unless the session is ending. Nobody is left to hear
// of a failure.
static void close_generator(sp_cursor *cursor) {
  generator_cursor *at = (generator_cursor *)cursor;
  sp_context context = {.runtime = cursor->session->runtime, .cancel = &cursor->session->ending};
  if (at->state) sp_status_free(finalize(at, &context));
  free_results(&((generator_dataset *)cursor->dataset)->init, at->state);
}

static const sp_dataset_kind generator_kind = {sizeof(generator_dataset), sizeof(generator_cursor),
                                               .next = next_generated, .close = close_generator};

static sp_status *generator_op(sp_host_call *call) {
  generator_dataset *generator;
  SP_TRY(sp_dataset_output(call, &generator_kind, &generator));
  sp_dataset *dataset = &generator->base;
  SP_TRY(sp_dataset_declare(dataset, call->node));
  SP_TRY(sp_closure_bind(dataset, call, "init_func", "init_func_other_args", &generator->init));
  SP_TRY(sp_closure_bind(dataset, call, "next_func", "next_func_other_args", &generator->next));
  SP_TRY(sp_closure_bind(dataset, call, "finalize_func", "finalize_func_other_args",
                         &generator->finalize));
  return sp_check_results(generator->next.graph, dataset->structure.types,
                          dataset->structure.width);
}

// In a pod, the node has already been sent to its target.
static sp_status *remote_call_op(sp_host_call *call) {
  const sp_node *node = call->node;
  const sp_graph *function = sp_attr_func(node, "f");
  SP_TRY(sp_check_results(function, node->output_types, node->output_count));
  return sp_run_graph_unfetched(call->context, function, call->inputs + 1, node->inputs.count - 1,
                                call->outputs);
}

const sp_op sp_generator_ops[] = {
    {"GeneratorDataset", .run = generator_op},
    {"RemoteCall", .flags = SP_OP_SLOW | SP_OP_FORWARDS, .run = remote_call_op},
    {0},
};
