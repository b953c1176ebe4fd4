// Ops on images: their colours, and the boxes found in them.
#pragma once

#include "graph/op.h"

extern const sp_op sp_color_ops[], sp_box_ops[];

// All of the above, then NULL.
extern const sp_op *const sp_image_tables[];
