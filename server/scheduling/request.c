#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "scheduling/batching.h"
#include "scheduling/job.h"
#include "scheduling/keys.h"
#include "scheduling/version.h"
#include "server/default_limits.h"

// clang's analyzer ignores returns_nonnull; see base/status.h.
#ifdef __clang_analyzer__
#define sp_text_to_error(...) SP_ASSUME_FAILURE(sp_text_to_error(__VA_ARGS__))
#endif

// "BEFORE name AFTER", followed by "{keys}." if there are any to list.
static sp_status *name_error(sp_code code, const char *before, sp_bytes name, const char *after,
                             const sv_keys *keys) {
  sp_text text = {0};
  sp_text_format(&text, "%s", before);
  sv_print_name(name, &text);
  sp_text_format(&text, "%s", after);
  if (keys) {
    sv_print_keys(*keys, &text);
    sp_text_format(&text, ".");
  }
  return sp_text_to_error(&text, code);
}

// ---- Signatures ----

static sp_status *signature_error(const sp_signature *signature, const char *problem) {
  sp_text text = {0};
  sp_text_format(&text, "%s: '%s' has the inputs ", problem, signature->name);
  sv_print_keys(sv_inputs_of(signature), &text);
  sp_text_format(&text, " and the outputs ");
  sv_print_keys(sv_outputs_of(signature), &text);
  return sp_text_to_error(&text, SP_INVALID_ARGUMENT);
}

static sp_status *check_classifier(const sp_signature *s) {
  if (s->output_count != 1 && s->output_count != 2)
    return sp_error(SP_INVALID_ARGUMENT, "Expected one or two output Tensors, found %zu",
                    s->output_count);
  if (!sv_has_key(sv_inputs_of(s), "inputs"))
    return signature_error(s, "No classification inputs found in SignatureDef");
  if (!sv_has_key(sv_outputs_of(s), "classes") && !sv_has_key(sv_outputs_of(s), "scores"))
    return signature_error(s, "Expected classification signature outputs to contain at least one "
                              "of \"classes\" or \"scores\". Signature was");
  return NULL;
}

static sp_status *check_regressor(const sp_signature *s) {
  if (s->output_count != 1) return sp_error(SP_INVALID_ARGUMENT, "Expected one output Tensor.");
  if (!sv_has_key(sv_inputs_of(s), "inputs"))
    return signature_error(s, "No regression inputs found in SignatureDef");
  if (!sv_has_key(sv_outputs_of(s), "outputs"))
    return signature_error(s, "No regression outputs found in SignatureDef");
  return NULL;
}

sp_status *sv_find_signature(const sv_version *version, sv_method method, sp_bytes name,
                             const sp_signature **out) {
  if (!name.size) name = sp_bytes_of("serving_default");
  const sv_plans *plans = sp_map_get(&version->plans, name.data, name.size);
  if (!plans && method == SV_PREDICT)
    return name_error(SP_FAILED_PRECONDITION, "Serving signature key \"", name, "\" not found.",
                      NULL);
  if (!plans)
    return name_error(SP_INVALID_ARGUMENT, "No signature was found with the name: ", name, "",
                      NULL);
  const sp_signature *signature = plans->whole->signature;
  if (method != SV_PREDICT && signature->input_count != 1)
    return sp_error(SP_INVALID_ARGUMENT, "Expected one input Tensor.");
  if (method == SV_CLASSIFY) SP_TRY(check_classifier(signature));
  if (method == SV_REGRESS) SP_TRY(check_regressor(signature));
  *out = signature;
  return NULL;
}

// ---- Predict ----

static void print_given(const sv_call *call, const sv_keys *except, sp_text *out) {
  enum { MOST_LISTED = 100 };
  int listed = 0;
  for (size_t i = 0; i < call->input_count && listed < MOST_LISTED; i++) {
    if (except && sv_find_key(*except, call->inputs[i].name) < except->count) continue;
    if (listed++) sp_text_format(out, ",");
    sv_print_name(call->inputs[i].name, out);
  }
}

static sp_status *wrong_input_count(const sv_job *job, sv_keys keys) {
  sp_text text = {0};
  sp_text_format(&text, "input size does not match signature: %zu!=%zu len({",
                 job->call->input_count, keys.count);
  print_given(job->call, NULL, &text);
  sp_text_format(&text, "}) != len(");
  sv_print_keys(keys, &text);
  sp_text_format(&text, "). Sent extra: {");
  print_given(job->call, &keys, &text);
  sp_text_format(&text, "}. Missing but required: {");
  for (size_t i = 0, listed = 0; i < keys.count; i++)
    if (!job->feeds[i]) sp_text_format(&text, "%s%s", listed++ ? "," : "", keys.names[i]);
  sp_text_format(&text, "}.");
  return sp_text_to_error(&text, SP_INVALID_ARGUMENT);
}

// Returns how many inputs it filled.
static size_t place_defaults(sv_job *job, const sp_signature *signature) {
  sp_tensor *const *defaults = sv_defaults_of(job->call->version, signature);
  size_t placed = 0;
  for (size_t i = 0; defaults && i < signature->input_count; i++) {
    if (job->feeds[i] || !defaults[i]) continue;
    job->feeds[i] = defaults[i];
    placed++;
  }
  return placed;
}

static sp_status *place_inputs(sv_job *job, const sp_signature *signature) {
  const sv_call *call = job->call;
  sv_keys keys = sv_inputs_of(signature);
  const sp_bytes *unknown = NULL;
  size_t placed = 0;
  for (size_t i = 0; i < call->input_count; i++) {
    size_t index = sv_find_key(keys, call->inputs[i].name);
    if (index == keys.count) {
      unknown = &call->inputs[i].name;
    } else {
      placed += !job->feeds[index];
      job->feeds[index] = call->inputs[i].tensor;
    }
  }
  if (placed < keys.count) placed += place_defaults(job, signature);
  if (unknown && call->input_count <= keys.count &&
      (call->input_count == keys.count || placed == keys.count))
    return name_error(SP_INVALID_ARGUMENT, "input tensor alias not found in signature: ", *unknown,
                      ". Inputs expected to be in the set ", &keys);
  return unknown || placed < keys.count ? wrong_input_count(job, keys) : NULL;
}

// Until want_marked, `wanted` has a flag for each output.
static sp_status *mark_filtered(sv_job *job, sv_keys keys) {
  const sv_call *call = job->call;
  for (size_t i = 0; i < call->filter_count; i++) {
    sp_bytes alias = call->output_filter[i];
    size_t index = sv_find_key(keys, alias);
    if (index == keys.count)
      return name_error(SP_INVALID_ARGUMENT, "output tensor alias not found in signature: ", alias,
                        " Outputs expected to be in the set ", &keys);
    if (job->wanted[index]++)
      return name_error(SP_INVALID_ARGUMENT, "duplicate output tensor alias: ", alias, "", NULL);
  }
  for (size_t i = 0; i < keys.count && !call->filter_count; i++) job->wanted[i] = true;
  return NULL;
}

// ---- Classify and regress ----

// Two messages one after the other are read as their merger.
static sp_status *join_example(sp_tensor *examples, size_t index, sp_bytes shared, sp_bytes own) {
  sp_text text = {0};
  if (shared.size) sp_text_append(&text, shared.data, shared.size);
  if (own.size) sp_text_append(&text, own.data, own.size);
  sp_status *status = sp_text_check(&text);
  if (!status)
    status = sp_tensor_set_string(examples, (int64_t)index, (sp_bytes){text.data, text.size});
  sp_text_free(&text);
  return status;
}

static sp_status *gather_examples(sv_job *job) {
  const sv_call *call = job->call;
  if (!call->example_count) return sp_error(SP_INVALID_ARGUMENT, "Input is empty.");
  sp_type type = SP_TYPE(SP_STRING, (int64_t)call->example_count);
  sp_bytes shared = call->shared_example;
  if (!call->has_shared_example || !shared.size)
    return sp_tensor_create_from(&type, call->examples, &job->examples);
  if (shared.size > SV_MAX_EXPANDED_BYTES / call->example_count)
    return sp_error(SP_INVALID_ARGUMENT,
                    "a context of %zu bytes for each of %zu examples is more than %d bytes; send "
                    "fewer examples at a time",
                    shared.size, call->example_count, SV_MAX_EXPANDED_BYTES);
  SP_TRY(sp_tensor_create(&type, &job->examples));
  for (size_t i = 0; i < call->example_count; i++)
    SP_TRY(join_example(job->examples, i, shared, call->examples[i]));
  return NULL;
}

static void mark_standard_outputs(sv_job *job, sv_keys keys) {
  for (size_t i = 0; i < keys.count; i++)
    job->wanted[i] = job->call->method == SV_REGRESS || !strcmp(keys.names[i], "classes") ||
                     !strcmp(keys.names[i], "scores");
}

// ---- Jobs ----

static void want_marked(sv_job *job, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (job->wanted[i]) job->wanted[job->output_count++] = i;
}

static const char *tensorflow_name(sp_dtype dtype) {
  if (dtype == SP_F16) return "half";
  return dtype == SP_F32 ? "float" : dtype == SP_F64 ? "double" : sp_dtype_name(dtype);
}

static sp_status *check_dtypes(const sv_job *job, const sp_signature *signature) {
  for (size_t i = 0; i < signature->input_count; i++) {
    sp_dtype wanted = signature->input_specs[i].dtype, given = job->feeds[i]->type.dtype;
    if (wanted != given && wanted != SP_NO_DTYPE)
      return sp_error(SP_INVALID_ARGUMENT,
                      "Expects arg[%zu] to be %s but %s is provided, for the input '%s'", i,
                      tensorflow_name(wanted), tensorflow_name(given), signature->input_keys[i]);
  }
  return NULL;
}

static sv_job *allocate_job(sv_call *call, const sp_signature *signature) {
  size_t inputs = signature->input_count, outputs = signature->output_count;
  sv_job *job = calloc(1, sizeof *job + (inputs + outputs) * sizeof(sp_tensor *) +
                              outputs * (sizeof(size_t) + sizeof(sv_named_tensor)));
  if (!job) return NULL;
  job->call = call;
  job->feeds = (sp_tensor **)(job + 1);
  job->results = job->feeds + inputs;
  job->wanted = (size_t *)(job->results + outputs);
  job->outputs = (sv_named_tensor *)(job->wanted + outputs);
  return job;
}

sp_status *sv_make_job(sv_call *call) {
  const sp_signature *signature;
  SP_TRY(sv_find_signature(call->version, call->method, call->signature_name, &signature));
  sv_job *job = call->job = allocate_job(call, signature);
  if (!job) return sp_out_of_memory();
  if (call->method == SV_PREDICT) {
    SP_TRY(place_inputs(job, signature));
    SP_TRY(mark_filtered(job, sv_outputs_of(signature)));
  } else {
    SP_TRY(gather_examples(job));
    job->feeds[0] = job->examples;
    mark_standard_outputs(job, sv_outputs_of(signature));
  }
  SP_TRY(check_dtypes(job, signature));
  want_marked(job, signature->output_count);
  SP_TRY(sv_find_plan(call->version, signature, job->wanted, job->output_count, &job->plan));
  job->task.lane = &job->plan->lane;
  return job->task.lane->batch_rows ? sv_count_rows(job) : NULL;
}

void sv_call_clear(sv_call *call) {
  sv_job *job = call->job;
  if (job && job->plan) sp_tensor_release_all(job->results, (int)job->plan->fetch_count);
  if (job) sp_tensor_release(job->examples);
  free(job);
  sp_status_free(call->status);
  call->job = NULL;
  call->status = NULL;
  call->output_count = 0;
  call->classes = call->scores = NULL;
  call->values = NULL;
}
