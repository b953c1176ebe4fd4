#include "cli/commands/diff.h"

#include "cli/common/report.h"
#include "cli/common/text.h"
#include "softpod/tools.h"

bool diff_start(const setup *s) {
  const run_options *o = &s->options;
  sp_diff_options options = {
      sizeof options, o->second.engine, o->second.precision, o->second.disabled_optimisations,
      o->rtol,        o->atol};
  return succeeded(sp_session_start_diff(s->session, &options));
}

bool diff_print(const setup *s, bool steps_ran, bool *parted) {
  sp_diff *diff;
  if (!succeeded(sp_session_read_diff(s->session, &diff))) return false;
  *parted = diff->parted;
  if ((steps_ran || *parted) && s->options.json) fputs(diff->json, stdout);
  else if (steps_ran || *parted) put_escaped_lines(diff->text, stdout);
  sp_diff_free(diff);
  return true;
}
