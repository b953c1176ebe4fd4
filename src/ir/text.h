// Programs as text, for tests and dumps. docs/internals/ir.md gives the form:
//
//   func main(%x: f32[2]) replicas=4 {
//     %two: f32[2] = constant [2, 2]
//     %y: f32[2] = mul %x, %two from "dense/mul"
//     %sum: f32[2] = all_reduce add %y groups=[[0,2],[1,3]]
//     return %sum
//   }
//
// Neither direction depends on the locale.
#pragma once

#include "base/text.h"
#include "ir/ir.h"

// Appends the program, with values numbered in order of appearance. Parsing the text and printing
// it again gives the same text, and constants keep their bits, unless they hold objects. Running
// out of memory shows in sp_text_check.
void sp_print_program(const sp_program *program, sp_text *text);
// The same for reading only: a long constant shows its first elements and then "...".
void sp_print_program_briefly(const sp_program *program, sp_text *text);

// The program is verified, and the caller frees it. INVALID_ARGUMENT gives the line and column.
SP_MUST_USE sp_status *sp_parse_program(sp_bytes text, sp_program **out);
