// Reusing the memory of a patched tensor's previous version.
//
// If something always holds a variable's current value, as TensorFlow does, no patch can be applied
// in place. But by then the version before it is usually free, and only one patch behind. So the
// two buffers take turns, and a step costs two patches instead of a copy of the whole.
#pragma once

#include "base/pool.h"
#include "ir/ir.h"

// Lets `tensor`, which nothing else has seen yet, remember that it is `update` applied to
// `operands`. It does not if that could not pay, or without memory.
void sp_remember_version(sp_tensor *tensor, const sp_instr *update, sp_tensor *const operands[3]);

// A tensor with the same elements, which the caller alone holds and may change, in the memory of
// the previous version. NULL if there is none, or something else still holds it.
sp_tensor *sp_recycle_version(sp_tensor *tensor, sp_pool *pool);
