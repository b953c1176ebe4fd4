// When a node runs. TensorFlow skips a node that has a dead input, and a Switch makes one of its
// outputs dead, so each node runs if some predicates have certain values. That is its guard.
#pragma once

#include "base/map.h"
#include "graph/graph.h"

typedef struct sp_predicate {
  int order; // Later than that of each predicate in its own guard.
  sp_port port;
  const sp_node *first_switch;
} sp_predicate;

// `outer` holds, and `predicate`, which is later than any of those, is `value`. Equal guards from
// one table have the same address.
typedef struct sp_guard {
  const struct sp_guard *outer;
  const sp_predicate *predicate;
  intptr_t value; // As wide as a pointer, since the fields so far are a key.
  int depth;
} sp_guard;

extern const sp_guard sp_always, sp_never;

typedef struct sp_guard_table {
  sp_arena *arena;
  sp_map guards;
} sp_guard_table;

// Each of these takes and gives NULL for lack of memory.
const sp_guard *sp_guard_on(sp_guard_table *table, const sp_predicate *predicate, bool value);
const sp_guard *sp_guard_both(sp_guard_table *table, const sp_guard *a, const sp_guard *b);
const sp_guard *sp_guard_without(sp_guard_table *table, const sp_guard *guard,
                                 const sp_predicate *predicate);

// If the two differ only in the value of one predicate, the part of `a` that ends with it.
// Otherwise NULL.
const sp_guard *sp_guard_fork(const sp_guard *a, const sp_guard *b);
