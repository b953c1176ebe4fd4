// Ops that only the host can run: files, strings, records and checks.
#pragma once

#include "graph/op.h"

extern const sp_op sp_checkpoint_ops[];
extern const sp_op sp_saving_ops[];
extern const sp_op sp_whole_file_ops[];
extern const sp_op sp_matching_ops[];
extern const sp_op sp_decoding_ops[];
extern const sp_op sp_string_ops[];
extern const sp_op sp_assertion_ops[];
extern const sp_op sp_example_ops[];
extern const sp_op sp_sequence_ops[];
extern const sp_op sp_substring_ops[];
extern const sp_op sp_split_ops[];
extern const sp_op sp_ragged_ops[];
extern const sp_op sp_crossing_ops[];
extern const sp_op sp_csv_ops[];
extern const sp_op sp_sparse_ops[];
extern const sp_op sp_print_ops[];
extern const sp_op sp_summary_ops[];
extern const sp_op sp_image_decoding_ops[];
extern const sp_op sp_foreign_ops[];

// All of the above, then NULL.
extern const sp_op *const sp_hostop_tables[];
