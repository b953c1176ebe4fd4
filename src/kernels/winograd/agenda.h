// Fetching pixels while the products run. The transforms do too little arithmetic to hide a wait
// for memory, and the products leave memory idle.
#pragma once

#include "kernels/product/plan.h"

enum { SP_AGENDA_ITEMS = 4 };

// Runs of memory that will be needed soon. A zeroed struct has none.
typedef struct sp_agenda {
  struct {
    const float *first;
    int64_t count;
  } items[SP_AGENDA_ITEMS];
  int item_count, next;
  int64_t elements, products; // Still to fetch, and still to run.
} sp_agenda;

// `tensor` may be NULL.
void sp_add_to_agenda(sp_agenda *agenda, const float *tensor, sp_range elements);

// Runs one of the agenda's products, which fetches its share of the items beside its own `ahead`.
void sp_multiply_with_agenda(const sp_block_kernels *kernels, sp_block block, sp_agenda *agenda);
