// Deciding whether a product has enough zeros to be worth skipping them.
#include <stdatomic.h>
#include <unistd.h>

#include "kernels/sparse/sparse.h"

enum {
  LEAST_WORK = 1 << 22,    // In multiply-adds. Sampling takes about a microsecond.
  MOST_ELEMENTS = 1 << 24, // Of the sparse operand, which is copied.
  LEAST_DEPTH = 32,
  SMALLEST_CACHE = 32 << 10,
  SAMPLES = 48,
  SAMPLES_TO_GIVE_UP = 6,
  SAMPLE_RUN = 16,
};

// What each thing costs, in the time of the dense kernel's multiply-add of one vector.
static const double nonzero_cost = 1.3, row_cost = 7, panel_cost = 2.5, turned_panel_cost = 5;
// These are for eight elements.
static const double compress_cost = 20, turned_compress_cost = 26, turned_result_cost = 20;
static const double least_gain = 1.1;

// The share of nonzero elements in short runs that are scattered over the matrix.
static double sample_density(const sp_strided *x, int64_t rows, int64_t columns) {
  bool by_row = x->column_stride == 1;
  int64_t lines = by_row ? rows : columns, length = by_row ? columns : rows;
  int64_t stride = by_row ? x->row_stride : x->column_stride, run = sp_min_i64(length, SAMPLE_RUN);
  int64_t nonzero = 0;
  for (uint32_t i = 1; i <= SAMPLES; i++) {
    // Multiples of two irrational numbers cover a square evenly.
    int64_t line = (int64_t)((uint64_t)(i * 0xc13fa9a9u) * (uint64_t)lines >> 32);
    int64_t first = (int64_t)((uint64_t)(i * 0x91e10da5u) * (uint64_t)(length - run + 1) >> 32);
    for (int64_t j = 0; j < run; j++) nonzero += x->data[line * stride + first + j] != 0;
    if (i == SAMPLES_TO_GIVE_UP && nonzero == i * run) return 1;
  }
  return (double)nonzero / (double)(SAMPLES * run);
}

// For each step of the sum.
static double cost_of(const sp_sparse_product *p, int64_t depth, double density) {
  int64_t vectors = sp_ceil_div(p->columns, p->kernels->lanes);
  double padded = (double)sp_max_i64(vectors, sp_panel_count(vectors) * SP_LEAST_PANEL_VECTORS);
  double rows = (double)p->rows, eighths = (double)p->kernels->lanes / 8;
  double cost = rows * padded * (density * nonzero_cost + row_cost / (double)p->cell_depth);
  cost += padded * (p->dense.column_stride == 1 ? panel_cost : turned_panel_cost * eighths);
  cost += rows / 8 * (p->sparse.column_stride == 1 ? compress_cost : turned_compress_cost);
  if (p->swapped) cost += rows * (double)p->columns / 8 * turned_result_cost / (double)depth;
  return cost;
}

static int64_t first_cache_bytes(void) {
  static atomic_int_least64_t known; // Asking takes microseconds in a virtual machine.
#ifdef _SC_LEVEL1_DCACHE_SIZE
  if (!known) known = sp_max_i64(sysconf(_SC_LEVEL1_DCACHE_SIZE), SMALLEST_CACHE);
#endif
  return sp_max_i64(known, SMALLEST_CACHE);
}

// A panel takes three quarters of the first cache.
static int64_t cell_depth(const sp_sparse_kernels *kernels, int64_t block_depth) {
  int64_t row_bytes = SP_LEAST_PANEL_VECTORS * kernels->lanes * (int64_t)sizeof(float);
  int64_t depth = sp_min_i64(first_cache_bytes() * 3 / 4 / row_bytes, SP_MOST_CELL_DEPTH) / 8 * 8;
  return sp_min_i64(depth, sp_round_up(block_depth, 8));
}

static sp_strided strided(const sp_matrices *x, bool transposed) {
  return (sp_strided){x->data, transposed ? x->column_stride : x->row_stride,
                      transposed ? x->row_stride : x->column_stride};
}

static bool has_adjacent_elements(const sp_matrices *x) {
  return (x->row_stride == 1 && x->column_stride > 0) ||
         (x->column_stride == 1 && x->row_stride > 0);
}

bool sp_choose_sparse_product(const sp_matrix_plan *plan, sp_sparse_product *out) {
  const sp_matmul *p = &plan->product;
  const sp_block_kernels *dense = plan->kernels;
  if (sp_saturating_mul(p->m * p->n, p->k) < LEAST_WORK || p->batch > 1 || plan->uses_dots ||
      plan->is_transposed || !sp_optimises(p->options.settings, SP_OPT_ZEROS) ||
      dense != sp_block_kernels_for(SP_F32) || !has_adjacent_elements(&p->a) ||
      !has_adjacent_elements(&p->b))
    return false;
  const sp_sparse_kernels *kernels = SP_SIMD_PICK(sp_f32_sparse_kernels);
  if (!kernels->lanes || plan->block_depth < LEAST_DEPTH) return false;
  int64_t depth = cell_depth(kernels, plan->block_depth);

  sp_sparse_product choices[] = {
      {kernels, strided(&p->a, false), strided(&p->b, false), p->m, p->n, depth, false},
      {kernels, strided(&p->b, true), strided(&p->a, true), p->n, p->m, depth, true}};
  if (p->options.prepared)
    choices[0].dense = (sp_strided){p->options.prepared, dense->panel, 1, dense->panel,
                                    sp_panel_stride(dense, dense->panel, p->k)};
  double best = (double)(p->m * sp_ceil_div(p->n, kernels->lanes)) / least_gain;
  bool found = false;
  for (int i = 0; i < (p->options.prepared ? 1 : 2); i++) {
    const sp_sparse_product *choice = &choices[i];
    if (choice->rows * p->k > MOST_ELEMENTS || cost_of(choice, p->k, 0) >= best) continue;
    double cost = cost_of(choice, p->k, sample_density(&choice->sparse, choice->rows, p->k));
    if (cost >= best) continue;
    best = cost;
    *out = *choice;
    found = true;
  }
  return found;
}
