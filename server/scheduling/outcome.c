#include <inttypes.h>

#include "scheduling/job.h"

static void name_outputs(sv_job *job) {
  const sv_plan *plan = job->plan;
  for (size_t i = 0, fetch = 0; i < job->output_count; i++) {
    while (plan->fetches[fetch] != job->wanted[i]) fetch++;
    job->outputs[i] = (sv_named_tensor){sp_bytes_of(plan->signature->output_keys[job->wanted[i]]),
                                        job->results[fetch]};
  }
}

static sp_label dims_text(const sp_tensor *tensor) {
  sp_shape shape = sp_shape_of(&tensor->type);
  return sp_shape_text(&shape);
}

static sp_tensor *output_named(const sv_job *job, const char *name) {
  for (size_t i = 0; i < job->output_count; i++)
    if (sp_bytes_equal(job->outputs[i].name, sp_bytes_of(name))) return job->outputs[i].tensor;
  return NULL;
}

static sp_status *check_table(const sp_tensor *table, const char *name, sp_dtype dtype,
                              size_t examples) {
  if (!table) return NULL;
  if (table->type.rank != 2)
    return sp_error(SP_INVALID_ARGUMENT,
                    "Expected Tensor shape: [batch_size num_classes] but got %s",
                    dims_text(table).text);
  if (table->type.dtype != dtype)
    return sp_error(SP_INVALID_ARGUMENT, "Expected %s Tensor of %s. Got: %s", name,
                    dtype == SP_STRING ? "DT_STRING" : "DT_FLOAT",
                    sp_dtype_name(table->type.dtype));
  if (table->type.dims[0] != (int64_t)examples)
    return sp_error(SP_INVALID_ARGUMENT, "Expected %s output batch size of %zu. Got: %" PRId64,
                    name, examples, table->type.dims[0]);
  return NULL;
}

static sp_status *deliver_classification(const sv_job *job, sv_call *call) {
  sp_tensor *classes = output_named(job, "classes"), *scores = output_named(job, "scores");
  SP_TRY(check_table(classes, "classes", SP_STRING, call->example_count));
  SP_TRY(check_table(scores, "scores", SP_F32, call->example_count));
  if (classes && scores && classes->type.dims[1] != scores->type.dims[1])
    return sp_error(SP_INVALID_ARGUMENT,
                    "Tensors class and score should match in dim_size(1). Got %" PRId64
                    " vs. %" PRId64,
                    classes->type.dims[1], scores->type.dims[1]);
  call->classes = classes;
  call->scores = scores;
  return NULL;
}

static sp_status *deliver_regression(const sp_tensor *values, sv_call *call) {
  const sp_type *type = &values->type;
  if (type->rank != 1 && (type->rank != 2 || type->dims[1] != 1))
    return sp_error(SP_INVALID_ARGUMENT,
                    "Expected output Tensor shape to be either [batch_size] or [batch_size, 1] but "
                    "got %s",
                    dims_text(values).text);
  if (type->dims[0] != (int64_t)call->example_count)
    return sp_error(SP_INVALID_ARGUMENT,
                    "Input batch size did not match output batch size: %zu vs. %" PRId64,
                    call->example_count, type->dims[0]);
  if (type->dtype != SP_F32)
    return sp_error(SP_INVALID_ARGUMENT, "Expected output Tensor of DT_FLOAT.  Got: %s",
                    sp_dtype_name(type->dtype));
  call->values = values->data;
  return NULL;
}

sp_status *sv_deliver_job(sv_job *job) {
  sv_call *call = job->call;
  name_outputs(job);
  if (call->method == SV_CLASSIFY) SP_TRY(deliver_classification(job, call));
  if (call->method == SV_REGRESS) SP_TRY(deliver_regression(job->outputs[0].tensor, call));
  call->signature = job->plan->signature;
  call->output_count = job->output_count;
  call->outputs = job->outputs;
  return NULL;
}
