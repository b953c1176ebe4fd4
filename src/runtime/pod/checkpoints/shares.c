#include "runtime/pod/checkpoints/shares.h"

#include <stdio.h>

#include "runtime/runtime.h"

static void free_packets(void *object) {
  sp_share *share = object;
  sp_packet_free(&share->request);
  sp_packet_free(&share->reply);
}

sp_share *sp_shares_create(const sp_pod *pod, sp_arena *arena) {
  sp_share *shares = SP_NEW(arena, sp_share, sp_pod_host_count(pod));
  for (int host = 0; shares && host < sp_pod_host_count(pod); host++)
    if (!sp_arena_defer(arena, free_packets, &shares[host])) return NULL;
  return shares;
}

bool sp_put_excuse(sp_packet *reply, sp_status *obstacle) {
  bool is_clear = !obstacle;
  sp_put_string(reply, is_clear ? "" : sp_status_message(obstacle));
  sp_status_free(obstacle);
  return is_clear;
}

static void warn_once(sp_runtime *runtime, int host, const char *excuse) {
  if (atomic_exchange(&runtime->has_warned_of_files, true)) return;
  (void)fprintf(stderr,
                "softpod: warning: host %d does not share the checkpoint's folder with host 0 "
                "(%s), so its tensors go through host 0, which is slower; the checkpoint is whole "
                "on host 0\n",
                host, excuse);
}

static sp_status *await_share(const sp_context *context, sp_share *share, int host) {
  SP_TRY(sp_await_answer(&share->question, context->cancel, &share->reply));
  const char *excuse = sp_take_string(&share->reply);
  share->excuse = *excuse ? excuse : NULL;
  if (share->excuse) warn_once(context->runtime, host, excuse);
  return NULL;
}

sp_status *sp_run_shares(const sp_context *context, sp_topic topic, sp_share *shares,
                         sp_status *(*own_part)(void *), void *argument) {
  sp_pod *pod = context->runtime->pod;
  for (int host = SP_DRIVER + 1; host < sp_pod_host_count(pod); host++)
    if (shares[host].items.count)
      sp_begin_question(&shares[host].question, pod, host, topic, &shares[host].request, NULL);
  sp_status *first = own_part(argument);
  for (int host = SP_DRIVER + 1; host < sp_pod_host_count(pod); host++) {
    sp_status *status = shares[host].items.count ? await_share(context, &shares[host], host) : NULL;
    if (first) sp_status_free(status);
    else first = status;
  }
  return first;
}
