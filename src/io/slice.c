#include "io/slice.h"

#include <string.h>

#include "base/numbers.h"

enum { WHOLE_AXIS = -1 }; // As a length.

static bool set_extent(sp_tensor_slice *slice, const sp_type *whole, int axis, int64_t start,
                       int64_t length) {
  int64_t size = whole->dims[axis];
  if (length == WHOLE_AXIS) length = size;
  slice->start[axis] = start;
  slice->type.dims[axis] = length;
  return start >= 0 && length >= 0 && length <= size && start <= size - length;
}

bool sp_slice_from_proto(const Sp__TensorSliceProto *proto, const sp_type *whole,
                         sp_tensor_slice *out) {
  if (proto->n_extent != (size_t)whole->rank) return false;
  *out = (sp_tensor_slice){.type = *whole};
  for (int axis = 0; axis < whole->rank; axis++) {
    const Sp__TensorSliceProto__Extent *extent = proto->extent[axis];
    int64_t length = extent->has_length_case ? extent->length : WHOLE_AXIS;
    if (!set_extent(out, whole, axis, extent->start, length)) return false;
  }
  return true;
}

Sp__TensorSliceProto *sp_slice_to_proto(const sp_tensor_slice *slice, const sp_type *whole,
                                        sp_arena *arena) {
  Sp__TensorSliceProto *proto = SP_NEW(arena, Sp__TensorSliceProto, 1);
  Sp__TensorSliceProto__Extent *extents = SP_NEW(arena, Sp__TensorSliceProto__Extent, whole->rank);
  Sp__TensorSliceProto__Extent **list = SP_NEW(arena, Sp__TensorSliceProto__Extent *, whole->rank);
  if (!proto || !extents || !list) return NULL;
  for (int axis = 0; axis < whole->rank; axis++) {
    sp__tensor_slice_proto__extent__init(list[axis] = &extents[axis]);
    if (slice->type.dims[axis] == whole->dims[axis]) continue;
    extents[axis].start = slice->start[axis];
    extents[axis].length = slice->type.dims[axis];
    extents[axis].has_length_case = SP__TENSOR_SLICE_PROTO__EXTENT__HAS_LENGTH_LENGTH;
  }
  sp__tensor_slice_proto__init(proto);
  proto->extent = list;
  proto->n_extent = (size_t)whole->rank;
  return proto;
}

// ---- shape_and_slice ----

static bool take_char(sp_bytes *rest, char c) {
  if (!rest->size || *rest->data != c) return false;
  *rest = (sp_bytes){rest->data + 1, rest->size - 1};
  return true;
}

static bool take_number(sp_bytes *rest, int64_t *out) {
  size_t size = rest->size;
  for (*out = 0; rest->size && *rest->data >= '0' && *rest->data <= '9'; rest->size--)
    *out = sp_saturating_add(sp_saturating_mul(*out, 10), *rest->data++ - '0');
  return rest->size < size;
}

static bool take_extent(sp_bytes *rest, int64_t *start, int64_t *length) {
  *start = 0;
  *length = WHOLE_AXIS;
  return take_char(rest, '-') ||
         (take_number(rest, start) && take_char(rest, ',') && take_number(rest, length));
}

// The sizes, each followed by a space.
static void take_shape(sp_bytes *rest, sp_type *out) {
  for (out->rank = 0; out->rank < SP_MAX_RANK; out->rank++) {
    sp_bytes after = *rest;
    if (!take_number(&after, &out->dims[out->rank]) || !take_char(&after, ' ')) return;
    *rest = after;
  }
}

sp_status *sp_slice_whole_type(sp_bytes text, const sp_type *part, sp_type *out) {
  *out = (sp_type){.dtype = part->dtype};
  take_shape(&text, out);
  if (!out->rank) *out = *part;
  return sp_type_check(out);
}

static sp_status *parse_slice(sp_bytes rest, const sp_type *whole, sp_tensor_slice *out) {
  static const char form[] = "expected sizes and then extents, as in '4 6 0,2:-'";
  sp_type stated = {.dtype = whole->dtype};
  take_shape(&rest, &stated);
  if (!stated.rank) return sp_error(SP_INVALID_ARGUMENT, form);
  if (!sp_same_dims(&stated, whole))
    return sp_error(SP_INVALID_ARGUMENT, "it is a slice of %s, but the checkpoint holds %s",
                    sp_type_text(&stated).text, sp_type_text(whole).text);
  for (int axis = 0; axis < whole->rank; axis++) {
    int64_t start, length;
    if ((axis && !take_char(&rest, ':')) || !take_extent(&rest, &start, &length))
      return sp_error(SP_INVALID_ARGUMENT, form);
    if (!set_extent(out, whole, axis, start, length))
      return sp_error(SP_INVALID_ARGUMENT, "it reaches beyond axis %d", axis);
  }
  return rest.size ? sp_error(SP_INVALID_ARGUMENT, form) : NULL;
}

sp_status *sp_slice_parse(sp_bytes text, const sp_type *whole, sp_tensor_slice *out) {
  enum { MAX_QUOTED_BYTES = 200 };
  *out = (sp_tensor_slice){.type = *whole};
  if (!text.size) return NULL;
  return sp_annotate(parse_slice(text, whole, out), "slice '%.*s'",
                     (int)sp_min_i64((int64_t)text.size, MAX_QUOTED_BYTES), text.data);
}

// ---- Keys, in TensorFlow's OrderedCode ----

static void append_byte(sp_text *key, uint64_t byte) {
  char c = (char)byte;
  sp_text_append(key, &c, 1);
}

// Big-endian, in the fewest n bytes that leave room for n marker bits and a sign.
static void append_signed(sp_text *key, int64_t value) {
  uint64_t magnitude = (uint64_t)(value < 0 ? ~value : value);
  int size = 1;
  while (size < 8 && magnitude >> (7 * size - 1)) size++;
  uint64_t marker = ((UINT64_C(1) << size) - 1) << 7 * size;
  while (size--) append_byte(key, ((uint64_t)value ^ marker) >> 8 * size);
}

void sp_slice_append_key(sp_text *key, sp_bytes name, const Sp__TensorSliceProto *proto) {
  append_byte(key, 0);
  for (size_t i = 0; i < name.size; i++) {
    uint8_t byte = (uint8_t)name.data[i];
    append_byte(key, byte);
    if (byte == 0x00 || byte == 0xff) append_byte(key, byte ^ 0xffu);
  }
  sp_text_append(key, "\0\1", 2);

  // The rank: how many bytes it takes, then those.
  append_byte(key, proto->n_extent != 0);
  if (proto->n_extent) append_byte(key, proto->n_extent);
  for (size_t axis = 0; axis < proto->n_extent; axis++) {
    const Sp__TensorSliceProto__Extent *extent = proto->extent[axis];
    append_signed(key, extent->start);
    append_signed(key, extent->has_length_case ? extent->length : WHOLE_AXIS);
  }
}

// ---- Copying ----

sp_tensor_slice sp_slice_overlap(const sp_tensor_slice *a, const sp_tensor_slice *b) {
  sp_tensor_slice overlap = *a;
  for (int axis = 0; axis < a->type.rank; axis++) {
    int64_t end =
        sp_min_i64(a->start[axis] + a->type.dims[axis], b->start[axis] + b->type.dims[axis]);
    overlap.start[axis] = sp_max_i64(a->start[axis], b->start[axis]);
    overlap.type.dims[axis] = sp_max_i64(end - overlap.start[axis], 0);
  }
  return overlap;
}

// Where element `index` of `inner` lies among the elements of `outer`, which contains it.
static int64_t locate(const sp_tensor_slice *inner, int64_t index, const sp_tensor_slice *outer) {
  int64_t offset = 0, stride = 1;
  for (int axis = inner->type.rank; axis-- > 0;) {
    offset += (inner->start[axis] - outer->start[axis] + index % inner->type.dims[axis]) * stride;
    index /= inner->type.dims[axis];
    stride *= outer->type.dims[axis];
  }
  return offset;
}

// How many elements of `inner` at a time are contiguous in `outer`.
static int64_t run_length(const sp_tensor_slice *inner, const sp_tensor_slice *outer) {
  int first = inner->type.rank;
  while (first > 0) {
    first--;
    if (inner->type.dims[first] != outer->type.dims[first]) break;
  }
  return sp_type_span(&inner->type, first, inner->type.rank);
}

static sp_status *copy_run(const sp_tensor *from, int64_t source, sp_tensor *to, int64_t target,
                           int64_t count) {
  if (to->type.dtype == SP_STRING) {
    for (int64_t i = 0; i < count; i++)
      SP_TRY(sp_tensor_set_string(to, target + i, ((const sp_bytes *)from->data)[source + i]));
    return NULL;
  }
  size_t size = sp_dtype_size(to->type.dtype);
  memcpy((char *)to->data + (size_t)target * size, (const char *)from->data + (size_t)source * size,
         (size_t)count * size);
  return NULL;
}

sp_status *sp_slice_copy(const sp_tensor *from, const sp_tensor_slice *from_slice, sp_tensor *to,
                         const sp_tensor_slice *to_slice, uint8_t *filled) {
  sp_tensor_slice shared = sp_slice_overlap(from_slice, to_slice);
  int64_t run = sp_min_i64(run_length(&shared, from_slice), run_length(&shared, to_slice));
  for (int64_t i = 0, count = sp_type_elements(&shared.type); i < count; i += run) {
    int64_t target = locate(&shared, i, to_slice);
    if (filled) {
      if (memchr(filled + target, true, (size_t)run))
        return sp_error(SP_DATA_LOSS, "its stored slices overlap");
      memset(filled + target, true, (size_t)run);
    }
    SP_TRY(copy_run(from, locate(&shared, i, from_slice), to, target, run));
  }
  return NULL;
}
