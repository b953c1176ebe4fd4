// Small blocks that a steady step asks for again and again: tensors, the chunks of arenas, and a
// step's tables. Each thread keeps those that it frees, so that it neither locks nor calls malloc.
#pragma once

#include <stddef.h>

// Uninitialised memory, aligned as malloc's is, or NULL. Any size will do; large ones are not kept.
void *sp_block_alloc(size_t size);
// `size` is what was asked for. Accepts NULL. Any thread may free a block.
void sp_block_free(void *block, size_t size);
