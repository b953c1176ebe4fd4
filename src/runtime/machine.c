#include "runtime/machine.h"

#include <stdlib.h>
#include <string.h>

#include "base/buffer.h"

sp_status *sp_machine_create(int cores, int threads, sp_settings settings,
                             sp_engine_maker *make_engine, const char *engine_name,
                             sp_machine **out) {
  sp_machine *machine = calloc(1, sizeof *machine + strlen(engine_name) + 1);
  if (!machine) return sp_out_of_memory();
  memcpy(machine->engine_name, engine_name, strlen(engine_name) + 1);
  atomic_init(&machine->references, 1);
  machine->settings = settings;
  machine->threads = threads;
  sp_channels_init(&machine->channels);
  sp_recorder_init(&machine->recorder);
  sp_status *status = sp_system_create(cores, &machine->system);
  if (!status) status = sp_pool_create(threads, &machine->pool);
  if (!status) status = make_engine(engine_name, machine->pool, settings, &machine->engine);
  if (status) sp_machine_release(machine);
  else *out = machine;
  return status;
}

sp_machine *sp_machine_retain(sp_machine *machine) {
  atomic_fetch_add(&machine->references, 1);
  return machine;
}

void sp_machine_release(sp_machine *machine) {
  if (atomic_fetch_sub(&machine->references, 1) > 1) return;
  sp_channels_destroy(&machine->channels);
  if (machine->engine) machine->engine->destroy(machine->engine);
  sp_system_free(machine->system);
  sp_pool_free(machine->pool);
  sp_recorder_destroy(&machine->recorder);
  free(machine);
  sp_buffer_trim();
}
