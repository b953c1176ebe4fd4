// Optionals in a cluster, in which a conditional hands its intermediate values to its gradient.
#include "lower/compound.h"
#include "lower/lists/lowerings.h"
#include "lower/lists/shapes.h"

// Parts can be shared, so a few nodes could otherwise make a tree of any size.
enum { MOST_PARTS = 1024 };

static void count_parts(const sp_compound *compound, int *count) {
  *count += compound->part_count;
  for (int i = 0; i < compound->part_count && *count <= MOST_PARTS; i++)
    if (compound->parts[i].compound) count_parts(compound->parts[i].compound, count);
}

void sp_lower_make_optional(sp_builder *b, sp_call *call) {
  int width = sp_input_count(call), count = 0;
  sp_compound optional = {SP_OPTIONAL, width, call->inputs, .known_length = width > 0};
  for (int i = 0; i < width; i++)
    sp_require(b, !sp_is_blank(call->inputs[i]),
               "an optional on a TPU core can only hold numbers, lists and optionals");
  count_parts(&optional, &count);
  sp_require(b, count <= MOST_PARTS, "an optional on a TPU core can have at most %d parts",
             MOST_PARTS);
  call->outputs[0] = sp_make_compound(b, &optional);
}

static const sp_compound *optional_input(const sp_call *call) {
  const sp_compound *optional = call->inputs[0].compound;
  bool found = optional && optional->kind == SP_OPTIONAL;
  return sp_require(call->builder, found, "input 0 must be an optional") ? optional : NULL;
}

void sp_lower_optional_has_value(sp_builder *b, sp_call *call) {
  const sp_compound *optional = optional_input(call);
  if (optional) sp_set_output(call, 0, sp_convert(b, sp_length_of(b, optional), SP_BOOL));
}

// A branch that reads an optional which is always empty is never taken, but must still be lowered.
static sp_item absent_component(sp_builder *b, const sp_call *call, int index) {
  sp_dtype dtype = call->node->output_types[index];
  const sp_attr *shapes = sp_attr_list(call->node, "output_shapes");
  sp_type type;
  if (dtype == SP_VARIANT) return sp_nothing();
  if (index < shapes->count && sp_complete_type(b, &shapes->shapes[index], dtype, &type))
    return (sp_item){.value = sp_full(b, &type, 0)};
  sp_fail(b, SP_INVALID_ARGUMENT,
          "the optional has no value, and output_shapes is not fully known");
  return (sp_item){0};
}

void sp_lower_optional_get_value(sp_builder *b, sp_call *call) {
  const sp_compound *optional = optional_input(call);
  if (!optional) return;
  int width = call->node->output_count;
  sp_require(b, b->depth || optional->length || optional->known_length,
             "The given optional does not have a value");
  sp_require(b, !optional->part_count || optional->part_count == width,
             "the optional has %d components, but %d are wanted", optional->part_count, width);
  for (int i = 0; i < width && !sp_failed(b); i++)
    call->outputs[i] = optional->part_count ? optional->parts[i] : absent_component(b, call, i);
}
