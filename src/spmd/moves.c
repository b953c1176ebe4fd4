// Moves that shrink the tile come first and those that grow it last, so that each sends as little
// as it can. They bring every axis to the right number of parts, and a permute then puts the tiles
// on the right cores.
#include "spmd/moves.h"

#include "spmd/factors.h"

typedef struct {
  sp_mesh *mesh;
  const sp_type *whole;
  const sp_holding *now;
  const sp_spread *goal;
  const sp_cut *taken; // Cores in one part of it have the same data.
  // By axis, the factor by which its parts are too few or too many. One of the two is 1.
  int deficit[SP_MAX_RANK], surplus[SP_MAX_RANK];
} planner;

// Whether each of `coarse` tiles is a run of `fine` tiles. Padding can put them out of step.
static bool nests(int64_t size, int coarse, int fine) {
  return fine % coarse == 0 &&
         (coarse == 1 || sp_ceil_div(size, coarse) == sp_ceil_div(size, fine) * (fine / coarse));
}

static void compare_parts(planner *p) {
  for (int axis = 0; axis < p->whole->rank; axis++) {
    int64_t size = p->whole->dims[axis];
    int has = sp_parts(p->now->spread.axes[axis]), wants = sp_parts(p->goal->axes[axis]);
    p->deficit[axis] = nests(size, has, wants) ? wants / has : 1;
    p->surplus[axis] = nests(size, has, wants) ? 1 : nests(size, wants, has) ? has / wants : has;
  }
}

static bool can_split(const planner *p, int axis, int ways) {
  int has = sp_parts(p->now->spread.axes[axis]);
  return ways > 1 && nests(p->whole->dims[axis], has * ways, has * p->deficit[axis]);
}

static bool can_join(const planner *p, int axis, int ways) {
  int has = sp_parts(p->now->spread.axes[axis]);
  return nests(p->whole->dims[axis], has / ways, has);
}

// The cut that the goal has next on that axis.
static const sp_cut *wanted_next(const planner *p, int axis, int ways) {
  return sp_major(p->mesh, sp_minor(p->mesh, p->goal->axes[axis], p->deficit[axis]), ways);
}

static bool split(const planner *p, sp_opcode op, int axis, const sp_cut *along, sp_move *move) {
  move->op = op;
  move->along = along;
  move->split = axis;
  move->after.spread.axes[axis] = sp_cross(p->mesh, p->now->spread.axes[axis], along);
  return true;
}

static bool join(const planner *p, sp_opcode op, int axis, int ways, sp_move *move) {
  const sp_cut *cut = p->now->spread.axes[axis];
  move->op = op;
  move->along = sp_minor(p->mesh, cut, ways);
  move->joined = axis;
  move->after.spread.axes[axis] = sp_major(p->mesh, cut, sp_parts(cut) / ways);
  return true;
}

static bool slice_as_wanted(const planner *p, sp_move *move) {
  for (int axis = 0; axis < p->whole->rank; axis++) {
    const sp_cut *along = p->deficit[axis] > 1 ? wanted_next(p, axis, p->deficit[axis]) : NULL;
    if (along && sp_independent(p->mesh, p->taken, along))
      return split(p, SP_OP_SLICE, axis, along, move);
  }
  return false;
}

// Where a move comes in two kinds, the `exact` one needs no permute afterwards.
static bool reduce_scatter(const planner *p, bool exact, sp_move *move) {
  const sp_cut *pending = p->now->pending;
  for (int axis = 0; pending && axis < p->whole->rank; axis++) {
    int ways = (int)sp_gcd(p->deficit[axis], pending->parts);
    if (!can_split(p, axis, ways)) continue;
    const sp_cut *along = exact ? wanted_next(p, axis, ways) : sp_major(p->mesh, pending, ways);
    if (!sp_determines(p->mesh, pending, along)) continue;
    move->after.pending = sp_remainder(p->mesh, pending, along);
    return split(p, SP_OP_REDUCE_SCATTER, axis, along, move);
  }
  return false;
}

static bool all_reduce(const planner *p, sp_move *move) {
  if (!p->now->pending) return false;
  *move = (sp_move){SP_OP_ALL_REDUCE, p->now->pending, .after = {p->now->spread}};
  return true;
}

static bool all_to_all(const planner *p, bool exact, sp_move *move) {
  for (int from = 0; from < p->whole->rank; from++) {
    for (int to = 0; to < p->whole->rank; to++) {
      int ways = (int)sp_gcd(p->surplus[from], p->deficit[to]);
      if (!can_split(p, to, ways) || !can_join(p, from, ways)) continue;
      const sp_cut *along = sp_minor(p->mesh, p->now->spread.axes[from], ways);
      if (exact && along != wanted_next(p, to, ways)) continue;
      join(p, SP_OP_ALL_TO_ALL, from, ways, move);
      return split(p, SP_OP_ALL_TO_ALL, to, along, move);
    }
  }
  return false;
}

static bool all_gather(const planner *p, sp_move *move) {
  for (int axis = 0; axis < p->whole->rank; axis++)
    if (p->surplus[axis] > 1) return join(p, SP_OP_ALL_GATHER, axis, p->surplus[axis], move);
  return false;
}

// The holders of a tile share it out. There are enough of them, as no axis has a surplus.
static bool slice_among_holders(const planner *p, sp_move *move) {
  for (int axis = 0; axis < p->whole->rank; axis++) {
    if (p->deficit[axis] == 1) continue;
    const sp_cut *holders = sp_remainder(p->mesh, p->mesh->all, p->taken);
    return split(p, SP_OP_SLICE, axis, sp_major(p->mesh, holders, p->deficit[axis]), move);
  }
  return false;
}

bool sp_next_move(sp_mesh *mesh, const sp_type *whole, const sp_holding *now, const sp_spread *goal,
                  sp_move *out) {
  if (sp_failed(mesh->b) || (!now->pending && sp_same_spread(&now->spread, goal))) return false;
  planner p = {mesh, whole, now, goal};
  p.taken = sp_cross(mesh, sp_tile_cut(mesh, &now->spread), now->pending);
  compare_parts(&p);
  *out = (sp_move){.after = *now};
  bool found = slice_as_wanted(&p, out) || reduce_scatter(&p, true, out) ||
               reduce_scatter(&p, false, out) || all_reduce(&p, out) || all_to_all(&p, true, out) ||
               all_to_all(&p, false, out) || all_gather(&p, out) || slice_among_holders(&p, out);
  if (!found) *out = (sp_move){SP_OP_PERMUTE, .after = {*goal}};
  return !sp_failed(mesh->b);
}

// As a multiple of the tile before the move.
static double share_sent(const sp_move *move) {
  double ways = sp_parts(move->along);
  switch (move->op) {
  case SP_OP_SLICE: return 0;
  case SP_OP_PERMUTE: return 1;
  case SP_OP_ALL_GATHER: return ways - 1;
  case SP_OP_ALL_REDUCE: return 2 * (ways - 1) / ways;
  default: return (ways - 1) / ways;
  }
}

double sp_cost_of_moves(sp_mesh *mesh, const sp_type *whole, sp_holding now,
                        const sp_spread *goal) {
  double bytes = 0;
  for (sp_move move; sp_next_move(mesh, whole, &now, goal, &move); now = move.after) {
    sp_type tile = sp_local_type(whole, &now.spread);
    bytes += share_sent(&move) * (double)sp_type_bytes(&tile);
  }
  return bytes;
}
