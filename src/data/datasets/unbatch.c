// Datasets that cut each element along its first axis, without copying.
#include "base/numbers.h"
#include "data/compose.h"
#include "data/tables.h"

typedef struct {
  sp_dataset base;
  int64_t shares; // Into how many runs of rows each element is cut; 0 for single rows.
} cutting_dataset;

typedef struct {
  sp_cursor base;
  sp_elements held; // The element being cut, if any.
  int64_t next, count;
} cutting_cursor;

static sp_status *hold_next(cutting_cursor *at, const sp_context *context, int64_t shares) {
  sp_elements_clear(&at->held);
  at->held.width = sp_cursor_width(&at->base);
  at->next = at->count = 0;
  SP_TRY(sp_cursor_append(at->base.input, context, &at->held));
  sp_tensor *const *whole = sp_element_at(&at->held, 0);
  for (int i = 0; at->held.count && i < at->held.width; i++)
    if (!whole[i]->type.rank || (!shares && whole[i]->type.dims[0] != whole[0]->type.dims[0]))
      return sp_error(
          SP_INVALID_ARGUMENT,
          "component %d is %s, but each must have the same number of rows; is the dataset batched?",
          i, sp_type_text(&whole[i]->type).text);
  if (at->held.count) at->count = shares ? shares : whole[0]->type.dims[0];
  return NULL;
}

static sp_status *cut(sp_tensor *whole, int64_t shares, int64_t index, sp_tensor **out) {
  const sp_type *type = &whole->type;
  sp_type part = *type;
  int64_t first = index;
  if (shares) {
    int64_t each = sp_ceil_div(type->dims[0], shares);
    first = sp_min_i64(sp_saturating_mul(index, each), type->dims[0]);
    part.dims[0] = sp_min_i64(each, type->dims[0] - first);
  } else {
    SP_TRY(sp_type_make(type->dtype, type->rank - 1, type->dims + 1, &part));
  }
  return sp_tensor_view(whole, first * sp_type_span(type, 1, type->rank), &part, out);
}

static sp_status *next_part(sp_cursor *cursor, const sp_context *context, sp_tensor **element) {
  cutting_cursor *at = (cutting_cursor *)cursor;
  int64_t shares = ((cutting_dataset *)cursor->dataset)->shares;
  while (at->next == at->count) {
    SP_TRY(hold_next(at, context, shares));
    if (!at->held.count) return NULL;
  }
  int64_t index = at->next++;
  for (int i = 0; i < at->held.width; i++)
    SP_TRY(cut(sp_element_at(&at->held, 0)[i], shares, index, &element[i]));
  return NULL;
}

static void close_cutting(sp_cursor *cursor) {
  sp_elements_free(&((cutting_cursor *)cursor)->held);
}

static const sp_dataset_kind cutting_kind = {sizeof(cutting_dataset), sizeof(cutting_cursor),
                                             .next = next_part, .close = close_cutting};

sp_status *sp_cut_dataset(sp_host_call *call, sp_dataset *input, int64_t shares) {
  cutting_dataset *parts;
  SP_TRY(sp_dataset_output(call, &cutting_kind, &parts));
  SP_TRY(sp_dataset_set_input(&parts->base, input));
  parts->shares = shares;
  parts->base.batch_size = 0;
  SP_TRY(sp_dataset_declare(&parts->base, call->node));
  return sp_check_types(&parts->base.structure, &parts->base.input->structure);
}

static sp_status *output_parts(sp_host_call *call, int64_t shares) {
  sp_dataset *input;
  SP_TRY(sp_dataset_in(call->inputs[0], &input));
  return sp_cut_dataset(call, input, shares);
}

sp_status *sp_unbatch_dataset(sp_host_call *call) { return output_parts(call, 0); }

static sp_status *rebatch_op(sp_host_call *call) {
  int64_t replicas;
  SP_TRY(sp_size_argument(call, "num_replicas", 1, &replicas));
  return output_parts(call, replicas);
}

const sp_op sp_unbatch_ops[] = {
    {"UnbatchDataset", .run = sp_unbatch_dataset},
    {"ExperimentalUnbatchDataset", .run = sp_unbatch_dataset},
    {"RebatchDataset", .run = rebatch_op},
    {"ExperimentalRebatchDataset", .run = rebatch_op},
    {0},
};
