// Applies the rules to every node. An op that has none is left for the final check to report.
#include "convert/passes.h"
#include "convert/xla/rules.h"

static void rename_control_flow(const sp_spot *spot) {
  spot->vertex->op = sp_vertex_is(spot->vertex, "XlaWhile") ? "While" : "If";
}

// The bound is known only where the size was set on this very tensor.
static void remove_dynamic_size(sp_vertex *vertex) {
  sp_spot spot = sp_spot_of(vertex, false);
  if (!sp_spot_has_inputs(&spot, 2)) return;
  const sp_vertex *source = sp_outlet_source(sp_operand(&spot, 0)).vertex;
  bool is_set = sp_vertex_is(source, "XlaSetDynamicDimensionSize") && source->inputs.count == 3;
  const sp_tensor *set = is_set ? sp_outlet_constant(source->inputs.items[1]) : NULL;
  const sp_tensor *removed = sp_outlet_constant(sp_operand(&spot, 1));
  if (sp_spot_require(&spot, set && removed && sp_tensor_equal(set, removed), SP_UNIMPLEMENTED,
                      "the bound of its axis is not known here; pad to it with tf.pad instead"))
    sp_spot_give(&spot, source->inputs.items[0]);
}

static const sp_xla_rule other_rules[] = {
    {"XlaWhile", 0, rename_control_flow},
    {"XlaIf", 1, rename_control_flow},

    {"XlaDequantize"},
    {"XlaReducePrecision"},
    {"XlaRngBitGenerator"},
    {"XlaScatter"},
    {"XlaSelectAndScatter"},
    {"XlaSelfAdjointEig"},
    {0},
};

static const sp_xla_rule *rule_for(const sp_vertex *vertex) {
  const sp_xla_rule *const tables[] = {other_rules, sp_xla_array_rules, sp_xla_math_rules,
                                       sp_xla_gather_rules};
  for (size_t i = 0; i < sizeof tables / sizeof *tables; i++)
    for (const sp_xla_rule *rule = tables[i]; rule->op; rule++)
      if (sp_vertex_is(vertex, rule->op)) return rule;
  return NULL;
}

// One warning for each op.
static void warn_of_survivor(const sp_conversion *conversion, sp_vertex *vertex, sp_map *warned) {
  sp_editor *editor = conversion->editor;
  if (editor->status || sp_map_get_name(warned, vertex->op)) return;
  if (!sp_map_put_name(warned, &editor->arena, vertex->op, vertex))
    sp_editor_note(editor, sp_out_of_memory());
  sp_conversion_warn(conversion,
                     "no plain ops replace '%s' (%s); TensorFlow compiles it with XLA when it "
                     "runs, but TensorFlow Lite and ONNX may refuse it",
                     vertex->name, vertex->op);
}

static void convert_body(const sp_conversion *conversion, sp_body *body, sp_map *warned) {
  bool in_frames = sp_body_has_frames(body);
  int count = body->vertices.count;
  for (int i = 0; i < count; i++)
    if (sp_vertex_is(body->vertices.items[i], "XlaRemoveDynamicDimensionSize"))
      remove_dynamic_size(body->vertices.items[i]);
  for (int i = 0; i < count && !body->editor->status; i++) {
    sp_spot spot = sp_spot_of(body->vertices.items[i], in_frames);
    const sp_xla_rule *rule = rule_for(spot.vertex);
    if (!rule) sp_move_channels_last(&spot);
    else if (rule->replace && sp_spot_has_inputs(&spot, rule->least_inputs)) rule->replace(&spot);
    if (rule && sp_vertex_is(spot.vertex, rule->op))
      warn_of_survivor(conversion, spot.vertex, warned);
  }
  count = body->vertices.count;
  for (int i = 0; i < count && !body->editor->status; i++) {
    sp_spot spot = sp_spot_of(body->vertices.items[i], in_frames);
    sp_remove_dilations(&spot);
    sp_widen_bfloat16(&spot);
  }
}

sp_status *sp_convert_xla_ops(sp_conversion *conversion) {
  sp_body *body;
  sp_map warned = {0};
  for (int i = 0; (body = sp_editor_body(conversion->editor, i)); i++)
    convert_body(conversion, body, &warned);
  return sp_editor_check(conversion->editor);
}
