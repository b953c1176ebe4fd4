// A meta graph's signatures as the public header presents them.
#pragma once

#include "import/model.h"
#include "proto/saved_model.pb-c.h"

// Signatures that name an op to run, and are not for callers.
#define SP_INIT_OP_SIGNATURE "__saved_model_init_op"
#define SP_TRAIN_OP_SIGNATURE "__saved_model_train_op"

// Empty if there is no info, or if it describes a sparse or composite tensor.
const char *sp_tensor_info_name(const Sp__TensorInfo *info);

SP_MUST_USE sp_status *sp_import_signatures(sp_model *model, const Sp__MetaGraphDef *meta);
