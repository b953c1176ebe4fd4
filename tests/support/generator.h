// What the two halves of random_program share: random_program.c keeps the values and makes the
// control flow, and random_steps.c makes everything else.
#pragma once

#include "ir/builder.h"
#include "support/programs.h"

enum { MOST_ELEMENTS = 6000, MOST_REPLICAS = 8, PALETTE_SIZE = 3 };

// A value whose elements are whole numbers of at most this magnitude. The bound is infinite for
// what may hold the identity of min or max.
typedef struct {
  sp_value value;
  double bound;
} term;

// Which replicas are sure to take the same path, and so may meet in a collective.
typedef enum { ALONE, TEAM, EVERYONE } company;

typedef struct {
  test_random random;
  sp_builder *b;
  sp_arena arena;
  int replicas, team_size;
  int32_t roster[MOST_REPLICAS]; // The replicas in some order; each run of team_size is a team.
  company together;
  sp_type palette[PALETTE_SIZE];    // The types that keep coming up.
  SP_VECTOR(term) terms;            // Those in scope.
  SP_VECTOR(sp_tensor *) arguments; // [parameter][replica]
} generator;

static inline int64_t between(generator *g, int64_t low, int64_t high) {
  return random_between(&g->random, low, high);
}
static inline bool one_in(generator *g, int n) { return between(g, 1, n) == 1; }
#define ONE_OF(g, type, ...)                                                                       \
  ((const type[]){__VA_ARGS__})[between(g, 0, sizeof((type[]){__VA_ARGS__}) / sizeof(type) - 1)]

// Up to this magnitude, the type holds every whole number.
double exact_limit(sp_dtype dtype);
sp_dtype random_dtype(generator *g);
// Groups all of whose members are here; the company is not ALONE.
sp_groups groups_for(const generator *g, company who);

// Offers the value to later steps.
term keep(generator *g, sp_value value, double bound);
// Favours recent values, which makes chains.
term pick(generator *g);
// Of any type but bool.
term pick_number(generator *g);
// A value of this type: one in scope, one made from such a value, or a new one.
term obtain(generator *g, const sp_type *type);
// A new constant or parameter of the program.
term fresh(generator *g, const sp_type *type);

term within(generator *g, term x, double bound);
term converted(generator *g, term x, sp_dtype dtype);

// Adds a few instructions that are no control flow.
void add_step(generator *g);
