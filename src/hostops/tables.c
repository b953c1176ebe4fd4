#include "hostops/tables.h"

const sp_op *const sp_hostop_tables[] = {
    sp_checkpoint_ops, sp_saving_ops,    sp_whole_file_ops,     sp_matching_ops, sp_decoding_ops,
    sp_string_ops,     sp_assertion_ops, sp_example_ops,        sp_sequence_ops, sp_substring_ops,
    sp_split_ops,      sp_ragged_ops,    sp_crossing_ops,       sp_csv_ops,      sp_sparse_ops,
    sp_print_ops,      sp_summary_ops,   sp_image_decoding_ops, sp_foreign_ops,  NULL,
};
