// The machine that runs chains.
#include "kernels/elementwise/vector.h"
#include "kernels/loop/chain.h"

enum { VECTORS = 8, STRIP = VECTORS * SP_LANES };

// What each instruction makes of the accumulator x and the operand y.
#define UNARY_INSTRUCTIONS(X)                                                                      \
  X(NEG, -x)                                                                                       \
  X(ABS, sp_floats_abs(x))                                                                         \
  X(SQRT, sp_floats_sqrt(x))                                                                       \
  X(RSQRT, 1 / sp_floats_sqrt(x))                                                                  \
  X(SQUARE, (x * x))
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
  X(SELECT, sp_floats_select((sp_mask)x, sp_floats_load(chosen + i * SP_LANES), y))

#define EACH_VECTOR _Pragma("GCC unroll 8") for (int64_t i = 0; i < VECTORS; i++)

// Each handler has a jump of its own, which is easier to predict than the one jump of a switch.
// NOLINTNEXTLINE(bugprone-macro-parentheses): it is a statement.
#define DISPATCH(instruction) goto *handlers[(next = (instruction))->opcode]
#define UPDATE(operand, expression)                                                                \
  EACH_VECTOR {                                                                                    \
    __attribute__((unused)) sp_floats x = accumulator[i], y = (operand);                           \
    accumulator[i] = (sp_floats)(expression);                                                      \
  }                                                                                                \
  DISPATCH(next + 1);
#define UNARY_HANDLER(NAME, expression) do_##NAME : UPDATE(x, expression)
#define BINARY_HANDLERS(NAME, expression)                                                          \
  do_##NAME : strip = locate(next, slots, at);                                                     \
  UPDATE(sp_floats_load(strip + i * SP_LANES), expression)                                         \
  do_scalar_##NAME : scalar = sp_floats_splat(*(const float *)slots[next->slot]);                  \
  UPDATE(scalar, expression)

#define LABEL(NAME, ...) [SP_CHAIN_##NAME] = &&do_##NAME,
#define LABELS(NAME, ...) LABEL(NAME, )[SP_CHAIN_##NAME + SP_CHAIN_SCALAR] = &&do_scalar_##NAME,

SP_INLINE float *locate(const sp_chain_instruction *instruction, char *const *slots, uint32_t at) {
  char *strip = slots[instruction->slot] + (at & instruction->wrap);
  __asm__("" : "+r"(strip)); // Adds once, since an indexed operand is slower for every vector.
  return (float *)strip;
}

int64_t SP_SIMD(sp_run_chain)(const sp_chain_instruction *code, char *const *slots, int64_t count) {
  static const void *const handlers[] = {LABEL(END, ) LABEL(STORE, ) LABEL(CHOOSE, )
                                             UNARY_INSTRUCTIONS(LABEL) BINARY_INSTRUCTIONS(LABELS)};
  int64_t whole = count - count % STRIP;
  if (!whole) return 0;
  uint32_t at = 0, end = (uint32_t)whole * sizeof(float);
  const sp_chain_instruction *next;
  sp_floats accumulator[VECTORS], scalar;
  EACH_VECTOR accumulator[i] = sp_floats_splat(0);
  float *strip, *chosen = NULL;
  DISPATCH(code);

  UNARY_INSTRUCTIONS(UNARY_HANDLER)
  BINARY_INSTRUCTIONS(BINARY_HANDLERS)
do_CHOOSE:
  chosen = locate(next, slots, at);
  DISPATCH(next + 1);
do_STORE:
  strip = locate(next, slots, at);
  EACH_VECTOR sp_floats_store(strip + i * SP_LANES, accumulator[i]);
  DISPATCH(next + 1);
do_END:
  at += STRIP * sizeof(float);
  if (at == end) return whole;
  DISPATCH(code);
}
