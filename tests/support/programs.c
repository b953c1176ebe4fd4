#include "support/programs.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "eval/eval.h"
#include "ir/scanner.h"
#include "ir/text.h"

sp_program *parse_program(const char *text) {
  sp_program *program = NULL;
  assert_ok(sp_parse_program(sp_bytes_of(text), &program));
  return program;
}

char *print_program(const sp_program *program) {
  sp_text text = {0};
  sp_print_program(program, &text);
  assert_ok(sp_text_check(&text));
  return text.data;
}

static int count_in_block(const sp_block *block, sp_opcode op) {
  int count = op == SP_OP_PARAMETER ? block->parameters.count : 0;
  for (int i = 0; i < block->instrs.count; i++) {
    const sp_instr *instr = block->instrs.items[i];
    count += instr->op == op;
    for (int j = 0; j < instr->block_count; j++) count += count_in_block(&instr->blocks[j], op);
  }
  return count;
}

int count_opcode(const sp_program *program, sp_opcode op) {
  return count_in_block(&program->body, op);
}

// ---- Tensors ----

sp_tensor *parse_tensor(const char *text) {
  sp_scanner scanner = sp_scanner_of(sp_bytes_of(text));
  sp_arena arena = {0};
  sp_type type;
  sp_tensor *tensor = NULL;
  assert_ok(sp_read_type(&scanner, &type));
  assert_ok(sp_read_constant(&scanner, &type, &arena, &tensor));
  assert_int_equal(scanner.token.kind, SP_TOKEN_END);
  sp_tensor_retain(tensor);
  sp_arena_free(&arena);
  return tensor;
}

sp_tensor *random_tensor(test_random *random, const sp_type *type, int bound) {
  sp_tensor *tensor = NULL;
  assert_ok(sp_tensor_create(type, &tensor));
  int low = sp_dtype_in(type->dtype, SP_UNSIGNED | SP_BOOLS) ? 0 : -bound;
  int high = type->dtype == SP_BOOL ? 1 : bound;
  size_t size = sp_dtype_size(type->dtype);
  for (size_t at = 0, bytes = sp_type_bytes(type); at < bytes; at += size)
    sp_store_int(type->dtype, random_between(random, low, high), (char *)tensor->data + at);
  return tensor;
}

void free_tensors(sp_tensor **tensors, int count) {
  sp_tensor_release_all(tensors, count);
  free(tensors);
}

// Complex numbers count as two.
static double number_at(const sp_tensor *tensor, int64_t index) {
  if (tensor->type.dtype == SP_C64) return ((const float *)tensor->data)[index];
  return sp_tensor_real(tensor, index);
}

static bool numbers_match(const sp_tensor *got, const sp_tensor *want, int64_t index,
                          double tolerance) {
  if (sp_dtype_in(got->type.dtype, SP_INTEGERS | SP_BOOLS))
    return sp_tensor_int(got, index) == sp_tensor_int(want, index);
  double a = number_at(got, index), b = number_at(want, index);
  if (isnan(b)) return isnan(a);
  return a == b || (isfinite(b) && fabs(a - b) <= tolerance * fmax(1, fabs(b)));
}

// Prints the first difference.
static bool tensors_match(const sp_tensor *got, const sp_tensor *want, double tolerance) {
  if (sp_tensor_equal(got, want)) return true;
  if (!sp_same_type(&got->type, &want->type) || !sp_dtype_in(got->type.dtype, SP_PLAIN)) {
    print_error("got a %s that differs from the expected %s\n", sp_type_text(&got->type).text,
                sp_type_text(&want->type).text);
    return false;
  }
  int64_t count = sp_type_elements(&got->type) * (got->type.dtype == SP_C64 ? 2 : 1);
  for (int64_t i = 0; i < count; i++) {
    if (numbers_match(got, want, i, tolerance)) continue;
    print_error("number %" PRId64 " of %s is %.17g instead of %.17g\n", i,
                sp_type_text(&got->type).text, number_at(got, i), number_at(want, i));
    return false;
  }
  return true;
}

void check_tensor(const sp_tensor *got, const sp_tensor *want, double tolerance, const char *file,
                  int line) {
  if (!tensors_match(got, want, tolerance)) _fail(file, line);
}

void check_tensor_is(const sp_tensor *got, const char *text, const char *file, int line) {
  sp_tensor *want = parse_tensor(text);
  bool same = tensors_match(got, want, 0);
  sp_tensor_release(want);
  if (!same) _fail(file, line);
}

// ---- Programs with arguments ----

void free_test_program(test_program *test) {
  free_tensors(test->arguments, test->argument_count);
  sp_program_free(test->program);
}

sp_tensor **reference_results(const test_program *test) {
  sp_tensor **results = calloc((size_t)test->result_count + 1, sizeof(sp_tensor *));
  assert_non_null(results);
  assert_ok(sp_evaluate(test->program, test->arguments, results, NULL));
  return results;
}

void check_results(const test_program *test, sp_tensor *const *got, sp_tensor *const *want,
                   const char *file, int line) {
  int each = test->program->body.results.count;
  for (int i = 0; i < test->result_count; i++) {
    if (tensors_match(got[i], want[i], 0)) continue;
    sp_text text = {0};
    sp_print_program_briefly(test->program, &text);
    // cmocka cuts long messages short.
    fprintf(stderr, "in result %d of replica %d, with seed %" PRIu64 ":\n%s", i % each, i / each,
            test->seed, sp_text_string(&text));
    sp_text_free(&text);
    _fail(file, line);
  }
}
