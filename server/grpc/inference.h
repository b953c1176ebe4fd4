// The methods that run a model, as the halves of sv_rpc_method.
#pragma once

#include "server/grpc/rpc.h"
#include "server/proto/model.pb-c.h"

// Also notes the model's name in the rpc. INVALID_ARGUMENT if `proto` is NULL.
SP_MUST_USE sp_status *sv_rpc_read_spec(sv_rpc *rpc, const Sv__ModelSpec *proto,
                                        sv_model_spec *out);

SP_MUST_USE sp_status *sv_begin_predict(sv_rpc *rpc);
SP_MUST_USE sp_status *sv_collect_predict(sv_rpc *rpc);

SP_MUST_USE sp_status *sv_begin_classify(sv_rpc *rpc);
SP_MUST_USE sp_status *sv_collect_classify(sv_rpc *rpc);

SP_MUST_USE sp_status *sv_begin_regress(sv_rpc *rpc);
SP_MUST_USE sp_status *sv_collect_regress(sv_rpc *rpc);

// MultiInference: one call for each task in turn, all on the version that the first one names.
SP_MUST_USE sp_status *sv_begin_tasks(sv_rpc *rpc);
SP_MUST_USE sp_status *sv_collect_task(sv_rpc *rpc);
