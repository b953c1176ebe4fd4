// The engine's table of calls.
#include <assert.h>
#include <stdlib.h>

#include "pjrt/engine/device_tensor.h"
#include "pjrt/engine/host_copies.h"
#include "pjrt/engine/state.h"

sp_status *sp_blame_earlier_launch(sp_status *status) {
  if (sp_status_code(status) == SP_CANCELLED) return status;
  return sp_annotate(status, "a launch failed on its device after it was queued");
}

static sp_status *finish(sp_engine *interface, sp_cancel *cancel) {
  sp_pjrt_engine *engine = (sp_pjrt_engine *)interface;
  sp_status *failure = NULL;
  for (int device = 0; device < engine->device_count; device++) {
    sp_status *status = sp_land_flights(&engine->flights[device], 0, cancel);
    if (failure) sp_status_free(status);
    else failure = status;
  }
  return sp_blame_earlier_launch(failure);
}

// If the launch behind a tensor has failed, this reports it, so that the next launch does not.
static sp_status *download(sp_engine *engine, sp_tensor *const *tensors, int count,
                           sp_cancel *cancel) {
  for (int i = 0; i < count; i++) sp_start_download(tensors[i]);
  sp_status *status = NULL;
  for (int i = 0; i < count && !status; i++) status = sp_await_download(tensors[i], cancel);
  sp_status *cause = status && !sp_is_cancelled(cancel) ? finish(engine, cancel) : NULL;
  if (!cause) return status;
  sp_status_free(status);
  return cause;
}

static void send_ahead(sp_engine *interface, sp_tensor *tensor, int replica, int replica_count) {
  const sp_pjrt_engine *engine = (sp_pjrt_engine *)interface;
  if (!sp_dtype_in(tensor->type.dtype, SP_PLAIN) || sp_tensor_is_absent(tensor)) return;
  sp_residence *residence = sp_kept_residence(engine->client, tensor, false);
  if (!residence) return;
  int lanes = replica_count / sp_devices_for_replicas(engine, replica_count);
  sp_buffer_use use;
  sp_status_free(sp_use_residence(residence, tensor, replica / lanes, &use));
  sp_end_use(&use, false);
  sp_residence_release(residence);
}

static const sp_accelerator accelerator = {sp_compile_for_devices, sp_launch_on_devices, finish,
                                           download, send_ahead};

// ---- As a plain engine ----

static sp_status *compile(sp_engine *engine, const sp_program *program,
                          const bool *shared_parameters, const sp_host_map *spread,
                          sp_executable **out) {
  assert(!spread);
  return sp_compile_for_devices(engine, program, shared_parameters,
                                (sp_updates){program->body.results.count}, out);
}

static sp_status *fetch_results(sp_engine *engine, const sp_replica_run *run, sp_cancel *cancel) {
  int count = ((const sp_device_program *)run->executable)->program->body.results.count;
  SP_TRY(download(engine, run->results, count, cancel));
  for (int i = 0; i < count; i++) {
    sp_tensor *result = run->results[i];
    SP_TRY(sp_tensor_fetch(result, &run->results[i]));
    sp_tensor_release(result);
  }
  return NULL;
}

static sp_status *run(sp_engine *engine, const sp_replica_run *replicas, int replica_count,
                      sp_cancel *cancel) {
  SP_TRY(sp_launch_on_devices(engine, &(sp_device_launch){replicas, replica_count, NULL, cancel}));
  for (int i = 0; i < replica_count; i++) SP_TRY(fetch_results(engine, &replicas[i], cancel));
  return NULL;
}

static void destroy(sp_engine *interface) {
  sp_pjrt_engine *engine = (sp_pjrt_engine *)interface;
  for (int device = 0; device < engine->device_count; device++)
    sp_flights_destroy(&engine->flights[device]);
  free(engine);
}

sp_status *sp_pjrt_engine_create(const char *name, sp_pool *pool, sp_settings settings,
                                 sp_engine **out) {
  sp_pjrt_client *client;
  SP_TRY(sp_pjrt_client_open(name, &client));
  int count = sp_pjrt_device_count(client);
  sp_pjrt_engine *engine = malloc(sizeof *engine + (size_t)count * sizeof(sp_flights));
  if (!engine) return sp_out_of_memory();
  *engine = (sp_pjrt_engine){
      {compile, sp_free_device_program, run, destroy, sp_device_working_bytes, &accelerator},
      client,
      pool,
      settings,
      count};
  for (int device = 0; device < count; device++) engine->flights[device] = SP_NO_FLIGHTS;
  *out = &engine->interface;
  return NULL;
}
