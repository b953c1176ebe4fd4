// Each host reads the tensors that it will keep. It first compares its index with the driver's,
// since a checkpoint of the same name may be an older one on another disk.
#include "io/crc32c.h"
#include "io/slice.h"
#include "runtime/paths.h"
#include "runtime/pod/checkpoints/checkpoints.h"
#include "runtime/pod/checkpoints/shares.h"
#include "runtime/pod/remote.h"
#include "runtime/runtime.h"

// The entries hold the checksums of the tensors.
static uint32_t fingerprint_of(const sp_bundle *bundle) {
  const sp_table *index = sp_bundle_index(bundle);
  uint32_t crc = 0;
  for (int i = 0; i < index->count; i++) {
    crc = sp_crc32c(crc, index->items[i].key.data, index->items[i].key.size);
    crc = sp_crc32c(crc, index->items[i].value.data, index->items[i].value.size);
  }
  return crc;
}

typedef struct {
  const sp_context *context;
  const sp_bundle *bundle;
  const sp_wanted_tensor *wanted;
  const int *indices; // Into `wanted`, or NULL for all.
  int count;
} reading;

static sp_status *read_one(void *argument, int64_t index) {
  const reading *r = argument;
  const sp_wanted_tensor *w = &r->wanted[r->indices ? r->indices[index] : index];
  SP_TRY(sp_cancel_check(r->context->cancel));
  return sp_bundle_read(r->bundle, w->key, w->shape_and_slice, w->out);
}

static sp_status *read_all(void *argument) {
  reading *r = argument;
  return sp_parallel_try(sp_runtime_pool(r->context->runtime), r->count, read_one, r);
}

// ---- The driver ----

// 0 if it cannot be read, which the driver then finds out.
static int64_t size_of(const sp_bundle *bundle, const sp_wanted_tensor *w) {
  sp_type whole;
  sp_tensor_slice slice;
  sp_status *status = sp_bundle_type(bundle, w->key, &whole);
  if (!status) status = sp_slice_parse(w->shape_and_slice, &whole, &slice);
  int64_t size = status ? 0 : (int64_t)sp_type_bytes(&slice.type);
  sp_status_free(status);
  return size;
}

static sp_status *deal(const reading *all, sp_share *shares, sp_arena *arena) {
  int hosts = sp_pod_host_count(all->context->runtime->pod);
  int64_t *loads = SP_NEW(arena, int64_t, hosts);
  if (!loads) return sp_out_of_memory();
  for (int i = 0; i < all->count; i++) {
    int64_t size = size_of(all->bundle, &all->wanted[i]);
    int asked = size > SP_MOST_SMALL_BYTES ? all->wanted[i].host : SP_DRIVER;
    int host = asked < 0 ? SP_DRIVER : asked;
    for (int other = 0; asked == SP_ANY_HOST && other < hosts; other++)
      if (loads[other] < loads[host]) host = other;
    loads[host] += size;
    if (!SP_PUSH(arena, &shares[host].items, i)) return sp_out_of_memory();
  }
  return NULL;
}

static void put_request(const reading *all, sp_share *share, sp_bytes name, uint32_t fingerprint) {
  sp_put_blob(&share->request, name);
  sp_put_int(&share->request, fingerprint);
  sp_put_int(&share->request, share->items.count);
  for (int i = 0; i < share->items.count; i++) {
    sp_put_blob(&share->request, all->wanted[share->items.items[i]].key);
    sp_put_blob(&share->request, all->wanted[share->items.items[i]].shape_and_slice);
  }
}

static sp_status *read_for(const reading *all, const sp_wanted_tensor *w, int host) {
  sp_tensor *tensor;
  SP_TRY(sp_cancel_check(all->context->cancel));
  SP_TRY(sp_bundle_read(all->bundle, w->key, w->shape_and_slice, &tensor));
  sp_status *status = sp_move_tensor(all->context->runtime->pod, tensor, host, w->out);
  sp_tensor_release(tensor);
  return status;
}

static sp_status *collect(const reading *all, sp_share *share, int host) {
  for (int i = 0; i < share->items.count; i++) {
    const sp_wanted_tensor *w = &all->wanted[share->items.items[i]];
    if (share->excuse) SP_TRY(read_for(all, w, host));
    else *w->out = sp_tensor_retain(sp_take_tensor(&share->reply, false));
  }
  return sp_packet_check(&share->reply);
}

static sp_status *restore_in_shares(const reading *all, sp_share *shares, sp_bytes name) {
  int hosts = sp_pod_host_count(all->context->runtime->pod);
  uint32_t fingerprint = fingerprint_of(all->bundle);
  for (int host = SP_DRIVER + 1; host < hosts; host++)
    put_request(all, &shares[host], name, fingerprint);
  reading own = *all;
  own.indices = shares[SP_DRIVER].items.items;
  own.count = shares[SP_DRIVER].items.count;
  SP_TRY(sp_run_shares(all->context, SP_TOPIC_RESTORE, shares, read_all, &own));
  for (int host = SP_DRIVER + 1; host < hosts; host++) SP_TRY(collect(all, &shares[host], host));
  return NULL;
}

static sp_status *restore(reading *all, sp_bundle *bundle, sp_bytes name, sp_arena *arena) {
  const sp_runtime *runtime = all->context->runtime;
  if (runtime->pod) {
    sp_share *shares = sp_shares_create(runtime->pod, arena);
    if (!shares) return sp_out_of_memory();
    SP_TRY(deal(all, shares, arena));
    if (shares[SP_DRIVER].items.count < all->count) return restore_in_shares(all, shares, name);
  }
  if (runtime->maps_checkpoints) sp_bundle_allow_mapping(bundle);
  return read_all(all);
}

sp_status *sp_restore_tensors(const sp_context *context, sp_bytes name, sp_bundle *bundle,
                              const sp_wanted_tensor *wanted, int count) {
  sp_arena arena = {0};
  sp_status *status =
      restore(&(reading){context, bundle, wanted, NULL, count}, bundle, name, &arena);
  sp_arena_free(&arena);
  return status;
}

// ---- The other hosts ----

static void close_bundle(void *bundle) { sp_bundle_close(bundle); }

static sp_status *open_same(const sp_runtime *runtime, sp_bytes name, int64_t fingerprint,
                            sp_arena *arena, const sp_bundle **out) {
  const char *path;
  sp_bundle *bundle;
  SP_TRY(sp_path_to_read(runtime, name, arena, &path));
  SP_TRY(sp_checkpoint_to_read(runtime, name, arena, &bundle));
  if (!sp_arena_defer(arena, close_bundle, bundle)) return sp_out_of_memory();
  *out = bundle;
  if (fingerprint_of(bundle) == fingerprint) return NULL;
  return sp_error(SP_NOT_FOUND, "its %s is another checkpoint", path);
}

static sp_status *serve(const sp_context *context, sp_packet *request, sp_packet *reply,
                        sp_arena *arena) {
  sp_bytes name = sp_take_blob(request);
  int64_t fingerprint = sp_take_int(request, 0, UINT32_MAX);
  int count = sp_take_count(request);
  sp_wanted_tensor *wanted = SP_NEW(arena, sp_wanted_tensor, count);
  sp_tensor **tensors = SP_NEW(arena, sp_tensor *, count);
  if (!wanted || !tensors) return sp_out_of_memory();
  for (int i = 0; i < count; i++) {
    wanted[i].key = sp_take_blob(request);
    wanted[i].shape_and_slice = sp_take_blob(request);
    wanted[i].out = &tensors[i];
  }
  SP_TRY(sp_packet_check(request));

  reading r = {context, NULL, wanted, NULL, count};
  sp_status *obstacle = open_same(context->runtime, name, fingerprint, arena, &r.bundle);
  sp_status *failure = obstacle ? NULL : read_all(&r);
  bool lacks_file = sp_status_code(failure) == SP_NOT_FOUND;
  if (sp_put_excuse(reply, lacks_file ? failure : obstacle) && !failure)
    for (int i = 0; i < count; i++) sp_put_tensor(reply, tensors[i], SP_PASS_REFERENCE);
  sp_tensor_release_all(tensors, count);
  return lacks_file ? NULL : failure;
}

sp_status *sp_handle_restore(const sp_context *context, int asker, sp_packet *request,
                             sp_packet *reply) {
  (void)asker;
  sp_arena arena = {0};
  sp_status *status = serve(context, request, reply, &arena);
  sp_arena_free(&arena);
  return status;
}
