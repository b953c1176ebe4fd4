// Chains: runs of steps on float32, recoded for a machine with one wide accumulator.
//
// A span kernel stores every value and loads it again, and meets memory in bursts. The machine
// takes a strip of the tile through the whole run in vector registers instead. Each instruction
// rounds as its span kernel does, so a chain changes no result; span kernels finish the tile.
//
// The accumulator holds 32 bits for each element: a bool is a mask, and a bfloat16 is widened.
#pragma once

#include "kernels/elementwise.h"
#include "kernels/isa.h"

// "The operand" is a strip of the instruction's slot. REVERSE puts it on the left.
typedef enum {
  SP_CHAIN_END,
  SP_CHAIN_STORE,
  SP_CHAIN_LOAD_BOOL,
  SP_CHAIN_STORE_BOOL,
  SP_CHAIN_LOAD_BF16,
  SP_CHAIN_STORE_BF16,
  SP_CHAIN_ROUND_TO_BF16,
  SP_CHAIN_CALL, // The instruction's kernel, a function of one float32.
  SP_CHAIN_NEG,
  SP_CHAIN_ABS,
  SP_CHAIN_SQRT,
  SP_CHAIN_RSQRT,
  SP_CHAIN_SQUARE,
  SP_CHAIN_NOT,
  SP_CHAIN_AND, // Of bools.
  SP_CHAIN_OR,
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
  SP_CHAIN_SELECT,
  SP_CHAIN_SCALAR, // Added to an opcode: the operand is one number for the whole strip.
} sp_chain_opcode;

typedef struct sp_chain_instruction {
  uint16_t opcode, slot;
  uint32_t pattern; // Of the operand's strips.
  sp_span_kernel *kernel;
} sp_chain_instruction;

// Where the strips of a tile start, in bytes from their slot's pointer. Patterns let the machine
// read a broadcast or a slice where it lies, and keep a temporary in a few cache lines.
typedef struct sp_strip_table {
  int pattern_count;
  int64_t *offsets; // By strip, and then by pattern.
} sp_strip_table;

typedef struct sp_chain_machine {
  int strip; // In elements; a power of two.
  // Does the whole strips among `count` elements, and returns how many elements that is.
  int64_t (*run)(const sp_chain_instruction *code, const sp_strip_table *table, char *const *slots,
                 int64_t count);
} sp_chain_machine;
SP_SIMD_DECLARE(const sp_chain_machine, sp_chain_machine);
