#include "cli/steps/profiling.h"

#include <errno.h>

#include "cli/common/output_file.h"
#include "cli/common/report.h"
#include "cli/steps/profile_table.h"

enum { MOST_SLICES = 1000000, TOP_ROWS = 20 };

static bool is_wanted(const run_options *o) { return o->profile != PROFILE_NONE || o->trace; }

bool profiling_start(const run_options *o, sp_session *session) {
  return !is_wanted(o) || succeeded(sp_session_start_profile(session, o->trace ? MOST_SLICES : 0));
}

static int write_to_stream(void *stream, const char *bytes, size_t size) {
  return fwrite(bytes, 1, size, stream) == size ? 0 : errno;
}

static bool write_trace(const char *path, const sp_profile *profile) {
  output_file file;
  if (!output_file_open(path, &file)) return false;
  sp_status *status = sp_profile_write_trace(profile, write_to_stream, file.stream);
  if (status) {
    report(sp_status_code(status), "%s: %s", path, sp_status_message(status));
    sp_status_free(status);
    output_file_discard(&file);
    return false;
  }
  if (!output_file_commit(&file)) return false;
  if (profile->dropped_slice_count)
    report(SP_OK, "%s holds the first %zu slices, and leaves out %zu; trace fewer steps to see all",
           path, profile->slice_count, profile->dropped_slice_count);
  return true;
}

static bool print_view(profile_view view, const sp_profile *profile) {
  switch (view) {
  case PROFILE_TOP: return print_profile_tables(profile, TOP_ROWS);
  case PROFILE_ALL: return print_profile_tables(profile, SIZE_MAX);
  case PROFILE_STEPS: return print_profile_programs(profile);
  default: return true;
  }
}

bool profiling_finish(const run_options *o, sp_session *session) {
  if (!is_wanted(o)) return true;
  sp_profile *profile;
  if (!succeeded(sp_session_stop_profile(session, &profile))) return false;
  bool ok = print_view(o->profile, profile) && (!o->trace || write_trace(o->trace, profile));
  sp_profile_free(profile);
  return ok;
}
