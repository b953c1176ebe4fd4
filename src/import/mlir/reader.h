// The state of one import: its memory, its place in the text and its way out.
//
// Everything that the import makes lives in one of two arenas, so there is nothing to clean up on
// the way: a failure, running out of memory included, jumps straight back to sp_import_mlir.
#pragma once

#include <setjmp.h>

#include "base/map.h"
#include "tensor/tensor.h"

enum {
  MLIR_MAX_NESTING = 100,
  // A module may take this many bytes for each of its own, and the slack besides.
  MLIR_MAX_EXPANSION = 512,
  MLIR_EXPANSION_SLACK = 1 << 20,
};

typedef struct mlir_reader {
  sp_arena *arena; // The model's.
  sp_arena scratch;
  jmp_buf escape;
  sp_status *status;

  const char *start;    // Of the module's first line,
  int lines_before;     // which follows this many in the file.
  const char *at, *end; // What is left of the module.
  const char *counted;  // Lines have been counted up to here,
  int line_breaks;      // and this many have ended.
  int depth;
  size_t spent; // See sp_mlir_spend.

  sp_map aliases;            // "#name" to an attribute, "!name" to a type.
  sp_map values;             // "%name" to the values that it names.
  SP_VECTOR(sp_bytes) scope; // The keys of `values`, oldest first.
} mlir_reader;

// ---- Failing ----

// Takes over `status`. `at` points into the text.
_Noreturn void sp_mlir_escape(mlir_reader *r, const char *at, sp_status *status);
#define MLIR_FAIL(r, at, ...) sp_mlir_escape(r, at, sp_error(SP_DATA_LOSS, __VA_ARGS__))
#define MLIR_REFUSE(r, at, ...) sp_mlir_escape(r, at, sp_error(SP_UNIMPLEMENTED, __VA_ARGS__))
// "expected WHAT, but found ...", at the next token.
_Noreturn void sp_mlir_expected(mlir_reader *r, const char *what);

// The arguments of "%.*s", cut to a length that suits a message.
#define MLIR_SHOW(bytes) (int)((bytes).size < 80 ? (bytes).size : 80), (bytes).data

// ---- Memory ----

_Noreturn void sp_mlir_out_of_memory(mlir_reader *r);

static inline void *sp_mlir_allocated(mlir_reader *r, void *memory) {
  if (!memory) sp_mlir_out_of_memory(r);
  return memory;
}

// An alias, or a long name, stands for much text in each place that uses it. So that the cost stays
// linear, all that is made counts against a limit, and so does each use of what is shared.
void sp_mlir_spend(mlir_reader *r, size_t bytes);
void *sp_mlir_allocate(mlir_reader *r, sp_arena *arena, size_t count, size_t size);

#define MLIR_NEW(r, type) ((type *)sp_mlir_allocate(r, &(r)->scratch, 1, sizeof(type)))
#define MLIR_PUSH(r, vector, ...)                                                                  \
  (SP_PUSH(&(r)->scratch, vector, __VA_ARGS__)                                                     \
       ? sp_mlir_spend(r, sizeof(__typeof__(*(vector)->items)))                                    \
       : sp_mlir_out_of_memory(r))
void sp_mlir_put(mlir_reader *r, sp_map *map, sp_bytes key, const void *value);

// These make what the model keeps.
#define MLIR_KEEP(r, type, count)                                                                  \
  ((type *)sp_mlir_allocate(r, (r)->arena, (size_t)(count), sizeof(type)))
#define MLIR_FORMAT(r, ...) sp_mlir_formatted(r, sp_arena_format((r)->arena, __VA_ARGS__))
char *sp_mlir_formatted(mlir_reader *r, char *text);
// An initialised protobuf-c message.
void *sp_mlir_message(mlir_reader *r, const void *descriptor);

// ---- Scanning. Each function first skips blanks and comments ----

// Where the next token starts.
const char *sp_mlir_here(mlir_reader *r);
// Its first character; zero at the end.
char sp_mlir_peek(mlir_reader *r);
bool sp_mlir_accept(mlir_reader *r, const char *punctuation);
void sp_mlir_expect(mlir_reader *r, const char *punctuation);
// Drives a list, once its opening bracket is gone: `for (int i = 0; sp_mlir_more(r, i, "]"); i++)`.
bool sp_mlir_more(mlir_reader *r, int count, const char *closing);

// A bare identifier; empty if there is none.
sp_bytes sp_mlir_word(mlir_reader *r);
bool sp_mlir_accept_word(mlir_reader *r, const char *word);
// A name with its sigil, which is the next character: %0, ^bb0, #map, !tf_type.string.
sp_bytes sp_mlir_sigil_name(mlir_reader *r);
// What lies between the quotes, as it is written.
sp_bytes sp_mlir_raw_string(mlir_reader *r);
// Unescaped and terminated.
sp_bytes sp_mlir_string(mlir_reader *r, sp_arena *arena);
// Decimal digits.
int64_t sp_mlir_count(mlir_reader *r);
// Skips from an opening bracket to its partner.
void sp_mlir_skip_brackets(mlir_reader *r);
// Skips loc(...) if it is next.
void sp_mlir_skip_location(mlir_reader *r);

typedef struct mlir_number {
  const char *at;
  bool is_real, is_hex, is_negative;
  uint64_t magnitude; // Of an integer; true and false count as integers.
  double real;
} mlir_number;

mlir_number sp_mlir_number(mlir_reader *r);

// Every recursion of the parser passes through this pair.
void sp_mlir_descend(mlir_reader *r);
static inline void sp_mlir_ascend(mlir_reader *r) { r->depth--; }

// Costs the distance from the last call, so `at` should move forwards.
int sp_mlir_line(mlir_reader *r, const char *at);

static inline bool sp_mlir_is(sp_bytes bytes, const char *text) {
  return sp_bytes_equal(bytes, sp_bytes_of(text));
}
static inline bool sp_mlir_is_digit(char c) { return c >= '0' && c <= '9'; }
static inline bool sp_mlir_is_letter(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
}
// -1 if it is none.
int sp_mlir_hex_digit(char c);
// Removes the prefix, if it is there.
bool sp_mlir_strip(sp_bytes *bytes, const char *prefix);
