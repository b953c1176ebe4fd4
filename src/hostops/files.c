// Reading, writing and listing whole files.
#include "hostops/files.h"

#include "hostops/tables.h"
#include "io/file.h"
#include "io/output.h"
#include "runtime/paths.h"

#define MAX_FILE_BYTES (INT64_C(1) << 32)

sp_status *sp_with_scratch(sp_host_call *call,
                           sp_status *(*kernel)(sp_host_call *call, sp_arena *scratch)) {
  sp_arena scratch = {0};
  sp_status *status = kernel(call, &scratch);
  sp_arena_free(&scratch);
  return status;
}

static sp_status *read_file(sp_host_call *call, sp_arena *scratch) {
  sp_bytes name, content;
  const char *path;
  SP_TRY(sp_string_argument(call, 0, &name));
  SP_TRY(sp_path_to_read(call->context->runtime, name, scratch, &path));
  SP_TRY(sp_read_file(path, MAX_FILE_BYTES, scratch, &content));
  return sp_tensor_of_string(content, &call->outputs[0]);
}

static sp_status *write_file(sp_host_call *call, sp_arena *scratch) {
  sp_bytes name, content;
  const char *path;
  SP_TRY(sp_string_argument(call, 0, &name));
  SP_TRY(sp_string_argument(call, 1, &content));
  SP_TRY(sp_path_to_write(call->context->runtime, name, scratch, &path));
  return sp_write_file(path, content);
}

static sp_status *match_files(sp_host_call *call, sp_arena *scratch) {
  const sp_tensor *patterns = call->inputs[0];
  if (patterns->type.rank > 1)
    return sp_error(SP_INVALID_ARGUMENT, "pattern must be a scalar or a vector, but is %s",
                    sp_type_text(&patterns->type).text);
  sp_path_list all = {0};
  for (int64_t i = 0; i < sp_type_elements(&patterns->type); i++) {
    sp_path_list found;
    SP_TRY(sp_cancel_check(call->context->cancel));
    SP_TRY(sp_matching_files(call->context->runtime, ((const sp_bytes *)patterns->data)[i], scratch,
                             &found));
    for (int j = 0; j < found.count; j++)
      if (!SP_PUSH(scratch, &all, found.items[j])) return sp_out_of_memory();
  }
  sp_sort_paths(&all);
  SP_TRY(sp_tensor_create(&SP_TYPE(SP_STRING, all.count), &call->outputs[0]));
  for (int i = 0; i < all.count; i++)
    SP_TRY(sp_tensor_set_string(call->outputs[0], i, sp_bytes_of(all.items[i])));
  return NULL;
}

static sp_status *run_read(sp_host_call *call) { return sp_with_scratch(call, read_file); }
static sp_status *run_write(sp_host_call *call) { return sp_with_scratch(call, write_file); }
static sp_status *run_match(sp_host_call *call) { return sp_with_scratch(call, match_files); }

const sp_op sp_whole_file_ops[] = {
    {"ReadFile", .flags = SP_OP_SLOW, .run = run_read},
    {"WriteFile", .flags = SP_OP_SLOW, .run = run_write},
    {"MatchingFiles", .flags = SP_OP_SLOW, .run = run_match},
    {0},
};
