// SoftpodLaunch: TensorFlow's inputs go into a frame, the program runs, and its outputs come back.
#include "frame.h"
#include "interrupt.h"
#include "kernels.h"
#include "tensors.h"

typedef struct {
  program *program;
  TF_OpKernelContext *context;
  frame *frame;
  TF_Status *status;
} run;

static TF_Tensor *input_of(const run *r, int index) {
  TF_Tensor *tensor = NULL;
  tf.GetInput(r->context, index, &tensor, r->status);
  if (!tensor && tf_ok(r->status))
    tf_fail(r->status, SP_INVALID_ARGUMENT, "input %d of the launch has no value", index);
  return tensor;
}

// The new loan begins before the last run's ends, so a buffer that has not changed stays borrowed.
static bool take_input(const run *r, int index) {
  frame *f = r->frame;
  TF_Tensor *given = input_of(r, index);
  if (!given) return false;
  loan *last = f->loans[index];
  bool is_value = index >= r->program->attrs.feeds.count;
  sp_tensor *tensor = is_value ? value_from_tensorflow(given, &f->loans[index], r->status)
                               : argument_from_tensorflow(given, &f->loans[index], r->status);
  f->inputs[index] = tensor;
  end_loan(last);
  if (!tensor) return false;

  crossing *c = crossing_of(f, tensor);
  if (!c->tensor) *c = (crossing){tensor, index};
  if (is_value) return tf_check(sp_variable_set(f->feeds[index], tensor), r->status);
  f->feeds[index] = tensor;
  return true;
}

static bool give_output(const run *r, int index) {
  sp_tensor *tensor = r->frame->outputs[index];
  crossing *c = crossing_of(r->frame, tensor);
  if (!c->converted) {
    c->converted = c->tensor ? input_of(r, c->input) : tensor_to_tensorflow(tensor, r->status);
    c->tensor = tensor;
  }
  if (!c->converted) return false;
  sp_dtype made = tf.TensorType(c->converted),
           wanted = tf.ExpectedOutputDataType(r->context, index);
  if (made != wanted)
    return tf_fail(r->status, SP_INVALID_ARGUMENT,
                   "output %d of the launch is declared as %s, but its program gives %s", index,
                   sp_dtype_name(wanted), sp_dtype_name(made));
  tf.SetOutput(r->context, index, c->converted, r->status);
  return tf_ok(r->status);
}

static bool read_updates(const run *r) {
  const launch_attrs *a = &r->program->attrs;
  sp_tensor **handles = r->frame->feeds + a->feeds.count;
  sp_tensor **updates = r->frame->outputs + a->fetches.count;
  for (int i = 0; i < a->updated.count; i++)
    if (!tf_check(sp_variable_get(handles[a->updated.items[i]], &updates[i]), r->status))
      return false;
  return true;
}

// A cluster that finds its replicas' copies of a variable equal points them all at one tensor. If
// the variable is only read, TensorFlow keeps its own copies, so the finding must be kept here.
static void remember_equal_values(const run *r) {
  const frame *f = r->frame;
  int first = r->program->attrs.feeds.count;
  for (int i = first; i < f->input_count; i++) {
    if (f->is_updated[i - first]) continue;
    sp_tensor *value = NULL;
    sp_status_free(sp_variable_get(f->feeds[i], &value));
    if (value && value != f->inputs[i] && is_numeric(sp_tensor_dtype(value))) {
      TF_Tensor *given = input_of(r, i);
      if (given) offer_stand_in(given, value);
      tf.DeleteTensor(given);
    }
    sp_tensor_release(value);
  }
}

static bool run_in_frame(const run *r, sp_cancel *cancel) {
  frame *f = r->frame;
  for (int i = 0; i < f->input_count; i++)
    if (!take_input(r, i)) return false;
  sweep_loans();
  if (!run_program(r->program, f->feeds, f->outputs, cancel, r->status) || !read_updates(r))
    return false;
  remember_equal_values(r);
  for (int i = 0; i < f->output_count; i++)
    if (!give_output(r, i)) return false;
  return true;
}

static bool run_interruptibly(const run *r, sp_cancel *given) {
  sp_cancel *cancel = given;
  if (!given && !tf_check(sp_cancel_create(&cancel), r->status)) return false;
  interruptible self;
  begin_interruptible(&self, cancel);
  bool ok = run_in_frame(r, cancel);
  end_interruptible(&self);
  if (!given) sp_cancel_free(cancel);
  return ok;
}

void launch(void *kernel, TF_OpKernelContext *context, sp_cancel *cancel) {
  run r = {kernel, context, .status = tf.NewStatus()};
  r.frame = take_frame(r.program, r.status);
  if (!r.frame || !run_interruptibly(&r, cancel)) tf.OpKernelContext_Failure(context, r.status);
  if (r.frame) put_back_frame(r.program, r.frame);
  tf.DeleteStatus(r.status);
}

void compute_launch(void *kernel, TF_OpKernelContext *context) { launch(kernel, context, NULL); }
