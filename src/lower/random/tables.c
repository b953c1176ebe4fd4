#include "lower/random/tables.h"

const sp_op *const sp_random_tables[] = {
    sp_draw_ops,
    sp_sample_ops,
    NULL,
};
