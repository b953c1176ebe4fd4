// Builds the skeleton, phase by phase.
#include <string.h>

#include "split/loops.h"
#include "split/outline.h"
#include "split/skeleton.h"

typedef struct {
  sp_instr *twin; // In the skeleton.
  // For a parameter: the value that takes its place in the next trip or launch, or NULL.
  const sp_instr *successor;
  bool has_alias;   // A loop or branch may hold it under another name.
  int result_index; // In the segment at hand, plus one, until a parameter has claimed it.
} record;

typedef struct {
  const sp_program *source;
  bool runs_apart;
  sp_arena scratch;
  const sp_place *places;
  record *of; // By id in the source.
  sp_outliner outliner;
  sp_skeleton *skeleton;
  sp_arena *arena; // The skeleton's.
} splitter;

// One block, as it is being built.
typedef struct {
  const sp_block *from;
  sp_block *to;
  bool is_joint; // Whether all replicas are sure to go through it.
} frame;

typedef struct {
  sp_instrs on_host, on_device;
  const sp_instr *stop; // NULL in the last.
} phase;

// ---- The host's instructions ----

static sp_status *append(splitter *s, sp_instrs *list, const sp_instr *model, sp_instr **out) {
  *out = sp_instr_create(s->skeleton->program, model);
  return *out && SP_PUSH(s->arena, list, *out) ? NULL : sp_out_of_memory();
}

// The skeleton's list of the same values.
static sp_status *find_twins(splitter *s, sp_block *block, sp_instr *const *values, int count,
                             sp_instr ***out) {
  sp_instr **twins = *out = SP_NEW(s->arena, sp_instr *, count);
  if (!twins) return sp_out_of_memory();
  for (int i = 0; i < count; i++) {
    if (sp_is_made_anywhere(values[i])) SP_TRY(append(s, &block->instrs, values[i], &twins[i]));
    else twins[i] = s->of[values[i]->id].twin;
  }
  return NULL;
}

static void note_aliases(splitter *s, sp_instr *const *values, int count) {
  for (int i = 0; i < count; i++) s->of[values[i]->id].has_alias = true;
}

static sp_status *build_block(splitter *s, const frame *f);

static sp_status *build_blocks(splitter *s, const sp_instr *control, sp_block **out) {
  *out = SP_NEW(s->arena, sp_block, control->block_count);
  if (!*out) return sp_out_of_memory();
  if (control->op == SP_OP_WHILE) {
    const sp_block *body = &control->blocks[1];
    note_aliases(s, control->operands, control->operand_count);
    for (int i = 0; i < body->parameters.count; i++)
      s->of[body->parameters.items[i]->id].successor = body->results.items[i];
  }
  bool is_joint = !s->runs_apart && sp_communicates(control);
  for (int i = 0; i < control->block_count; i++) {
    const sp_block *block = &control->blocks[i];
    note_aliases(s, block->results.items, block->results.count);
    SP_TRY(build_block(s, &(frame){block, &(*out)[i], is_joint}));
  }
  return NULL;
}

static sp_status *copy_to_host(splitter *s, const frame *f, const sp_instr *x) {
  sp_instr model = *x;
  SP_TRY(find_twins(s, f->to, x->operands, x->operand_count, &model.operands));
  if (x->block_count) SP_TRY(build_blocks(s, x, &model.blocks));
  return append(s, &f->to->instrs, &model, &s->of[x->id].twin);
}

// ---- Segments ----

// Whether x is a parameter of the block that nothing reads after this phase's segment.
static bool ends_in(const splitter *s, const frame *f, int phase, const sp_instr *x) {
  return sp_is_parameter_of(f->from, x) && s->places[x->id].needed_until <= phase &&
         !s->of[x->id].has_alias;
}

// Gives each argument that ends here the result that is its next value, unless another has it.
static void find_successors(splitter *s, const frame *f, int phase, const sp_outline *outline,
                            int *successors) {
  for (int i = 0; i < outline->given.count; i++)
    s->of[outline->given.items[i]->id].result_index = i + 1;
  for (int i = 0; i < outline->taken.count; i++) {
    const sp_instr *x = outline->taken.items[i], *next = s->of[x->id].successor;
    if (!next || !ends_in(s, f, phase, x) || !sp_same_type(&x->type, &next->type)) continue;
    successors[i] = s->of[next->id].result_index - 1;
    s->of[next->id].result_index = 0;
  }
  for (int i = 0; i < outline->given.count; i++)
    s->of[outline->given.items[i]->id].result_index = 0;
}

// -1 for each of the segment's parameters. NULL without memory.
static int *new_indices(splitter *s, const sp_outline *outline) {
  int *indices = SP_NEW(s->arena, int, outline->taken.count);
  for (int i = 0; indices && i < outline->taken.count; i++) indices[i] = -1;
  return indices;
}

// Takes over the program, even on failure.
static sp_status *find_or_add_segment(splitter *s, sp_segment segment, int *index) {
  size_t size = (size_t)segment.program->body.parameters.count * sizeof(int);
  for (*index = 0; segment.successors && *index < s->skeleton->segments.count; ++*index) {
    const sp_segment *known = &s->skeleton->segments.items[*index];
    if (!sp_same_outlines(known->program, segment.program) ||
        memcmp(known->successors, segment.successors, size) != 0)
      continue;
    sp_program_free(segment.program);
    return NULL;
  }
  if (segment.successors && SP_PUSH(s->arena, &s->skeleton->segments, segment)) return NULL;
  sp_program_free(segment.program);
  return sp_out_of_memory();
}

static sp_status *add_errand(splitter *s, const frame *f, const sp_outline *outline,
                             sp_errand errand, sp_segment_use use) {
  sp_instr model = {SP_OP_HOST_CALL, .operand_count = outline->taken.count,
                    .attrs.index = s->skeleton->errands.count};
  if (!SP_PUSH(s->arena, &s->skeleton->errands, errand) ||
      !SP_PUSH(s->arena, &s->skeleton->uses, use))
    return sp_out_of_memory();
  SP_TRY(find_twins(s, f->to, outline->taken.items, outline->taken.count, &model.operands));
  sp_instr *call;
  SP_TRY(append(s, &f->to->instrs, &model, &call));
  for (int i = 0; i < outline->given.count; i++) {
    const sp_instr *x = outline->given.items[i];
    model = (sp_instr){SP_OP_RESULT, .type = x->type, .operand_count = 1, .operands = &call,
                       .attrs.index = i};
    SP_TRY(append(s, &f->to->instrs, &model, &s->of[x->id].twin));
  }
  return NULL;
}

static sp_status *add_segment(splitter *s, const frame *f, const phase *phases, int index) {
  bool is_outermost = f->from == &s->source->body;
  bool is_last = is_outermost && !phases[index].stop;
  sp_outline outline;
  SP_TRY(
      sp_outline_segment(&s->outliner, s->source, &phases[index].on_device, f->is_joint, &outline));
  // A launch that fails changes no argument, so only its last work may take their memory.
  int *successors = new_indices(s, &outline);
  if (successors && (is_last || !is_outermost)) find_successors(s, f, index, &outline, successors);
  sp_segment_use use = {0};
  SP_TRY(find_or_add_segment(s, (sp_segment){outline.program, successors}, &use.segment));
  if (is_last) {
    int *parameters = new_indices(s, &outline);
    if (!parameters) return sp_out_of_memory();
    for (int i = 0; i < outline.taken.count; i++)
      if (ends_in(s, f, index, outline.taken.items[i]))
        parameters[i] = outline.taken.items[i]->attrs.index;
    use.last_parameters = parameters;
  }
  return add_errand(s, f, &outline, (sp_errand){outline.given.count, f->is_joint, is_last}, use);
}

// ---- Blocks ----

// NULL without memory.
static const phase *sort_into_phases(splitter *s, const sp_block *block) {
  int count = 1;
  for (int i = 0; i < block->instrs.count; i++)
    count += s->places[block->instrs.items[i]->id].side == SP_AT_STOP;
  phase *phases = SP_NEW(&s->scratch, phase, count);
  for (int i = 0; phases && i < block->instrs.count; i++) {
    sp_instr *x = block->instrs.items[i];
    const sp_place *place = &s->places[x->id];
    if (!place->is_live) continue;
    phase *own = &phases[place->phase];
    sp_instrs *list = place->side == SP_ON_HOST ? &own->on_host : &own->on_device;
    if (place->side == SP_AT_STOP) own->stop = x;
    else if (!SP_PUSH(&s->scratch, list, x)) return NULL;
  }
  return phases;
}

static sp_status *build_block(splitter *s, const frame *f) {
  for (int i = 0; i < f->from->parameters.count; i++) {
    const sp_instr *x = f->from->parameters.items[i];
    SP_TRY(append(s, &f->to->parameters, x, &s->of[x->id].twin));
  }
  const phase *phases = sort_into_phases(s, f->from);
  if (!phases) return sp_out_of_memory();
  for (int i = 0;; i++) {
    for (int j = 0; j < phases[i].on_host.count; j++)
      SP_TRY(copy_to_host(s, f, phases[i].on_host.items[j]));
    if (phases[i].on_device.count) SP_TRY(add_segment(s, f, phases, i));
    if (!phases[i].stop) break;
    SP_TRY(copy_to_host(s, f, phases[i].stop));
  }
  const sp_instrs *results = &f->from->results;
  f->to->results.count = f->to->results.capacity = results->count;
  return find_twins(s, f->to, results->items, results->count, &f->to->results.items);
}

// ---- The whole program ----

static void free_program(void *program) { sp_program_free(program); }

static sp_status *build(splitter *s, const sp_program *program, const int *successors) {
  // It stays, for the constants that its pauses add.
  sp_program *source;
  SP_TRY(sp_program_copy(program, &source));
  if (!sp_arena_defer(s->arena, free_program, source)) return sp_out_of_memory();
  SP_TRY(sp_add_pauses(source, s->runs_apart));
  s->source = source;
  s->places = sp_find_places(source, s->runs_apart, &s->scratch);
  s->of = SP_NEW(&s->scratch, record, source->id_limit);
  if (!s->places || !s->of) return sp_out_of_memory();
  s->outliner = (sp_outliner){s->places, &s->scratch};

  const sp_block *body = &source->body;
  for (int i = 0; successors && i < body->parameters.count; i++)
    if (successors[i] >= 0)
      s->of[body->parameters.items[i]->id].successor = body->results.items[successors[i]];
  sp_skeleton *skeleton = s->skeleton;
  SP_TRY(build_block(s, &(frame){body, &skeleton->program->body, !s->runs_apart}));
  skeleton->split.segment_count = skeleton->segments.count;
  skeleton->split.segments = skeleton->segments.items;
  skeleton->lifetimes = sp_find_lifetimes(skeleton->program, s->arena);
  return skeleton->lifetimes ? NULL : sp_out_of_memory();
}

sp_status *sp_split_program(const sp_program *program, sp_split_options options, sp_split **out) {
  sp_program *steps;
  SP_TRY(sp_program_create(program->replica_count, &steps));
  sp_skeleton *skeleton = SP_NEW(&steps->arena, sp_skeleton, 1);
  if (!skeleton) {
    sp_program_free(steps);
    return sp_out_of_memory();
  }
  *skeleton = (sp_skeleton){{.skeleton = skeleton}, steps};
  splitter s = {.runs_apart = options.runs_apart, .skeleton = skeleton, .arena = &steps->arena};
  sp_status *status = build(&s, program, options.successors);
  sp_arena_free(&s.scratch);
  if (status) sp_split_free(&skeleton->split);
  else *out = &skeleton->split;
  return status;
}

void sp_split_free(sp_split *split) {
  if (!split) return;
  const sp_skeleton *skeleton = split->skeleton;
  for (int i = 0; i < skeleton->segments.count; i++)
    sp_program_free(skeleton->segments.items[i].program);
  sp_program_free(skeleton->program);
}
