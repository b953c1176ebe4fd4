// Programs and tensors for tests. Whatever goes wrong in these functions fails the test.
#pragma once

#include "ir/ir.h"
#include "support/testing.h"

sp_program *parse_program(const char *text);
// The caller frees the string.
char *print_program(const sp_program *program);
// How many instructions have this opcode, in all blocks.
int count_opcode(const sp_program *program, sp_opcode op);

// A type and then a constant, as in "f32[2] [1, 2]" or "i32[] 7".
sp_tensor *parse_tensor(const char *text);
// Whole numbers from -bound to bound, or from 0 for an unsigned type or bool.
sp_tensor *random_tensor(test_random *random, const sp_type *type, int bound);

// The types are the same, and each number is NaN in both or within tolerance * max(1, |want|).
#define assert_tensor_near(got, want, tolerance)                                                   \
  check_tensor(got, want, tolerance, __FILE__, __LINE__)
// The same with no tolerance, for a tensor written as parse_tensor takes it.
#define assert_tensor_is(got, text) check_tensor_is(got, text, __FILE__, __LINE__)

void check_tensor(const sp_tensor *got, const sp_tensor *want, double tolerance, const char *file,
                  int line);
void check_tensor_is(const sp_tensor *got, const char *text, const char *file, int line);

// A program and something to run it on.
typedef struct {
  uint64_t seed;
  sp_program *program;
  sp_tensor **arguments;            // [replica][parameter]
  int argument_count, result_count; // Over all replicas.
} test_program;

// A valid program for 1 to 8 replicas, which ends and whose collectives all match. Its floats hold
// small whole numbers, so any order of sums gives the same results, up to the sign of a zero.
// Some arguments are one tensor for all replicas.
test_program random_program(uint64_t seed);
void free_test_program(test_program *test);

// What sp_evaluate gives, as [replica][result].
sp_tensor **reference_results(const test_program *test);
// Releases each, and frees the array.
void free_tensors(sp_tensor **tensors, int count);
// Both are [replica][result]. A difference shows the seed and the program.
#define assert_same_results(test, got, want) check_results(test, got, want, __FILE__, __LINE__)

void check_results(const test_program *test, sp_tensor *const *got, sp_tensor *const *want,
                   const char *file, int line);
