#include "check/memory.h"

#include <stdio.h>
#include <string.h>

#include "base/words.h"
#include "check/footprint.h"
#include "lower/sharding.h"
#include "passes/passes.h"

static const sp_rule memory = {"memory", SP_SEVERITY_NOTE, true,
                               "name a generation with --tpu to make a shortage an error"};
static const sp_rule out_of_memory = {
    "out-of-memory", SP_SEVERITY_ERROR, true,
    "give each core a smaller batch, use bfloat16 or tf.recompute_grad, or shard the weights"};

static const sp_rule unknown_memory = {
    "unknown-memory", SP_SEVERITY_WARNING, true,
    "correct the errors, and give the inputs' shapes with --shape or --feeds"};

static const sp_generation generations[] = {{"v2", 8},   {"v3", 16},  {"v4", 32},
                                            {"v5e", 16}, {"v5p", 95}, {"v6e", 32}};

sp_status *sp_find_generation(const char *name, const sp_generation **out) {
  for (int i = 0; i < SP_LENGTH(generations); i++) {
    *out = &generations[i];
    if (!strcmp(name, generations[i].name)) return NULL;
  }
  return sp_error(SP_INVALID_ARGUMENT, "there is no TPU '%s'; name v2, v3, v4, v5e, v5p or v6e",
                  name);
}

// ---- The ledger ----

static struct sp_ledger_entry entry_for(sp_trial *trial, const sp_ledger *ledger, sp_value value,
                                        const sp_sharding *layout) {
  struct sp_ledger_entry entry = {value};
  if (ledger->cores && layout && sp_tiling_fits(&layout->tiling, value->type.rank))
    entry.tiles = sp_tiles_for(&trial->builder, layout, &value->type, ledger->cores);
  return entry;
}

void sp_enter_argument(sp_trial *trial, sp_ledger *ledger, const sp_item *argument,
                       const sp_sharding *layout) {
  sp_value value = argument->variable ? argument->variable->value : argument->value;
  if (!value || sp_is_constant(value) || !sp_dtype_in(value->type.dtype, SP_PLAIN)) return;
  struct sp_ledger_entry entry = entry_for(trial, ledger, value, layout);
  entry.variable = argument->variable;
  if (!SP_PUSH(&trial->builder.program->arena, &ledger->arguments, entry))
    sp_fail_with(&trial->builder, sp_out_of_memory());
}

void sp_enter_result(sp_trial *trial, sp_ledger *ledger, const sp_item *result,
                     const sp_sharding *layout) {
  if (!result->value || !sp_dtype_in(result->value->type.dtype, SP_PLAIN)) return;
  if (!SP_PUSH(&trial->builder.program->arena, &ledger->results,
               entry_for(trial, ledger, result->value, layout)))
    sp_fail_with(&trial->builder, sp_out_of_memory());
}

// ---- The program of one core ----

// The arguments' stand-ins become the program's parameters.
static void make_parameters(sp_builder *b, const sp_ledger *ledger) {
  sp_block *body = &b->program->body;
  for (int i = 0; i < ledger->arguments.count; i++) {
    sp_value value = ledger->arguments.items[i].value;
    value->op = SP_OP_PARAMETER;
    value->attrs.index = i;
    if (!SP_PUSH(&b->program->arena, &body->parameters, value)) sp_fail_with(b, sp_out_of_memory());
  }
  int kept = 0;
  for (int i = 0; i < body->instrs.count; i++)
    if (body->instrs.items[i]->op != SP_OP_PARAMETER)
      body->instrs.items[kept++] = body->instrs.items[i];
  body->instrs.count = kept;
}

// TensorFlow deals an argument out as the annotation on it says.
static void follow_annotations(const sp_block *block, sp_tiles *tiles,
                               const sp_instrs *parameters) {
  for (int i = 0; i < block->instrs.count; i++) {
    const sp_instr *instr = block->instrs.items[i];
    const sp_instr *x = instr->op == SP_OP_SHARD ? instr->operands[0] : NULL;
    if (x && x->op == SP_OP_PARAMETER && x->attrs.index < parameters->count &&
        !tiles[x->attrs.index].holders.count)
      tiles[x->attrs.index] = sp_tiles_of(instr);
  }
}

static sp_status *make_program(sp_builder *b, const sp_ledger *ledger) {
  sp_program *program = b->program;
  int count = ledger->arguments.count, yielded = 0;
  sp_tiles *given = SP_SCRATCH(b, sp_tiles, count);
  sp_tiles *taken = SP_SCRATCH(b, sp_tiles, count + ledger->results.count);
  make_parameters(b, ledger);
  if (sp_failed(b)) return sp_out_of_memory();
  for (int i = 0; i < count; i++) given[i] = ledger->arguments.items[i].tiles;
  follow_annotations(&program->body, given, &program->body.parameters);
  for (int i = 0; i < ledger->results.count; i++) {
    sp_yield(b, ledger->results.items[i].value);
    taken[yielded++] = ledger->results.items[i].tiles;
  }
  for (int i = 0; i < count; i++) {
    const struct sp_ledger_entry *entry = &ledger->arguments.items[i];
    if (!entry->variable || !entry->variable->written) continue;
    sp_value updated = entry->variable->value;
    sp_yield(b, updated);
    taken[yielded++] = sp_same_type(&updated->type, &entry->value->type) ? given[i] : (sp_tiles){0};
  }
  if (sp_failed(b)) return sp_out_of_memory();
  SP_TRY(sp_merge_equal_values(program));
  SP_TRY(sp_remove_dead_values(program));
  if (!ledger->cores) return NULL;
  SP_TRY(sp_partition(program, &(sp_partitioning){ledger->cores, given, taken}, NULL));
  return sp_remove_dead_values(program);
}

// ---- The report ----

static void report(sp_trial *trial, const sp_footprint *footprint) {
  const sp_generation *hardware = trial->survey->hardware;
  int64_t total = sp_saturating_add(footprint->arguments, footprint->peak);
  char limit[64] = "";
  if (hardware)
    snprintf(limit, sizeof limit, " of a %s's %d GiB", hardware->name, hardware->gibibytes);
  bool fits = !hardware || total <= (int64_t)hardware->gibibytes << 30;
  const sp_instr *largest = footprint->largest;
  sp_found *found = sp_find(
      trial->survey->findings, fits ? &memory : &out_of_memory,
      (sp_place){fits ? NULL : largest->origin, .cluster = trial->cluster},
      "each core needs about %s%s: %s for variables and inputs, and %s for the rest; the largest "
      "value is %s from '%s', %s with its padding",
      sp_size_text(total).text, limit, sp_size_text(footprint->arguments).text,
      sp_size_text(footprint->peak).text, sp_type_text(&largest->type).text,
      largest->origin ? largest->origin : "a constant",
      sp_size_text(sp_padded_bytes(&largest->type)).text);
  if (found && fits && hardware) found->remedy = "nothing needs to change";
}

static void report_no_estimate(sp_trial *trial, const char *reason) {
  const sp_generation *hardware = trial->survey->hardware;
  if (hardware)
    sp_find(trial->survey->findings, &unknown_memory, (sp_place){.cluster = trial->cluster},
            "whether it fits a %s was not checked: %s", hardware->name, reason);
}

void sp_judge_memory(sp_trial *trial, const sp_ledger *ledger) {
  sp_builder *b = &trial->builder;
  if (!trial->survey->estimates_memory || sp_failed(b)) return;
  // What follows an error would be measured at shapes that were made up.
  if (trial->has_gaps || (trial->has_errors && ledger->cores)) {
    report_no_estimate(trial, "some of its shapes are unknown");
    return;
  }
  sp_footprint footprint;
  sp_status *status = make_program(b, ledger);
  if (!status) status = sp_measure_footprint(b->program, ledger->results.count, &footprint);
  if (!status && footprint.largest) report(trial, &footprint);
  if (sp_status_code(status) == SP_RESOURCE_EXHAUSTED) {
    sp_fail_with(b, status);
    return;
  }
  if (status) report_no_estimate(trial, sp_status_message(status));
  sp_status_free(status);
}
