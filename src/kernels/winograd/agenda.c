#include "kernels/winograd/agenda.h"

#include <assert.h>

void sp_add_to_agenda(sp_agenda *agenda, const float *tensor, sp_range elements) {
  if (!tensor || !elements.count) return;
  assert(agenda->item_count < SP_AGENDA_ITEMS);
  agenda->items[agenda->item_count].first = tensor + elements.first;
  agenda->items[agenda->item_count++].count = elements.count;
  agenda->elements += elements.count;
}

static void take_share(sp_agenda *agenda, sp_block *block) {
  int64_t share = sp_ceil_div(agenda->elements, agenda->products--);
  int64_t count = sp_min_i64(share, agenda->items[agenda->next].count);
  block->ahead = agenda->items[agenda->next].first;
  block->ahead_bytes = count * (int64_t)sizeof(float);
  agenda->elements -= count;
  agenda->items[agenda->next].first += count;
  agenda->items[agenda->next].count -= count;
  if (!agenda->items[agenda->next].count) agenda->next++;
}

// A block follows one stream, so with two of them each gets some of the strips.
void sp_multiply_with_agenda(const sp_block_kernels *kernels, sp_block block, sp_agenda *agenda) {
  sp_block first = block;
  first.row_count = block.ahead_bytes ? block.row_count / SP_TILE_ROWS / 2 * SP_TILE_ROWS : 0;
  if (agenda->elements && (first.row_count || !block.ahead_bytes)) {
    kernels->multiply(&first);
    block.rows += first.row_count;
    block.row_count -= first.row_count;
    take_share(agenda, &block);
  }
  kernels->multiply(&block);
}
