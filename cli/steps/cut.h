// --inputs, --outputs and their companions, which softpod run and convert share.
#pragma once

#include "cli/common/flags.h"
#include "softpod/tools.h"

typedef struct {
  name_list inputs, outputs; // Each item may be a list, separated by commas.
  bool remove_dropout, moving_averages;
} cut_flags;

// Rows for a table of flags.
// clang-format off
#define CUT_FLAGS(cut)                                                                             \
  FLAG_GROUP("Inference out of a training graph"),                                                 \
  {"outputs", "KEY=TENSOR", "cut out one replica's pass up to here; repeatable",                   \
   .list = &(cut)->outputs},                                                                       \
  {"inputs", "KEY=TENSOR", "where it begins (default: at its data); repeatable",                   \
   .list = &(cut)->inputs},                                                                        \
  {"remove-dropout", "", "take dropout out of that pass", .is_given = &(cut)->remove_dropout},     \
  {"moving-averages", "", "use them in its batch normalisation",                                   \
   .is_given = &(cut)->moving_averages}
// clang-format on

// A usage error if any flag is given without --outputs.
bool cut_flags_check(const cut_flags *flags);
void cut_flags_free(cut_flags *flags);

// The flags as the library takes them.
typedef struct {
  sp_cut_options options; // It prints the notes.
  struct split_list {
    char *text;
    name_list items;
  } inputs, outputs;
} cut_request;

// `out` starts zeroed. Free it whether or not this succeeds.
bool cut_request_prepare(const cut_flags *flags, cut_request *out);
void cut_request_free(cut_request *request);

// With --outputs, frees *model and sets it to the cut one, or on failure to NULL.
bool cut_model(const cut_flags *flags, bool prints_notes, sp_model **model);
