// Joining a pod, agreeing on a session, and leaving.
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/allowance.h"
#include "base/arguments.h"
#include "base/clock.h"
#include "base/numbers.h"
#include "base/thread.h"
#include "mpi/link.h"

static void enter_stage(sp_hosts *h, sp_stage stage) {
  h->stage_began = h->clock;
  h->stage = stage;
}

// ---- Joining ----

// The first thing that hosts exchange, so the version must stay first and the size the same.
typedef struct {
  char version[32], name[SP_HOST_NAME_SIZE];
  char machine[SP_HOST_NAME_SIZE]; // The same for containers that share a kernel, and so its CPUs.
  cpu_set_t cpus;
  int64_t timeout;
} greeting;

static greeting own_greeting(const sp_hosts *h) {
  greeting g = {SP_VERSION, .timeout = h->timeout};
  gethostname(g.name, sizeof g.name - 1);
  FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
  if (!file || !fgets(g.machine, sizeof g.machine, file)) memcpy(g.machine, g.name, sizeof g.name);
  if (file) fclose(file);
  if (sched_getaffinity(0, sizeof g.cpus, &g.cpus)) memset(&g.cpus, 0xff, sizeof g.cpus);
  return g;
}

// Each CPU is divided among the ranks that may run on it.
static int share_of_cpus(const greeting *all, int count, const greeting *mine) {
  double share = 0;
  for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
    if (!CPU_ISSET(cpu, &mine->cpus)) continue;
    int users = 0;
    for (int i = 0; i < count; i++)
      users += CPU_ISSET(cpu, &all[i].cpus) && !strcmp(all[i].machine, mine->machine);
    share += 1.0 / users;
  }
  return (int)sp_max_i64(1, (int64_t)(share / CPU_COUNT(&mine->cpus) * sp_usable_cpus() + 1e-6));
}

static void greet(sp_hosts *h) {
  int count = h->transport.host_count;
  greeting mine = own_greeting(h), *all = calloc((size_t)count, sizeof *all);
  sp_status *status =
      all ? sp_hosts_exchange(h, NULL, count, (sp_tag){0}, &mine, sizeof mine, all, NULL)
          : sp_out_of_memory();
  pthread_mutex_lock(&h->mutex);
  if (status) sp_hosts_fault(h, "cannot join the pod: %s", sp_status_message(status));
  for (int host = 0; host < count; host++)
    memcpy(h->peers[host].name, all[host].name, sizeof mine.name);
  for (int host = 0; host < count; host++)
    if (strcmp(all[host].version, all[0].version) != 0)
      sp_hosts_fault(h, SP_HOST " runs softpod %s, and " SP_HOST " runs %s", SP_HOST_OF(h, host),
                     all[host].version, SP_HOST_OF(h, 0), all[0].version);
  h->timeout = all[0].timeout;
  h->cpus = share_of_cpus(all, count, &mine);
  for (int host = 0; host < count; host++) h->peers[host].heard = h->clock;
  enter_stage(h, SP_JOINED);
  pthread_mutex_unlock(&h->mutex);
  free(all);
}

static sp_hosts *create(const sp_hosts_options *options) {
  sp_hosts *h = calloc(1, sizeof *h);
  if (!h) return NULL;
  h->options = *options;
  double timeout =
      options->timeout_seconds > 0 ? options->timeout_seconds : SP_DEFAULT_HOST_TIMEOUT_SECONDS;
  h->timeout = (int64_t)(timeout * 1e9);
  pthread_condattr_t monotonic;
  pthread_condattr_init(&monotonic);
  pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
  pthread_cond_init(&h->message_arrived, &monotonic);
  pthread_cond_init(&h->changed, &monotonic);
  pthread_condattr_destroy(&monotonic);
  pthread_mutex_init(&h->mutex, NULL);
  pthread_mutex_init(&h->team_mutex, NULL);
  sp_transfers_install(&h->transport);
  sp_teams_install(&h->transport);
  sp_waiting_install(&h->transport);
  return h;
}

static void destroy(sp_hosts *h) {
  sp_orphans_free(h);
  sp_transfers_free(h);
  for (sp_team *next; h->teams; h->teams = next) {
    next = h->teams->next;
    free(h->teams);
  }
  for (int host = 0; h->peers && host < h->transport.host_count; host++)
    free(h->peers[host].reason);
  free(h->peers);
  free(h->listener);
  pthread_cond_destroy(&h->message_arrived);
  pthread_cond_destroy(&h->changed);
  pthread_mutex_destroy(&h->mutex);
  pthread_mutex_destroy(&h->team_mutex);
  free(h);
}

static sp_status *open_wire(sp_hosts *h, sp_wire_opener *open, void *context) {
  const char *error = open(context, &h->wire);
  if (error) return sp_error(SP_UNAVAILABLE, "cannot start MPI: %s", error);
  h->transport.host = h->wire->host;
  h->transport.host_count = h->wire->host_count;
  h->peers = calloc((size_t)h->wire->host_count, sizeof *h->peers);
  h->listener = sp_request_create(SP_WIRE_ANY_HOST, sizeof(sp_note) + SP_NOTE_PAYLOAD);
  if (!h->peers || !h->listener) return sp_out_of_memory();
  for (int host = 0; host < h->wire->host_count; host++) {
    snprintf(h->peers[host].name, SP_HOST_NAME_SIZE, "name unknown");
    h->peers[host].heard = h->clock;
  }
  enter_stage(h, SP_GREETING);
  sp_notes_listen(h);
  return NULL;
}

sp_status *sp_hosts_join_over(sp_wire_opener *open, void *context, const sp_hosts_options *options,
                              sp_hosts **out) {
  sp_hosts *h = create(options);
  if (!h) return sp_out_of_memory();
  sp_status *status = sp_keeper_start(h);
  if (!status) {
    pthread_mutex_lock(&h->mutex);
    status = open_wire(h, open, context);
    pthread_mutex_unlock(&h->mutex);
    if (status) sp_keeper_stop(h);
  }
  if (status) {
    destroy(h);
    return status;
  }
  greet(h);
  *out = h;
  return NULL;
}

sp_transport *sp_hosts_transport(sp_hosts *hosts) { return &hosts->transport; }
int sp_hosts_index(const sp_hosts *hosts) { return hosts->transport.host; }
int sp_hosts_count(const sp_hosts *hosts) { return hosts->transport.host_count; }
int sp_hosts_cpus(const sp_hosts *hosts) { return hosts->cpus; }

// ---- Sessions ----

enum { MOST_TERMS = 16 };

typedef struct {
  char values[MOST_TERMS][sizeof((sp_term){0}).value];
} statement;

static sp_status *compare(const sp_hosts *h, const statement *all, const sp_term *terms,
                          int count) {
  for (int host = 1; host < h->transport.host_count; host++)
    for (int i = 0; i < count; i++)
      if (strcmp(all[host].values[i], all[0].values[i]) != 0)
        return sp_error(SP_FAILED_PRECONDITION,
                        SP_HOST " differs from " SP_HOST " in %s: %s, not %s", SP_HOST_OF(h, host),
                        SP_HOST_OF(h, 0), terms[i].name, all[host].values[i], all[0].values[i]);
  return NULL;
}

static void check_attendance(sp_hosts *h, int host) {
  if (h->in_session && h->transport.host == 0 && h->peers[host].has_left)
    sp_hosts_fault(h, "%s", sp_status_message(sp_host_left_error(h, host)));
}

// Each session's driver numbers its epochs from 1.
static void forget_epochs(sp_hosts *h) {
  h->epoch = 0;
  for (sp_team *team = h->teams; team; team = team->next) team->epoch = 0;
  sp_offers_drop_before(h, SP_OWN_EPOCH);
}

sp_status *sp_hosts_begin_session(sp_hosts *h, const sp_term *terms, int count) {
  statement mine = {0};
  for (int i = 0; i < count && i < MOST_TERMS; i++)
    memcpy(mine.values[i], terms[i].value, sizeof terms[i].value);
  pthread_mutex_lock(&h->mutex);
  bool is_taken = h->in_session;
  if (!is_taken) forget_epochs(h);
  pthread_mutex_unlock(&h->mutex);
  if (is_taken) return sp_error(SP_FAILED_PRECONDITION, "a pod runs one session at a time");

  statement *all = calloc((size_t)h->transport.host_count, sizeof *all);
  if (!all) return sp_out_of_memory();
  sp_status *status =
      sp_hosts_exchange(h, NULL, h->transport.host_count, (sp_tag){0, ++h->agreements}, &mine,
                        sizeof mine, all, NULL);
  if (!status) status = compare(h, all, terms, count);
  free(all);
  pthread_mutex_lock(&h->mutex);
  h->in_session = !status;
  for (int host = 0; host < h->transport.host_count; host++) check_attendance(h, host);
  pthread_mutex_unlock(&h->mutex);
  return status;
}

void sp_hosts_end_session(sp_hosts *h) {
  pthread_mutex_lock(&h->mutex);
  h->in_session = false;
  pthread_mutex_unlock(&h->mutex);
}

// ---- Interrupts ----

void sp_hosts_interrupt(sp_hosts *h, int number) {
  pthread_mutex_lock(&h->mutex);
  sp_note_tell(h, 0, SP_NOTE_INTERRUPT, number, NULL);
  pthread_mutex_unlock(&h->mutex);
}

// -1 if there is none. A host that is leaving may have stopped answering.
static int first_absentee(const sp_hosts *h) {
  for (int host = 0; host < h->transport.host_count; host++)
    if (host != h->transport.host && !h->peers[host].is_present && !h->peers[host].has_left)
      return host;
  return -1;
}

static bool roll_call_is_over(sp_hosts *h, void *deadline) {
  return first_absentee(h) < 0 || sp_now() > *(int64_t *)deadline;
}

sp_status *sp_hosts_call_roll(sp_hosts *h, double seconds) {
  SP_REQUIRE_POINTERS(h);
  if (!(seconds >= 0 && seconds <= INT_MAX / 1e3))
    return sp_error(SP_INVALID_ARGUMENT, "a roll call cannot take %g seconds", seconds);
  int milliseconds = (int)(seconds * 1e3 + 0.5);
  int64_t deadline = sp_now() + SP_MILLISECONDS(milliseconds);
  pthread_mutex_lock(&h->mutex);
  for (int host = 0; host < h->transport.host_count; host++) h->peers[host].is_present = false;
  sp_note_tell(h, SP_WIRE_ANY_HOST, SP_NOTE_ROLL_CALL, 0, NULL);
  sp_hosts_await(h, SP_FOR_OTHERS, roll_call_is_over, &deadline, NULL);
  int host = first_absentee(h);
  pthread_mutex_unlock(&h->mutex);
  if (host < 0) return NULL;
  return sp_error(SP_UNAVAILABLE, SP_HOST " has not answered host %d for %d ms",
                  SP_HOST_OF(h, host), h->transport.host, milliseconds);
}

// ---- Leaving ----

sp_status *sp_host_left_error(const sp_hosts *h, int host) {
  const char *reason = h->peers[host].reason;
  return sp_error(SP_UNAVAILABLE, SP_HOST " left the pod%s%s", SP_HOST_OF(h, host),
                  reason ? ": " : "", reason ? reason : "");
}

void sp_host_is_leaving(sp_hosts *h, const sp_note *note, const char *reason) {
  sp_peer *peer = &h->peers[note->host];
  peer->has_left = true;
  peer->exit_status = note->number;
  peer->reason = note->size ? strndup(reason, note->size) : NULL;
  check_attendance(h, note->host);
  sp_transfers_fail_from(h, note->host);
  pthread_cond_broadcast(&h->message_arrived);
  pthread_cond_broadcast(&h->changed);
}

static bool all_have_left(sp_hosts *h, void *unused) {
  (void)unused;
  for (int host = 0; host < h->transport.host_count; host++)
    if (!h->peers[host].has_left) return false;
  return true;
}

// An abandoned collective may never finish. Nor may a send to a host that is lost just now.
static bool all_is_quiet(sp_hosts *h, void *unused) {
  (void)unused;
  return h->ended_count == h->transport.host_count - 1 &&
         (h->pieces == h->collective_pieces || h->clock - h->stage_began > h->timeout);
}

static sp_status *settle_exit_status(const sp_hosts *h, int *exit_status) {
  for (int host = 0; host < h->transport.host_count; host++) {
    if (!h->peers[host].exit_status) continue;
    *exit_status = h->peers[host].exit_status;
    return host == h->transport.host ? NULL : sp_host_left_error(h, host);
  }
  return NULL;
}

sp_status *sp_hosts_leave(sp_hosts *h, const char *reason, int *exit_status) {
  SP_REQUIRE_POINTERS(exit_status || !h);
  if (!h) return NULL;
  pthread_mutex_lock(&h->mutex);
  h->in_session = false;
  h->peers[h->transport.host].has_left = true;
  h->peers[h->transport.host].exit_status = *exit_status;
  sp_note_tell(h, SP_WIRE_ANY_HOST, SP_NOTE_LEAVING, *exit_status, reason);
  sp_hosts_await(h, SP_FOR_OTHERS, all_have_left, NULL, NULL);
  sp_status *status = settle_exit_status(h, exit_status);

  // Heartbeats went on until now. MPI may close only once each has been received.
  sp_note_tell(h, SP_WIRE_ANY_HOST, SP_NOTE_LAST, 0, NULL);
  enter_stage(h, SP_ENDING);
  sp_hosts_await(h, SP_FOR_OTHERS, all_is_quiet, NULL, NULL);
  enter_stage(h, SP_CLOSING);
  if (h->wire->is_borrowed) h->orphans = NULL; // MPI may yet use their memory, so it is not freed.
  h->wire->close(h->wire);
  pthread_mutex_unlock(&h->mutex);
  sp_keeper_stop(h);
  destroy(h);
  return status;
}
