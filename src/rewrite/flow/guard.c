#include "rewrite/flow/guard.h"

#include <stddef.h>

const sp_guard sp_always = {0}, sp_never = {0};

static const sp_guard *extend(sp_guard_table *table, const sp_guard *outer,
                              const sp_predicate *predicate, bool value) {
  if (!outer || outer == &sp_never) return outer;
  sp_guard wanted = {outer, predicate, value, outer->depth + 1};
  size_t key_size = offsetof(sp_guard, depth);
  sp_guard *guard = sp_map_get(&table->guards, &wanted, key_size);
  if (guard) return guard;
  guard = sp_arena_copy(table->arena, &wanted, 1, sizeof wanted);
  return guard && sp_map_put(&table->guards, table->arena, guard, key_size, guard) ? guard : NULL;
}

const sp_guard *sp_guard_on(sp_guard_table *table, const sp_predicate *predicate, bool value) {
  return extend(table, &sp_always, predicate, value);
}

const sp_guard *sp_guard_both(sp_guard_table *table, const sp_guard *a, const sp_guard *b) {
  if (!a || !b) return NULL;
  if (a == b || a == &sp_never || b == &sp_always) return a;
  if (b == &sp_never || a == &sp_always) return b;
  if (a->predicate->order < b->predicate->order) return sp_guard_both(table, b, a);
  bool shared = a->predicate == b->predicate;
  if (shared && a->value != b->value) return &sp_never;
  const sp_guard *outer = sp_guard_both(table, a->outer, shared ? b->outer : b);
  return outer == a->outer ? a : extend(table, outer, a->predicate, a->value);
}

const sp_guard *sp_guard_without(sp_guard_table *table, const sp_guard *guard,
                                 const sp_predicate *predicate) {
  if (!guard || !guard->predicate) return guard;
  if (guard->predicate == predicate) return guard->outer;
  return extend(table, sp_guard_without(table, guard->outer, predicate), guard->predicate,
                guard->value);
}

const sp_guard *sp_guard_fork(const sp_guard *a, const sp_guard *b) {
  for (; a->predicate && a->predicate == b->predicate; a = a->outer, b = b->outer)
    if (a->value != b->value) return a->outer == b->outer ? a : NULL;
  return NULL;
}
