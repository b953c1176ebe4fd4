// Thompson's construction: the pattern becomes a graph of states, and the text walks all paths at
// once.
#include "hostops/regex.h"

#include <stdint.h>
#include <string.h>

enum { MAX_PATTERN_BYTES = 1 << 16, MAX_NESTING = 100, LAST_CHARACTER = 0x10ffff, MALFORMED = -1 };

typedef struct {
  int32_t low, high;
} range;

typedef struct state {
  enum { PASS, CHARACTER, AT_START, AT_END } kind;
  struct state *next,
      *other; // Only PASS has two ways on, and prefers `next`. With none, it accepts.
  SP_VECTOR(range) ranges;
  bool negated;
  uint64_t visit;
} state;

// `last` has no `next` yet.
typedef struct {
  state *first, *last;
} fragment;

// A path of a search, which began at byte `start`.
typedef struct {
  const state *at;
  size_t start;
} path;

// The preferred one is first.
typedef struct {
  path *items;
  int count;
} paths;

struct sp_regex {
  fragment whole;
  state **current, **following; // Each has room for every state.
  path *paths[2];               // Likewise.
  state **pending;              // It has room for every edge.
  int state_count;
  uint64_t visit;
};

// Removes one character from text that is not empty.
static int32_t take_character(sp_bytes *rest) {
  const uint8_t *bytes = (const uint8_t *)rest->data;
  size_t size = bytes[0] < 0xc2 ? 1 : bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4, used = 1;
  int32_t c = size == 1 ? bytes[0] : bytes[0] & 0x7f >> size;
  for (; used < size && used < rest->size && (bytes[used] & 0xc0) == 0x80; used++)
    c = c << 6 | (bytes[used] & 0x3f);
  *rest = (sp_bytes){rest->data + used, rest->size - used};
  return used < size || (size == 1 && c >= 0x80) || bytes[0] > 0xf4 ? MALFORMED : c;
}

// ---- Compiling ----

// After a failure, parsing winds down on empty text, and new states are all `spare`.
typedef struct {
  sp_bytes rest;
  sp_arena *arena;
  sp_status *status;
  int state_count, depth;
  state spare;
} parser;

static void fail(parser *p, sp_status *status) {
  if (p->status) sp_status_free(status);
  else p->status = status;
  p->rest.size = 0;
}

static void refuse(parser *p, const char *what) {
  fail(p, sp_error(SP_UNIMPLEMENTED, "softpod's regular expressions do not support %s", what));
}

static bool sees(const parser *p, const char *any_of) {
  return p->rest.size && *p->rest.data && strchr(any_of, *p->rest.data);
}

static bool take(parser *p, const char *token) {
  size_t size = strlen(token);
  if (p->rest.size < size || memcmp(p->rest.data, token, size) != 0) return false;
  p->rest = (sp_bytes){p->rest.data + size, p->rest.size - size};
  return true;
}

static state *new_state(parser *p, state value) {
  state *s = sp_arena_copy(p->arena, &value, 1, sizeof value);
  if (!s) fail(p, sp_out_of_memory());
  p->state_count++;
  return s ? s : &p->spare;
}

static void add_range(parser *p, state *s, int32_t low, int32_t high) {
  if (!SP_PUSH(p->arena, &s->ranges, (range){low, high})) fail(p, sp_out_of_memory());
}

static bool take_named_class(parser *p, state *s) {
  const char *pairs = take(p, "\\d")   ? "09"
                      : take(p, "\\w") ? "09AZaz__"
                      : take(p, "\\s") ? "\t\n\f\r  "
                                       : NULL;
  for (const char *pair = pairs; pair && *pair; pair += 2) add_range(p, s, pair[0], pair[1]);
  return pairs;
}

static int32_t take_literal(parser *p) {
  if (take(p, "\\n")) return '\n';
  if (take(p, "\\r")) return '\r';
  if (take(p, "\\t")) return '\t';
  if (take(p, "\\") && p->rest.size && !sees(p, " !\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~"))
    refuse(p, "escapes other than \\d, \\s, \\w, \\n, \\r, \\t and those of punctuation");
  int32_t c = p->rest.size ? take_character(&p->rest) : MALFORMED;
  if (c == MALFORMED) fail(p, sp_error(SP_INVALID_ARGUMENT, "it ends early, or is not UTF-8"));
  return c;
}

static void parse_class(parser *p, state *s) {
  s->negated = take(p, "^");
  do {
    if (take(p, "[:")) refuse(p, "named classes such as [:alpha:]");
    if (take_named_class(p, s)) continue;
    int32_t low = take_literal(p), high = low;
    if (p->rest.size > 1 && p->rest.data[1] != ']' && take(p, "-")) high = take_literal(p);
    if (high < low) fail(p, sp_error(SP_INVALID_ARGUMENT, "a range of characters is backwards"));
    add_range(p, s, low, high);
  } while (!p->status && !take(p, "]"));
}

static fragment parse_choice(parser *p);

static fragment parse_group(parser *p) {
  if (!take(p, "?:") && sees(p, "?")) refuse(p, "flags or named groups");
  if (++p->depth > MAX_NESTING)
    fail(p, sp_error(SP_INVALID_ARGUMENT, "groups nest at most %d deep", MAX_NESTING));
  fragment inner = parse_choice(p);
  p->depth--;
  if (!take(p, ")")) fail(p, sp_error(SP_INVALID_ARGUMENT, "a ')' is missing"));
  return inner;
}

static fragment parse_atom(parser *p) {
  if (take(p, "(")) return parse_group(p);
  if (sees(p, "*+?")) fail(p, sp_error(SP_INVALID_ARGUMENT, "a repetition has nothing to repeat"));
  if (sees(p, "{")) refuse(p, "counted repetition such as {2,3}");
  state *s = new_state(p, (state){CHARACTER});
  if (take(p, "^")) s->kind = AT_START;
  else if (take(p, "$")) s->kind = AT_END;
  else if (take(p, "[")) parse_class(p, s);
  else if (take(p, ".")) {
    add_range(p, s, 0, '\n' - 1);
    add_range(p, s, '\n' + 1, LAST_CHARACTER);
  } else if (!take_named_class(p, s)) {
    int32_t c = take_literal(p);
    add_range(p, s, c, c);
  }
  return (fragment){s, s};
}

static fragment parse_repetition(parser *p) {
  fragment body = parse_atom(p);
  if (!sees(p, "*+?")) return body;
  int32_t mark = take_character(&p->rest);
  state *exit = new_state(p, (state){PASS});
  state *fork = new_state(p, take(p, "?") ? (state){PASS, exit, body.first}
                                          : (state){PASS, body.first, exit});
  body.last->next = mark == '?' ? exit : fork;
  // As in RE2, x* is (x+)?, so that a round which reads nothing ends the repetition.
  if (mark == '*') fork = new_state(p, *fork);
  return (fragment){mark == '+' ? body.first : fork, exit};
}

static fragment parse_sequence(parser *p) {
  state *first = new_state(p, (state){PASS}), *last = first;
  while (p->rest.size && !sees(p, "|)")) {
    fragment next = parse_repetition(p);
    last->next = next.first;
    last = next.last;
  }
  return (fragment){first, last};
}

static fragment parse_choice(parser *p) {
  fragment whole = {NULL, new_state(p, (state){PASS})};
  do {
    fragment next = parse_sequence(p);
    next.last->next = whole.last;
    whole.first = new_state(p, (state){PASS, whole.first, next.first});
  } while (take(p, "|"));
  return whole;
}

sp_status *sp_regex_compile(sp_bytes pattern, sp_arena *arena, sp_regex **out) {
  if (pattern.size > MAX_PATTERN_BYTES)
    return sp_error(SP_INVALID_ARGUMENT, "a pattern has at most %d bytes", MAX_PATTERN_BYTES);
  parser p = {pattern, arena};
  fragment whole = parse_choice(&p);
  if (p.rest.size) fail(&p, sp_error(SP_INVALID_ARGUMENT, "a '(' is missing"));
  if (p.status)
    return sp_annotate(p.status, "pattern '%.*s'", (int)pattern.size,
                       pattern.size ? pattern.data : "");
  sp_regex regex = {whole,
                    SP_NEW(arena, state *, p.state_count),
                    SP_NEW(arena, state *, p.state_count),
                    {SP_NEW(arena, path, p.state_count), SP_NEW(arena, path, p.state_count)},
                    SP_NEW(arena, state *, 2 * p.state_count + 1)};
  *out = sp_arena_copy(arena, &regex, 1, sizeof regex);
  return *out && regex.current && regex.following && regex.paths[0] && regex.paths[1] &&
                 regex.pending
             ? NULL
             : sp_out_of_memory();
}

// ---- Matching ----

static void reach(sp_regex *r, state *s) {
  if (!s || s->visit == r->visit) return;
  s->visit = r->visit;
  r->following[r->state_count++] = s;
}

// Adds all that the following states lead to without reading, and makes them the current ones.
static void settle(sp_regex *r, bool at_start, bool at_end) {
  for (int i = 0; i < r->state_count; i++) {
    const state *s = r->following[i];
    if (s->kind != PASS && !(s->kind == AT_START && at_start) && !(s->kind == AT_END && at_end))
      continue;
    reach(r, s->next);
    reach(r, s->other);
  }
  state **settled = r->following;
  r->following = r->current;
  r->current = settled;
}

static bool accepts(const state *s, int32_t c) {
  if (s->kind != CHARACTER || c == MALFORMED) return false;
  for (int i = 0; i < s->ranges.count; i++)
    if (c >= s->ranges.items[i].low && c <= s->ranges.items[i].high) return !s->negated;
  return s->negated;
}

bool sp_regex_matches(sp_regex *r, sp_bytes text) {
  r->visit++;
  r->state_count = 0;
  reach(r, r->whole.first);
  settle(r, true, !text.size);
  while (text.size && r->state_count) {
    int32_t c = take_character(&text);
    int count = r->state_count;
    r->visit++;
    r->state_count = 0;
    for (int i = 0; i < count; i++)
      if (accepts(r->current[i], c)) reach(r, r->current[i]->next);
    settle(r, false, !text.size);
  }
  return r->whole.last->visit == r->visit;
}

// ---- Searching ----

// Appends, in order of preference, all that `from` leads to at byte `at` without reading.
static void follow(sp_regex *r, state *from, size_t start, size_t at, size_t size, paths *out) {
  int count = 0;
  r->pending[count++] = from;
  while (count) {
    state *s = r->pending[--count];
    if (!s || s->visit == r->visit) continue;
    s->visit = r->visit;
    if (s->kind == CHARACTER || s == r->whole.last) {
      out->items[out->count++] = (path){s, start};
    } else if (s->kind == PASS || at == (s->kind == AT_START ? 0 : size)) {
      r->pending[count++] = s->other;
      r->pending[count++] = s->next;
    }
  }
}

bool sp_regex_find(sp_regex *r, sp_bytes text, size_t from, sp_bytes *out) {
  bool found = false;
  paths now = {r->paths[0]}, next = {r->paths[1]};
  r->visit++;
  for (size_t at = from; !found || now.count;) {
    if (!found) follow(r, r->whole.first, at, at, text.size, &now);
    sp_bytes rest = {text.data + at, text.size - at};
    int32_t c = rest.size ? take_character(&rest) : MALFORMED;
    r->visit++;
    for (const path *p = now.items; p < now.items + now.count; p++) {
      if (p->at == r->whole.last) { // Only the paths before this one can do better.
        *out = (sp_bytes){text.data + p->start, at - p->start};
        found = true;
        break;
      }
      if (accepts(p->at, c))
        follow(r, p->at->next, p->start, text.size - rest.size, text.size, &next);
    }
    if (at == text.size) break;
    at = text.size - rest.size;
    path *spare = now.items;
    now = next;
    next = (paths){spare};
  }
  return found;
}

size_t sp_first_character_size(sp_bytes text) {
  sp_bytes rest = text;
  take_character(&rest);
  return text.size - rest.size;
}
