#include "base/text.h"

#include <stdio.h>
#include <string.h>

#include "base/c_locale.h"
#include "base/memory.h"

// Where `more` bytes and a terminator may be written, or NULL.
static char *extend(sp_text *text, size_t more) {
  if (text->failed) return NULL;
  if (more >= text->capacity - text->size) {
    size_t capacity = text->size + (more > text->size ? more : text->size) + 64;
    char *data = more < PTRDIFF_MAX / 4 ? sp_memory_resize(text->data, capacity) : NULL;
    if (!data) {
      text->failed = true;
      return NULL;
    }
    text->data = data;
    text->capacity = capacity;
  }
  text->size += more;
  return text->data + text->size - more;
}

void sp_text_append(sp_text *text, const char *bytes, size_t size) {
  char *end = extend(text, size);
  if (!end) return;
  if (size) memcpy(end, bytes, size);
  end[size] = 0;
}

void sp_text_format(sp_text *text, const char *format, ...) {
  locale_t previous = uselocale(sp_c_locale());
  va_list args;
  va_start(args, format);
  size_t size = (size_t)vsnprintf(NULL, 0, format, args);
  va_end(args);
  char *end = extend(text, size);
  va_start(args, format);
  if (end) vsnprintf(end, size + 1, format, args);
  va_end(args);
  uselocale(previous);
}

const char *sp_text_string(const sp_text *text) { return text->data ? text->data : ""; }

sp_status *sp_text_check(const sp_text *text) { return text->failed ? sp_out_of_memory() : NULL; }

sp_status *sp_text_to_error(sp_text *text, sp_code code) {
  sp_status *status =
      text->failed ? sp_out_of_memory() : sp_error(code, "%s", sp_text_string(text));
  sp_text_free(text);
  return status;
}

void sp_text_free(sp_text *text) {
  sp_memory_free(text->data);
  *text = (sp_text){0};
}
