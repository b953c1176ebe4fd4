// Saving tensors to a checkpoint, and naming and merging its parts.
#include <inttypes.h>
#include <unistd.h>

#include "base/text.h"
#include "hostops/files.h"
#include "hostops/tables.h"
#include "io/bundle_write.h"
#include "io/file.h"
#include "runtime/paths.h"
#include "runtime/pod/checkpoints/checkpoints.h"

static sp_status *prefix_argument(const sp_host_call *call, int index, sp_arena *scratch,
                                  const char **out) {
  sp_bytes name;
  SP_TRY(sp_string_argument(call, index, &name));
  return sp_prefix_to_write(call->context->runtime, name, scratch, out);
}

static sp_status *fetch_input(const sp_host_call *call, int index, sp_arena *scratch,
                              sp_tensor **out) {
  SP_TRY(sp_tensor_fetch(call->inputs[index], out));
  return sp_arena_hold_tensor(scratch, *out) ? NULL : sp_out_of_memory();
}

static sp_status *save_tensors(sp_host_call *call, sp_arena *scratch) {
  sp_range values = sp_input_range(call->node, "tensors");
  sp_tensor *prefix, *names, *slices;
  SP_TRY(fetch_input(call, 0, scratch, &prefix));
  SP_TRY(fetch_input(call, 1, scratch, &names));
  SP_TRY(fetch_input(call, 2, scratch, &slices));
  if (sp_type_elements(&prefix->type) != 1) return sp_string_argument(call, 0, &(sp_bytes){0});
  if (sp_type_elements(&names->type) != values.count || !sp_same_dims(&names->type, &slices->type))
    return sp_error(SP_INVALID_ARGUMENT,
                    "tensor_names and shape_and_slices must each list %d strings, one for each "
                    "tensor, but are %s and %s",
                    values.count, sp_type_text(&names->type).text,
                    sp_type_text(&slices->type).text);
  sp_saved_tensor *tensors = SP_NEW(scratch, sp_saved_tensor, values.count);
  if (!tensors) return sp_out_of_memory();
  for (int i = 0; i < values.count; i++)
    tensors[i] =
        (sp_saved_tensor){((const sp_bytes *)names->data)[i], ((const sp_bytes *)slices->data)[i],
                          call->inputs[values.first + i]};
  return sp_save_tensors(call->context, *(const sp_bytes *)prefix->data, tensors, values.count);
}

static sp_status *list_parts(const sp_host_call *call, sp_arena *scratch, sp_path_list *out) {
  const sp_tensor *names = call->inputs[0];
  for (int64_t i = 0; i < sp_type_elements(&names->type); i++) {
    const char *part;
    SP_TRY(sp_prefix_to_write(call->context->runtime, ((const sp_bytes *)names->data)[i], scratch,
                              &part));
    const char *index = sp_arena_format(scratch, "%s.index", part);
    if (!index) return sp_out_of_memory();
    if (sp_may_be_file(index)) {
      if (!SP_PUSH(scratch, out, part)) return sp_out_of_memory();
    } else if (!sp_attr_bool(call->node, "allow_missing_files")) {
      return sp_error(SP_NOT_FOUND, "there is no checkpoint at %s", part);
    }
  }
  return NULL;
}

// Only an empty folder goes, and never a writable folder itself.
static void remove_folder_of(const sp_runtime *runtime, const char *part, sp_arena *scratch) {
  const char *folder = sp_folder_name(part, scratch);
  if (!folder) return;
  sp_status *status = sp_path_to_write(runtime, sp_bytes_of(folder), scratch, &folder);
  if (!status) rmdir(folder);
  sp_status_free(status);
}

static sp_status *merge_parts(sp_host_call *call, sp_arena *scratch) {
  const char *prefix;
  sp_path_list parts = {0};
  SP_TRY(prefix_argument(call, 1, scratch, &prefix));
  SP_TRY(list_parts(call, scratch, &parts));
  SP_TRY(sp_bundle_merge(prefix, parts));
  for (int i = 0; sp_attr_bool(call->node, "delete_old_dirs") && i < parts.count; i++)
    remove_folder_of(call->context->runtime, parts.items[i], scratch);
  return NULL;
}

static sp_status *save(sp_host_call *call) { return sp_with_scratch(call, save_tensors); }
static sp_status *merge(sp_host_call *call) { return sp_with_scratch(call, merge_parts); }

// Without a shard's number, it is the pattern that matches them all.
static sp_status *name_shards(sp_host_call *call) {
  int last = call->node->inputs.count - 1;
  sp_bytes base;
  int64_t shard, count;
  SP_TRY(sp_string_argument(call, 0, &base));
  SP_TRY(sp_int_argument(call, 1, &shard));
  SP_TRY(sp_int_argument(call, last, &count));
  sp_text name = {0};
  if (base.size) sp_text_append(&name, base.data, base.size);
  if (last > 1) sp_text_format(&name, "-%05" PRId64, shard);
  else sp_text_format(&name, "-?????");
  sp_text_format(&name, "-of-%05" PRId64, count);
  sp_status *status = sp_text_check(&name);
  if (!status) status = sp_tensor_of_string((sp_bytes){name.data, name.size}, &call->outputs[0]);
  sp_text_free(&name);
  return status;
}

const sp_op sp_saving_ops[] = {
    {"SaveV2", .flags = SP_OP_SLOW | SP_OP_FORWARDS, .run = save},
    {"MergeV2Checkpoints", .flags = SP_OP_SLOW, .run = merge},
    {"ShardedFilename", .run = name_shards},
    {"ShardedFilespec", .run = name_shards},
    {0},
};
