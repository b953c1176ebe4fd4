// The IR as StableHLO text, with the same meaning, edge cases included.
#pragma once

#include "base/text.h"
#include "ir/ir.h"

typedef struct sp_stablehlo_options {
  const char *name; // Of the module; may be NULL.
  // By parameter: the result, of the same type, that may take its memory, or -1. May be NULL.
  const int *donated_to;
  bool shows_origins; // Whether each op carries its node's name, for XLA's messages and profiles.
  bool is_for_cpu;    // Whether to prefer the forms that XLA's CPU backend runs fastest.
} sp_stablehlo_options;

// Appends a module whose function `main` is one replica of the verified program. Equal programs
// give equal text. A host call becomes a custom call, which no compiler knows. `options` may be
// NULL.
SP_MUST_USE sp_status *sp_print_stablehlo(const sp_program *program,
                                          const sp_stablehlo_options *options, sp_text *text);
