// Each host writes a small checkpoint of its own beside the prefix, and the driver merges them,
// which moves their data files and replaces the index. Until then the prefix is untouched.
//
// A host first looks for a token that the driver has just written, since a folder of the same name
// may be on another disk.
#include <inttypes.h>
#include <unistd.h>

#include "base/clock.h"
#include "io/file.h"
#include "io/output.h"
#include "runtime/absent.h"
#include "runtime/paths.h"
#include "runtime/pod/checkpoints/checkpoints.h"
#include "runtime/pod/checkpoints/shares.h"
#include "runtime/pod/remote.h"
#include "runtime/runtime.h"

enum { MOST_TOKEN_BYTES = 64 };

static const char *token_path(const char *prefix, sp_arena *arena) {
  return sp_arena_format(arena, "%s.hosts.tmp", prefix);
}

static const char *part_prefix(const char *prefix, int part, sp_arena *arena) {
  return sp_arena_format(arena, "%s.part-%d.tmp", prefix, part);
}

// ---- The driver ----

typedef struct {
  const sp_context *context;
  const char *prefix;
  const sp_saved_tensor *tensors;
  sp_arena *arena;
  sp_share *shares;
  sp_path_list parts;
} saving;

static sp_status *write_share(saving *s, int host) {
  const sp_share *share = &s->shares[host];
  const char *part = part_prefix(s->prefix, host, s->arena);
  sp_saved_tensor *tensors = SP_NEW(s->arena, sp_saved_tensor, share->items.count);
  if (!part || !tensors) return sp_out_of_memory();
  for (int i = 0; i < share->items.count; i++) {
    tensors[i] = s->tensors[share->items.items[i]];
    tensors[i].may_share = true;
  }
  return sp_bundle_write(part, tensors, share->items.count, s->context->cancel);
}

static sp_status *write_own_share(void *argument) {
  saving *s = argument;
  return s->shares[SP_DRIVER].items.count ? write_share(s, SP_DRIVER) : NULL;
}

static void put_request(saving *s, sp_share *share, sp_bytes name, const char *token) {
  sp_put_blob(&share->request, name);
  sp_put_blob(&share->request, sp_bytes_of(token));
  sp_put_int(&share->request, share->items.count);
  for (int i = 0; i < share->items.count; i++) {
    const sp_saved_tensor *saved = &s->tensors[share->items.items[i]];
    sp_put_blob(&share->request, saved->key);
    sp_put_blob(&share->request, saved->shape_and_slice);
    sp_put_tensor(&share->request, saved->tensor, SP_PASS_CHEAPLY);
  }
}

static void remove_file(void *path) { unlink(path); }

// The file goes when the arena does, unless it has been moved by then.
static bool remove_later(sp_arena *arena, const char *path) {
  return path && sp_arena_defer(arena, remove_file, (void *)path);
}

static sp_status *add_part(saving *s, int host) {
  const char *part = part_prefix(s->prefix, host, s->arena);
  bool ok = part && SP_PUSH(s->arena, &s->parts, part) &&
            remove_later(s->arena, sp_arena_format(s->arena, "%s.index", part)) &&
            remove_later(s->arena, sp_bundle_shard_path(part, 0, 1, s->arena));
  return ok ? NULL : sp_out_of_memory();
}

static sp_status *write_token(saving *s, const char **token) {
  const char *path = token_path(s->prefix, s->arena);
  *token = sp_arena_format(s->arena, "%ld %" PRId64, (long)getpid(), sp_now());
  if (!*token || !remove_later(s->arena, path)) return sp_out_of_memory();
  return sp_write_file(path, sp_bytes_of(*token));
}

static sp_status *save_in_shares(saving *s, sp_bytes name, int count) {
  const sp_pod *pod = s->context->runtime->pod;
  s->shares = sp_shares_create(pod, s->arena);
  if (!s->shares) return sp_out_of_memory();
  for (int i = 0; i < count; i++)
    if (!SP_PUSH(s->arena, &s->shares[sp_home_of(s->tensors[i].tensor)].items, i))
      return sp_out_of_memory();

  const char *token;
  SP_TRY(sp_lock_name(s->prefix, "parts", s->arena));
  SP_TRY(write_token(s, &token));
  for (int host = 0; host < sp_pod_host_count(pod); host++) {
    if (!s->shares[host].items.count) continue;
    SP_TRY(add_part(s, host));
    if (host != SP_DRIVER) put_request(s, &s->shares[host], name, token);
  }
  SP_TRY(sp_run_shares(s->context, SP_TOPIC_SAVE, s->shares, write_own_share, s));
  for (int host = 0; host < sp_pod_host_count(pod); host++)
    if (s->shares[host].excuse) SP_TRY(write_share(s, host));
  return sp_bundle_merge(s->prefix, s->parts);
}

sp_status *sp_save_tensors(const sp_context *context, sp_bytes name, const sp_saved_tensor *tensors,
                           int count) {
  SP_TRY(sp_finish_launches(context));
  sp_arena arena = {0};
  saving s = {context, .tensors = tensors, &arena};
  bool is_spread = false;
  for (int i = 0; context->runtime->pod && i < count; i++)
    is_spread |= sp_tensor_is_absent(tensors[i].tensor);
  sp_status *status = sp_prefix_to_write(context->runtime, name, &arena, &s.prefix);
  if (!status)
    status = is_spread ? save_in_shares(&s, name, count)
                       : sp_bundle_write(s.prefix, tensors, count, context->cancel);
  sp_arena_free(&arena);
  return status;
}

// ---- The other hosts ----

static sp_status *find_folder(const sp_runtime *runtime, sp_bytes name, sp_bytes token,
                              sp_arena *arena, const char **prefix) {
  SP_TRY(sp_prefix_to_write(runtime, name, arena, prefix));
  const char *path = token_path(*prefix, arena);
  if (!path) return sp_out_of_memory();
  sp_bytes found;
  SP_TRY(sp_read_file(path, MOST_TOKEN_BYTES, arena, &found));
  return sp_bytes_equal(found, token) ? NULL : sp_error(SP_NOT_FOUND, "%s is another job's", path);
}

static sp_status *serve(const sp_context *context, sp_packet *request, sp_packet *reply,
                        sp_arena *arena) {
  sp_bytes name = sp_take_blob(request), token = sp_take_blob(request);
  int count = sp_take_count(request);
  sp_saved_tensor *tensors = SP_NEW(arena, sp_saved_tensor, count);
  if (!tensors) return sp_out_of_memory();
  for (int i = 0; i < count; i++) {
    tensors[i].key = sp_take_blob(request);
    tensors[i].shape_and_slice = sp_take_blob(request);
    tensors[i].tensor = sp_take_tensor(request, false);
    tensors[i].may_share = true;
  }
  SP_TRY(sp_packet_check(request));
  const char *prefix = NULL;
  if (!sp_put_excuse(reply, find_folder(context->runtime, name, token, arena, &prefix)))
    return NULL;
  const char *part = part_prefix(prefix, sp_pod_host(context->runtime->pod), arena);
  return part ? sp_bundle_write(part, tensors, count, context->cancel) : sp_out_of_memory();
}

sp_status *sp_handle_save(const sp_context *context, int asker, sp_packet *request,
                          sp_packet *reply) {
  (void)asker;
  sp_arena arena = {0};
  sp_status *status = serve(context, request, reply, &arena);
  sp_arena_free(&arena);
  return status;
}
