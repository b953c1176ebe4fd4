// What a check has found. Running out of memory is remembered, so only the last step needs a check.
#pragma once

#include "base/map.h"
#include "softpod/tools.h"

// A constant beside the code that applies it, with a row in docs/check.md.
typedef struct sp_rule {
  const char *name; // Such as "branch-shapes". Scripts depend on it.
  sp_severity severity;
  bool tpu_only;      // XLA's compiler for the CPU does not share it.
  const char *remedy; // A clause in the imperative, with no full stop.
} sp_rule;

// Any of these may be NULL.
typedef struct sp_place {
  const char *node, *op, *function, *cluster;
} sp_place;

typedef struct sp_found {
  const sp_rule *rule;
  sp_place place;
  const char *message, *remedy;
  const char *source; // "file:line", or NULL.
  int others;         // How many more nodes it stands for.
} sp_found;

// A zeroed struct is empty. Free its arena.
typedef struct sp_findings {
  sp_arena arena;
  SP_VECTOR(sp_found *) list;
  sp_map seen;
  bool out_of_memory;
} sp_findings;

// Copies the strings. A rule is reported once for each node; a repeat, like a lack of memory, gives
// NULL. The caller may give the result a better remedy, which must live as long as the arena.
SP_PRINTF(4, 5)
sp_found *sp_find(sp_findings *findings, const sp_rule *rule, sp_place place, const char *format,
                  ...);
SP_PRINTF(4, 0)
sp_found *sp_find_va(sp_findings *findings, const sp_rule *rule, sp_place place, const char *format,
                     va_list args);

int sp_count_findings(const sp_findings *findings, sp_severity severity);
