#include "api/session.h"

const char *sp_work_name(sp_work work) {
  switch (work) {
  case SP_WORK_STEP: return "step";
  case SP_WORK_CORES: return "cores";
  case SP_WORK_HOST: return "host";
  case SP_WORK_COMPILING: return "compiling";
  case SP_WORK_AWAITING_INPUT: return "waiting for input";
  case SP_WORK_AWAITING_CORES: return "waiting for cores";
  case SP_WORK_PREPARING_INPUT: return "preparing input";
  case SP_WORK_AWAITING_HOSTS: return "waiting for hosts";
  }
  return "unknown";
}

sp_status *sp_session_start_profile(sp_session *session, size_t most_slices) {
  SP_REQUIRE_POINTERS(session);
  return sp_recorder_start(session->runtime->recorder, most_slices);
}

sp_status *sp_session_stop_profile(sp_session *session, sp_profile **out) {
  SP_REQUIRE_POINTERS(session && out);
  return sp_recorder_stop(session->runtime->recorder, out);
}
