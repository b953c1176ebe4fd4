#pragma once

#include "base/settings.h"
#include "base/status.h"

SP_MUST_USE sp_status *sp_settings_of(const sp_session_options *options, sp_settings *out);
