#include "ops.h"

#include "kernels.h"
#include "program.h"

// Each list ends with NULL.
typedef struct {
  const char *inputs[3], *outputs[3], *attrs[12];
} signature;

static const signature launch_signature = {
    .inputs = {"arguments: Targuments", "values: Tvalues"},
    .outputs = {"results: Tresults", "updates: Tupdates"},
    .attrs = {"program: string", "feeds: list(string) = []", "variables: list(string) = []",
              "variable_names: list(string) = []", "fetches: list(string) = []",
              "targets: list(string) = []", "updated: list(int) = []",
              "Targuments: list(type) >= 0", "Tvalues: list(type) >= 0",
              "Tresults: list(type) >= 0", "Tupdates: list(type) >= 0"},
};

typedef struct {
  const char *name;
  const signature *signature;
  tf_kernel_maker *create;
  tf_kernel_deleter *destroy;
  tf_kernel *compute; // Or else the next.
  tf_async_kernel *compute_async;
} op;

static const op ops[] = {
    {"SoftpodLaunch", &launch_signature, create_program, free_program, compute_launch},
    {"SoftpodBlockingLaunch", &launch_signature, create_program, free_program,
     .compute_async = compute_blocking_launch},
};

static bool define(const op *o, TF_Status *status) {
  TF_OpDefinitionBuilder *builder = tf.NewOpDefinitionBuilder(o->name);
  for (const char *const *input = o->signature->inputs; *input; input++)
    tf.OpDefinitionBuilderAddInput(builder, *input);
  for (const char *const *output = o->signature->outputs; *output; output++)
    tf.OpDefinitionBuilderAddOutput(builder, *output);
  for (const char *const *attr = o->signature->attrs; *attr; attr++)
    tf.OpDefinitionBuilderAddAttr(builder, *attr);
  tf.OpDefinitionBuilderSetIsStateful(builder, true);
  tf.OpDefinitionBuilderSetShapeInferenceFunction(builder, tf.ShapeInferenceContextSetUnknownShape);
  tf.RegisterOpDefinition(builder, status);
  return tf_ok(status);
}

static bool add_kernel(const op *o, TF_Status *status) {
  TF_KernelBuilder *builder =
      o->compute
          ? tf.NewKernelBuilder(o->name, "CPU", o->create, o->compute, o->destroy)
          : tf.NewAsyncKernelBuilder(o->name, "CPU", o->create, o->compute_async, o->destroy);
  tf.RegisterKernelBuilder(o->name, builder, status);
  return tf_ok(status);
}

bool register_ops(TF_Status *status) {
  for (size_t i = 0; i < sizeof ops / sizeof *ops; i++)
    if (!define(&ops[i], status) || !add_kernel(&ops[i], status)) return false;
  return true;
}
