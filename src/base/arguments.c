#include "base/arguments.h"

#include <string.h>

enum { MOST_OPTION_BYTES = 4096 }; // Any more, and struct_size was never set.

sp_status *sp_read_options(const void *given, void *out, size_t size, const char *name) {
  memset(out, 0, size);
  if (!given) return NULL;
  size_t given_size = *(const size_t *)given;
  // The size of a pointer is a common slip, which would drop every option.
  if (given_size <= sizeof(size_t) || given_size % sizeof(size_t) || given_size > MOST_OPTION_BYTES)
    return sp_error(SP_INVALID_ARGUMENT, "struct_size is %zu; set it to sizeof(%s)", given_size,
                    name);
  for (size_t at = size; at < given_size; at++)
    if (((const char *)given)[at])
      return sp_error(SP_UNIMPLEMENTED,
                      "%s sets a field at byte %zu, which softpod " SP_VERSION
                      " does not have; use a newer library",
                      name, at);
  memcpy(out, given, given_size < size ? given_size : size);
  return NULL;
}

sp_status *sp_require_strings(const char *const *strings, size_t count, const char *what) {
  for (size_t i = 0; i < count; i++)
    if (!strings || !strings[i])
      return sp_error(SP_INVALID_ARGUMENT, "one of the %s is NULL", what);
  return NULL;
}
