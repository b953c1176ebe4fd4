#include "ir/scanner.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "ir/literal.h"

// ---- Tokens ----

static bool is_word_byte(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' ||
         c == '.' || c == '-' || c == '+';
}

static const char *skip_space(const char *next, const char *end) {
  for (bool in_comment = false; next < end; next++) {
    if (*next == '\n') in_comment = false;
    else if (*next == '/' && end - next > 1 && next[1] == '/') in_comment = true;
    else if (!in_comment && *next != ' ' && *next != '\t' && *next != '\r') break;
  }
  return next;
}

// `next` is just after the opening quote.
static const char *skip_string(const char *next, const char *end) {
  while (next < end && *next != '"') next += *next == '\\' && end - next > 1 ? 2 : 1;
  return next < end ? next + 1 : end;
}

static sp_token scan(const char *next, const char *end) {
  sp_token token = {SP_TOKEN_END};
  next = token.text.data = skip_space(next, end);
  if (next == end) return token;
  char first = *next++;
  if (first == '"') {
    token.kind = SP_TOKEN_STRING;
    next = skip_string(next, end);
  } else if (is_word_byte(first) || (first == '%' && next < end && is_word_byte(*next))) {
    token.kind = first == '%' ? SP_TOKEN_VALUE : SP_TOKEN_WORD;
    while (next < end && is_word_byte(*next)) next++;
  } else {
    token.kind = SP_TOKEN_SYMBOL;
  }
  token.text.size = (size_t)(next - token.text.data);
  return token;
}

sp_scanner sp_scanner_of(sp_bytes source) {
  if (!source.size) source.data = "";
  return (sp_scanner){source, scan(source.data, source.data + source.size)};
}

sp_token sp_take_token(sp_scanner *s) {
  sp_token taken = s->token;
  s->token = scan(taken.text.data + taken.text.size, s->source.data + s->source.size);
  return taken;
}

bool sp_token_is(sp_token token, const char *text) {
  return sp_bytes_equal(token.text, sp_bytes_of(text));
}

bool sp_accept_token(sp_scanner *s, const char *text) {
  bool matches = sp_token_is(s->token, text);
  if (matches) sp_take_token(s);
  return matches;
}

// ---- Errors ----

sp_status *sp_at_token(const sp_scanner *s, sp_token token, sp_status *status) {
  if (!status) return NULL;
  size_t line = 1, column = 1;
  for (const char *next = s->source.data; next < token.text.data; next++, column++)
    if (*next == '\n') line++, column = 0;
  return sp_annotate(status, "line %zu, column %zu", line, column);
}

sp_status *sp_token_error(const sp_scanner *s, sp_token token, const char *complaint) {
  enum { MOST_SHOWN = 40 };
  sp_text text = {0};
  sp_text_format(&text, "%s ", complaint);
  if (token.text.size > MOST_SHOWN) token.text.size = MOST_SHOWN;
  if (token.kind == SP_TOKEN_END) sp_text_format(&text, "the end of the text");
  else sp_print_quoted(token.text, &text);
  sp_status *status = sp_at_token(s, token, sp_text_to_error(&text, SP_INVALID_ARGUMENT));
  return status ? status : sp_out_of_memory();
}

sp_status *sp_unexpected_token(const sp_scanner *s, const char *what) {
  char complaint[96];
  snprintf(complaint, sizeof complaint, "expected %s, but found", what);
  return sp_token_error(s, s->token, complaint);
}

// ---- Phrases ----

sp_status *sp_expect_token(sp_scanner *s, const char *text) {
  if (sp_accept_token(s, text)) return NULL;
  char what[32];
  snprintf(what, sizeof what, "\"%s\"", text);
  return sp_unexpected_token(s, what);
}

sp_status *sp_continue_list(sp_scanner *s, int64_t count, const char *closing, bool *more) {
  *more = count ? sp_accept_token(s, ",") : !sp_token_is(s->token, closing);
  return *more ? NULL : sp_expect_token(s, closing);
}

sp_status *sp_read_number(sp_scanner *s, sp_dtype dtype, void *out) {
  if (s->token.kind == SP_TOKEN_WORD && sp_parse_number(dtype, s->token.text, out)) {
    sp_take_token(s);
    return NULL;
  }
  char what[32];
  snprintf(what, sizeof what, "a value of type %s", sp_dtype_name(dtype));
  return sp_unexpected_token(s, what);
}

sp_status *sp_read_integers(sp_scanner *s, int64_t out[SP_MAX_RANK], int *count) {
  SP_TRY(sp_expect_token(s, "["));
  for (*count = 0;; ++*count) {
    bool more;
    SP_TRY(sp_continue_list(s, *count, "]", &more));
    if (!more) return NULL;
    if (*count == SP_MAX_RANK)
      return sp_at_token(s, s->token,
                         sp_error(SP_INVALID_ARGUMENT, "there are at most %d axes", SP_MAX_RANK));
    SP_TRY(sp_read_number(s, SP_I64, &out[*count]));
  }
}

sp_status *sp_read_quoted(sp_scanner *s, sp_arena *arena, sp_bytes *out) {
  sp_bytes text = s->token.text;
  if (s->token.kind != SP_TOKEN_STRING || text.size < 2 || text.data[text.size - 1] != '"')
    return sp_unexpected_token(s, "a string in quotes");
  char *bytes = SP_NEW(arena, char, text.size);
  if (!bytes) return sp_out_of_memory();
  if (!sp_unescape((sp_bytes){text.data + 1, text.size - 2}, bytes, &out->size))
    return sp_token_error(s, s->token, "there is a bad escape in");
  out->data = bytes;
  sp_take_token(s);
  return NULL;
}

sp_status *sp_read_type(sp_scanner *s, sp_type *out) {
  sp_token first = s->token;
  *out = SP_SCALAR(sp_dtype_named(first.text.data, first.text.size));
  if (out->dtype == SP_NO_DTYPE) return sp_unexpected_token(s, "a type such as f32[2,3]");
  sp_take_token(s);
  SP_TRY(sp_read_integers(s, out->dims, &out->rank));
  return sp_at_token(s, first, sp_type_check(out));
}

// ---- Constants ----

static sp_status *read_element(sp_scanner *s, sp_tensor *tensor, int64_t index) {
  sp_dtype dtype = tensor->type.dtype;
  void *element = (char *)tensor->data + (size_t)index * sp_dtype_size(dtype);
  if (dtype == SP_STRING) {
    sp_arena scratch = {0};
    sp_bytes bytes = {0};
    sp_status *status = sp_read_quoted(s, &scratch, &bytes);
    if (!status) status = sp_tensor_set_string(tensor, index, bytes);
    sp_arena_free(&scratch);
    return status;
  }
  if (dtype != SP_C64) return sp_read_number(s, dtype, element);
  for (int part = 0; part < 2; part++) {
    SP_TRY(sp_expect_token(s, part ? "," : "("));
    SP_TRY(sp_read_number(s, SP_F32, (float *)element + part));
  }
  return sp_expect_token(s, ")");
}

static sp_status *read_splat(sp_scanner *s, sp_tensor *tensor) {
  SP_TRY(read_element(s, tensor, 0));
  size_t size = sp_dtype_size(tensor->type.dtype), bytes = sp_type_bytes(&tensor->type);
  for (size_t at = size; at < bytes; at += size)
    memcpy((char *)tensor->data + at, tensor->data, size);
  return NULL;
}

static sp_status *wrong_count(const sp_scanner *s, const sp_type *type) {
  return sp_at_token(s, s->token,
                     sp_error(SP_INVALID_ARGUMENT, "%s needs a list of %" PRId64 " elements",
                              sp_type_text(type).text, sp_type_elements(type)));
}

static sp_status *read_list(sp_scanner *s, sp_tensor *tensor) {
  int64_t wanted = sp_type_elements(&tensor->type);
  for (int64_t count = 0;; count++) {
    if (sp_token_is(s->token, "]") != (count == wanted)) return wrong_count(s, &tensor->type);
    bool more;
    SP_TRY(sp_continue_list(s, count, "]", &more));
    if (!more) return NULL;
    SP_TRY(read_element(s, tensor, count));
  }
}

sp_status *sp_read_constant(sp_scanner *s, const sp_type *type, sp_arena *arena, sp_tensor **out) {
  if (!sp_dtype_in(type->dtype, SP_PLAIN | SP_STRINGS))
    return sp_token_error(s, s->token, "a constant needs a type of numbers or strings before");
  int64_t count = sp_type_elements(type);
  bool listed = sp_accept_token(s, "[");
  if (listed ? count > (int64_t)s->source.size : !count || count > SP_MAX_SPLAT)
    return wrong_count(s, type);
  SP_TRY(sp_tensor_create(type, out));
  if (!sp_arena_hold_tensor(arena, *out)) return sp_out_of_memory();
  return listed ? read_list(s, *out) : read_splat(s, *out);
}
