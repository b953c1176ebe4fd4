// With oneDNN, TensorFlow fuses a layer norm that is spelt in small ops, and gives the fused node
// an epsilon of 0.001, whatever the graph's was. It looks for variance + epsilon, so that becomes
// variance - (-epsilon), which has the same bits.
#include "convert/passes.h"
#include "convert/spot.h"

static sp_vertex *source_of(const sp_vertex *vertex, int input) {
  return sp_outlet_source(vertex->inputs.items[input]).vertex;
}

static void subtract_negated_epsilon(sp_vertex *sum) {
  if (!sp_vertex_among(sum, "Add AddV2") || sum->inputs.count != 2) return;
  int side = sp_vertex_is(source_of(sum, 0), "Mean") ? 0 : 1;
  if (!sp_vertex_is(source_of(sum, side), "Mean")) return;
  sp_spot spot = sp_spot_of(sum, false); // Every new node has an input, so needs no anchor.
  sp_outlet operands[] = {sum->inputs.items[side], SP_AT(&spot, "Neg", sum->inputs.items[!side])};
  sp_vertex_reset(sum, "Sub");
  sp_vertex_connect(sum, operands, 2);
}

sp_status *sp_convert_layer_norms(sp_conversion *conversion) {
  sp_body *body;
  for (int b = 0; (body = sp_editor_body(conversion->editor, b)); b++) {
    for (int i = 0; i < body->vertices.count; i++) {
      const sp_vertex *root = body->vertices.items[i];
      // Before it fuses, TensorFlow turns a division by Sqrt into a product with Rsqrt.
      if (sp_vertex_among(root, "Rsqrt Sqrt") && root->inputs.count == 1)
        subtract_negated_epsilon(source_of(root, 0));
    }
  }
  return sp_editor_check(conversion->editor);
}
