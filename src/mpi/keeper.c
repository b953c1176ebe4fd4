// The thread that sends heartbeats and listens for them, however busy the others are, and what
// happens when a host is lost.
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "base/thread.h"
#include "mpi/launcher.h"
#include "mpi/link.h"

enum {
  HEARTBEATS_PER_TIMEOUT = 10,
  TIMEOUTS_TO_JOIN = 4,
  BUSY_TICK_MS = 2, // While the transport is in use, so that what no thread waits for moves too.
  IDLE_TICK_MS = 20,
  IDLE_AFTER_MS = 1000,
  LINGER_MS = 250, // For the news of a fault to leave, before the launcher kills the job.
  SECONDS_TO_REPORT = 5,
};

static void sleep_for(int milliseconds) {
  nanosleep(&(struct timespec){0, SP_MILLISECONDS(milliseconds)}, NULL);
}

static double seconds(int64_t nanoseconds) { return (double)nanoseconds / 1e9; }

// ---- Faults ----

static void report(const sp_hosts *h, const char *text) {
  alarm(SECONDS_TO_REPORT); // Neither a full pipe nor the wire may keep the process alive.
  if (h->options.on_fault) h->options.on_fault(h->options.on_fault_context, text);
  else fprintf(stderr, "softpod: %s\n", text);
}

// It allocates nothing, and ignores the wire's errors.
static void spread(sp_hosts *h, const void *note, size_t size) {
  for (int host = 0; h->stage < SP_ENDING && host < h->transport.host_count; host++)
    if (host != h->transport.host) h->wire->send(h->wire, host, 0, note, (int)size, h);
  for (int waited = 0; waited < LINGER_MS; waited += BUSY_TICK_MS) {
    h->wire->collect(h->wire, &(void *){NULL});
    sleep_for(BUSY_TICK_MS);
  }
}

void sp_hosts_fault(sp_hosts *h, const char *format, ...) {
  struct {
    sp_note note;
    char text[SP_REASON_SIZE];
  } news = {{SP_NOTE_FAULT, h->transport.host}};
  va_list args;
  va_start(args, format);
  int length = vsnprintf(news.text, sizeof news.text, format, args);
  va_end(args);
  news.note.size = (uint64_t)sp_min_i64(length, sizeof news.text - 1);
  h->is_failing = true;
  report(h, news.text);
  spread(h, &news, sizeof news);
  _exit(SP_EXIT_LOST_HOST);
}

void sp_wire_failed(sp_hosts *h, const sp_request *request, const char *error) {
  int self = h->transport.host;
  if (!request || request->team)
    sp_hosts_fault(h, "MPI failed on " SP_HOST ": %s", SP_HOST_OF(h, self), error);
  sp_hosts_fault(h, "lost " SP_HOST ": MPI could not reach it from host %d: %s",
                 SP_HOST_OF(h, request->host), self, error);
}

// ---- Silence ----

// -1 if no more is expected of any.
static int quietest_host(const sp_hosts *h) {
  int quietest = -1;
  for (int host = 0; host < h->transport.host_count; host++)
    if (host != h->transport.host && !h->peers[host].has_ended &&
        (quietest < 0 || h->peers[host].heard < h->peers[quietest].heard))
      quietest = host;
  return quietest;
}

// Whether at least two others are expected to speak, and none has for half the timeout.
static bool is_cut_off(const sp_hosts *h) {
  for (int host = 0; host < h->transport.host_count; host++)
    if (host != h->transport.host && h->clock - h->peers[host].heard < h->timeout / 2) return false;
  return h->transport.host_count > 2 && !h->ended_count;
}

static void check_silence(sp_hosts *h) {
  int host = quietest_host(h), self = h->transport.host;
  int64_t allowed = h->timeout * (h->stage == SP_GREETING ? TIMEOUTS_TO_JOIN : 1);
  if (host < 0 || h->clock - h->peers[host].heard <= allowed) return;
  if (is_cut_off(h))
    sp_hosts_fault(h, "lost " SP_HOST ": it has heard from no other host for %g s",
                   SP_HOST_OF(h, self), seconds(allowed));
  sp_hosts_fault(h, "lost " SP_HOST ": host %d has not heard from it for %g s", SP_HOST_OF(h, host),
                 self, seconds(allowed));
}

// Another thread has held the mutex, so has been inside MPI, for `time`.
static void check_blockage(const sp_hosts *h, int64_t time) {
  sp_stage stage = h->stage;
  int64_t allowed = h->timeout * (stage == SP_OPENING ? TIMEOUTS_TO_JOIN : 1);
  if (time <= allowed || h->is_failing) return;
  char text[SP_REASON_SIZE], name[SP_HOST_NAME_SIZE] = "";
  gethostname(name, sizeof name - 1);
  int host = stage == SP_OPENING || stage == SP_CLOSING ? -1 : quietest_host(h);
  if (stage == SP_OPENING)
    snprintf(text, sizeof text,
             "not every host joined the pod within %g s; " SP_HOST " did, and any that does not "
             "say so is missing",
             seconds(allowed), sp_launcher_rank(), name);
  else if (host < 0)
    snprintf(text, sizeof text, "a host was lost as the pod closed; " SP_HOST " waited for %g s",
             h->transport.host, name, seconds(allowed));
  else
    snprintf(text, sizeof text,
             "MPI has blocked " SP_HOST " for %g s; the longest silent is " SP_HOST,
             h->transport.host, name, seconds(allowed), SP_HOST_OF(h, host));
  report(h, text);
  sleep_for(LINGER_MS);
  _exit(SP_EXIT_LOST_HOST);
}

// ---- The thread ----

// Gives up the mutex before it calls the application. True if the transport is in use.
static bool do_rounds(sp_hosts *h) {
  if (h->stage != SP_OPENING && h->stage != SP_CLOSING) {
    if (h->clock - h->last_heartbeat >= h->timeout / HEARTBEATS_PER_TIMEOUT) {
      h->last_heartbeat = h->clock;
      sp_note_tell(h, SP_WIRE_ANY_HOST, SP_NOTE_HEARTBEAT, 0, NULL);
    }
    sp_hosts_progress(h);
    check_silence(h);
  }
  bool in_use = h->clock - h->last_used < SP_MILLISECONDS(IDLE_AFTER_MS);
  sp_keepsake *unused = h->unused_keepsakes;
  int interrupt = h->interrupt;
  h->unused_keepsakes = NULL;
  h->interrupt = 0;
  pthread_mutex_unlock(&h->mutex);
  sp_keepsakes_release(unused);
  if (interrupt && h->options.on_interrupt)
    h->options.on_interrupt(h->options.on_interrupt_context, interrupt);
  return in_use;
}

static void *keep(void *hosts) {
  sp_hosts *h = hosts;
  for (int64_t before = sp_now(), last_round = 0; !h->keeper_stops;) {
    // A host that was itself suspended does not hold that time against the others.
    int64_t now = sp_now();
    h->clock += sp_min_i64(now - before, h->timeout / HEARTBEATS_PER_TIMEOUT);
    before = now;
    if (pthread_mutex_trylock(&h->mutex)) {
      check_blockage(h, h->clock - sp_max_i64(last_round, h->stage_began));
      sleep_for(BUSY_TICK_MS);
    } else {
      last_round = h->clock;
      sleep_for(do_rounds(h) ? BUSY_TICK_MS : IDLE_TICK_MS);
    }
  }
  return NULL;
}

sp_status *sp_keeper_start(sp_hosts *h) {
  return sp_thread_start("softpod-keeper", keep, h, &h->keeper);
}

void sp_keeper_stop(sp_hosts *h) {
  h->keeper_stops = true;
  pthread_join(h->keeper, NULL);
}
