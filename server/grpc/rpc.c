#include "server/grpc/rpc.h"

#include <string.h>

#include "base/words.h"
#include "proto/bounded.h"
#include "server/default_limits.h"
#include "server/grpc/inference.h"
#include "server/proto/get_model_metadata.pb-c.h"
#include "server/proto/get_model_status.pb-c.h"
#include "server/proto/health.pb-c.h"
#include "server/proto/inference.pb-c.h"
#include "server/proto/predict.pb-c.h"
#include "tensor/tensor.h"

// ---- Methods that run no model ----

static sp_status *get_status(sv_rpc *rpc) {
  const Sv__GetModelStatusRequest *request = rpc->request;
  sv_model_spec spec;
  ProtobufCMessage *reply;
  SP_TRY(sv_rpc_read_spec(rpc, request->model_spec, &spec));
  SP_TRY(sv_model_status(rpc->service, &spec, &rpc->arena, &reply));
  rpc->reply = reply;
  return NULL;
}

static sp_status *get_metadata(sv_rpc *rpc) {
  const Sv__GetModelMetadataRequest *request = rpc->request;
  sv_model_spec spec;
  SP_TRY(sv_rpc_read_spec(rpc, request->model_spec, &spec));
  if (!request->n_metadata_field)
    return sp_error(SP_INVALID_ARGUMENT,
                    "GetModelMetadataRequest must specify at least one metadata_field");
  for (size_t i = 0; i < request->n_metadata_field; i++)
    if (strcmp(request->metadata_field[i], "signature_def") != 0)
      return sp_error(SP_INVALID_ARGUMENT, "Metadata field %.200s is not supported",
                      request->metadata_field[i]);
  ProtobufCMessage *reply;
  SP_TRY(sv_model_metadata(rpc->service, &spec, &rpc->arena, &reply));
  rpc->reply = reply;
  return NULL;
}

// TensorFlow Serving knows its services by their short names; gRPC's convention is the full ones.
static bool is_service(const char *name) {
  static const char package[] = "tensorflow.serving.";
  if (sp_starts_with(name, package)) name += strlen(package);
  return !strcmp(name, "PredictionService") || !strcmp(name, "ModelService");
}

static sp_status *check_health(sv_rpc *rpc) {
  const Sv__HealthCheckRequest *request = rpc->request;
  if (*request->service && !is_service(request->service))
    return sp_error(SP_NOT_FOUND,
                    "there is no service '%.200s'; name PredictionService, ModelService or none",
                    request->service);
  Sv__HealthCheckResponse *reply = SP_NEW(&rpc->arena, Sv__HealthCheckResponse, 1);
  if (!reply) return sp_out_of_memory();
  sv__health_check_response__init(reply);
  reply->status = sv_is_ready(rpc->service)
                      ? SV__HEALTH_CHECK_RESPONSE__SERVING_STATUS__SERVING
                      : SV__HEALTH_CHECK_RESPONSE__SERVING_STATUS__NOT_SERVING;
  rpc->reply = reply;
  return NULL;
}

// ---- Dispatch ----

#define PREDICTION "/tensorflow.serving.PredictionService/"

static const sv_rpc_method methods[] = {
    {PREDICTION "Predict", &sv__predict_request__descriptor, SV_PREDICT, sv_begin_predict,
     sv_collect_predict},
    {PREDICTION "Classify", &sv__classification_request__descriptor, SV_CLASSIFY, sv_begin_classify,
     sv_collect_classify},
    {PREDICTION "Regress", &sv__regression_request__descriptor, SV_REGRESS, sv_begin_regress,
     sv_collect_regress},
    {PREDICTION "MultiInference", &sv__multi_inference_request__descriptor, SV_NO_METHOD,
     sv_begin_tasks, sv_collect_task},
    {PREDICTION "GetModelMetadata", &sv__get_model_metadata_request__descriptor, SV_GET_METADATA,
     get_metadata},
    {"/tensorflow.serving.ModelService/GetModelStatus", &sv__get_model_status_request__descriptor,
     SV_GET_STATUS, get_status},
    {"/grpc.health.v1.Health/Check", &sv__health_check_request__descriptor, SV_NO_METHOD,
     check_health},
};

enum { METHOD_COUNT = sizeof methods / sizeof *methods };

sp_status *sv_rpc_find_method(sp_bytes path, const sv_rpc_method **out) {
  for (int i = 0; i < METHOD_COUNT; i++) {
    if (!sp_bytes_equal(path, sp_bytes_of(methods[i].path))) continue;
    *out = &methods[i];
    return NULL;
  }
  sp_text text = {0};
  sp_text_format(&text, "softpod does not serve %.*s; it has",
                 path.size < 200 ? (int)path.size : 200, path.data);
  for (int i = 0; i < METHOD_COUNT; i++)
    sp_text_format(&text, "%s %s", i ? "," : "", strrchr(methods[i].path, '.') + 1);
  return sp_text_to_error(&text, SP_UNIMPLEMENTED);
}

sp_status *sv_rpc_begin(sv_rpc *rpc, sp_bytes message) {
  const ProtobufCMessageDescriptor *type = rpc->method->request;
  size_t limit =
      SV_GRPC_DECODED_SLACK + SV_GRPC_DECODED_RATIO * (size_t)rpc->options->max_body_bytes;
  size_t allowance = limit;
  sp_status *status = sp_proto_decode_within(type, message, &allowance, &rpc->arena, &rpc->request);
  rpc->held_bytes = limit - allowance;
  if (!status) return rpc->method->begin(rpc);
  if (sp_status_code(status) != SP_DATA_LOSS) return status;
  // The code is the one that gRPC prescribes.
  sp_status *malformed = sp_error(SP_INTERNAL, "the message is not a %s: %s", type->short_name,
                                  sp_status_message(status));
  sp_status_free(status);
  return malformed;
}

sp_status *sv_rpc_continue(sv_rpc *rpc) {
  return rpc->call.status ? sp_status_copy(rpc->call.status) : rpc->method->collect(rpc);
}

void sv_rpc_clear(sv_rpc *rpc) {
  sv_call_clear(&rpc->call);
  sv_version_release(rpc->call.version);
  sp_arena_free(&rpc->arena);
  *rpc = (sv_rpc){0};
}
