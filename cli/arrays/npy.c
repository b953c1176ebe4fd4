#include "cli/arrays/npy.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "'<' is taken for the native byte order");

enum { DATA_ALIGNMENT = 64, VERSION_1_PREFIX_SIZE = NPY_MAGIC_SIZE + 4 };

static const npy_type numeric_types[] = {
    {SP_BOOL, 'b', 1}, {SP_I8, 'i', 1},  {SP_I16, 'i', 2}, {SP_I32, 'i', 4},  {SP_I64, 'i', 8},
    {SP_U8, 'u', 1},   {SP_U16, 'u', 2}, {SP_U32, 'u', 4}, {SP_U64, 'u', 8},  {SP_F16, 'f', 2},
    {SP_F32, 'f', 4},  {SP_F64, 'f', 8}, {SP_C64, 'c', 8}, {SP_C64, 'c', 16}, {SP_NO_DTYPE},
};

// ---- Parsing ----

static void skip_spaces(const char **at) { *at += strspn(*at, " \t\r\n"); }

static bool accept(const char **at, const char *token) {
  skip_spaces(at);
  size_t size = strlen(token);
  if (strncmp(*at, token, size) != 0) return false;
  *at += size;
  return true;
}

static bool read_string(const char **at, char *out, size_t capacity) {
  if (!accept(at, "'") && !accept(at, "\"")) return false;
  const char *end = strchr(*at, (*at)[-1]);
  if (!end) return false;
  snprintf(out, capacity, "%.*s", (int)(end - *at), *at);
  *at = end + 1;
  return true;
}

static bool read_number(const char **at, int64_t *out) {
  const char *start = *at;
  for (*out = 0; **at >= '0' && **at <= '9'; ++*at)
    if (__builtin_mul_overflow(*out, 10, out) || __builtin_add_overflow(*out, **at - '0', out))
      return false;
  return *at != start;
}

static bool read_shape(const char **at, npy_header *header) {
  if (!accept(at, "(")) return false;
  for (header->rank = 0; !accept(at, ")");) {
    if (header->rank == NPY_MAX_RANK || !read_number(at, &header->dims[header->rank++]))
      return false;
    accept(at, "L"); // Python 2 wrote this suffix.
    if (!accept(at, ",")) return accept(at, ")");
  }
  return true;
}

const char *npy_parse_header(const char *text, npy_header *out) {
  const char *malformed = "its header is not a dictionary of descr, fortran_order and shape";
  bool has_descr = false, has_order = false, has_shape = false;
  if (!accept(&text, "{")) return malformed;
  while (!accept(&text, "}")) {
    char key[16];
    if (!read_string(&text, key, sizeof key) || !accept(&text, ":")) return malformed;
    if (!strcmp(key, "descr")) {
      if (accept(&text, "[")) return "it is a structured array; save each field under its own key";
      has_descr = read_string(&text, out->descr, sizeof out->descr);
    } else if (!strcmp(key, "fortran_order")) {
      out->fortran_order = accept(&text, "True");
      has_order = out->fortran_order || accept(&text, "False");
    } else if (!strcmp(key, "shape")) {
      has_shape = read_shape(&text, out);
      if (!has_shape) return "the shape in its header is not a tuple of sizes";
    } else {
      return malformed;
    }
    if (!accept(&text, ",") && *text != '}') return malformed;
  }
  skip_spaces(&text);
  return has_descr && has_order && has_shape && !*text ? NULL : malformed;
}

bool npy_parse_type(const char *descr, npy_type *out) {
  bool big_endian = *descr == '>';
  if (*descr && strchr("<>|=", *descr)) descr++;
  char kind = *descr++;
  int64_t size;
  if (!kind || !read_number(&descr, &size) || *descr || size == 0 || size > INT32_MAX) return false;

  if (kind == 'S' || kind == 'U') {
    size_t character = kind == 'U' ? sizeof(uint32_t) : 1;
    *out = (npy_type){SP_STRING, kind, (size_t)size * character, big_endian ? character : 0};
    return true;
  }
  for (const npy_type *type = numeric_types; type->dtype; type++) {
    if (type->kind != kind || type->item_size != (size_t)size) continue;
    *out = *type;
    if (big_endian) out->swap_size = kind == 'c' ? type->item_size / 2 : type->item_size;
    return true;
  }
  return false;
}

// ---- Writing ----

static char kind_of(sp_dtype dtype) {
  for (const npy_type *type = numeric_types; type->dtype; type++)
    if (type->dtype == dtype) return type->kind;
  assert(dtype == SP_STRING);
  return 'S';
}

size_t npy_format_header(const sp_tensor *tensor, size_t item_size,
                         char out[NPY_WRITTEN_HEADER_CAPACITY]) {
  assert(sp_tensor_rank(tensor) <= NPY_MAX_RANK);
  char kind = kind_of(sp_tensor_dtype(tensor));
  char *at = out + VERSION_1_PREFIX_SIZE;
  at += sprintf(at, "{'descr':'%c%c%zu','fortran_order':False,'shape':(",
                kind == 'S' || item_size == 1 ? '|' : '<', kind, item_size);
  for (int i = 0; i < sp_tensor_rank(tensor); i++)
    at += sprintf(at, "%" PRId64 ",", sp_tensor_dims(tensor)[i]);
  at = stpcpy(at, ")}");
  while ((at + 1 - out) % DATA_ALIGNMENT) *at++ = ' ';
  *at++ = '\n';

  uint16_t length = (uint16_t)(at - out - VERSION_1_PREFIX_SIZE);
  memcpy(out, NPY_MAGIC "\x01\x00", NPY_MAGIC_SIZE + 2);
  memcpy(out + NPY_MAGIC_SIZE + 2, &length, sizeof length);
  return (size_t)(at - out);
}
