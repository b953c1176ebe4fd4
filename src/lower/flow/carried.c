#include "lower/flow/carried.h"

#include "lower/lower.h"

static sp_item contents_of(const sp_variable_slot *slot) {
  return (sp_item){.value = slot->value, .compound = slot->lists};
}

static void set_contents(sp_variable_slot *slot, sp_item contents) {
  slot->value = contents.value;
  slot->lists = contents.compound;
}

void sp_list_state(const sp_state *state, bool listed) {
  for (int i = 0; i < state->count; i++) state->slots[i].slot->listed = listed;
}

sp_state sp_track_state(sp_builder *b, const sp_call *call) {
  int inputs = sp_input_count(call);
  sp_state state = {SP_SCRATCH(b, struct sp_tracked_slot, inputs + 1)};
  for (int i = 0; state.slots && i <= inputs; i++) {
    sp_variable_slot *slot = i < inputs ? call->inputs[i].variable : call->random_state;
    if (!slot || slot->listed) continue;
    if (sp_is_blank(contents_of(slot))) sp_fail_with(b, sp_uninitialised_error(slot->name));
    state.slots[state.count++] = (struct sp_tracked_slot){slot, *slot};
    slot->listed = true;
  }
  sp_list_state(&state, false);
  return state;
}

void sp_state_before(const sp_state *state, sp_item *contents) {
  for (int i = 0; i < state->count; i++) contents[i] = contents_of(&state->slots[i].before);
}

void sp_begin_state(const sp_state *state, const sp_item *contents) {
  for (int i = 0; i < state->count; i++) {
    set_contents(state->slots[i].slot, contents[i]);
    state->slots[i].slot->written = false;
  }
}

void sp_end_state(sp_builder *b, sp_state *state, sp_item *contents) {
  for (int i = 0; i < state->count && !sp_failed(b); i++) {
    struct sp_tracked_slot *tracked = &state->slots[i];
    sp_value before = tracked->before.value;
    tracked->written |= tracked->slot->written;
    contents[i] = contents_of(tracked->slot);
    if (before && !sp_same_type(&tracked->slot->value->type, &before->type))
      sp_fail(b, SP_INVALID_ARGUMENT, "variable '%s' cannot change shape inside a loop or branch",
              tracked->slot->name);
  }
}

void sp_adopt_state(const sp_builder *b, const sp_state *state, const sp_item *contents) {
  for (int i = 0; i < state->count; i++) {
    const struct sp_tracked_slot *tracked = &state->slots[i];
    bool is_new = tracked->written && !sp_failed(b);
    set_contents(tracked->slot, is_new ? contents[i] : contents_of(&tracked->before));
    tracked->slot->written = tracked->written || tracked->before.written;
  }
}

bool sp_require_yieldable(sp_builder *b, const sp_item *item) {
  if (sp_is_blank(*item))
    sp_fail(b, SP_UNIMPLEMENTED,
            "a loop or branch must yield tensors: a resource can only pass through, and a manual "
            "region must end inside it");
  return !sp_failed(b);
}

static sp_value yield_leaf(sp_builder *b, const sp_leaf_visitor *self, sp_value x, sp_value y) {
  (void)self, (void)y;
  sp_yield(b, x);
  return x;
}

void sp_yield_leaves(sp_builder *b, sp_item item) {
  sp_map_leaves(b, item, &(sp_leaf_visitor){yield_leaf});
}
