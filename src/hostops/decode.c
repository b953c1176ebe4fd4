// Reading the bytes of strings as numbers.
#include <inttypes.h>
#include <string.h>

#include "hostops/tables.h"
#include "runtime/host.h"

static void reverse_each(char *bytes, size_t total, size_t width) {
  for (char *item = bytes; item < bytes + total; item += width) {
    for (char *low = item, *high = item + width - 1; low < high; low++, high--) {
      char byte = *low;
      *low = *high;
      *high = byte;
    }
  }
}

// Each string, cut or padded with zeros to `size` bytes, becomes a row of output 0.
static sp_status *decode_rows(sp_host_call *call, size_t size) {
  const sp_tensor *strings = call->inputs[0];
  sp_dtype dtype = call->node->output_types[0];
  if (!sp_dtype_in(dtype, SP_PLAIN))
    return sp_error(SP_INVALID_ARGUMENT, "bytes cannot be decoded as %s", sp_dtype_name(dtype));
  size_t item = sp_dtype_size(dtype);
  if (size % item)
    return sp_error(SP_INVALID_ARGUMENT, "the length %zu is not a multiple of %zu, the size of %s",
                    size, item, sp_dtype_name(dtype));

  int64_t dims[SP_MAX_RANK + 1];
  memcpy(dims, strings->type.dims, sizeof strings->type.dims);
  dims[strings->type.rank] = (int64_t)(size / item);
  sp_type type;
  SP_TRY(sp_type_make(dtype, strings->type.rank + 1, dims, &type));
  SP_TRY(sp_tensor_create(&type, &call->outputs[0]));

  char *bytes = call->outputs[0]->data;
  size_t total = sp_type_bytes(&type);
  const sp_bytes *string = strings->data;
  for (char *row = bytes; row < bytes + total; row += size, string++) {
    size_t copied = string->size < size ? string->size : size;
    if (copied) memcpy(row, string->data, copied);
    memset(row + copied, 0, size - copied);
  }
  if (!sp_attr_bool(call->node, "little_endian"))
    reverse_each(bytes, total, sp_dtype_in(dtype, SP_COMPLEX) ? item / 2 : item);
  if (dtype == SP_BOOL)
    for (size_t i = 0; i < total; i++) bytes[i] = bytes[i] ? 1 : 0;
  return NULL;
}

static sp_status *decode_raw(sp_host_call *call) {
  const sp_bytes *strings = call->inputs[0]->data;
  int64_t count = sp_type_elements(&call->inputs[0]->type);
  for (int64_t i = 1; i < count; i++)
    if (strings[i].size != strings[0].size)
      return sp_error(SP_INVALID_ARGUMENT,
                      "the strings must all be the same size, but the first has %zu bytes and "
                      "element %" PRId64 " has %zu",
                      strings[0].size, i, strings[i].size);
  return decode_rows(call, count ? strings[0].size : 0);
}

static sp_status *decode_padded_raw(sp_host_call *call) {
  int64_t size;
  SP_TRY(sp_int_argument(call, 1, &size));
  if (size <= 0)
    return sp_error(SP_INVALID_ARGUMENT, "fixed_length must be positive, but is %" PRId64, size);
  return decode_rows(call, (size_t)size);
}

const sp_op sp_decoding_ops[] = {
    {"DecodeRaw", .run = decode_raw},
    {"DecodePaddedRaw", .run = decode_padded_raw},
    {0},
};
