#include "hostops/tables.h"

const sp_op *const sp_hostop_tables[] = {
    sp_checkpoint_ops, sp_saving_ops,   sp_whole_file_ops,
    sp_matching_ops,   sp_decoding_ops, sp_string_ops,
    sp_assertion_ops,  sp_example_ops,  NULL,
};
