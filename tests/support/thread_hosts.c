#include "support/thread_hosts.h"

#include <stdlib.h>

#include "base/thread.h"
#include "mpi/hosts.h"
#include "support/thread_wire.h"

// Only a debugger's pause should come near this.
enum { TIMEOUT_SECONDS = 600 };

typedef struct member {
  sp_wire *wire;
  sp_hosts *hosts;
  pthread_t thread;
  sp_status *(*body)(sp_transport *transport, void *context);
  void *context;
} member;

struct thread_hosts {
  thread_network *network;
  int count;
  member members[];
};

static sp_status *on_each(thread_hosts *pod, void *(*run)(void *)) {
  for (int i = 0; i < pod->count; i++)
    if (sp_thread_start("host", run, &pod->members[i], &pod->members[i].thread)) abort();
  sp_status *first = NULL;
  for (int i = 0; i < pod->count; i++) {
    void *status;
    pthread_join(pod->members[i].thread, &status);
    if (first) sp_status_free(status);
    else first = sp_annotate(status, "on host %d", i);
  }
  return first;
}

static const char *open_wire(void *wire, sp_wire **out) {
  *out = wire;
  return NULL;
}

static void *join(void *argument) {
  member *m = argument;
  sp_hosts_options options = {sizeof options, .timeout_seconds = TIMEOUT_SECONDS};
  return sp_hosts_join_over(open_wire, m->wire, &options, &m->hosts);
}

static void *run_body(void *argument) {
  member *m = argument;
  return m->body(sp_hosts_transport(m->hosts), m->context);
}

static void *leave(void *argument) {
  return sp_hosts_leave(((member *)argument)->hosts, NULL, &(int){0});
}

thread_hosts *thread_hosts_create_with_pieces(int count, int piece_bytes) {
  thread_hosts *pod = calloc(1, sizeof *pod + (size_t)count * sizeof(member));
  if (!pod) abort();
  pod->network = thread_network_create(count, piece_bytes);
  pod->count = count;
  for (int i = 0; i < count; i++) pod->members[i].wire = thread_network_wire(pod->network, i);
  if (on_each(pod, join)) abort();
  return pod;
}

thread_hosts *thread_hosts_create(int count) {
  return thread_hosts_create_with_pieces(count, 1 << 20);
}

void thread_hosts_free(thread_hosts *pod) {
  if (on_each(pod, leave)) abort();
  thread_network_free(pod->network);
  free(pod);
}

sp_hosts *thread_hosts_member(thread_hosts *pod, int host) { return pod->members[host].hosts; }

sp_transport *thread_hosts_transport(thread_hosts *pod, int host) {
  return sp_hosts_transport(pod->members[host].hosts);
}

int thread_hosts_group_count(thread_hosts *pod) { return thread_network_group_count(pod->network); }

sp_status *thread_hosts_run(thread_hosts *pod, sp_status *(*body)(sp_transport *, void *),
                            void *context) {
  for (int i = 0; i < pod->count; i++) {
    pod->members[i].body = body;
    pod->members[i].context = context;
  }
  return on_each(pod, run_body);
}
