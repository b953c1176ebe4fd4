#include "cpu/record.h"

#include <string.h>

#include "base/numbers.h"
#include "base/text.h"
#include "cpu/band.h"
#include "cpu/product.h"
#include "ir/cost.h"

enum { MOST_SHOWN_OPERANDS = 4 };

typedef struct {
  const sp_gang *gang;
  const sp_cpu_step *step;
} step_in_gang;

// Steps that run band by band are timed as one.
static int step_count(const sp_cpu_step *step) {
  return step->banding ? step->banding->step_count : 1;
}

static int own_members(const sp_cpu_step *step) { return step->members ? step->member_count : 1; }

static int member_count(const sp_cpu_step *step) {
  int count = 0;
  for (int i = 0; i < step_count(step); i++) count += own_members(&step[i]);
  return count;
}

static const sp_instr *member(const sp_cpu_step *step, int index) {
  for (; index >= own_members(step); step++) index -= own_members(step);
  return step->members ? step->members[index] : step->instr;
}

// ---- Costs ----

// The largest value that a loop handles, in one lane.
static const sp_type *extent_of(const sp_cpu_step *loop) {
  const sp_type *largest = &loop->instr->type;
  for (int i = 0; i < member_count(loop); i++) {
    const sp_instr *instr = member(loop, i);
    const sp_type *type = instr->operand_count ? &instr->operands[0]->type : &instr->type;
    if (sp_type_elements(type) >= sp_type_elements(largest)) largest = type;
  }
  return largest;
}

static double loop_bytes(const sp_cpu_step *loop, int lanes) {
  int64_t extent = sp_type_elements(extent_of(loop));
  double bytes = 0;
  for (int i = 0; i < loop->input_count + loop->output_count; i++) {
    const sp_buffer *buffer = loop->places[i].buffer;
    bytes += (double)sp_min_i64(extent, sp_type_elements(&buffer->type)) *
             (double)sp_dtype_size(buffer->type.dtype) * (buffer->varying ? lanes : 1);
  }
  return bytes;
}

static void add_costs(const sp_cpu_step *step, int lanes, sp_span *span) {
  if (step->banding) {
    span->bytes = (double)step->banding->traffic;
  } else if (step->kind == SP_STEP_LOOP) {
    span->bytes = loop_bytes(step, lanes);
  } else if (step->kind == SP_STEP_PRODUCT) {
    span->flops = (double)step->product->flops;
  } else if (step->kind == SP_STEP_COPY) {
    span->bytes = 2 * (double)sp_type_bytes(&step->instr->type) * step->lanes;
  } else {
    span->flops = sp_instr_flops(step->instr) * step->lanes;
    span->bytes = sp_instr_bytes(step->instr) * step->lanes;
  }
}

// ---- Descriptions ----

static void print_loop(const sp_cpu_step *loop, sp_text *text) {
  sp_text_format(text, "%s, ", sp_type_text(extent_of(loop)).text);
  if (loop->banding) sp_text_format(text, "%d steps:", step_count(loop));
  else sp_text_format(text, "%d in, %d out:", loop->input_count, loop->output_count);
  for (int i = 0; i < member_count(loop); i++)
    sp_text_format(text, " %s", sp_instr_name(member(loop, i)));
}

static void print_operands(const sp_instr *instr, sp_text *text) {
  for (int i = 0; i < instr->operand_count && i < MOST_SHOWN_OPERANDS; i++) {
    bool transposed = i == 0 ? instr->attrs.transpose_a : i == 1 && instr->attrs.transpose_b;
    sp_text_format(text, "%s%s ", sp_type_text(&instr->operands[i]->type).text,
                   transposed ? "^T" : "");
  }
  if (instr->operand_count > MOST_SHOWN_OPERANDS) sp_text_format(text, "... ");
  if (instr->operand_count) sp_text_format(text, "-> ");
}

// A loop or a product is one call, however many lanes it serves.
static int lanes_of(const sp_gang *gang, const sp_cpu_step *step) {
  for (int i = 0; i < step->input_count + step->output_count; i++)
    if (step->places[i].buffer->varying) return gang->executable->lanes;
  return step->lanes;
}

static const char *shapes_of(const sp_gang *gang, const sp_cpu_step *step, sp_arena *arena) {
  bool is_loop = step->kind == SP_STEP_LOOP || step->banding;
  int lanes = lanes_of(gang, step);
  sp_text text = {0};
  if (lanes > 1) sp_text_format(&text, "%d x ", lanes);
  if (is_loop) {
    print_loop(step, &text);
  } else {
    if (step->kind != SP_STEP_COPY) print_operands(step->instr, &text);
    sp_text_format(&text, "%s", sp_type_text(&step->instr->type).text);
  }
  const char *shapes = text.failed ? NULL : sp_arena_string(arena, text.data, text.size);
  sp_text_free(&text);
  return shapes;
}

static const char *copy_name(sp_arena *arena, const char *name) {
  return sp_arena_string(arena, name, strlen(name));
}

static bool is_first_of_its_node(const sp_cpu_step *step, int index) {
  for (int i = 0; i < index; i++)
    if (member(step, i)->origin == member(step, index)->origin) return false;
  return true;
}

static bool list_nodes(const sp_cpu_step *step, sp_arena *arena, sp_profile_entry *entry) {
  const char **nodes = SP_NEW(arena, const char *, member_count(step));
  const char **ops = SP_NEW(arena, const char *, member_count(step));
  if (!nodes || !ops) return false;
  for (int i = 0; i < member_count(step); i++) {
    const sp_instr *instr = member(step, i);
    if (!instr->origin_op || !is_first_of_its_node(step, i)) continue;
    size_t index = entry->node_count++;
    nodes[index] = copy_name(arena, instr->origin);
    ops[index] = copy_name(arena, instr->origin_op);
    if (!nodes[index] || !ops[index]) return false;
  }
  entry->nodes = nodes;
  entry->ops = ops;
  return true;
}

static const char *action_of(const sp_cpu_step *step) {
  if (step->banding) return "band";
  if (step->kind == SP_STEP_LOOP) return "loop";
  return step->kind == SP_STEP_COPY ? "copy" : sp_instr_name(step->instr);
}

static bool describe(const void *subject, sp_arena *arena, sp_profile_entry *entry) {
  const sp_gang *gang = ((const step_in_gang *)subject)->gang;
  const sp_cpu_step *step = ((const step_in_gang *)subject)->step;
  entry->action = action_of(step);
  entry->scope = copy_name(arena, gang->replicas->recording->cluster);
  entry->shapes = shapes_of(gang, step, arena);
  entry->program = gang->executable->serial;
  entry->position = step - gang->executable->steps.items;
  return entry->scope && entry->shapes && list_nodes(step, arena, entry);
}

// ---- Running ----

static sp_core_mask cores_of(const sp_gang *gang) {
  sp_core_mask cores = 0;
  for (int lane = 0; lane < gang->executable->lanes; lane++)
    cores |= gang->replicas[lane].recording->cores;
  return cores;
}

sp_status *sp_run_recorded_step(sp_gang *gang, const sp_cpu_step *step, sp_step_runner *run) {
  if (step->kind == SP_STEP_JUMP || step->kind == SP_STEP_BRANCH) return run(gang, step);
  const sp_executable *executable = gang->executable;
  sp_span costs = {.cores = cores_of(gang)}, span;
  add_costs(step, executable->lanes, &costs);
  sp_span_begin(&span, gang->replicas->recording->recorder, SP_WORK_CORES);
  sp_status *status = run(gang, step);
  span.cores = costs.cores;
  span.flops = costs.flops;
  span.bytes = costs.bytes;
  sp_span_end(&span, &(sp_span_label){
                         {(uint64_t)(step - executable->steps.items), (uint64_t)executable->serial},
                         describe,
                         &(step_in_gang){gang, step}});
  return status;
}
