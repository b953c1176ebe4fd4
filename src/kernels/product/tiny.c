#include "kernels/product/tiny.h"

#include <stdlib.h>

#include "kernels/product/block.h"
#include "kernels/product/recode.h"

enum { MOST_ROWS = 64, MOST_DEPTH = 64, MOST_COLUMNS = 64, MOST_WORK = 1 << 14 };

// Such a b is compact, and so is never worth preparing.
static bool is_tiny(const sp_matmul *p) {
  return (p->batch == 1 || !p->b.batch_stride) && p->batch * p->m <= MOST_ROWS &&
         p->k <= MOST_DEPTH && p->n <= MOST_COLUMNS && p->batch * p->m * p->k * p->n <= MOST_WORK &&
         p->b.column_stride == 1 && llabs(p->b.row_stride) <= MOST_COLUMNS &&
         !p->options.prepared &&
         sp_choose_coding(p->dtype, p->options.rounds, false) == SP_AS_GIVEN;
}

bool sp_multiply_if_tiny(const sp_matmul *p) {
  if (!is_tiny(p)) return false;
  const sp_block_kernels *kernels = sp_block_kernels_for(p->dtype);
  sp_offsets rows[MOST_ROWS], steps[MOST_DEPTH], stride = {p->a.column_stride, p->b.row_stride};
  int64_t c_row = p->c_row_stride ? p->c_row_stride : p->n, row_count = 0;
  int64_t c_matrix = p->c_batch_stride ? p->c_batch_stride : p->m * p->n;
  for (int64_t matrix = 0; matrix < p->batch; matrix++)
    for (int64_t i = 0; i < p->m; i++)
      rows[row_count++] = (sp_offsets){matrix * p->a.batch_stride + i * p->a.row_stride,
                                       matrix * c_matrix + i * c_row};
  for (int64_t k = 0; k < p->k; k++) steps[k] = (sp_offsets){k * stride.a, k * stride.other};
  kernels->multiply(&(sp_block){p->a.data, p->b.data, p->c, rows, steps, row_count, p->k, p->n,
                                .panel_stride = kernels->panel, .epilogue = p->options.epilogue,
                                .stride_in_fours = stride});
  return true;
}
