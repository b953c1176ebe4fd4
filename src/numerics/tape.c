#include "numerics/tape.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "lower/taps.h"
#include "runtime/launch/host_calls.h"

enum { MOST_BYTES_IN_MEMORY = 64 << 20, NO_ENTRY = 0, NEVER_CALLED = -1 };

// The bytes of one call: its result, and then its operands.
typedef struct {
  size_t offset, size;
  int next; // Of the same replica and site. Entries count from 1.
} entry;

typedef struct {
  sp_tape *tape;
  sp_replica_run original;
  int site_count;
  int *first, *last; // By site.
} track;

struct sp_tape {
  sp_taping how;
  sp_arena *arena;
  track *tracks; // By replica.
  SP_VECTOR(entry) entries;
  sp_text head; // The first bytes. The file has the rest.
  int file;
  size_t size;
};

static void destroy(void *object) {
  sp_tape *tape = object;
  sp_text_free(&tape->head);
  if (tape->file >= 0) close(tape->file);
}

// ---- Bytes ----

static sp_status *file_error(int error) {
  return sp_errno_error(
      error,
      "cannot keep a launch's host calls in a temporary file; set TMPDIR to a folder with room");
}

static sp_status *open_file(sp_tape *tape) {
  const char *folder = getenv("TMPDIR");
  char *path =
      sp_arena_format(tape->arena, "%s/softpod-XXXXXX", folder && *folder ? folder : P_tmpdir);
  if (!path) return sp_out_of_memory();
  tape->file = mkostemp(path, O_CLOEXEC);
  if (tape->file < 0) return file_error(errno);
  unlink(path);
  return NULL;
}

static sp_status *append(sp_tape *tape, const char *bytes, size_t size) {
  if (!size) return NULL;
  tape->size += size;
  if (tape->size <= MOST_BYTES_IN_MEMORY) {
    sp_text_append(&tape->head, bytes, size);
    return sp_text_check(&tape->head);
  }
  if (tape->file < 0) SP_TRY(open_file(tape));
  while (size) {
    ssize_t done = write(tape->file, bytes, size);
    if (done < 0 && errno != EINTR) return file_error(errno);
    if (done > 0) bytes += done, size -= (size_t)done;
  }
  return NULL;
}

// Reads what one `append` wrote, and moves *offset past it.
static sp_status *take(const sp_tape *tape, size_t *offset, char *out, size_t size) {
  if (size && *offset < tape->head.size) {
    memcpy(out, tape->head.data + *offset, size);
    *offset += size;
    return NULL;
  }
  while (size) {
    ssize_t done = pread(tape->file, out, size, (off_t)(*offset - tape->head.size));
    if (!done || (done < 0 && errno != EINTR)) return file_error(done ? errno : EIO);
    if (done > 0) out += done, size -= (size_t)done, *offset += (size_t)done;
  }
  return NULL;
}

// ---- Recording ----

static int kept_operands(const sp_tape *tape, const sp_instr *instr) {
  return tape->how.keeps_operands ? instr->operand_count : 0;
}

static size_t bytes_of_call(const sp_tape *tape, const sp_instr *instr) {
  size_t size = sp_type_bytes(&instr->type);
  for (int i = 0; i < kept_operands(tape, instr); i++)
    size += sp_type_bytes(&instr->operands[i]->type);
  return size;
}

static sp_status *record(void *context, const sp_instr *instr, const void *const *operands,
                         void *result) {
  track *own = context;
  sp_tape *tape = own->tape;
  if (tape->how.inspect)
    SP_TRY(tape->how.inspect(tape->how.context, &own->original, instr, operands));
  if (instr->attrs.index >= SP_TAP_CALLS) return NULL;
  SP_TRY(own->original.call_host(own->original.host, instr, operands, result));

  if (!SP_PUSH(tape->arena, &tape->entries, (entry){tape->size, bytes_of_call(tape, instr)}))
    return sp_out_of_memory();
  int site = instr->attrs.index, *last = &own->last[site];
  *(*last ? &tape->entries.items[*last - 1].next : &own->first[site]) = tape->entries.count;
  *last = tape->entries.count;
  SP_TRY(append(tape, result, sp_type_bytes(&instr->type)));
  for (int i = 0; i < kept_operands(tape, instr); i++)
    SP_TRY(append(tape, operands[i], sp_type_bytes(&instr->operands[i]->type)));
  return NULL;
}

sp_status *sp_start_tape(const sp_monitored_launch *launch, sp_taping how, sp_arena *arena,
                         sp_tape **out) {
  sp_tape *tape = *out = SP_NEW(arena, sp_tape, 1);
  if (!tape) return sp_out_of_memory();
  *tape = (sp_tape){how, arena, SP_NEW(arena, track, launch->replica_count), .file = -1};
  if (!tape->tracks || !sp_arena_defer(arena, destroy, tape)) return sp_out_of_memory();
  for (int replica = 0; replica < launch->replica_count; replica++) {
    sp_replica_run *run = &launch->runs[replica];
    if (!sp_makes_host_calls(launch->cluster, replica)) {
      run->call_host = sp_skip_host_call;
      continue;
    }
    int sites = launch->compiled[replica].lowered->host.sites.count;
    track *own = &tape->tracks[replica];
    *own = (track){tape, *run, sites, SP_NEW(arena, int, sites), SP_NEW(arena, int, sites)};
    if (!own->first || !own->last) return sp_out_of_memory();
    run->call_host = record;
    run->host = own;
  }
  return NULL;
}

// ---- Reading ----

sp_status *sp_rewind_tape(const sp_tape *tape, int replica, sp_arena *arena, sp_tape_reader *out) {
  const track *own = &tape->tracks[replica];
  *out = (sp_tape_reader){tape, replica, SP_NEW(arena, int, own->site_count)};
  if (!out->next) return sp_out_of_memory();
  for (int site = 0; site < own->site_count; site++)
    out->next[site] = own->first[site] ? own->first[site] : NEVER_CALLED;
  return NULL;
}

sp_status *sp_read_tape(sp_tape_reader *reader, const sp_instr *instr, void *result,
                        sp_tensor **operands) {
  const sp_tape *tape = reader->tape;
  int site = instr->attrs.index;
  int next = site < tape->tracks[reader->replica].site_count ? reader->next[site] : NEVER_CALLED;
  // The launch's own program had dropped it, so nothing needs its result.
  if (next == NEVER_CALLED && !instr->attrs.has_effect) {
    memset(result, 0, sp_type_bytes(&instr->type));
    return NULL;
  }
  const entry *found = next > NO_ENTRY ? &tape->entries.items[next - 1] : NULL;
  if (!found || found->size != bytes_of_call(tape, instr))
    return sp_error(SP_ABORTED, "node '%s' calls the host where the first way did not",
                    instr->origin ? instr->origin : "?");
  reader->next[site] = found->next;
  size_t offset = found->offset;
  SP_TRY(take(tape, &offset, result, sp_type_bytes(&instr->type)));
  for (int i = 0; operands && i < kept_operands(tape, instr); i++) {
    const sp_type *type = &instr->operands[i]->type;
    SP_TRY(sp_tensor_create(type, &operands[i]));
    SP_TRY(take(tape, &offset, operands[i]->data, sp_type_bytes(type)));
  }
  return NULL;
}
