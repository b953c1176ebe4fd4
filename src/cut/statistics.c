// Finds each batch normalisation's moving averages by the updates that keep them, and uses them.
#include <string.h>

#include "cut/cutter.h"

#define FUSED_OPS "FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3"

enum { MEAN_INPUT = 3, VARIANCE_INPUT, FUSED_INPUTS };

static bool is_fused_in_training(const sp_vertex *v) {
  return sp_vertex_among(v, FUSED_OPS) && v->inputs.count == FUSED_INPUTS &&
         sp_vertex_bool(v, "is_training");
}

// Of the means over the first axis, a loss drops that axis and tf.nn.moments keeps it.
bool sp_takes_batch_statistics(const sp_vertex *vertex) {
  if (!sp_vertex_is(vertex, "Mean")) return is_fused_in_training(vertex);
  const sp_tensor *axes = sp_outlet_constant(sp_origin(sp_input_of(vertex, 1)));
  if (!axes || !sp_dtype_in(axes->type.dtype, SP_SIGNED) || !sp_vertex_bool(vertex, "keep_dims"))
    return false;
  for (int64_t i = 0; i < sp_type_elements(&axes->type); i++)
    if (!sp_tensor_int(axes, i)) return true;
  return false;
}

typedef struct {
  sp_outlet average, statistic;
} update;

static sp_vertex *operand(const sp_vertex *v, int index) {
  return sp_outlet_source(sp_input_of(v, index)).vertex;
}

// average -= (average - statistic) * rate, or average = average * momentum + statistic * rate.
static bool is_update(const sp_vertex *v, update *out) {
  const sp_vertex *value = operand(v, 1), *first = operand(value, 0), *second = operand(value, 1);
  if (sp_vertex_among(v, "AssignSubVariableOp AssignSub") && sp_vertex_is(value, "Mul")) {
    const sp_vertex *gap =
        sp_vertex_is(first, "Sub") && sp_variable_behind(sp_input_of(first, 0)) ? first : second;
    if (!sp_vertex_is(gap, "Sub")) return false;
    *out = (update){sp_input_of(gap, 0), sp_input_of(gap, 1)};
  } else if (sp_vertex_among(v, "AssignVariableOp Assign") && sp_vertex_among(value, "Add AddV2") &&
             sp_vertex_is(first, "Mul") && sp_vertex_is(second, "Mul")) {
    *out = (update){sp_input_of(first, 0), sp_input_of(second, 0)};
  } else {
    return false;
  }
  const sp_vertex *variable = sp_variable_behind(sp_input_of(v, 0));
  return variable && variable == sp_variable_behind(out->average) &&
         !strstr(variable->name, "/biased");
}

static sp_outlet past(sp_outlet value, const char *op) {
  value = sp_origin(value);
  return sp_vertex_is(value.vertex, op) ? sp_origin(sp_input_of(value.vertex, 0)) : value;
}

// Notes the average on a fused node, or puts it in the place of a statistic that was spelt out.
static bool apply(update u) {
  // Keras undoes Bessel's correction with a product.
  sp_outlet fused = past(past(u.statistic, "Cast"), "Mul");
  if (is_fused_in_training(fused.vertex)) {
    if (fused.index == 1 || fused.index == 2)
      fused.vertex->inputs.items[MEAN_INPUT + fused.index - 1] = u.average;
    return false;
  }
  // Optimisers keep averages too, so here the name has to agree.
  const char *name = sp_variable_behind(u.average)->name;
  sp_vertex *statistic = past(u.statistic, "Cast").vertex;
  if ((!strstr(name, "moving_mean") && !strstr(name, "moving_variance")) ||
      sp_vertex_output_count(statistic) != 1 || sp_variable_behind((sp_outlet){statistic}))
    return false;
  sp_outlet average =
      sp_body_cast(statistic->body, name, u.average, sp_outlet_type((sp_outlet){statistic}));
  sp_vertex_forward(statistic, &average, 1);
  return strstr(name, "moving_mean");
}

int sp_use_moving_averages(sp_body *graph) {
  int changed = 0, count = graph->vertices.count;
  update u;
  for (int i = 0; i < count; i++)
    if (is_update(graph->vertices.items[i], &u)) changed += apply(u);
  // Since TensorFlow 2.2 a fused node may take the averages, and update them itself.
  for (int i = 0; i < count; i++) {
    sp_vertex *v = graph->vertices.items[i];
    if (!is_fused_in_training(v) || !sp_variable_behind(sp_input_of(v, MEAN_INPUT)) ||
        !sp_variable_behind(sp_input_of(v, VARIANCE_INPUT)))
      continue;
    sp_vertex_set_bool(v, "is_training", false);
    sp_vertex_set(v, "exponential_avg_factor", NULL);
    changed++;
  }
  return changed;
}
