#include "api/feed_dtypes.h"

#include <inttypes.h>
#include <math.h>

#include "base/arguments.h"
#include "kernels/elementwise.h"

sp_status *sp_tensor_cast(sp_tensor *tensor, sp_dtype dtype, sp_tensor **out) {
  SP_REQUIRE_POINTERS(tensor && out);
  sp_type type = tensor->type;
  if (type.dtype == dtype) {
    *out = sp_tensor_retain(tensor);
    return NULL;
  }
  if (!sp_dtype_in(type.dtype, SP_PLAIN) || !sp_dtype_in(dtype, SP_PLAIN))
    return sp_error(SP_INVALID_ARGUMENT, "%s cannot be converted to %s", sp_type_text(&type).text,
                    sp_dtype_name(dtype));
  type.dtype = dtype;
  SP_TRY(sp_tensor_create(&type, out));
  sp_convert_kernel(tensor->type.dtype, dtype)(sp_type_elements(&type), (*out)->data, tensor->data,
                                               NULL, NULL);
  return NULL;
}

static bool survives(const sp_tensor *before, const sp_tensor *after, int64_t i) {
  double was = sp_tensor_real(before, i), is = sp_tensor_real(after, i);
  if (sp_dtype_in(after->type.dtype, SP_FLOATS)) return isinf(is) == isinf(was);
  return was == is;
}

sp_status *sp_convert_feed(sp_tensor *feed, sp_dtype wanted, sp_tensor **out) {
  if (feed->type.dtype == SP_C64 && wanted != SP_C64)
    return sp_error(SP_INVALID_ARGUMENT, "complex numbers cannot be fed as %s",
                    sp_dtype_name(wanted));
  sp_tensor *converted = NULL;
  SP_TRY(sp_tensor_cast(feed, wanted, &converted));
  int64_t count = converted == feed || wanted == SP_C64 ? 0 : sp_type_elements(&feed->type);
  for (int64_t i = 0; i < count; i++) {
    if (survives(feed, converted, i)) continue;
    sp_tensor_release(converted);
    return sp_error(SP_INVALID_ARGUMENT, "element %" PRId64 " of %s is %.17g, which %s cannot hold",
                    i, sp_type_text(&feed->type).text, sp_tensor_real(feed, i),
                    sp_dtype_name(wanted));
  }
  *out = converted;
  return NULL;
}
