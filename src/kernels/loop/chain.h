// Chains: runs of cheap float32 steps, recoded for a machine with one wide accumulator.
//
// A span kernel stores every value and loads it again, and meets memory in bursts. The machine
// takes a strip of the tile through the whole run in vector registers instead. Each instruction
// rounds as its span kernel does, so a chain changes no result; span kernels finish the tile.
#pragma once

#include <stdint.h>

#include "kernels/isa.h"

// "The operand" is a strip of the instruction's slot. REVERSE puts it on the left.
typedef enum {
  SP_CHAIN_END,
  SP_CHAIN_LOAD,
  SP_CHAIN_STORE,
  SP_CHAIN_NEG,
  SP_CHAIN_ABS,
  SP_CHAIN_SQRT,
  SP_CHAIN_RSQRT,
  SP_CHAIN_SQUARE,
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
  SP_CHAIN_EQ, // A comparison leaves a mask, which only a select may use.
  SP_CHAIN_NE,
  SP_CHAIN_LT,
  SP_CHAIN_REVERSE_LT,
  SP_CHAIN_LE,
  SP_CHAIN_REVERSE_LE,
  SP_CHAIN_CHOOSE, // Names what the next select gives where the mask is set.
  SP_CHAIN_SELECT,
  SP_CHAIN_SCALAR, // Added to a load, a select or a binary opcode: the operand is one number.
} sp_chain_opcode;

typedef struct sp_chain_instruction {
  uint16_t opcode, slot;
  // Masks the strip's offset in bytes. An operand that repeats, or that lasts for only one strip,
  // then stays in a few cache lines.
  uint32_t wrap;
} sp_chain_instruction;

// Returns how many of the `count` elements it did: the whole strips.
typedef int64_t sp_chain_machine(const sp_chain_instruction *code, char *const *slots,
                                 int64_t count);
SP_SIMD_DECLARE(sp_chain_machine, sp_run_chain);
