// Constants, with their exact bits.
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "stablehlo/writer.h"

// Larger constants are written as their bytes.
enum { MOST_LISTED = 16 };

static void put_number(sp_text *text, sp_dtype dtype, const void *element) {
  uint64_t bits = 0;
  memcpy(&bits, element, sp_dtype_size(dtype));
  const sp_tensor scalar = {SP_SCALAR(dtype), &bits};
  if (dtype == SP_BOOL) sp_text_format(text, "%s", bits ? "true" : "false");
  else if (sp_dtype_in(dtype, SP_UNSIGNED)) sp_text_format(text, "%" PRIu64, bits);
  else if (sp_dtype_in(dtype, SP_SIGNED))
    sp_text_format(text, "%" PRId64, sp_tensor_int(&scalar, 0));
  else if (!isfinite(sp_tensor_real(&scalar, 0))) sp_text_format(text, "0x%" PRIX64, bits);
  else sp_text_format(text, "%.*e", dtype == SP_F64 ? 16 : 8, sp_tensor_real(&scalar, 0));
}

static void put_element(sp_text *text, sp_dtype dtype, const char *element) {
  if (dtype != SP_C64) {
    put_number(text, dtype, element);
    return;
  }
  sp_text_append(text, "(", 1);
  put_number(text, SP_F32, element);
  sp_text_append(text, ", ", 2);
  put_number(text, SP_F32, element + sizeof(float));
  sp_text_append(text, ")", 1);
}

static void put_nested(sp_text *text, const sp_type *type, int axis, const char *data) {
  if (axis == type->rank) {
    put_element(text, type->dtype, data);
    return;
  }
  int64_t stride = sp_type_span(type, axis + 1, type->rank) * (int64_t)sp_dtype_size(type->dtype);
  for (int64_t i = 0; i < type->dims[axis]; i++) {
    sp_text_append(text, i ? ", " : "[", i ? 2 : 1);
    put_nested(text, type, axis + 1, data + i * stride);
  }
  sp_text_append(text, "]", 1);
}

static void put_bytes(sp_text *text, const unsigned char *data, size_t size) {
  static const char digits[] = "0123456789ABCDEF";
  char chunk[4096];
  sp_text_append(text, "\"0x", 3);
  for (size_t done = 0; done < size;) {
    size_t filled = 0;
    for (; done < size && filled < sizeof chunk; done++) {
      chunk[filled++] = digits[data[done] >> 4];
      chunk[filled++] = digits[data[done] & 15];
    }
    sp_text_append(text, chunk, filled);
  }
  sp_text_append(text, "\"", 1);
}

static sp_hlo start_constant(sp_hlo_writer *w, const sp_type *type) {
  sp_hlo result = sp_hlo_start_line(w, type);
  sp_text_format(w->text, "stablehlo.constant dense<");
  return result;
}

static void end_constant(sp_hlo_writer *w, const sp_type *type) {
  sp_text_format(w->text, "> : %s", sp_hlo_type_text(type).text);
  sp_hlo_end_line(w);
}

sp_hlo sp_hlo_splat(sp_hlo_writer *w, const sp_type *type, const void *element) {
  sp_hlo result = start_constant(w, type);
  if (sp_type_elements(type)) put_element(w->text, type->dtype, element);
  end_constant(w, type);
  return result;
}

sp_hlo sp_hlo_constant(sp_hlo_writer *w, const sp_tensor *tensor) {
  const sp_type *type = &tensor->type;
  const char *data = tensor->data;
  size_t size = sp_type_bytes(type), each = sp_dtype_size(type->dtype);
  sp_hlo result;
  if (!size || !memcmp(data, data + each, size - each)) {
    result = sp_hlo_splat(w, type, data);
  } else {
    result = start_constant(w, type);
    // Versions of MLIR differ in how they pack bools into bytes.
    if (type->dtype == SP_BOOL || sp_type_elements(type) <= MOST_LISTED)
      put_nested(w->text, type, 0, data);
    else put_bytes(w->text, tensor->data, size);
    end_constant(w, type);
  }
  result.constant = tensor;
  return result;
}
