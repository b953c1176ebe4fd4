#include "runtime/pod/pod.h"

#include <stdlib.h>

#include "runtime/pod/checkpoints/checkpoints.h"
#include "runtime/pod/launch/relay.h"
#include "runtime/pod/launch/share.h"
#include "runtime/pod/loans.h"
#include "runtime/pod/placement/homes.h"
#include "runtime/pod/remote.h"
#include "runtime/pod/remote_nodes.h"
#include "runtime/pod/state.h"
#include "runtime/pod/steps.h"

static void register_handlers(sp_pod *pod) {
  sp_pod_handle(pod, SP_TOPIC_STEP, sp_handle_step);
  sp_pod_handle(pod, SP_TOPIC_NODE, sp_handle_node);
  sp_pod_handle(pod, SP_TOPIC_SAVE, sp_handle_save);
  sp_pod_handle(pod, SP_TOPIC_RESTORE, sp_handle_restore);
  sp_pod_handle(pod, SP_TOPIC_FETCH, sp_handle_fetch);
  sp_pod_handle(pod, SP_TOPIC_HOLD, sp_handle_hold);
  sp_pod_handle(pod, SP_TOPIC_LOAD, sp_handle_load);
  sp_pod_handle(pod, SP_TOPIC_LAUNCH, sp_handle_launch);
  sp_pod_handle(pod, SP_TOPIC_HOST_CALL, sp_handle_host_call);
}

sp_status *sp_pod_create(sp_runtime *runtime, sp_transport *transport) {
  sp_pod *pod = calloc(1, sizeof *pod + (size_t)transport->host_count * sizeof(sp_peer));
  if (!pod) return sp_out_of_memory();
  runtime->pod = pod;
  pod->runtime = runtime;
  pod->transport = transport;
  pod->epoch = 1;
  sp_store_init(&pod->store);
  sp_cancel_init(&pod->stopping, NULL);
  pthread_mutex_init(&pod->mutex, NULL);
  pthread_cond_init(&pod->changed, NULL);
  for (int host = 0; host < transport->host_count; host++)
    pthread_mutex_init(&pod->peers[host].sending, NULL);
  register_handlers(pod);
  SP_TRY(sp_start_steps(runtime));
  SP_TRY(sp_start_loans(runtime));
  SP_TRY(sp_standby_create(&pod->threads));
  if (transport->host != SP_DRIVER) return NULL;
  SP_TRY(sp_system_create(1, &pod->network));
  SP_TRY(sp_find_homes(runtime));
  SP_TRY(sp_ledger_create(transport->host_count, &pod->ledger));
  return sp_start_listening(pod);
}

sp_status *sp_pod_serve(sp_pod *pod, sp_cancel *cancel) {
  SP_TRY(sp_start_listening(pod));
  sp_watcher watcher;
  sp_cancel_watch(cancel, &watcher, &pod->mutex, &pod->changed);
  pthread_mutex_lock(&pod->mutex);
  while (pod->is_listening && !sp_is_cancelled(cancel))
    pthread_cond_wait(&pod->changed, &pod->mutex);
  bool was_dismissed = !pod->is_listening;
  pthread_mutex_unlock(&pod->mutex);
  sp_cancel_unwatch(&watcher);
  sp_pod_stop(pod);
  return was_dismissed ? NULL : sp_cancel_check(cancel);
}

void sp_pod_stop(sp_pod *pod) {
  if (!pod) return;
  sp_stop_listening(pod);
  sp_store_clear(&pod->store);
}

void sp_pod_free(sp_pod *pod) {
  if (!pod) return;
  sp_standby_free(pod->threads);
  sp_system_free(pod->network);
  sp_object_release((sp_object *)pod->ledger);
  for (int host = 0; host < sp_pod_host_count(pod); host++)
    pthread_mutex_destroy(&pod->peers[host].sending);
  pthread_cond_destroy(&pod->changed);
  pthread_mutex_destroy(&pod->mutex);
  sp_cancel_destroy(&pod->stopping);
  sp_store_destroy(&pod->store);
  free(pod);
}

int sp_pod_host(const sp_pod *pod) { return pod->transport->host; }
int sp_pod_host_count(const sp_pod *pod) { return pod->transport->host_count; }

int sp_pod_first_core(const sp_pod *pod, int host) {
  return (int)((int64_t)host * sp_system_cores(pod->runtime->system) / sp_pod_host_count(pod));
}

int sp_pod_host_of_core(const sp_pod *pod, int core) {
  return (int)((((int64_t)core + 1) * sp_pod_host_count(pod) - 1) /
               sp_system_cores(pod->runtime->system));
}
