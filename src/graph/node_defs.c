#include "graph/node_defs.h"

sp_status *sp_visit_node_defs(const Sp__GraphDef *graph, sp_node_def_visitor *visit,
                              void *context) {
  for (size_t i = 0; i < graph->n_node; i++) SP_TRY(visit(graph->node[i], context));
  for (size_t i = 0; graph->library && i < graph->library->n_function; i++) {
    const Sp__FunctionDef *function = graph->library->function[i];
    for (size_t j = 0; j < function->n_node_def; j++) SP_TRY(visit(function->node_def[j], context));
  }
  return NULL;
}
