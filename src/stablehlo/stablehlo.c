// The module, its blocks, and the choice of a translation for each instruction.
#include "stablehlo/stablehlo.h"

#include "base/c_locale.h"
#include "stablehlo/ops.h"

typedef struct {
  sp_hlo_writer writer;
  const sp_program *program;
  const sp_stablehlo_options *options;
  sp_arena arena;
  // These go by instruction id.
  sp_hlo **values; // A while or case has several.
  bool *is_read, *is_made_whole;
} printer;

// ---- What can be printed, and what must be ----

static sp_status *check_instr(const sp_instr *instr) {
  if (instr->op == SP_OP_ENTER_MANUAL || instr->op == SP_OP_LEAVE_MANUAL || instr->attrs.of_cores)
    return sp_error(SP_FAILED_PRECONDITION, "%s belongs to a program that is not yet partitioned",
                    sp_instr_name(instr));
  if (instr->block_count || sp_dtype_in(instr->type.dtype, SP_PLAIN)) return NULL;
  return sp_error(SP_UNIMPLEMENTED, "StableHLO has only numbers and bools, but a %s gives %s",
                  sp_instr_name(instr), sp_type_text(&instr->type).text);
}

// Whether it takes the start of each row of a falling order, which XLA finds without sorting.
static bool is_top_k(const sp_instr *instr) {
  if (instr->op != SP_OP_SLICE) return false;
  const sp_instr *order = instr->operands[0];
  if (order->op != SP_OP_ARGSORT || !order->attrs.backwards ||
      order->operands[0]->type.dtype != SP_F32)
    return false;
  int last = instr->type.rank - 1;
  for (int axis = 0; axis < last; axis++)
    if (instr->type.dims[axis] != order->type.dims[axis]) return false;
  return !instr->attrs.lattice.start[last] && instr->attrs.lattice.step[last] == 1;
}

// Whether it takes floats to whole numbers, which magnifies an error in their last place.
static bool makes_whole(const sp_instr *instr) {
  if (instr->op == SP_OP_CONVERT) return sp_dtype_in(instr->type.dtype, SP_INTEGERS);
  sp_function function = instr->attrs.function;
  return instr->op == SP_OP_APPLY &&
         (function == SP_FN_FLOOR || function == SP_FN_CEIL || function == SP_FN_ROUND);
}

static bool needs_exact_quotient(const printer *p, const sp_instr *instr) {
  return instr->attrs.function == SP_FN_DIV && p->is_made_whole[instr->id] &&
         sp_dtype_in(instr->type.dtype, SP_FLOATS) && instr->type.dtype != SP_F64;
}

static bool is_needed(const printer *p, const sp_instr *instr) {
  return p->is_read[instr->id] || !sp_opcode_is(instr->op, SP_IS_PURE);
}

static sp_status *survey(printer *p, const sp_block *block) {
  for (int i = 0; i < block->parameters.count; i++) SP_TRY(check_instr(block->parameters.items[i]));
  for (int i = 0; i < block->results.count; i++) p->is_read[block->results.items[i]->id] = true;
  for (int i = block->instrs.count - 1; i >= 0; i--) {
    const sp_instr *instr = block->instrs.items[i];
    if (!is_needed(p, instr)) continue;
    sp_status *status = check_instr(instr);
    if (status) return instr->origin ? sp_annotate(status, "node '%s'", instr->origin) : status;
    for (int j = 0; j < instr->block_count; j++) SP_TRY(survey(p, &instr->blocks[j]));
    if (makes_whole(instr)) p->is_made_whole[instr->operands[0]->id] = true;
    const sp_instr *reader = is_top_k(instr) ? instr->operands[0] : instr;
    for (int j = 0; j < reader->operand_count; j++) p->is_read[reader->operands[j]->id] = true;
  }
  return NULL;
}

// ---- Instructions of one value ----

static sp_hlo replica_id(printer *p) {
  if (p->program->replica_count == 1) return sp_hlo_full(&p->writer, &SP_SCALAR(SP_I32), 0);
  sp_hlo id = sp_hlo_plain(&p->writer, "stablehlo.replica_id", &SP_SCALAR(SP_U32), NULL, 0);
  return sp_hlo_convert(&p->writer, id, SP_I32);
}

static sp_hlo call_host(sp_hlo_writer *w, const sp_instr *instr, const sp_hlo *in) {
  return sp_hlo_emit(w, "stablehlo.custom_call", &instr->type, in, instr->operand_count,
                     "call_target_name = \"softpod.host_call\", backend_config = \"%d\", "
                     "has_side_effect = %s",
                     instr->attrs.index, instr->attrs.has_effect ? "true" : "false");
}

static sp_hlo translate(printer *p, const sp_instr *instr, const sp_hlo *in) {
  sp_hlo_writer *w = &p->writer;
  const sp_type *type = &instr->type;
  const sp_attributes *attrs = &instr->attrs;
  const int64_t *start = attrs->lattice.start, *step = attrs->lattice.step;
  if (instr->op == SP_OP_HOST_CALL) return call_host(w, instr, in);
  if (sp_hlo_is_empty(type)) return sp_hlo_full(w, type, 0);
  if (is_top_k(instr)) return sp_hlo_top_places(w, in[0], type->dims[type->rank - 1]);
  switch (instr->op) {
  case SP_OP_CONSTANT: return sp_hlo_constant(w, instr->value);
  case SP_OP_IOTA: return sp_hlo_iota(w, type, attrs->axis);
  case SP_OP_APPLY:
    if (needs_exact_quotient(p, instr)) return sp_hlo_exact_quotient(w, in[0], in[1]);
    return sp_hlo_apply(w, attrs->function, in);
  case SP_OP_CONVERT: return sp_hlo_convert(w, in[0], type->dtype);
  case SP_OP_BITCAST: return sp_hlo_bitcast(w, in[0], type);
  case SP_OP_RESHAPE: return sp_hlo_reshape(w, in[0], type);
  case SP_OP_BROADCAST: return sp_hlo_broadcast(w, in[0], type, attrs->map);
  case SP_OP_TRANSPOSE: return sp_hlo_transpose(w, in[0], attrs->map);
  case SP_OP_SLICE: return sp_hlo_slice(w, in[0], type, start, step);
  case SP_OP_REVERSE: return sp_hlo_reverse(w, in[0], attrs->axes);
  case SP_OP_CONCAT: return sp_hlo_concat(w, in, instr->operand_count, attrs->axis);
  case SP_OP_PAD: return sp_hlo_pad(w, in[0], in[1], type, start, step);
  case SP_OP_DYNAMIC_SLICE: return sp_hlo_dynamic_slice(w, in[0], in[1], type);
  case SP_OP_DYNAMIC_UPDATE_SLICE: return sp_hlo_dynamic_update_slice(w, in[0], in[1], in[2]);
  case SP_OP_GATHER: return sp_hlo_gather(w, in[0], in[1], attrs->axis, attrs->batch_rank);
  case SP_OP_SCATTER: return sp_hlo_scatter(w, attrs->function, in[0], in[1], in[2]);
  case SP_OP_REDUCE: return sp_hlo_reduce(w, attrs->function, in[0], attrs->axes);
  case SP_OP_ARGREDUCE: return sp_hlo_argreduce(w, attrs->function, in[0], attrs->axis, type);
  case SP_OP_SCAN: return sp_hlo_scan(w, attrs->function, in[0], attrs->axis, attrs->backwards);
  case SP_OP_ARGSORT: return sp_hlo_argsort(w, in[0], attrs->backwards);
  case SP_OP_PHILOX: return sp_hlo_philox(w, instr, in);
  case SP_OP_DOT: return sp_hlo_dot(w, instr, in);
  case SP_OP_CONV:
  case SP_OP_CONV_INPUT_GRAD:
  case SP_OP_CONV_FILTER_GRAD: return sp_hlo_convolution(w, instr, in);
  case SP_OP_POOL:
  case SP_OP_POOL_GRAD: return sp_hlo_pooling(w, instr, in);
  case SP_OP_SHARD: return in[0];
  case SP_OP_REPLICA_ID: return replica_id(p);
  case SP_OP_ALL_REDUCE:
  case SP_OP_ALL_GATHER:
  case SP_OP_REDUCE_SCATTER:
  case SP_OP_ALL_TO_ALL: return sp_hlo_collective(w, instr, in);
  case SP_OP_PERMUTE:
    if (p->program->replica_count == 1 && attrs->groups.count) return in[0];
    return sp_hlo_collective(w, instr, in);
  case SP_OP_PARAMETER: // None of these gets here. Listing them makes a new opcode a warning.
  case SP_OP_WHILE:
  case SP_OP_CASE:
  case SP_OP_RESULT:
  case SP_OP_HOST_CALL:
  case SP_OP_ENTER_MANUAL:
  case SP_OP_LEAVE_MANUAL:
  case SP_OPCODE_COUNT: break;
  }
  __builtin_trap();
}

// ---- Blocks. Each function here that gives a pointer gives NULL without memory. ----

static sp_hlo *values_of(printer *p, sp_instr *const *instrs, int count) {
  sp_hlo *values = SP_NEW(&p->arena, sp_hlo, count);
  for (int i = 0; values && i < count; i++) values[i] = *p->values[instrs[i]->id];
  return values;
}

// Values of the same types, without ids as yet.
static sp_hlo *values_like(printer *p, const sp_instrs *instrs) {
  sp_hlo *values = SP_NEW(&p->arena, sp_hlo, instrs->count);
  for (int i = 0; values && i < instrs->count; i++) values[i].type = instrs->items[i]->type;
  return values;
}

static sp_hlo *declare_parameters(printer *p, const sp_instrs *parameters) {
  sp_hlo *values = values_like(p, parameters);
  for (int i = 0; values && i < parameters->count; i++)
    p->values[parameters->items[i]->id] = &values[i];
  return values;
}

static sp_hlo *print_block(printer *p, const sp_block *block);

static sp_hlo *print_control(printer *p, const sp_instr *instr, const sp_hlo *in) {
  const sp_instrs *yields = sp_yields_of(instr);
  const char *origin = p->writer.origin;
  sp_hlo_op op = {instr->op == SP_OP_WHILE ? "stablehlo.while" : "stablehlo.case", in,
                  instr->operand_count, values_like(p, yields), yields->count};
  if (!op.results) return NULL;
  sp_hlo_open(&p->writer, &op);
  for (const sp_block *block = instr->blocks; block < instr->blocks + instr->block_count; block++) {
    sp_hlo *parameters = declare_parameters(p, &block->parameters);
    if (!parameters) return NULL;
    sp_hlo_enter_region(&p->writer, &op, parameters, block->parameters.count);
    const sp_hlo *results = print_block(p, block);
    if (!results) return NULL;
    sp_hlo_leave_region(&p->writer, results, block->results.count);
  }
  p->writer.origin = origin;
  sp_hlo_close(&p->writer, &op, NULL);
  return op.results;
}

static sp_hlo *print_instr(printer *p, const sp_instr *instr) {
  if (instr->op == SP_OP_RESULT) return p->values[instr->operands[0]->id] + instr->attrs.index;
  const sp_instr *reader = is_top_k(instr) ? instr->operands[0] : instr;
  const sp_hlo *in = values_of(p, reader->operands, reader->operand_count);
  if (!in) return NULL;
  p->writer.origin = p->options->shows_origins ? instr->origin : NULL;
  if (instr->block_count) return print_control(p, instr, in);
  sp_hlo value = translate(p, instr, in);
  return sp_arena_copy(&p->arena, &value, 1, sizeof value);
}

// Gives the block's results.
static sp_hlo *print_block(printer *p, const sp_block *block) {
  for (int i = 0; i < block->instrs.count; i++) {
    const sp_instr *instr = block->instrs.items[i];
    if (!is_needed(p, instr)) continue;
    p->values[instr->id] = print_instr(p, instr);
    if (!p->values[instr->id]) return NULL;
  }
  return values_of(p, block->results.items, block->results.count);
}

// ---- The module ----

static void print_signature(printer *p, sp_hlo *parameters) {
  sp_text *text = p->writer.text;
  const sp_block *body = &p->program->body;
  const int *donated_to = p->options->donated_to;
  sp_text_format(text, "  func.func public @main(");
  for (int i = 0; i < body->parameters.count; i++) {
    parameters[i].id = p->writer.next_id++;
    sp_text_format(text, "%s%%%d: %s", i ? ", " : "", parameters[i].id,
                   sp_hlo_type_text(&parameters[i].type).text);
    if (donated_to && donated_to[i] >= 0 && !sp_hlo_is_empty(&parameters[i].type))
      sp_text_format(text, " {tf.aliasing_output = %d : i32}", donated_to[i]);
  }
  sp_text_format(text, ") -> (");
  for (int i = 0; i < body->results.count; i++)
    sp_text_format(text, "%s%s", i ? ", " : "",
                   sp_hlo_type_text(&body->results.items[i]->type).text);
  sp_text_format(text, ") {\n");
}

static sp_status *print_module(printer *p) {
  const sp_block *body = &p->program->body;
  sp_text *text = p->writer.text;
  p->values = SP_NEW(&p->arena, sp_hlo *, p->program->id_limit);
  p->is_read = SP_NEW(&p->arena, bool, p->program->id_limit);
  p->is_made_whole = SP_NEW(&p->arena, bool, p->program->id_limit);
  if (!p->values || !p->is_read || !p->is_made_whole) return sp_out_of_memory();
  SP_TRY(survey(p, body));
  sp_hlo *parameters = declare_parameters(p, &body->parameters);
  if (!parameters) return sp_out_of_memory();

  const char *name = p->options->name;
  sp_text_format(text, "module @");
  sp_hlo_put_quoted(text, name && *name ? name : "softpod");
  sp_text_format(text,
                 " attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = %d : i32} {\n",
                 p->program->replica_count);
  print_signature(p, parameters);
  const sp_hlo *results = print_block(p, body);
  if (!results) return sp_out_of_memory();
  sp_hlo_leave(&p->writer, "func.return", results, body->results.count);
  sp_text_format(text, "\n}\n");
  return sp_text_check(text);
}

sp_status *sp_print_stablehlo(const sp_program *program, const sp_stablehlo_options *options,
                              sp_text *text) {
  locale_t previous = uselocale(sp_c_locale());
  printer p = {{text, .depth = 2}, program, options ? options : &(sp_stablehlo_options){0}};
  p.writer.is_for_cpu = p.options->is_for_cpu;
  sp_status *status = print_module(&p);
  sp_arena_free(&p.arena);
  uselocale(previous);
  return status;
}
