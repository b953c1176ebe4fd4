#include "export/export.h"

#include <stdlib.h>

#include "api/session.h"

sp_status *sp_session_start_export(sp_session *session) {
  SP_REQUIRE_POINTERS(session);
  if (session->runtime->pod)
    return sp_error(SP_UNIMPLEMENTED,
                    "programs can be exported only on one host; run without mpirun");
  if (session->runtime->monitor)
    return sp_error(SP_FAILED_PRECONDITION,
                    "the session already exports, compares ways or checks numerics");
  return sp_start_export(session->runtime);
}

typedef struct {
  sp_export shown;
  sp_arena arena;
} owned_export;

sp_status *sp_session_read_export(sp_session *session, sp_export **out) {
  SP_REQUIRE_POINTERS(session && out);
  owned_export *own = calloc(1, sizeof *own);
  if (!own) return sp_out_of_memory();
  sp_status *status = sp_copy_export(session->runtime, &own->arena, &own->shown);
  if (status) sp_export_free(&own->shown);
  else *out = &own->shown;
  return status;
}

void sp_export_free(sp_export *exported) {
  owned_export *own = (owned_export *)exported;
  if (!own) return;
  sp_arena_free(&own->arena);
  free(own);
}
