#include "system.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "foreign.h"

static sp_model *empty_model;
static sp_session *first_session;
static sp_session_options program_options = {sizeof program_options,
                                             .on_foreign_call = call_tensorflow};
static atomic_int_least64_t runs, compilations_so_far;

// Each session keeps its own paths, so these are needed for as long as sessions are made.
static bool keep_paths(const sp_session_options *options) {
  size_t count = options->path_mapping_count, bytes = 1;
  for (size_t i = 0; i < count; i++)
    bytes += strlen(options->path_mappings[i].url) + strlen(options->path_mappings[i].folder) + 2;
  sp_path_mapping *mappings = malloc(count * sizeof *mappings + bytes);
  if (!mappings) return false;
  char *text = (char *)(mappings + count);
  for (size_t i = 0; i < count; i++) {
    mappings[i].url = text;
    text = stpcpy(text, options->path_mappings[i].url) + 1;
    mappings[i].folder = text;
    text = stpcpy(text, options->path_mappings[i].folder) + 1;
  }
  program_options.path_mappings = mappings;
  program_options.path_mapping_count = count;
  return true;
}

bool start_system(const sp_session_options *options, TF_Status *status) {
  if (!empty_model && !tf_check(sp_model_from_graph_def(NULL, 0, &empty_model), status))
    return false;
  sp_session *session;
  if (!tf_check(sp_session_create(empty_model, options, &session), status)) return false;
  if (!keep_paths(options)) {
    sp_session_free(session);
    return tf_out_of_memory(status);
  }
  program_options.strict = options->strict;
  program_options.check_numerics = options->check_numerics;
  program_options.shares_system_with = first_session = session;
  return true;
}

sp_session *system_session(void) { return first_session; }

sp_session *open_session(const sp_model *model, TF_Status *status) {
  sp_session *session = NULL;
  tf_check(sp_session_create(model, &program_options, &session), status);
  return session;
}

void count_run(int64_t compilations) {
  runs++;
  if (compilations) compilations_so_far += compilations;
}

int64_t run_count(void) { return runs; }
int64_t compilation_count(void) { return compilations_so_far; }
