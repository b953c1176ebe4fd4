#include "scheduling/rows.h"

#include <string.h>

#include "base/numbers.h"
#include "server/default_limits.h"

static size_t bytes_from(const sp_type *type, int axis) {
  return (size_t)sp_type_span(type, axis, type->rank) * sp_dtype_size(type->dtype);
}

static sp_status *adopt(sp_tensor *filled, sp_tensor **out) {
  sp_status *status = sp_tensor_adopt_elements(filled);
  if (status) sp_tensor_release(filled);
  else *out = filled;
  return status;
}

// Copies one block of `part`, from `axis` on, into the corner of one of `whole`.
static void copy_padded(const sp_tensor *part, const char *from, const sp_type *whole, char *to,
                        int axis) {
  size_t given = bytes_from(&part->type, axis), wanted = bytes_from(whole, axis), filled = given;
  if (given == wanted || axis == whole->rank - 1) {
    memcpy(to, from, given);
  } else {
    size_t from_step = bytes_from(&part->type, axis + 1), to_step = bytes_from(whole, axis + 1);
    filled = 0;
    for (size_t read = 0; read < given; read += from_step, filled += to_step)
      copy_padded(part, from + read, whole, to + filled, axis + 1);
  }
  for (size_t size = sp_dtype_size(whole->dtype); filled < wanted; filled += size)
    memcpy(to + filled, part->data, size);
}

static sp_status *joined_type(sp_tensor *const *parts, size_t count, bool may_pad, sp_type *out) {
  *out = parts[0]->type;
  size_t given = sp_type_bytes(out);
  for (size_t i = 1; i < count; i++) {
    sp_type part = parts[i]->type;
    given += sp_type_bytes(&part);
    part.dims[0] = out->dims[0] = out->dims[0] + part.dims[0];
    if (!may_pad && !sp_same_type(&part, out))
      return sp_error(SP_FAILED_PRECONDITION, "%s and %s cannot be joined by rows",
                      sp_type_text(&parts[0]->type).text, sp_type_text(&parts[i]->type).text);
    for (int axis = 1; axis < part.rank; axis++)
      out->dims[axis] = sp_max_i64(out->dims[axis], part.dims[axis]);
  }
  SP_TRY(sp_type_check(out));
  if (sp_type_bytes(out) - given <= SV_MAX_EXPANDED_BYTES) return NULL;
  return sp_error(SP_RESOURCE_EXHAUSTED, "a batch of %s would be mostly padding",
                  sp_type_text(out).text);
}

sp_status *sv_join_rows(sp_tensor *const *parts, size_t count, bool may_pad, sp_tensor **out) {
  if (count == 1) {
    *out = sp_tensor_retain(parts[0]);
    return NULL;
  }
  sp_type type;
  sp_tensor *joined;
  SP_TRY(joined_type(parts, count, may_pad, &type));
  SP_TRY(sp_tensor_create(&type, &joined));
  char *to = joined->data;
  for (size_t i = 0; i < count; i++) {
    type.dims[0] = parts[i]->type.dims[0];
    copy_padded(parts[i], parts[i]->data, &type, to, 0);
    to += sp_type_bytes(&type);
  }
  return adopt(joined, out);
}

sp_status *sv_take_rows(sp_tensor *whole, int64_t first, int64_t count, int64_t padded,
                        sp_tensor **out) {
  sp_type type = whole->type;
  type.dims[0] = padded;
  if (count == padded)
    return sp_tensor_view(whole, first * sp_type_span(&type, 1, type.rank), &type, out);
  sp_tensor *copy;
  SP_TRY(sp_tensor_create(&type, &copy));
  char *data = copy->data;
  size_t row = bytes_from(&type, 1);
  memcpy(data, (char *)whole->data + (size_t)first * row, (size_t)count * row);
  for (int64_t i = count; i < padded; i++) memcpy(data + (size_t)i * row, data, row);
  return adopt(copy, out);
}
