#include "cli/commands/export.h"

#include "cli/common/output_file.h"
#include "cli/common/report.h"
#include "softpod/tools.h"

bool export_start(const setup *s) { return succeeded(sp_session_start_export(s->session)); }

// MLIR's tools split a file at this line.
static void put_programs(const sp_export *exported, FILE *stream) {
  for (size_t i = 0; i < exported->program_count; i++) {
    if (i) fputs("\n// -----\n\n", stream);
    fputs(exported->programs[i]->stablehlo, stream);
  }
}

static bool deliver(const run_options *o, const sp_export *exported) {
  if (!exported->program_count)
    return FAIL(SP_NOT_FOUND,
                "nothing to export: no TPU cluster of %s ran; 'softpod inspect' lists its "
                "clusters, and --fetch, --target or --signature picks what runs",
                o->model);
  if (!o->out) {
    put_programs(exported, stdout);
    return true;
  }
  output_file file;
  if (!output_file_open(o->out, &file)) return false;
  put_programs(exported, file.stream);
  return output_file_commit(&file);
}

bool export_write(const setup *s) {
  sp_export *exported;
  if (!succeeded(sp_session_read_export(s->session, &exported))) return false;
  bool ok = deliver(&s->options, exported);
  sp_export_free(exported);
  return ok;
}
