// Fills a model from a MetaGraphDef, which must live as long as the model does.
#pragma once

#include "import/model.h"
#include "proto/saved_model.pb-c.h"

// Sets the graph, the saver and the signatures.
SP_MUST_USE sp_status *sp_import_meta_graph(sp_model *model, const Sp__MetaGraphDef *meta);

// Sets what a SavedModel in `folder` does on loading: its variables, init op and assets.
SP_MUST_USE sp_status *sp_import_loading_steps(sp_model *model, const Sp__MetaGraphDef *meta,
                                               const char *folder);
