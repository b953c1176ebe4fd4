#include "models/warm_up.h"

#include <string.h>

#include "graph/tensor_proto.h"
#include "io/tfrecord.h"
#include "proto/decode.h"
#include "server/default_limits.h"
#include "server/proto/prediction_log.pb-c.h"

typedef struct {
  sv_version *version;
  int64_t iterations;
  sp_cancel *cancel;
  sp_arena arena; // For one record.
} replay;

static sp_status *run(const replay *r, sv_call *call, const Sv__ModelSpec *spec) {
  call->version = r->version;
  call->signature_name = sp_bytes_of(spec ? spec->signature_name : "");
  for (int64_t i = 0; i < r->iterations; i++) SP_TRY(sv_warm_up(call, r->cancel));
  return NULL;
}

static void release_tensor(void *tensor) { sp_tensor_release(tensor); }

static sp_status *predict(replay *r, const Sv__PredictRequest *request) {
  sv_named_tensor *inputs = SP_NEW(&r->arena, sv_named_tensor, request->n_inputs);
  sp_bytes *filter = SP_NEW(&r->arena, sp_bytes, request->n_output_filter);
  if (!inputs || !filter) return sp_out_of_memory();
  for (size_t i = 0; i < request->n_inputs; i++) {
    const char *key = request->inputs[i]->key;
    inputs[i].name = sp_bytes_of(key);
    SP_TRY(sp_annotate(sp_tensor_from_proto(request->inputs[i]->value, &inputs[i].tensor),
                       "input '%s'", key));
    if (!sp_arena_defer(&r->arena, release_tensor, inputs[i].tensor)) return sp_out_of_memory();
  }
  for (size_t i = 0; i < request->n_output_filter; i++)
    filter[i] = sp_bytes_of(request->output_filter[i]);
  sv_call call = {.method = SV_PREDICT,
                  .input_count = request->n_inputs,
                  .inputs = inputs,
                  .filter_count = request->n_output_filter,
                  .output_filter = filter};
  return run(r, &call, request->model_spec);
}

static sp_status *run_examples(replay *r, sv_method method, const Sv__ModelSpec *spec,
                               const Sv__Input *input) {
  sv_call call = {.method = method};
  const ProtobufCBinaryData *listed = NULL;
  if (input && input->kind_case == SV__INPUT__KIND_EXAMPLE_LIST) {
    call.example_count = input->example_list->n_examples;
    listed = input->example_list->examples;
  } else if (input && input->kind_case == SV__INPUT__KIND_EXAMPLE_LIST_WITH_CONTEXT) {
    call.example_count = input->example_list_with_context->n_examples;
    listed = input->example_list_with_context->examples;
    call.has_shared_example = true;
    call.shared_example = sp_proto_bytes(input->example_list_with_context->context);
  }
  sp_bytes *examples = SP_NEW(&r->arena, sp_bytes, call.example_count);
  if (!examples) return sp_out_of_memory();
  for (size_t i = 0; i < call.example_count; i++) examples[i] = sp_proto_bytes(listed[i]);
  call.examples = examples;
  return run(r, &call, spec);
}

static sp_status *run_tasks(replay *r, const Sv__MultiInferenceRequest *request) {
  for (size_t i = 0; i < request->n_tasks; i++) {
    const Sv__InferenceTask *task = request->tasks[i];
    bool classifies = !strcmp(task->method_name, "tensorflow/serving/classify");
    if (!classifies && strcmp(task->method_name, "tensorflow/serving/regress") != 0)
      return sp_error(SP_UNIMPLEMENTED, "a task has the unknown method '%s'", task->method_name);
    SP_TRY(
        run_examples(r, classifies ? SV_CLASSIFY : SV_REGRESS, task->model_spec, request->input));
  }
  return NULL;
}

static sp_status *replay_record(replay *r, sp_bytes record) {
  Sv__PredictionLog *log;
  SP_TRY(sp_proto_decode(&sv__prediction_log__descriptor, record, &r->arena, &log));
  switch (log->log_type_case) {
  case SV__PREDICTION_LOG__LOG_TYPE_PREDICT_LOG:
    if (!log->predict_log->request) break;
    return predict(r, log->predict_log->request);
  case SV__PREDICTION_LOG__LOG_TYPE_CLASSIFY_LOG: {
    const Sv__ClassificationRequest *request = log->classify_log->request;
    if (!request) break;
    return run_examples(r, SV_CLASSIFY, request->model_spec, request->input);
  }
  case SV__PREDICTION_LOG__LOG_TYPE_REGRESS_LOG: {
    const Sv__RegressionRequest *request = log->regress_log->request;
    if (!request) break;
    return run_examples(r, SV_REGRESS, request->model_spec, request->input);
  }
  case SV__PREDICTION_LOG__LOG_TYPE_MULTI_INFERENCE_LOG:
    if (!log->multi_inference_log->request) break;
    return run_tasks(r, log->multi_inference_log->request);
  default: break;
  }
  return sp_error(SP_UNIMPLEMENTED,
                  "it is no PredictionLog with a request to predict, classify or regress");
}

static sp_status *replay_stream(replay *r, sp_stream *stream) {
  const char *path = sp_stream_path(stream);
  for (int number = 1;; number++) {
    sp_bytes record;
    SP_TRY(sp_tfrecord_next(stream, &record));
    if (!record.data) return NULL;
    if (number > SV_MAX_WARMUP_RECORDS)
      return sp_error(SP_INVALID_ARGUMENT, "%s has more than the limit of %d warm-up requests",
                      path, SV_MAX_WARMUP_RECORDS);
    sp_status *status = replay_record(r, record);
    sp_arena_free(&r->arena);
    if (status) return sp_annotate(status, "warm-up request %d of %s", number, path);
  }
}

sp_status *sv_replay_requests(sv_version *version, const char *path, int64_t iterations,
                              sp_cancel *cancel) {
  sp_stream *stream;
  SP_TRY(sp_stream_open(path, "", &stream));
  sp_status *status = replay_stream(&(replay){version, iterations, cancel}, stream);
  sp_stream_close(stream);
  return status;
}
