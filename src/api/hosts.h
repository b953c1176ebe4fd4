#pragma once

#include "api/session.h"

// Checks that the other hosts are making the same session, and spreads it over them. The runtime
// must have its settings and its engine.
SP_MUST_USE sp_status *sp_session_spread(sp_session *session, sp_hosts *hosts);
