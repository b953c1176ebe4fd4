#include "server/grpc/inference.h"

#include <string.h>

#include "proto/reflect.h"
#include "server/grpc/tensors.h"
#include "server/proto/inference.pb-c.h"
#include "server/proto/predict.pb-c.h"
#include "tensor/tensor.h"

// Each of these two returns NULL when memory runs out.

static void *new_message(sv_rpc *rpc, const ProtobufCMessageDescriptor *type) {
  return sp_message_create(type, &rpc->arena);
}

// The items of a repeated field: pointers to `count` empty messages.
static void *new_messages(sv_rpc *rpc, const ProtobufCMessageDescriptor *type, size_t count) {
  void **list = SP_NEW(&rpc->arena, void *, count);
  char *messages = sp_arena_alloc(&rpc->arena, count, type->sizeof_message);
  if (!list || !messages) return NULL;
  for (size_t i = 0; i < count; i++) {
    list[i] = messages + i * type->sizeof_message;
    protobuf_c_message_init(type, list[i]);
  }
  return list;
}

// ---- Model specs ----

sp_status *sv_rpc_read_spec(sv_rpc *rpc, const Sv__ModelSpec *proto, sv_model_spec *out) {
  if (!proto) return sp_error(SP_INVALID_ARGUMENT, "Missing ModelSpec");
  rpc->model = sp_bytes_of(proto->name);
  *out = (sv_model_spec){.name = rpc->model, .label = sp_bytes_of("")};
  if (proto->version_choice_case == SV__MODEL_SPEC__VERSION_CHOICE_VERSION_LABEL)
    out->label = sp_bytes_of(proto->version_label);
  out->has_number = proto->version_choice_case == SV__MODEL_SPEC__VERSION_CHOICE_VERSION;
  if (out->has_number) out->number = proto->version->value;
  return NULL;
}

static sp_status *aim_call(sv_rpc *rpc, const Sv__ModelSpec *proto) {
  sv_model_spec spec;
  SP_TRY(sv_rpc_read_spec(rpc, proto, &spec));
  rpc->call.method = rpc->method->kind;
  rpc->call.signature_name = sp_bytes_of(proto->signature_name);
  return sv_find_version(rpc->service, &spec, &rpc->call.version);
}

// The model, version and signature that answered the call.
static sp_status *write_spec(sv_rpc *rpc, Sv__ModelSpec **out) {
  Sv__ModelSpec *spec = new_message(rpc, &sv__model_spec__descriptor);
  Sv__Int64Value *version = new_message(rpc, &sv__int64_value__descriptor);
  if (!spec || !version) return sp_out_of_memory();
  version->value = sv_version_number(rpc->call.version);
  spec->name = (char *)sv_version_name(rpc->call.version);
  spec->version_choice_case = SV__MODEL_SPEC__VERSION_CHOICE_VERSION;
  spec->version = version;
  spec->signature_name = (char *)rpc->call.signature->name;
  *out = spec;
  return NULL;
}

// ---- Predict ----

static sp_status *read_inputs(sv_rpc *rpc, const Sv__PredictRequest *request) {
  sv_named_tensor *inputs = SP_NEW(&rpc->arena, sv_named_tensor, request->n_inputs);
  if (!inputs) return sp_out_of_memory();
  size_t limit = (size_t)rpc->options->max_body_bytes;
  sv_tensor_tally tally = {0};
  for (size_t i = 0; i < request->n_inputs; i++) {
    const Sv__TensorEntry *entry = request->inputs[i];
    inputs[i].name = sp_bytes_of(entry->key);
    sp_status *status =
        sv_tensor_from_proto(entry->value, limit, &tally, &rpc->arena, &inputs[i].tensor);
    if (status) return sp_annotate(status, "input '%.200s'", entry->key);
  }
  rpc->held_bytes += tally.bytes;
  rpc->call.inputs = inputs;
  rpc->call.input_count = request->n_inputs;
  return NULL;
}

sp_status *sv_begin_predict(sv_rpc *rpc) {
  const Sv__PredictRequest *request = rpc->request;
  SP_TRY(aim_call(rpc, request->model_spec));
  sp_bytes *filter = SP_NEW(&rpc->arena, sp_bytes, request->n_output_filter);
  if (!filter) return sp_out_of_memory();
  for (size_t i = 0; i < request->n_output_filter; i++)
    filter[i] = sp_bytes_of(request->output_filter[i]);
  rpc->call.output_filter = filter;
  rpc->call.filter_count = request->n_output_filter;
  return read_inputs(rpc, request);
}

sp_status *sv_collect_predict(sv_rpc *rpc) {
  const sv_call *call = &rpc->call;
  Sv__PredictResponse *reply = new_message(rpc, &sv__predict_response__descriptor);
  Sv__TensorEntry **entries = new_messages(rpc, &sv__tensor_entry__descriptor, call->output_count);
  if (!reply || !entries) return sp_out_of_memory();
  for (size_t i = 0; i < call->output_count; i++) {
    sv_named_tensor output = call->outputs[i];
    entries[i]->key = sp_arena_string(&rpc->arena, output.name.data, output.name.size);
    if (!entries[i]->key) return sp_out_of_memory();
    SP_TRY(sv_tensor_to_proto(output.tensor, rpc->options->uses_tensor_content, &rpc->arena,
                              &entries[i]->value));
  }
  reply->outputs = entries;
  reply->n_outputs = call->output_count;
  rpc->reply = reply;
  return write_spec(rpc, &reply->model_spec);
}

// ---- Classify and Regress ----

static sp_status *list_examples(sv_rpc *rpc, const ProtobufCBinaryData *items, size_t count) {
  sp_bytes *examples = SP_NEW(&rpc->arena, sp_bytes, count);
  if (!examples) return sp_out_of_memory();
  for (size_t i = 0; i < count; i++) examples[i] = sp_proto_bytes(items[i]);
  rpc->call.examples = examples;
  rpc->call.example_count = count;
  return NULL;
}

static sp_status *read_examples(sv_rpc *rpc, const Sv__Input *input) {
  if (!input || input->kind_case == SV__INPUT__KIND__NOT_SET) return NULL;
  if (input->kind_case == SV__INPUT__KIND_EXAMPLE_LIST)
    return list_examples(rpc, input->example_list->examples, input->example_list->n_examples);
  const Sv__ExampleListWithContext *list = input->example_list_with_context;
  size_t copies = list->context.len * list->n_examples;
  if (copies > (size_t)rpc->options->max_body_bytes)
    return sp_error(SP_RESOURCE_EXHAUSTED,
                    "a copy of the context for each of %zu examples takes %zu bytes, and the "
                    "tensors of a request may take %zu in all",
                    list->n_examples, copies, (size_t)rpc->options->max_body_bytes);
  rpc->held_bytes += copies;
  rpc->call.has_shared_example = true;
  rpc->call.shared_example = sp_proto_bytes(list->context);
  return list_examples(rpc, list->examples, list->n_examples);
}

static sp_status *write_classifications(sv_rpc *rpc, Sv__ClassificationResult **out) {
  const sv_call *call = &rpc->call;
  size_t rows = call->example_count;
  size_t columns = (size_t)sp_tensor_dims(call->classes ? call->classes : call->scores)[1];
  Sv__ClassificationResult *result = new_message(rpc, &sv__classification_result__descriptor);
  Sv__Classifications **lists = new_messages(rpc, &sv__classifications__descriptor, rows);
  Sv__Class **classes = new_messages(rpc, &sv__class__descriptor, rows * columns);
  // The labels must outlast the call when another task follows it.
  if (!result || !lists || !classes ||
      (call->classes && !sp_arena_hold_tensor(&rpc->arena, sp_tensor_retain(call->classes))))
    return sp_out_of_memory();
  const sp_bytes *labels = call->classes ? sp_tensor_data(call->classes) : NULL;
  const float *scores = call->scores ? sp_tensor_data(call->scores) : NULL;
  for (size_t i = 0; i < rows * columns; i++) {
    if (labels) classes[i]->label = sv_proto_binary(labels[i]);
    if (scores) classes[i]->score = scores[i];
  }
  for (size_t row = 0; row < rows; row++) {
    lists[row]->classes = classes + row * columns;
    lists[row]->n_classes = columns;
  }
  result->classifications = lists;
  result->n_classifications = rows;
  *out = result;
  return NULL;
}

static sp_status *write_regressions(sv_rpc *rpc, Sv__RegressionResult **out) {
  size_t count = rpc->call.example_count;
  Sv__RegressionResult *result = new_message(rpc, &sv__regression_result__descriptor);
  Sv__Regression **regressions = new_messages(rpc, &sv__regression__descriptor, count);
  if (!result || !regressions) return sp_out_of_memory();
  for (size_t i = 0; i < count; i++) regressions[i]->value = rpc->call.values[i];
  result->regressions = regressions;
  result->n_regressions = count;
  *out = result;
  return NULL;
}

sp_status *sv_begin_classify(sv_rpc *rpc) {
  const Sv__ClassificationRequest *request = rpc->request;
  SP_TRY(aim_call(rpc, request->model_spec));
  return read_examples(rpc, request->input);
}

sp_status *sv_collect_classify(sv_rpc *rpc) {
  Sv__ClassificationResponse *reply = new_message(rpc, &sv__classification_response__descriptor);
  if (!reply) return sp_out_of_memory();
  rpc->reply = reply;
  SP_TRY(write_spec(rpc, &reply->model_spec));
  return write_classifications(rpc, &reply->result);
}

sp_status *sv_begin_regress(sv_rpc *rpc) {
  const Sv__RegressionRequest *request = rpc->request;
  SP_TRY(aim_call(rpc, request->model_spec));
  return read_examples(rpc, request->input);
}

sp_status *sv_collect_regress(sv_rpc *rpc) {
  Sv__RegressionResponse *reply = new_message(rpc, &sv__regression_response__descriptor);
  if (!reply) return sp_out_of_memory();
  rpc->reply = reply;
  SP_TRY(write_spec(rpc, &reply->model_spec));
  return write_regressions(rpc, &reply->result);
}

// ---- MultiInference ----

static const Sv__ModelSpec empty_spec = SV__MODEL_SPEC__INIT;

static const Sv__ModelSpec *spec_of(const Sv__InferenceTask *task) {
  return task->model_spec ? task->model_spec : &empty_spec;
}

static const char *signature_of(const Sv__InferenceTask *task) {
  return *spec_of(task)->signature_name ? spec_of(task)->signature_name : "serving_default";
}

static sv_method method_of(const Sv__InferenceTask *task) {
  if (!strcmp(task->method_name, "tensorflow/serving/classify")) return SV_CLASSIFY;
  return strcmp(task->method_name, "tensorflow/serving/regress") ? SV_NO_METHOD : SV_REGRESS;
}

// The tasks before `index` have passed, so there are no more of them than the model has signatures.
static sp_status *check_task(const sv_rpc *rpc, Sv__InferenceTask *const *tasks, size_t index) {
  const Sv__InferenceTask *task = tasks[index];
  if (!*spec_of(task)->name)
    return sp_error(SP_INVALID_ARGUMENT, "Found ModelSpec with an empty model name.");
  if (strcmp(spec_of(task)->name, spec_of(tasks[0])->name) != 0)
    return sp_error(SP_INVALID_ARGUMENT,
                    "All ModelSpecs in a MultiInferenceRequest must access the same model name.");
  for (size_t i = 0; i < index; i++)
    if (!strcmp(signature_of(tasks[i]), signature_of(task)))
      return sp_error(SP_INVALID_ARGUMENT, "Duplicate evaluation of signature: %s",
                      signature_of(task));
  if (method_of(task) == SV_NO_METHOD)
    return sp_error(SP_UNIMPLEMENTED, "Unsupported signature method_name: %.200s",
                    task->method_name);
  const sp_signature *signature;
  return sv_find_signature(rpc->call.version, method_of(task), sp_bytes_of(signature_of(task)),
                           &signature);
}

static void aim_at_task(sv_call *call, const Sv__InferenceTask *task) {
  call->method = method_of(task);
  call->signature_name = sp_bytes_of(signature_of(task));
}

sp_status *sv_begin_tasks(sv_rpc *rpc) {
  const Sv__MultiInferenceRequest *request = rpc->request;
  if (!request->n_tasks) return sp_error(SP_INVALID_ARGUMENT, "the request has no tasks");
  SP_TRY(aim_call(rpc, spec_of(request->tasks[0])));
  for (size_t i = 0; i < request->n_tasks; i++) SP_TRY(check_task(rpc, request->tasks, i));
  Sv__MultiInferenceResponse *reply = new_message(rpc, &sv__multi_inference_response__descriptor);
  if (!reply) return sp_out_of_memory();
  reply->results = new_messages(rpc, &sv__inference_result__descriptor, request->n_tasks);
  if (!reply->results) return sp_out_of_memory();
  rpc->partial_reply = reply;
  aim_at_task(&rpc->call, request->tasks[0]);
  return read_examples(rpc, request->input);
}

sp_status *sv_collect_task(sv_rpc *rpc) {
  const Sv__MultiInferenceRequest *request = rpc->request;
  Sv__MultiInferenceResponse *reply = rpc->partial_reply;
  Sv__InferenceResult *result = reply->results[reply->n_results++];
  SP_TRY(write_spec(rpc, &result->model_spec));
  if (rpc->call.method == SV_CLASSIFY) {
    result->result_case = SV__INFERENCE_RESULT__RESULT_CLASSIFICATION_RESULT;
    SP_TRY(write_classifications(rpc, &result->classification_result));
  } else {
    result->result_case = SV__INFERENCE_RESULT__RESULT_REGRESSION_RESULT;
    SP_TRY(write_regressions(rpc, &result->regression_result));
  }
  sv_call_clear(&rpc->call);
  if (reply->n_results == request->n_tasks) rpc->reply = reply;
  else aim_at_task(&rpc->call, request->tasks[reply->n_results]);
  return NULL;
}
