#include "lower/image/tables.h"

const sp_op *const sp_image_tables[] = {sp_color_ops, sp_box_ops, NULL};
