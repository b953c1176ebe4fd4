// What sessions can share: one TPU system, with its threads, engine, queues and recorder.
#pragma once

#include "base/settings.h"
#include "engine/engine.h"
#include "runtime/channels.h"
#include "runtime/system.h"

typedef struct sp_machine {
  atomic_int references;
  atomic_uint session_count; // Including those that have ended.
  sp_settings settings;
  int threads;
  sp_pool *pool;
  sp_engine *engine;
  sp_system *system;
  sp_channels channels;
  sp_recorder recorder;
  char engine_name[];
} sp_machine;

typedef sp_status *sp_engine_maker(const char *name, sp_pool *pool, sp_settings settings,
                                   sp_engine **out);

SP_MUST_USE sp_status *sp_machine_create(int cores, int threads, sp_settings settings,
                                         sp_engine_maker *make_engine, const char *engine_name,
                                         sp_machine **out);
sp_machine *sp_machine_retain(sp_machine *machine);
void sp_machine_release(sp_machine *machine);
