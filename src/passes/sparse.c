// Updates that leave a row alone where its gradient is zero, done on the other rows only.
//
// From each sparse gradient on, every elementwise value gets a twin that holds just the touched
// rows, and a description of the rest, its background. Where the background is a table that exists
// already, the value becomes a scatter of the twin into that table. The dense instructions stay for
// whatever still needs them, and pruning drops the twins that led nowhere.
#include "passes/sparse.h"

#include "passes/passes.h"

// In elements of a dense update: what sorting costs for each index, and what the extra steps cost.
enum { INDEX_COST = 64, FIXED_COST = 1 << 14 };

typedef enum { UNKNOWN, ZEROS, TABLE } background;

typedef struct {
  // Integers [n, 1]: each touched row once, and -1 in the slots that are left over. NULL if the
  // value has no twin.
  sp_value rows;
  sp_value twin; // [n, S...]
  background rest;
  sp_value table;    // The background, if it is a TABLE.
  bool reads_tables; // If not, ZEROS also fill the twin's leftover slots.
} sparse_form;

typedef struct {
  sp_arena scratch;
  SP_VECTOR(sparse_form *) forms; // By id.
} sparsifier;

static sparse_form form_of(const sparsifier *s, sp_value x) {
  return x->id < s->forms.count && s->forms.items[x->id] ? *s->forms.items[x->id]
                                                         : (sparse_form){0};
}

static void remember(sp_builder *b, sparsifier *s, sp_value x, sparse_form form) {
  sparse_form *copy = sp_arena_copy(&s->scratch, &form, 1, sizeof form);
  while (copy && s->forms.count <= x->id)
    if (!SP_PUSH(&s->scratch, &s->forms, NULL)) copy = NULL;
  if (copy) s->forms.items[x->id] = copy;
  else sp_fail_with(b, sp_out_of_memory());
}

// ---- Gradients ----

static bool touches_few_rows(sp_value scatter) {
  int64_t count = sp_added_row_count(scatter), rows = scatter->type.dims[0];
  int64_t elements = sp_type_elements(&scatter->type);
  return count && count < rows && rows <= INT32_MAX &&
         2 * count * (elements / rows) + INDEX_COST * count + FIXED_COST <= elements;
}

static sp_value as_column(sp_builder *b, sp_value x) {
  return sp_reshape(b, x, &SP_TYPE(SP_I32, x->type.dims[0], 1));
}

// Sorting finds the repeated indices, whose updates are summed in their original order.
static sparse_form sum_repeated_rows(sp_builder *b, sp_value scatter) {
  int64_t count = sp_added_row_count(scatter);
  sp_dtype dtype = scatter->operands[1]->type.dtype == SP_I32 ? SP_I32 : SP_I64;
  sp_value indices = sp_reshape(b, sp_convert(b, scatter->operands[1], dtype), &SP_TYPE(0, count));
  sp_value order = as_column(b, sp_argsort(b, indices, false));
  sp_value sorted = sp_gather(b, indices, order, 0, 0), none = sp_int_scalar(b, dtype, -1);
  sp_value inside = sp_between(b, sorted, sp_int_scalar(b, dtype, 0),
                               sp_int_scalar(b, dtype, scatter->type.dims[0] - 1));
  sp_value previous = sp_pad(b, sorted, none, (int64_t[]){1}, (int64_t[]){-1}, NULL);
  sp_value is_new = sp_convert(b, sp_not_equal(b, sorted, previous), dtype);
  sp_value slots =
      sp_select(b, inside, sp_add(b, sp_scan(b, SP_FN_ADD, is_new, 0, false), none), none);

  sp_value blank = sp_broadcast_to(b, none, &indices->type);
  sp_value rows = sp_scatter(b, SP_FN_REPLACE, blank, as_column(b, slots), sorted);
  sp_value slot_of_update = as_column(b, sp_scatter(b, SP_FN_REPLACE, blank, order, slots));
  sp_type type = sp_rows_type(&scatter->type, count);
  sp_value updates = sp_reshape(b, scatter->operands[2], &type);
  sp_value sums = sp_scatter(b, SP_FN_ADD, sp_full(b, &type, 0), slot_of_update, updates);
  return (sparse_form){as_column(b, rows), sums, ZEROS};
}

// ---- Backgrounds ----

// Whether min or max with this bound leaves zero as it is.
static bool spares_zero(sp_function function, sp_value bound) {
  double number;
  return sp_is_filled_with(bound, &number) && (function == SP_FN_MIN ? number >= 0 : number <= 0);
}

// Zero times anything, or over anything but zeros, counts as zero. So a row that no gradient
// touches keeps its value even beside an infinite rate, as it does in TensorFlow's sparse updates.
static bool gives_zeros(const sp_instr *instr, const sparse_form *x) {
  if (instr->op == SP_OP_CONVERT) return x[0].rest == ZEROS;
  bool first = x[0].rest == ZEROS, second = x[1].rest == ZEROS;
  sp_function function = instr->attrs.function;
  switch (function) {
  case SP_FN_NEG:
  case SP_FN_ABS:
  case SP_FN_SIGN:
  case SP_FN_SQRT: return first;
  case SP_FN_ADD:
  case SP_FN_SUB: return first && second;
  case SP_FN_MUL: return first || second;
  case SP_FN_DIV: return first && !second;
  case SP_FN_MIN:
  case SP_FN_MAX: return (first || second) && spares_zero(function, instr->operands[first]);
  default: return false;
  }
}

static sp_value unchanged_table(const sp_instr *instr, const sparse_form *x) {
  bool adds = sp_applies(instr, SP_FN_ADD);
  if ((adds || sp_applies(instr, SP_FN_SUB)) && x[1].rest == ZEROS) return x[0].table;
  return adds && x[0].rest == ZEROS ? x[1].table : NULL;
}

// ---- Twins ----

// A variable's value: as it came, or after a loop, a branch or a sparse update.
static bool is_table(sp_value x) {
  return x->op == SP_OP_PARAMETER || x->op == SP_OP_RESULT ||
         (x->op == SP_OP_SCATTER && !sp_is_all_zeros(x->operands[0]));
}

// It has no twin if `x` would have to be computed in full.
static sparse_form restrict_to(sp_builder *b, const sparsifier *s, sp_value x, sp_value rows) {
  sparse_form form = form_of(s, x);
  if (form.rows == rows) return form;
  if (is_table(x)) return (sparse_form){rows, sp_gather(b, x, rows, 0, 0), TABLE, x, true};
  if (x->op != SP_OP_BROADCAST || sp_type_elements(&x->operands[0]->type) != 1)
    return (sparse_form){0};
  sp_type type = sp_rows_type(&x->type, rows->type.dims[0]);
  return (sparse_form){rows, sp_broadcast_in(b, x->operands[0], &type, x->attrs.map)};
}

// A table that was updated earlier can be read at any rows, so another operand's rows come first.
static sp_value touched_rows(const sparsifier *s, const sp_instr *instr) {
  sp_value rows = NULL;
  for (int i = 0; i < instr->operand_count; i++) {
    sparse_form form = form_of(s, instr->operands[i]);
    if (form.rows && (!rows || form.rest != TABLE)) rows = form.rows;
  }
  return rows;
}

static sp_value follow_elementwise(sp_builder *b, sparsifier *s, sp_instr *instr) {
  sparse_form form = {touched_rows(s, instr)}, x[3] = {0};
  if (!form.rows) return NULL;
  sp_value twins[3];
  for (int i = 0; i < instr->operand_count; i++) {
    x[i] = restrict_to(b, s, instr->operands[i], form.rows);
    if (!x[i].twin) return NULL;
    twins[i] = x[i].twin;
    form.reads_tables |= x[i].reads_tables;
  }
  sp_instr model = *instr;
  model.type.dims[0] = form.rows->type.dims[0];
  model.operands = twins;
  form.twin = sp_emit(b, &model);
  form.table = unchanged_table(instr, x);
  form.rest = form.table ? TABLE : gives_zeros(instr, x) ? ZEROS : UNKNOWN;
  sp_value updated =
      form.table ? sp_scatter(b, SP_FN_REPLACE, form.table, form.rows, form.twin) : NULL;
  remember(b, s, updated ? updated : instr, form);
  return updated;
}

// The norm that gradients are clipped by.
static sp_value follow_sum(sp_builder *b, const sparsifier *s, const sp_instr *sum) {
  sparse_form form = form_of(s, sum->operands[0]);
  if (sum->attrs.function != SP_FN_ADD || !(sum->attrs.axes & 1) || form.rest != ZEROS ||
      form.reads_tables)
    return NULL;
  return sp_reduce(b, SP_FN_ADD, form.twin, sum->attrs.axes);
}

static sp_value follow_rows(sp_builder *b, sp_instr *instr, void *context) {
  sparsifier *s = context;
  if (sp_opcode_is(instr->op, SP_IS_ELEMENTWISE)) return follow_elementwise(b, s, instr);
  if (instr->op == SP_OP_REDUCE) return follow_sum(b, s, instr);
  if (sp_adds_rows_to_zeros(instr) && touches_few_rows(instr))
    remember(b, s, instr, sum_repeated_rows(b, instr));
  return NULL;
}

sp_status *sp_update_touched_rows(sp_program *program) {
  sparsifier s = {0};
  sp_status *status = sp_rewrite_program(program, follow_rows, &s);
  sp_arena_free(&s.scratch);
  return status;
}
