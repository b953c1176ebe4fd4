// Collectives among replicas that share memory.
#include <string.h>

#include "base/buffer.h"
#include "eval/eval.h"
#include "eval/movement.h"
#include "kernels/copy.h"
#include "kernels/elementwise.h"
#include "kernels/ranges.h"

// A reduction keeps this much in the nearest cache while every member's share passes by.
enum { TILE_BYTES = 8 << 10 };

typedef struct {
  const sp_instr *instr;
  const sp_type *x;
  int64_t element_size;
  int size;
  const int32_t *members;
  const void *const *operands;
  void *const *results;
  sp_pool *pool;
} exchange;

static const char *operand_at(const exchange *e, int64_t member, int64_t element) {
  return (const char *)e->operands[e->members[member]] + element * e->element_size;
}

static char *result_at(const exchange *e, int64_t member, int64_t element) {
  return (char *)e->results[e->members[member]] + element * e->element_size;
}

// Copies `count` elements to the same place in the results from `member` on. A buffer that
// neighbours share, or that is the first member's, is written once.
static void replicate(const exchange *e, int member, int64_t first, int64_t count,
                      const void *from) {
  for (; member < e->size; member++) {
    char *to = result_at(e, member, first);
    if (member && (to == result_at(e, 0, first) || to == result_at(e, member - 1, first))) continue;
    memcpy(to, from, (size_t)(count * e->element_size));
  }
}

// ---- all_reduce and reduce_scatter ----

static bool sums_in_float32(const exchange *e) {
  return e->instr->attrs.function == SP_FN_ADD && (e->x->dtype == SP_F16 || e->x->dtype == SP_BF16);
}

// Returns where the combined elements are: in `tile`, or in a lone member's operand.
static const void *combine_tile(const exchange *e, int64_t first, int64_t count, void *tile) {
  sp_span_kernel *combine = sp_function_kernel(e->instr->attrs.function, e->x->dtype);
  const void *so_far = operand_at(e, 0, first);
  for (int member = 1; member < e->size; member++) {
    combine(count, tile, so_far, operand_at(e, member, first), NULL);
    so_far = tile;
  }
  return so_far;
}

static const void *sum_halves(const exchange *e, int64_t first, int64_t count, void *tile) {
  float sum[TILE_BYTES / sizeof(float)];
  sp_span_kernel *widen = sp_convert_kernel(e->x->dtype, SP_F32);
  sp_span_kernel *add = sp_function_kernel(SP_FN_ADD, SP_F32);
  widen(count, sum, operand_at(e, 0, first), NULL, NULL);
  for (int member = 1; member < e->size; member++) {
    widen(count, tile, operand_at(e, member, first), NULL, NULL);
    add(count, sum, sum, tile, NULL);
  }
  sp_convert_kernel(SP_F32, e->x->dtype)(count, tile, sum, NULL, NULL);
  return tile;
}

// The reduced tensor is [rows, members, width], and each member gets its [rows, width].
static void deal_out(const exchange *e, int64_t first, int64_t count, const char *from) {
  const sp_type *y = &e->instr->type;
  int64_t width = sp_type_span(y, e->instr->attrs.axis, y->rank);
  for (int64_t piece = first / width, column = first % width; count; piece++, column = 0) {
    int64_t length = sp_min_i64(count, width - column);
    memcpy(result_at(e, piece % e->size, piece / e->size * width + column), from,
           (size_t)(length * e->element_size));
    from += length * e->element_size;
    count -= length;
  }
}

static void reduce_range(const void *context, int64_t first, int64_t end) {
  const exchange *e = context;
  _Alignas(64) char tile[TILE_BYTES];
  bool widens = sums_in_float32(e);
  int64_t step = TILE_BYTES / (widens ? (int64_t)sizeof(float) : e->element_size);
  for (; first < end; first += step) {
    int64_t count = sp_min_i64(end - first, step);
    const void *reduced = (widens ? sum_halves : combine_tile)(e, first, count, tile);
    if (e->instr->op == SP_OP_ALL_REDUCE) replicate(e, 0, first, count, reduced);
    else deal_out(e, first, count, reduced);
  }
}

static void reduce(const exchange *e) {
  int64_t grain = sp_round_up(sp_grain(e->size * e->element_size), TILE_BYTES / e->element_size);
  sp_parallel_ranges(e->pool, sp_type_elements(e->x), grain, reduce_range, e);
}

// ---- all_gather and all_to_all ----

static void for_each_member(const exchange *e, sp_range_task *task) {
  sp_parallel_ranges(e->pool, e->size, sp_grain((int64_t)sp_type_bytes(e->x)), task, e);
}

static void gather_into_first(const void *context, int64_t member, int64_t end) {
  const exchange *e = context;
  int axis = e->instr->attrs.axis;
  int64_t rows = sp_type_span(e->x, 0, axis), width = sp_type_span(e->x, axis, e->x->rank);
  for (; member < end; member++)
    sp_copy_strided(&SP_TYPE(e->x->dtype, rows, width), result_at(e, 0, member * width),
                    (int64_t[]){e->size * width, 1}, operand_at(e, member, 0),
                    (int64_t[]){width, 1}, e->pool);
}

static void replicate_first(const void *context, int64_t first, int64_t end) {
  const exchange *e = context;
  for (int64_t step = SP_RANGE_BYTES / e->element_size; first < end; first += step)
    replicate(e, 1, first, sp_min_i64(end - first, step), result_at(e, 0, first));
}

static void all_gather(const exchange *e) {
  for_each_member(e, gather_into_first);
  bool shared = true;
  for (int member = 1; member < e->size; member++)
    shared &= result_at(e, member, 0) == result_at(e, 0, 0);
  if (shared) return;
  sp_parallel_ranges(e->pool, sp_type_elements(&e->instr->type), sp_grain(2 * e->element_size),
                     replicate_first, e);
}

static void receive_pieces(const void *context, int64_t receiver, int64_t end) {
  const exchange *e = context;
  int split = e->instr->attrs.axis, concat = e->instr->attrs.concat_axis;
  sp_view from = sp_dense_view(e->x), to = sp_dense_view(&e->instr->type);
  sp_type piece = *e->x;
  piece.dims[split] /= e->size;
  for (; receiver < end; receiver++)
    for (int sender = 0; sender < e->size; sender++)
      sp_copy_strided(
          &piece, result_at(e, receiver, sender * piece.dims[concat] * to.strides[concat]),
          to.strides, operand_at(e, sender, receiver * piece.dims[split] * from.strides[split]),
          from.strides, e->pool);
}

// ---- permute ----

typedef struct {
  const sp_type *type;
  const void **sources; // By target; NULL for zeros.
  void *const *results;
  sp_pool *pool;
} permutation;

static void receive_whole(const void *context, int64_t replica, int64_t end) {
  const permutation *p = context;
  for (; replica < end; replica++) {
    if (p->sources[replica])
      sp_copy_dense(p->type, p->results[replica], p->sources[replica], p->pool);
    else memset(p->results[replica], 0, sp_type_bytes(p->type));
  }
}

static sp_status *permute(const sp_instr *instr, int replica_count, const void *const *operands,
                          void *const *results, sp_pool *pool) {
  const void **sources = sp_buffer_alloc((size_t)replica_count * sizeof *sources);
  if (!sources) return sp_out_of_memory();
  for (int replica = 0; replica < replica_count; replica++) sources[replica] = NULL;
  const int32_t *pair = instr->attrs.groups.members;
  for (int i = 0; i < instr->attrs.groups.count; i++, pair += 2)
    sources[pair[1]] = operands[pair[0]];
  sp_parallel_ranges(pool, replica_count, sp_grain((int64_t)sp_type_bytes(&instr->type)),
                     receive_whole, &(permutation){&instr->type, sources, results, pool});
  sp_buffer_free(sources);
  return NULL;
}

sp_status *sp_eval_collective(const sp_instr *instr, int replica_count, int group,
                              const void *const *operands, void *const *results, sp_pool *pool) {
  if (!sp_type_elements(&instr->type)) return NULL;
  if (instr->op == SP_OP_PERMUTE) return permute(instr, replica_count, operands, results, pool);
  const sp_groups *groups = &instr->attrs.groups;
  exchange e = {.instr = instr,
                .x = &instr->operands[0]->type,
                .element_size = (int64_t)sp_dtype_size(instr->type.dtype),
                .size = groups->size,
                .members = groups->members + (ptrdiff_t)group * groups->size,
                .operands = operands,
                .results = results,
                .pool = pool};
  if (instr->op == SP_OP_ALL_GATHER) all_gather(&e);
  else if (instr->op == SP_OP_ALL_TO_ALL) for_each_member(&e, receive_pieces);
  else reduce(&e);
  return NULL;
}
