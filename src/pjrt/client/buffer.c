#include <assert.h>

#include "pjrt/client/state.h"
#include "tensor/lent.h"

// Up to this size, copying at once is quicker than handing the copy to another thread.
enum { SMALL_BYTES = 64 << 10 };

static const int element_types[SP_DTYPE_LIMIT] = {
    [SP_BOOL] = SP_PJRT_BUFFER_TYPE_PRED, [SP_I8] = SP_PJRT_BUFFER_TYPE_S8,
    [SP_I16] = SP_PJRT_BUFFER_TYPE_S16,   [SP_I32] = SP_PJRT_BUFFER_TYPE_S32,
    [SP_I64] = SP_PJRT_BUFFER_TYPE_S64,   [SP_U8] = SP_PJRT_BUFFER_TYPE_U8,
    [SP_U16] = SP_PJRT_BUFFER_TYPE_U16,   [SP_U32] = SP_PJRT_BUFFER_TYPE_U32,
    [SP_U64] = SP_PJRT_BUFFER_TYPE_U64,   [SP_F16] = SP_PJRT_BUFFER_TYPE_F16,
    [SP_F32] = SP_PJRT_BUFFER_TYPE_F32,   [SP_F64] = SP_PJRT_BUFFER_TYPE_F64,
    [SP_BF16] = SP_PJRT_BUFFER_TYPE_BF16, [SP_C64] = SP_PJRT_BUFFER_TYPE_C64,
};

sp_status *sp_pjrt_upload(sp_pjrt_client *client, sp_tensor *tensor, int device,
                          sp_pjrt_buffer **out) {
  assert(device >= 0 && device < client->device_count && !sp_tensor_is_absent(tensor));
  const sp_type *type = &tensor->type;
  if (element_types[type->dtype] == SP_PJRT_BUFFER_TYPE_INVALID)
    return sp_error(SP_INVALID_ARGUMENT, "a device cannot hold %s", sp_type_text(type).text);
  bool at_once = sp_type_bytes(type) <= SMALL_BYTES || sp_tensor_is_lent(tensor);
  // Without strides, the data is dense and row-major.
  sp_pjrt_client_buffer_from_host_buffer_args args = {
      .client = client->raw,
      .data = tensor->data,
      .type = element_types[type->dtype],
      .dims = type->dims,
      .num_dims = (size_t)type->rank,
      .host_buffer_semantics =
          at_once ? SP_PJRT_HOST_BUFFER_SEMANTICS_IMMUTABLE_ONLY_DURING_CALL
                  : SP_PJRT_HOST_BUFFER_SEMANTICS_IMMUTABLE_UNTIL_TRANSFER_COMPLETES,
      .device = client->devices[device],
  };
  sp_pjrt_event *read = NULL;
  SP_TRY(sp_pjrt_event_create(client->api, 1, at_once ? NULL : tensor, &read));
  sp_status *status = SP_PJRT_CALL(client->api, client_buffer_from_host_buffer, &args);
  sp_pjrt_event_follow(read, status ? NULL : &args.done_with_host_buffer);
  sp_pjrt_event_free(read); // A copy that fails later fails whatever uses the buffer.
  if (status)
    return sp_annotate(status, "copying %s to device %d", sp_type_text(type).text, device);
  *out = args.buffer;
  return NULL;
}

sp_status *sp_pjrt_copy_to_device(sp_pjrt_client *client, sp_pjrt_buffer *buffer, int device,
                                  sp_pjrt_buffer **out) {
  assert(device >= 0 && device < client->device_count);
  sp_pjrt_buffer_copy_to_device_args args = {.buffer = buffer,
                                             .dst_device = client->devices[device]};
  SP_TRY(SP_PJRT_CALL(client->api, buffer_copy_to_device, &args));
  *out = args.dst_buffer;
  return NULL;
}

sp_status *sp_pjrt_download(sp_pjrt_client *client, sp_pjrt_buffer *buffer, sp_tensor *tensor,
                            sp_pjrt_event **done) {
  // A device may keep another layout. XLA's CPU plugin ignores this one, but its results are
  // row-major unless the module asks otherwise.
  int rank = tensor->type.rank;
  int64_t minor_to_major[SP_MAX_RANK];
  for (int i = 0; i < rank; i++) minor_to_major[i] = rank - 1 - i;
  sp_pjrt_buffer_memory_layout row_major = {
      sizeof row_major,
      .tiled = {sizeof row_major.tiled, .minor_to_major = minor_to_major, (size_t)rank},
      .type = SP_PJRT_BUFFER_MEMORY_LAYOUT_TYPE_TILED,
  };
  sp_pjrt_buffer_to_host_buffer_args args = {.src = buffer,
                                             .host_layout = &row_major,
                                             .dst = tensor->data,
                                             .dst_size = sp_type_bytes(&tensor->type)};
  sp_pjrt_event *written = NULL;
  SP_TRY(sp_pjrt_event_create(client->api, 1, tensor, &written));
  sp_status *status = SP_PJRT_CALL(client->api, buffer_to_host_buffer, &args);
  sp_pjrt_event_follow(written, status ? NULL : &args.event);
  if (status) sp_pjrt_event_free(written);
  else *done = written;
  return status;
}

void sp_pjrt_buffer_free(sp_pjrt_client *client, sp_pjrt_buffer *buffer) {
  if (buffer) SP_PJRT_DESTROY(client->api, buffer, buffer);
}
