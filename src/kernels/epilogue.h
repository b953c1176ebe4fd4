// What a float32 product or convolution does to each sum on its way to memory.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// The stages run in the order of the fields, and each rounds as the separate instruction would. A
// zeroed struct does nothing. A column is a position along the result's last axis.
typedef struct sp_epilogue {
  const float *scale; // Multiplies: one number for each column, or with `one_scale` for all.
  bool one_scale;
  const float *bias;   // Added: one number for each column.
  const float *addend; // Added: laid out like the result.
  bool has_floor, has_ceiling;
  float floor, ceiling; // NaN passes both.
  const float *gate;    // Laid out like the result, which becomes 0 unless this is above 0.
} sp_epilogue;

// The same epilogue for a part of the result that starts `offset` elements in, at `column`. It is
// kept in *storage. NULL stays NULL.
static inline const sp_epilogue *sp_epilogue_at(const sp_epilogue *whole, int64_t offset,
                                                int64_t column, sp_epilogue *storage) {
  if (!whole) return NULL;
  *storage = *whole;
  if (storage->scale && !storage->one_scale) storage->scale += column;
  if (storage->bias) storage->bias += column;
  if (storage->addend) storage->addend += offset;
  if (storage->gate) storage->gate += offset;
  return storage;
}
