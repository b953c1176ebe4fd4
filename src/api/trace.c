// A profile's timeline in the Chrome trace format: a process for the cores, one for the host's
// threads and one for the input producers.
#include <inttypes.h>
#include <string.h>

#include "base/arguments.h"
#include "base/quote.h"
#include "base/recording.h"

enum { CORES = 1, HOST, INPUT };
enum { MOST_NAMED_NODES = 16, CHUNK_BYTES = 1 << 16 };

typedef struct {
  int id, process;
  int track; // Numbered after the cores, since viewers expect each track to have its own number.
} thread;

typedef struct {
  const sp_recording *recording;
  sp_trace_writer *write;
  void *context;
  sp_text text;
  sp_arena arena;
  sp_map threads_by_id;
  SP_VECTOR(thread *) threads;
  sp_core_mask cores;
} trace;

// ---- Strings ----

static void put_escaped(sp_text *text, const char *string) {
  sp_text_escape_json(text, (sp_bytes){string, strlen(string)});
}

static void put_field(sp_text *text, const char *key, const char *value) {
  sp_text_format(text, ",\"%s\":\"", key);
  put_escaped(text, value);
  sp_text_format(text, "\"");
}

static void put_list(sp_text *text, const char *key, const char *const *names, size_t count) {
  sp_text_format(text, ",\"%s\":\"", key);
  for (size_t i = 0; i < count && i < MOST_NAMED_NODES; i++) {
    if (i) sp_text_format(text, " + ");
    put_escaped(text, names[i]);
  }
  if (count > MOST_NAMED_NODES) sp_text_format(text, " + %zu more", count - MOST_NAMED_NODES);
  sp_text_format(text, "\"");
}

// ---- Tracks ----

// A thread that only ever prepares input is a producer.
static sp_status *find_tracks(trace *t) {
  for (size_t i = 0; i < t->recording->timeline_count; i++) {
    const sp_timed_span *span = &t->recording->timeline[i];
    t->cores |= span->cores;
    if (span->cores) continue;
    thread *found = sp_map_get(&t->threads_by_id, &span->thread, sizeof span->thread);
    if (!found) {
      thread fresh = {span->thread, INPUT, SP_MOST_TRACED_CORES + 1 + t->threads.count};
      found = sp_arena_copy(&t->arena, &fresh, 1, sizeof fresh);
      if (!found || !SP_PUSH(&t->arena, &t->threads, found) ||
          !sp_map_put(&t->threads_by_id, &t->arena, &found->id, sizeof found->id, found))
        return sp_out_of_memory();
    }
    if (span->entry->work != SP_WORK_PREPARING_INPUT) found->process = HOST;
  }
  return NULL;
}

// Viewers take small track numbers for the main threads of the processes with those numbers.
static int track_number(int track) { return 1000 + track; }

static void name_track(sp_text *text, int process, int track, const char *noun, int number) {
  sp_text_format(text,
                 ",\n{\"ph\":\"M\",\"name\":\"thread_name\",\"pid\":%d,\"tid\":%d,"
                 "\"args\":{\"name\":\"%s %d\"}}",
                 process, track_number(track), noun, number);
}

static void name_tracks(trace *t) {
  static const char *const names[] = {[CORES] = "Cores", [HOST] = "Host", [INPUT] = "Input"};
  for (int process = CORES; process <= INPUT; process++)
    sp_text_format(&t->text,
                   "%s\n{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":%d,"
                   "\"args\":{\"name\":\"%s\"}}",
                   process == CORES ? "" : ",", process, names[process]);
  for (int core = 0; core < SP_MOST_TRACED_CORES; core++)
    if (t->cores >> core & 1) name_track(&t->text, CORES, core, "core", core);
  int counts[INPUT + 1] = {0};
  for (int i = 0; i < t->threads.count; i++) {
    const thread *each = t->threads.items[i];
    name_track(&t->text, each->process, each->track,
               each->process == HOST ? "host thread" : "producer", counts[each->process]++);
  }
}

// ---- Slices ----

static void put_microseconds(sp_text *text, const char *key, int64_t nanoseconds) {
  sp_text_format(text, ",\"%s\":%" PRId64 ".%03d", key, nanoseconds / 1000,
                 (int)(nanoseconds % 1000));
}

static void put_slice(sp_text *text, const sp_timed_span *span, int process, int track) {
  const sp_profile_entry *entry = span->entry;
  sp_text_format(text, ",\n{\"ph\":\"X\",\"pid\":%d,\"tid\":%d", process, track_number(track));
  put_microseconds(text, "ts", span->start);
  put_microseconds(text, "dur", span->nanoseconds);
  put_field(text, "cat", sp_work_name(entry->work));
  if (entry->node_count) put_list(text, "name", entry->ops, entry->node_count);
  else put_field(text, "name", entry->action);
  sp_text_format(text, ",\"args\":{\"action\":\"%s\"", entry->action);
  if (*entry->scope) put_field(text, "scope", entry->scope);
  if (entry->node_count) put_list(text, "nodes", entry->nodes, entry->node_count);
  if (*entry->shapes) put_field(text, "shapes", entry->shapes);
  sp_text_format(text, "}}");
}

static void put_span(trace *t, const sp_timed_span *span) {
  for (sp_core_mask rest = span->cores; rest; rest &= rest - 1)
    put_slice(&t->text, span, CORES, __builtin_ctzll(rest));
  if (span->cores) return;
  const thread *own = sp_map_get(&t->threads_by_id, &span->thread, sizeof span->thread);
  put_slice(&t->text, span, own->process, own->track);
}

static void mark_truncation(trace *t) {
  const sp_recording *r = t->recording;
  const sp_timed_span *last = r->timeline_count ? &r->timeline[r->timeline_count - 1] : NULL;
  sp_text_format(&t->text,
                 ",\n{\"ph\":\"i\",\"s\":\"g\",\"name\":\"the timeline is full: %zu later slices "
                 "are left out\"",
                 r->profile.dropped_slice_count);
  put_microseconds(&t->text, "ts", last ? last->start + last->nanoseconds : 0);
  sp_text_format(&t->text, "}");
}

static sp_status *flush(trace *t) {
  SP_TRY(sp_text_check(&t->text));
  int error = t->write(t->context, t->text.data, t->text.size);
  t->text.size = 0;
  return error ? sp_errno_error(error, "cannot write the trace") : NULL;
}

static sp_status *write_trace(trace *t) {
  SP_TRY(find_tracks(t));
  sp_text_format(&t->text, "{\"traceEvents\":[");
  name_tracks(t);
  for (size_t i = 0; i < t->recording->timeline_count; i++) {
    put_span(t, &t->recording->timeline[i]);
    if (t->text.size >= CHUNK_BYTES) SP_TRY(flush(t));
  }
  if (t->recording->profile.dropped_slice_count) mark_truncation(t);
  sp_text_format(&t->text, "\n]}\n");
  return flush(t);
}

sp_status *sp_profile_write_trace(const sp_profile *profile, sp_trace_writer *write,
                                  void *context) {
  SP_REQUIRE_POINTERS(profile && write);
  trace t = {(const sp_recording *)profile, write, context};
  sp_status *status = write_trace(&t);
  sp_text_free(&t.text);
  sp_arena_free(&t.arena);
  return status;
}
