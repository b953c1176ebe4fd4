// Looking through a model's nodes before any is imported.
#pragma once

#include "base/status.h"
#include "proto/graph.pb-c.h"

typedef sp_status *sp_node_def_visitor(const Sp__NodeDef *def, void *context);

// Shows it the graph's nodes and then each function's, until it fails.
SP_MUST_USE sp_status *sp_visit_node_defs(const Sp__GraphDef *graph, sp_node_def_visitor *visit,
                                          void *context);
