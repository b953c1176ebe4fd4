// The MultiDeviceIterator family: an iterator whose source is a dealer.
#include <inttypes.h>

#include "data/dealer.h"
#include "data/iterator.h"
#include "data/tables.h"

static sp_status *init(sp_host_call *call) {
  sp_iterator *iterator;
  SP_TRY(sp_iterator_input(call, 1, &iterator));
  int64_t max_buffer_size, incarnation;
  SP_TRY(sp_size_argument(call, "max_buffer_size", 0, &max_buffer_size));

  sp_cursor *cursor;
  SP_TRY(sp_iterator_open(iterator, call->inputs[0], &cursor));
  sp_dealer *dealer;
  SP_TRY(sp_dealer_create(cursor, iterator->shards, max_buffer_size, &dealer));
  sp_dealer_feed_replicas(dealer);
  SP_TRY(sp_iterator_restart(iterator, call->context, (sp_object *)dealer, &incarnation));
  return sp_tensor_create_from(&SP_SCALAR(SP_I64), &incarnation, &call->outputs[0]);
}

static sp_status *get_next_from_shard(sp_host_call *call) {
  sp_iterator *iterator;
  SP_TRY(sp_iterator_input(call, 0, &iterator));
  int64_t shard, provided, current;
  SP_TRY(sp_int_argument(call, 1, &shard));
  SP_TRY(sp_int_argument(call, 2, &provided));
  sp_structure declared;
  SP_TRY(sp_iterator_check_reader(iterator, call->node, &declared));

  sp_object *dealer;
  SP_TRY(sp_iterator_source(iterator, &dealer, &current));
  sp_status *status =
      provided == current
          ? sp_dealer_read((sp_dealer *)dealer, call->context, shard, call->outputs)
          : sp_error(SP_INVALID_ARGUMENT,
                     "Invalid incarnation id. Provided: %" PRId64 "; Expected: %" PRId64, provided,
                     current);
  sp_object_release(dealer);
  return status || call->outputs[0] ? status : sp_end_of_sequence();
}

#define ROW(name, kernel, flags)                                                                   \
  { name, NULL, SP_MULTI_DEVICE_ITERATOR, flags, kernel }

const sp_op sp_multi_device_ops[] = {
    ROW("MultiDeviceIterator", sp_named_iterator_kernel, 0),
    ROW("AnonymousMultiDeviceIterator", sp_anonymous_iterator_kernel, 0),
    ROW("AnonymousMultiDeviceIteratorV3", sp_anonymous_iterator_kernel, 0),
    ROW("MultiDeviceIteratorInit", init, SP_OP_SLOW),
    ROW("MultiDeviceIteratorGetNextFromShard", get_next_from_shard, SP_OP_SLOW),
    ROW("MultiDeviceIteratorToStringHandle", sp_to_string_handle_kernel, 0),
    ROW("MultiDeviceIteratorFromStringHandle", sp_from_string_handle_kernel, 0),
    ROW("DeleteMultiDeviceIterator", sp_delete_iterator_kernel, 0),
    {0},
};
