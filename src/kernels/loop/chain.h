// Chains: runs of steps on float32, recoded for a machine with one wide accumulator.
//
// A span kernel stores every value and loads it again, and meets memory in bursts. The machine
// takes a strip of the tile through the whole run in vector registers instead. Each instruction
// rounds as its span kernel does, so a chain changes no result; span kernels finish the tile.
//
// The accumulator holds 32 bits for each element: a bool is a mask, and a bfloat16 is widened. A
// bool that is confined to the chain is stored as a mask too.
#pragma once

#include "kernels/elementwise.h"
#include "kernels/isa.h"

// "The operand" is a strip of the instruction's slot. REVERSE puts it on the left.
typedef enum {
  SP_CHAIN_END,
  SP_CHAIN_PREFETCH, // Asks for the memory a few strips past the operand.
  SP_CHAIN_STORE,
  SP_CHAIN_ACCUMULATE, // Adds to the operand, and keeps the accumulator.
  SP_CHAIN_LOAD_BOOL,
  SP_CHAIN_STORE_BOOL,
  SP_CHAIN_LOAD_BF16,
  SP_CHAIN_STORE_BF16,
  SP_CHAIN_ROUND_TO_BF16,
  SP_CHAIN_CALL, // The instruction's kernel, a function of one float32.
  SP_CHAIN_EXP,  // A call that is usually spared.
  SP_CHAIN_ERF,
  SP_CHAIN_ERFC,
  SP_CHAIN_TANH,
  SP_CHAIN_NEG,
  SP_CHAIN_ABS,
  SP_CHAIN_SQRT,
  SP_CHAIN_RSQRT,
  SP_CHAIN_SQUARE,
  SP_CHAIN_NOT,
  SP_CHAIN_AND_BOOL,
  SP_CHAIN_OR_BOOL,
  SP_CHAIN_INDICATE, // 1 where the mask is set, else 0.
  SP_CHAIN_LOAD,     // This and the rest also have a scalar form.
  SP_CHAIN_CHOOSE,   // Names what the next select gives where the mask is set.
  SP_CHAIN_ADD,
  SP_CHAIN_MUL,
  SP_CHAIN_SUB,
  SP_CHAIN_REVERSE_SUB,
  SP_CHAIN_DIV,
  SP_CHAIN_REVERSE_DIV,
  SP_CHAIN_MIN,
  SP_CHAIN_REVERSE_MIN,
  SP_CHAIN_MAX,
  SP_CHAIN_REVERSE_MAX,
  SP_CHAIN_EQ,
  SP_CHAIN_NE,
  SP_CHAIN_LT,
  SP_CHAIN_REVERSE_LT,
  SP_CHAIN_LE,
  SP_CHAIN_REVERSE_LE,
  SP_CHAIN_SAME_BITS,
  SP_CHAIN_AND,
  SP_CHAIN_OR,
  SP_CHAIN_SELECT,
  SP_CHAIN_SCALAR, // Added to an opcode: the operand is one number for the whole strip.
} sp_chain_opcode;

typedef struct sp_chain_instruction {
  const void *handler;
  int slot, pattern;      // The pattern is used only while planning.
  sp_span_kernel *kernel; // For a call.
} sp_chain_instruction;

typedef struct sp_chain {
  sp_chain_instruction *code;
  // Where each operand starts, in bytes from its slot's pointer: by strip, and then by instruction.
  // So a broadcast or a slice is read where it lies, and a temporary stays in a few cache lines.
  int64_t *offsets;
} sp_chain;

typedef struct sp_chain_machine {
  int strip; // In elements; a power of two.
  // Runs one strip or more. Returns the handlers, by opcode, and does only that if `chain` is NULL.
  const void *const *(*run)(const sp_chain *chain, char *const *slots, int64_t strips);
} sp_chain_machine;
SP_SIMD_DECLARE(const sp_chain_machine, sp_chain_machine);
