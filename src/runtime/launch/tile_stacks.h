// Keeping the tiles of a weight side by side.
//
// The engine wants its lanes' arguments adjacent, and otherwise copies them at every launch. Tiles
// that a launch has written are adjacent already. Those that it only reads are moved, once.
#pragma once

#include "runtime/launch/arguments.h"

// For a launch of a flattened cluster on one host. It changes no value, and helps from the next
// launch on.
SP_MUST_USE sp_status *sp_stack_read_only_tiles(const sp_cluster *cluster,
                                                const sp_launch_arguments *arguments,
                                                const sp_lowered_cluster *lowered);
