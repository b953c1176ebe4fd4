// Packets as messages. A message holds a heading, the tensors that the receiver may drop, a
// description of each enclosure, and the packet's bytes. Large data follows as transfers.
#pragma once

#include "runtime/pod/messages/packet.h"
#include "runtime/pod/pod.h"

typedef enum sp_message_kind {
  SP_MESSAGE_REQUEST,
  SP_MESSAGE_REPLY,
  SP_MESSAGE_FAILURE,
  SP_MESSAGE_CANCEL,
  SP_MESSAGE_FAREWELL, // The last from its sender.
} sp_message_kind;

typedef struct sp_heading {
  sp_message_kind kind;
  uint64_t number; // Of the question.
  int detail;      // A request's topic, or a failure's code.
} sp_heading;

// Data that a message has yet to deliver. NULL is the empty list.
typedef struct sp_transfer sp_transfer;

// Frees the packet. Whatever happens, the caller must end *transfers.
SP_MUST_USE sp_status *sp_send_message(sp_pod *pod, int host, sp_heading heading, sp_packet *packet,
                                       sp_transfer **transfers);
// Waits until they are delivered or the pod stops; or else gives them up at once.
void sp_end_transfers(sp_pod *pod, sp_transfer *transfers, bool waits);

// Takes over the message. A host's messages must be opened one at a time, in order. The heading is
// set, and the packet must be freed, even on failure.
SP_MUST_USE sp_status *sp_open_message(sp_pod *pod, sp_message message, sp_heading *heading,
                                       sp_packet *packet);
