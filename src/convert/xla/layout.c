// XLA convolves and pools images whose channels come first. TensorFlow's CPU kernels do not.
#include <string.h>

#include "convert/xla/rules.h"

// One letter for each input and then for the output: an image, an image's shape, or anything else.
static const struct windowed_op {
  const char *op, *roles;
} windowed_ops[] = {
    {"Conv2D", "i.i"},
    {"Conv2DBackpropInput", "s.ii"},
    {"Conv2DBackpropFilter", "i.i."},
    {"Conv3D", "i.i"},
    {"Conv3DBackpropInputV2", "s.ii"},
    {"Conv3DBackpropFilterV2", "i.i."},
    {"DepthwiseConv2dNative", "i.i"},
    {"DepthwiseConv2dNativeBackpropInput", "s.ii"},
    {"DepthwiseConv2dNativeBackpropFilter", "i.i."},
    {"MaxPool", "ii"},
    {"MaxPoolV2", "issi"},
    {"MaxPoolGrad", "iiii"},
    {"MaxPoolGradV2", "iiissi"},
    {"MaxPoolGradGrad", "iiii"},
    {"MaxPool3D", "ii"},
    {"MaxPool3DGrad", "iiii"},
    {"AvgPool", "ii"},
    {"AvgPoolGrad", "sii"},
    {"AvgPool3D", "ii"},
    {"AvgPool3DGrad", "sii"},
    {"DepthToSpace", "ii"},
    {"SpaceToDepth", "ii"},
};

enum { MOST_AXES = 5 };

static const char *roles_of(const sp_vertex *vertex) {
  for (size_t i = 0; i < sizeof windowed_ops / sizeof *windowed_ops; i++)
    if (sp_vertex_is(vertex, windowed_ops[i].op)) return windowed_ops[i].roles;
  return "";
}

// For a list with one or two numbers for each axis.
static void reorder_attr(sp_vertex *vertex, const char *attr, const int64_t *order, size_t rank) {
  const Sp__AttrValue__ListValue *list = sp_vertex_list(vertex, attr);
  if (list->n_i != rank && list->n_i != 2 * rank) return;
  size_t each = list->n_i / rank;
  int64_t values[2 * MOST_AXES];
  for (size_t i = 0; i < list->n_i; i++)
    values[i] = list->i[(size_t)order[i / each] * each + i % each];
  sp_vertex_set_ints(vertex, attr, values, (int)list->n_i);
}

void sp_move_channels_last(const sp_spot *spot) {
  static const char *const attrs[] = {"strides", "ksize", "dilations", "explicit_paddings"};
  sp_vertex *vertex = spot->vertex;
  if (!sp_vertex_attr(vertex, "data_format")) return;
  const char *format = sp_vertex_string(vertex, "data_format"), *roles = roles_of(vertex);
  int rank = !strcmp(format, "NCHW") ? 4 : !strcmp(format, "NCDHW") ? 5 : 0;
  if (!rank || (int)strlen(roles) != vertex->inputs.count + 1) return;

  int64_t to_last[MOST_AXES] = {0}, to_first[MOST_AXES] = {0};
  for (int axis = 1; axis < rank; axis++) to_first[to_last[axis] = axis % (rank - 1) + 1] = axis;
  sp_vertex *moved = sp_body_add_copy(
      vertex->body, sp_editor_format(spot->editor, "%s/channels_last", vertex->name), vertex);
  sp_vertex_set(moved, "_output_shapes", NULL);
  sp_vertex_set_string(moved, "data_format", rank == 4 ? "NHWC" : "NDHWC");
  for (size_t i = 0; i < sizeof attrs / sizeof *attrs; i++)
    reorder_attr(moved, attrs[i], to_last, (size_t)rank);
  for (int i = 0; i < vertex->inputs.count; i++) {
    sp_outlet input = sp_operand(spot, i);
    if (roles[i] == 'i') input = sp_spot_transpose(spot, input, to_last, rank);
    if (roles[i] == 's') {
      sp_outlet order = sp_spot_ints(spot, to_last, rank);
      input = SP_AT(spot, "GatherV2", input, order, sp_spot_int(spot, 0));
    }
    sp_vertex_add_input(moved, input);
  }
  sp_outlet result = {moved};
  if (roles[vertex->inputs.count] == 'i') result = sp_spot_transpose(spot, result, to_first, rank);
  sp_spot_give(spot, result);
}
