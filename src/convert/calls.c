// The calls that pick a core, gather a batch or go to another host become plain ones.
#include "edit/calls.h"

#include "base/numbers.h"
#include "convert/passes.h"
#include "edit/attrs.h"

static const struct {
  const char *op;
  int leading, trailing; // Inputs that are not the function's arguments.
} special_calls[] = {{"TPUPartitionedCall", 0, 1}, {"BatchFunction", 0, 0}, {"RemoteCall", 1, 0}};

static sp_status *make_plain(sp_vertex *call, int leading, int trailing) {
  const sp_body *function = sp_vertex_function(call, "f");
  if (!function) return sp_vertex_error(call, SP_NOT_FOUND, "the library lacks its function");
  int count = call->inputs.count - leading - trailing;
  if (count != function->arguments.count)
    return sp_vertex_error(call, SP_INVALID_ARGUMENT, "it gives %d arguments, but '%s' takes %d",
                           count, function->name, function->arguments.count);
  const Sp__AttrValue *shapes = sp_vertex_attr(call, "_output_shapes");
  sp_vertex_make_call(call, function, count ? call->inputs.items + leading : NULL, count);
  sp_vertex_set(call, "_output_shapes", shapes);
  return NULL;
}

sp_status *sp_convert_calls(sp_conversion *conversion) {
  sp_body *body;
  for (int b = 0; (body = sp_editor_body(conversion->editor, b)); b++)
    for (int i = 0; i < body->vertices.count; i++)
      for (int k = 0; k < SP_LENGTH(special_calls); k++)
        if (sp_vertex_is(body->vertices.items[i], special_calls[k].op))
          SP_TRY(make_plain(body->vertices.items[i], special_calls[k].leading,
                            special_calls[k].trailing));
  return sp_editor_check(conversion->editor);
}
