// The resource behind plain and multi-device iterators, and the kernels that they share.
// Initialising an iterator gives it a new source of elements, and counts one more incarnation.
#pragma once

#include "data/dataset.h"

typedef struct sp_iterator {
  sp_member member;
  sp_structure structure;
  int shards; // 0 for a plain iterator.

  // Private.
  sp_arena arena;
  bool anonymous;        // Only handles keep it alive.
  pthread_mutex_t mutex; // Guards the rest.
  sp_object *source;
  int64_t incarnation;
  bool deleted;
} sp_iterator;

// The `variant` of the row of each op that makes or takes an iterator.
enum { SP_PLAIN_ITERATOR, SP_MULTI_DEVICE_ITERATOR };

// The iterator whose handle is input `index`, borrowed.
SP_MUST_USE sp_status *sp_iterator_input(const sp_host_call *call, int index, sp_iterator **out);
// A cursor over the dataset in a variant scalar, which must have the iterator's structure.
SP_MUST_USE sp_status *sp_iterator_open(const sp_iterator *iterator, const sp_tensor *dataset,
                                        sp_cursor **out);

// Takes over `source`, even on failure. If the last one was a dealer, stops it and waits for that.
SP_MUST_USE sp_status *sp_iterator_restart(sp_iterator *iterator, const sp_context *context,
                                           sp_object *source, int64_t *incarnation);
// The same, but it drops `source` if the iterator already has one.
void sp_iterator_start_once(sp_iterator *iterator, sp_object *source);
bool sp_iterator_has_started(sp_iterator *iterator);
// The caller releases *source. FAILED_PRECONDITION before the first; NOT_FOUND after deletion.
SP_MUST_USE sp_status *sp_iterator_source(sp_iterator *iterator, sp_object **source,
                                          int64_t *incarnation);

// Checks the node's output_types against the iterator. Its outputs can then receive an element.
SP_MUST_USE sp_status *sp_iterator_check_reader(const sp_iterator *iterator, const sp_node *node,
                                                sp_structure *declared);
SP_FAILURE sp_status *sp_end_of_sequence(void);

// ---- Kernels ----

sp_status *sp_named_iterator_kernel(sp_host_call *call);
sp_status *sp_anonymous_iterator_kernel(sp_host_call *call);
// As above, but the session keeps the iterator until it is deleted.
sp_status *sp_lasting_iterator_kernel(sp_host_call *call);
sp_status *sp_delete_iterator_kernel(sp_host_call *call);
sp_status *sp_to_string_handle_kernel(sp_host_call *call);
sp_status *sp_from_string_handle_kernel(sp_host_call *call);
