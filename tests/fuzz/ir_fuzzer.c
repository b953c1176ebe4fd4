// The IR's text and its verifier. A program must survive printing, and the trip between hosts.
#include "fuzz/fuzz.h"
#include "ir/text.h"
#include "runtime/pod/launch/program_wire.h"

// One string may fill a large constant, and is then printed for each element.
static bool is_small(const sp_block *block) {
  for (int i = 0; i < block->instrs.count; i++) {
    const sp_instr *instr = block->instrs.items[i];
    if (instr->value && sp_type_elements(&instr->type) > 1 << 10) return false;
    for (int k = 0; k < instr->block_count; k++)
      if (!is_small(&instr->blocks[k])) return false;
  }
  return true;
}

// Frees the program.
static void require_prints_as(sp_program *program, sp_bytes want) {
  sp_text text = {0};
  sp_print_program(program, &text);
  REQUIRE(same_bytes((sp_bytes){text.data, text.size}, want));
  sp_text_free(&text);
  sp_program_free(program);
}

static void require_round_trips(const sp_program *program) {
  sp_text text = {0};
  sp_print_program(program, &text);
  sp_bytes printed = {text.data, text.size};
  sp_program *parsed;
  REQUIRE_OK(sp_parse_program(printed, &parsed));

  sp_packet packet = {0};
  sp_program_reader reader = {&packet};
  sp_put_program(&packet, parsed);
  REQUIRE_OK(sp_take_program(&reader));
  require_prints_as(reader.program, printed);
  require_prints_as(parsed, printed);
  sp_packet_free(&packet);
  sp_text_free(&text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  sp_program *program;
  if (!accepted(sp_parse_program((sp_bytes){(const char *)data, size}, &program))) return 0;
  if (is_small(&program->body)) require_round_trips(program);
  sp_program_free(program);
  return 0;
}
