// The machine that runs chains.
#include "base/buffer.h"
#include "kernels/elementwise/activation.h"
#include "kernels/elementwise/narrow.h"
#include "kernels/loop/chain.h"

#ifdef __clang__
#pragma clang diagnostic ignored "-Wpass-failed" // Under sanitizers, some loops stay rolled.
#endif

enum { VECTORS = 8, STRIP = VECTORS * SP_LANES, PREFETCH_BYTES = 2048 };

// What each instruction makes of the accumulator x, and of the operand y or the strip it lies in.
#define PLAIN_INSTRUCTIONS(X)                                                                      \
  X(ERF, sp_floats_erf(x))                                                                         \
  X(ERFC, sp_floats_erfc(x))                                                                       \
  X(TANH, sp_floats_tanh(x))                                                                       \
  X(NEG, -x)                                                                                       \
  X(ABS, sp_floats_abs(x))                                                                         \
  X(SQRT, sp_floats_sqrt(x))                                                                       \
  X(RSQRT, 1 / sp_floats_sqrt(x))                                                                  \
  X(SQUARE, (x * x))                                                                               \
  X(ROUND_TO_BF16, sp_floats_round_to_bf16(x))                                                     \
  X(NOT, ~(sp_mask)x)                                                                              \
  X(INDICATE, ((sp_mask)x & (sp_mask)sp_floats_splat(1)))
#define NARROW_INSTRUCTIONS(X)                                                                     \
  X(LOAD_BF16, sp_floats_load_bf16((uint16_t *)strip + i * SP_LANES))                              \
  X(LOAD_BOOL, sp_mask_load((uint8_t *)strip + i * SP_LANES))                                      \
  X(AND_BOOL, ((sp_mask)x & sp_mask_load((uint8_t *)strip + i * SP_LANES)))                        \
  X(OR_BOOL, (sp_mask)x | sp_mask_load((uint8_t *)strip + i * SP_LANES))
#define BINARY_INSTRUCTIONS(X)                                                                     \
  X(LOAD, y)                                                                                       \
  X(ADD, x + y)                                                                                    \
  X(MUL, (x * y))                                                                                  \
  X(SUB, x - y)                                                                                    \
  X(REVERSE_SUB, y - x)                                                                            \
  X(DIV, x / y)                                                                                    \
  X(REVERSE_DIV, y / x)                                                                            \
  X(MIN, sp_floats_min(x, y))                                                                      \
  X(REVERSE_MIN, sp_floats_min(y, x))                                                              \
  X(MAX, sp_floats_max(x, y))                                                                      \
  X(REVERSE_MAX, sp_floats_max(y, x))                                                              \
  X(EQ, x == y)                                                                                    \
  X(NE, x != y)                                                                                    \
  X(LT, x < y)                                                                                     \
  X(REVERSE_LT, y < x)                                                                             \
  X(LE, x <= y)                                                                                    \
  X(REVERSE_LE, y <= x)                                                                            \
  X(SAME_BITS, (sp_mask)x == (sp_mask)y)                                                           \
  X(AND, ((sp_mask)x & (sp_mask)y))                                                                \
  X(OR, (sp_mask)x | (sp_mask)y)                                                                   \
  X(SELECT, sp_floats_select((sp_mask)x, sp_floats_load(chosen + i * SP_LANES), y))
#define OTHER_INSTRUCTIONS(X)                                                                      \
  X(END, )                                                                                         \
  X(PREFETCH, ) X(STORE, ) X(ACCUMULATE, ) X(STORE_BOOL, ) X(STORE_BF16, ) X(CALL, ) X(EXP, )

#define EACH_VECTOR _Pragma("GCC unroll 8") for (int64_t i = 0; i < VECTORS; i++)

// Each handler has a jump of its own, which is easier to predict than the one jump of a switch.
// NOLINTNEXTLINE(bugprone-macro-parentheses): it is a statement.
#define DISPATCH(instruction) goto *(next = (instruction))->handler
#define ADVANCE                                                                                    \
  offset++;                                                                                        \
  DISPATCH(next + 1)
#define UPDATE(operand, expression)                                                                \
  EACH_VECTOR {                                                                                    \
    __attribute__((unused)) sp_floats x = accumulator[i], y = (operand);                           \
    accumulator[i] = (sp_floats)(expression);                                                      \
  }                                                                                                \
  ADVANCE;
#define PLAIN_HANDLER(NAME, expression) do_##NAME : UPDATE(x, expression)
#define NARROW_HANDLER(NAME, expression)                                                           \
  do_##NAME : strip = locate(next, slots, *offset);                                                \
  UPDATE(x, expression)
#define BINARY_HANDLERS(NAME, expression)                                                          \
  do_##NAME : strip = locate(next, slots, *offset);                                                \
  UPDATE(sp_floats_load(strip + i * SP_LANES), expression)                                         \
  do_scalar_##NAME : scalar = splat_bits(locate(next, slots, *offset));                            \
  UPDATE(scalar, expression)

#define LABEL(NAME, ...) [SP_CHAIN_##NAME] = &&do_##NAME,
#define LABELS(NAME, ...) LABEL(NAME, )[SP_CHAIN_##NAME + SP_CHAIN_SCALAR] = &&do_scalar_##NAME,

SP_INLINE void *locate(const sp_chain_instruction *instruction, char *const *slots,
                       int64_t offset) {
  char *strip = slots[instruction->slot] + offset;
  __asm__("" : "+r"(strip)); // Adds once, since an indexed operand is slower for every vector.
  return strip;
}

SP_INLINE sp_floats splat_bits(const void *element) {
  uint32_t bits;
  memcpy(&bits, element, sizeof bits);
  return (sp_floats)(bits + (sp_words){0});
}

// The address need not be valid.
SP_INLINE void prefetch_strip(uintptr_t address) {
#pragma GCC unroll 8
  for (size_t at = 0; at < STRIP * sizeof(float); at += SP_CACHE_LINE)
    __builtin_prefetch((const void *)(address + at)); // NOLINT(performance-no-int-to-ptr)
}

SP_INLINE bool are_moderate(const sp_floats *strip) {
  sp_mask moderate = ~(sp_mask){0};
  EACH_VECTOR moderate &= sp_floats_abs(strip[i]) < sp_moderate_exponent;
  return sp_mask_all(moderate);
}

static const void *const *run_chain(const sp_chain *chain, char *const *slots, int64_t strips) {
  static const void *const handlers[] = {LABELS(CHOOSE, ) OTHER_INSTRUCTIONS(
      LABEL) PLAIN_INSTRUCTIONS(LABEL) NARROW_INSTRUCTIONS(LABEL) BINARY_INSTRUCTIONS(LABELS)};
  if (!chain) return handlers;
  const int64_t *offset = chain->offsets;
  const sp_chain_instruction *code = chain->code, *next;
  sp_floats accumulator[VECTORS], scalar;
  EACH_VECTOR accumulator[i] = sp_floats_splat(0);
  _Alignas(64) float spilled[STRIP];
  float *strip, *chosen = NULL;
  DISPATCH(code);

  PLAIN_INSTRUCTIONS(PLAIN_HANDLER)
  NARROW_INSTRUCTIONS(NARROW_HANDLER)
  BINARY_INSTRUCTIONS(BINARY_HANDLERS)
do_CHOOSE:
  chosen = locate(next, slots, *offset);
  ADVANCE;
do_scalar_CHOOSE:
  scalar = splat_bits(locate(next, slots, *offset));
  chosen = spilled;
  EACH_VECTOR sp_floats_store(chosen + i * SP_LANES, scalar);
  ADVANCE;
do_EXP:
  if (!are_moderate(accumulator)) goto do_CALL;
  UPDATE(x, sp_floats_moderate_exp(x))
do_CALL:
  EACH_VECTOR sp_floats_store(spilled + i * SP_LANES, accumulator[i]);
  next->kernel(STRIP, spilled, spilled, spilled, spilled);
  UPDATE(sp_floats_load(spilled + i * SP_LANES), y)
do_PREFETCH:
  prefetch_strip((uintptr_t)locate(next, slots, *offset) + PREFETCH_BYTES);
  ADVANCE;
do_STORE:
  strip = locate(next, slots, *offset);
  EACH_VECTOR sp_floats_store(strip + i * SP_LANES, accumulator[i]);
  ADVANCE;
do_ACCUMULATE:
  strip = locate(next, slots, *offset);
  EACH_VECTOR
  sp_floats_store(strip + i * SP_LANES, accumulator[i] + sp_floats_load(strip + i * SP_LANES));
  ADVANCE;
do_STORE_BOOL:
  strip = locate(next, slots, *offset);
  EACH_VECTOR sp_mask_store((uint8_t *)strip + i * SP_LANES, (sp_mask)accumulator[i]);
  ADVANCE;
do_STORE_BF16:
  strip = locate(next, slots, *offset);
  EACH_VECTOR sp_floats_store_bf16((uint16_t *)strip + i * SP_LANES, accumulator[i]);
  ADVANCE;
do_END:
  if (!--strips) return handlers;
  offset++;
  DISPATCH(code);
}

const sp_chain_machine SP_SIMD(sp_chain_machine) = {STRIP, run_chain};
