// The reference evaluator as an engine. It runs on one host.
#pragma once

#include "base/pool.h"
#include "base/settings.h"
#include "engine/engine.h"

SP_MUST_USE sp_status *sp_reference_engine_create(sp_pool *pool, sp_settings settings,
                                                  sp_engine **out);
