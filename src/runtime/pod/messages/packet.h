// What one host says to another: bytes, and beside them a list of tensors.
//
// Writing and reading both remember their first failure, so only the last step needs a check.
#pragma once

#include "base/map.h"
#include "base/text.h"
#include "tensor/tensor.h"

// How a tensor travels. Resources and variants never do: they stay where they were made.
typedef enum sp_passing {
  // From the driver: its data, unless the receiver has it, and the receiver keeps it for as long as
  // the driver has the tensor. To the driver: its data if that is small, and otherwise the driver
  // gets a remote tensor.
  SP_PASS_CHEAPLY,
  SP_PASS_DATA,      // The receiver gets the data, and keeps nothing for later.
  SP_PASS_REFERENCE, // To the driver: a remote tensor, however small. From it: the same as cheaply.
} sp_passing;

typedef struct sp_enclosure {
  sp_tensor *tensor;
  sp_passing passing;
} sp_enclosure;

enum { SP_MOST_SMALL_BYTES = 4096 };

// A zeroed struct is empty. One thread at a time may use it.
typedef struct sp_packet {
  // Private.
  sp_text bytes;
  size_t position; // Of the reader.
  bool is_malformed;
  sp_arena arena;
  SP_VECTOR(sp_enclosure) enclosures;
  sp_map places; // Where each tensor is among them, so that it travels once.
} sp_packet;

// Leaves it empty.
void sp_packet_free(sp_packet *packet);
// Out of memory if a put failed; INTERNAL if a take went past the end or out of its range.
SP_MUST_USE sp_status *sp_packet_check(const sp_packet *packet);

void sp_put_int(sp_packet *packet, int64_t value);
void sp_put_blob(sp_packet *packet, sp_bytes bytes);
void sp_put_string(sp_packet *packet, const char *string);
void sp_put_type(sp_packet *packet, const sp_type *type);
// Takes a reference of its own. The tensor may be NULL, or remote.
void sp_put_tensor(sp_packet *packet, sp_tensor *tensor, sp_passing passing);

// After a failure these give `least`, an empty string, a scalar and NULL. What they give is
// borrowed from the packet.
int64_t sp_take_int(sp_packet *packet, int64_t least, int64_t most);
// The number of items that follow, each of which takes at least a byte.
int sp_take_count(sp_packet *packet);
sp_bytes sp_take_blob(sp_packet *packet);
const char *sp_take_string(sp_packet *packet);
sp_type sp_take_type(sp_packet *packet);
// NULL fails the packet unless `may_be_null`. Only the driver ever gets a remote tensor.
sp_tensor *sp_take_tensor(sp_packet *packet, bool may_be_null);
