#include "cli/arrays/literal.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cli/common/report.h"

enum { MAX_DEPTH = 32, UNKNOWN = -1 };

// A list takes the last of these kinds that it holds, but strings mix with nothing.
typedef enum { NOTHING, BOOL, INTEGER, REAL, STRING } kind;

// Each array has room for every element that the text could hold.
typedef struct {
  const char *at;
  kind kind;
  int rank;
  int64_t dims[MAX_DEPTH];
  size_t count;
  int64_t *integers;
  double *reals;
  sp_bytes *strings;
  char *characters, *characters_end;
} parser;

// The functions below return what is wrong, or NULL.
static const char RAGGED[] = "its lists differ in length or depth";

static bool accept(parser *p, char c) {
  p->at += strspn(p->at, " \t\r\n");
  return *p->at == c && *p->at++;
}

static bool is_word(const char *text, size_t size, const char *word) {
  return size == strlen(word) && !strncasecmp(text, word, size);
}

static kind read_word(parser *p, size_t size) {
  const char *word = p->at;
  char *end;
  p->at += size;
  p->strings[p->count] = (sp_bytes){word, size};
  if (is_word(word, size, "true") || is_word(word, size, "false")) {
    p->integers[p->count] = is_word(word, size, "true");
    p->reals[p->count] = (double)p->integers[p->count];
    return BOOL;
  }
  errno = 0;
  p->reals[p->count] = strtod(word, &end);
  if (!size || end != p->at || (errno && isinf(p->reals[p->count]))) return STRING;
  errno = 0;
  p->integers[p->count] = strtoll(word, &end, 10);
  return end == p->at && !errno ? INTEGER : REAL;
}

static const char *read_quoted(parser *p) {
  static const char escapes[] = "\\\"'nrt", meanings[] = "\\\"'\n\r\t";
  char quote = *p->at++, *start = p->characters_end;
  for (; *p->at != quote; p->at++) {
    if (!*p->at) return "a closing quote is missing";
    const char *c = p->at;
    if (*c == '\\') {
      const char *escape = *++p->at ? strchr(escapes, *p->at) : NULL;
      if (!escape) return "a backslash must come before a quote, a backslash, n, r or t";
      c = meanings + (escape - escapes);
    }
    *p->characters_end++ = *c;
  }
  p->at++;
  p->strings[p->count] = (sp_bytes){start, (size_t)(p->characters_end - start)};
  return NULL;
}

static const char *read_element(parser *p, int depth) {
  if (p->rank != UNKNOWN && p->rank != depth) return RAGGED;
  p->rank = depth;
  kind found = STRING;
  if (*p->at == '"' || *p->at == '\'') {
    const char *problem = read_quoted(p);
    if (problem) return problem;
  } else {
    size_t size = depth ? strcspn(p->at, ",[] \t\r\n") : strlen(p->at);
    if (depth && !size) return "an element is missing";
    found = read_word(p, size);
  }
  if (p->kind != NOTHING && (p->kind == STRING) != (found == STRING))
    return "it mixes strings and numbers";
  if (found > p->kind) p->kind = found;
  p->count++;
  return NULL;
}

static const char *read_value(parser *p, int depth) {
  if (!accept(p, '[')) return read_element(p, depth);
  if (depth == MAX_DEPTH) return "its lists nest too deeply";
  if (p->rank != UNKNOWN && depth >= p->rank) return RAGGED;
  int64_t length = 0;
  for (bool may_go_on = true; !accept(p, ']'); length++) {
    if (!may_go_on || !*p->at) return "a comma or a closing bracket is missing";
    const char *problem = read_value(p, depth + 1);
    if (problem) return problem;
    may_go_on = accept(p, ',');
  }
  if (p->rank == UNKNOWN) p->rank = depth + 1;
  if (p->dims[depth] != UNKNOWN && p->dims[depth] != length) return RAGGED;
  p->dims[depth] = length;
  return NULL;
}

static sp_status *make_tensor(parser *p, sp_tensor **out) {
  switch (p->kind) {
  case BOOL:
    for (size_t i = 0; i < p->count; i++) p->characters[i] = (char)p->integers[i];
    return sp_tensor_copy_from(SP_BOOL, p->rank, p->dims, p->characters, out);
  case INTEGER: return sp_tensor_copy_from(SP_I64, p->rank, p->dims, p->integers, out);
  case STRING: return sp_tensor_copy_from(SP_STRING, p->rank, p->dims, p->strings, out);
  default: return sp_tensor_copy_from(SP_F64, p->rank, p->dims, p->reals, out);
  }
}

static bool parse(parser *p, const char *name, sp_tensor **out) {
  for (int i = 0; i < MAX_DEPTH; i++) p->dims[i] = UNKNOWN;
  p->characters_end = p->characters;
  const char *problem = read_value(p, 0);
  if (!problem && p->at[strspn(p->at, " \t\r\n")]) problem = "more follows its end";
  if (problem) return FAIL(SP_INVALID_ARGUMENT, "the value of --feed %s: %s", name, problem);
  return succeeded(make_tensor(p, out));
}

bool literal_parse(const char *name, const char *text, sp_tensor **out) {
  size_t room = strlen(text) + 1;
  parser p = {text, .rank = UNKNOWN};
  p.integers = calloc(room, sizeof *p.integers);
  p.reals = calloc(room, sizeof *p.reals);
  p.strings = calloc(room, sizeof *p.strings);
  p.characters = malloc(room);
  bool ok =
      p.integers && p.reals && p.strings && p.characters ? parse(&p, name, out) : FAIL_NO_MEMORY();
  free(p.integers);
  free(p.reals);
  free(p.strings);
  free(p.characters);
  return ok;
}
