// The transport's insides, shared by the files of this folder.
//
// Hosts talk in *notes*: short wire messages with tag 0, which arrive in order. A note carries a
// small payload itself. A large one follows under a wire tag that the note names, so that it moves
// straight between the callers' buffers. The wire makes progress only when it is called, which
// waiting threads do, and otherwise the keeper, a thread that also watches for faults.
//
// Functions here need the mutex held unless they say otherwise.
#pragma once

#include "mpi/hosts.h"

enum { SP_NOTE_PAYLOAD = 16 << 10, SP_HOST_NAME_SIZE = 72, SP_REASON_SIZE = 2048 };

#define SP_MILLISECONDS(count) ((int64_t)(count)*1000000)

// In a tag's epoch, marks the transport's own transfers.
#define SP_OWN_EPOCH (UINT64_C(1) << 63)

typedef enum sp_note_kind {
  SP_NOTE_MESSAGE,
  SP_NOTE_OFFER,      // A send, for a receive to meet.
  SP_NOTE_WITHDRAWAL, // The offer with this wire tag was abandoned.
  SP_NOTE_HEARTBEAT,
  SP_NOTE_ROLL_CALL,
  SP_NOTE_PRESENT,
  SP_NOTE_INTERRUPT, // `number` is a signal.
  SP_NOTE_FAULT,     // The payload says which host is lost.
  SP_NOTE_LEAVING,   // `number` is an exit status, and the payload its reason.
  SP_NOTE_LAST,
} sp_note_kind;

typedef struct sp_note {
  int32_t kind, host, number;
  int32_t wire_tag; // 0 if the payload is in the note.
  sp_tag tag;
  uint64_t size;
} sp_note;

// Memory that abandoned requests still use.
typedef struct sp_keepsake {
  struct sp_keepsake *next;
  sp_request *home; // The request that holds this struct, and is freed with it.
  size_t users;
  void (*release)(void *memory);
  void *memory;
} sp_keepsake;

// Also stands for whatever else the wire is moving, and for an offer that awaits its receive.
struct sp_request {
  sp_request *next;          // In a queue.
  sp_request *older, **link; // Among the orphans.
  size_t pieces;             // Wire operations under way.
  bool is_send, is_unmet;    // The second: a receive that has no offer yet.
  bool is_orphan;            // Nobody waits for it, so it is freed when it finishes.
  int host, wire_tag;        // The other end, for all but collectives.
  const sp_team *team;       // For collectives.
  sp_tag tag;
  void *data;
  size_t size;
  sp_status *failure;
  sp_keepsake *keepsake, own_keepsake;
  _Alignas(8) char extra[];
};

typedef struct sp_request_queue {
  sp_request *first, *last;
} sp_request_queue;

struct sp_team {
  sp_team *next;
  sp_wire_group *group;
  uint64_t epoch;   // The last in which its members met.
  uint64_t started; // Collectives on this group.
  int count, member;
  int hosts[];
};

typedef struct sp_peer {
  char name[SP_HOST_NAME_SIZE];
  sp_request_queue offers, receives; // Those that are unmet.
  _Atomic int64_t heard;             // On the keeper's clock.
  atomic_bool has_ended;
  bool is_present, has_left;
  int exit_status;
  char *reason;
} sp_peer;

struct sp_hosts {
  sp_transport transport;
  sp_hosts_options options;
  int cpus;

  pthread_mutex_t mutex; // Guards the wire, and all below that is not atomic.
  pthread_cond_t message_arrived, changed;
  int64_t expecting_since;
  sp_wire *wire;
  sp_peer *peers; // One for each host, this one included.
  sp_request *listener, *orphans;
  sp_request_queue inbox;
  sp_keepsake *unused_keepsakes;
  atomic_size_t pieces;      // Under way, without the listener.
  atomic_size_t unmet_count; // Receives.
  size_t collective_pieces;
  bool wire_tag_in_use[SP_WIRE_TAGS];
  int last_wire_tag;
  sp_traffic traffic;

  pthread_mutex_t team_mutex; // Taken before `mutex`. One team forms at a time.
  sp_team *teams;
  uint64_t epoch, agreements;
  bool in_session;
  int ended_count, interrupt;

  pthread_t keeper;
  atomic_bool keeper_stops, is_failing;
  _Atomic int stage;           // An sp_stage.
  _Atomic int64_t timeout;     // In nanoseconds.
  _Atomic int64_t clock;       // Nanoseconds for which the keeper has been able to run.
  _Atomic int64_t stage_began; // On that clock, as are the next two.
  int64_t last_used, last_heartbeat;
};

typedef enum sp_stage { SP_OPENING, SP_GREETING, SP_JOINED, SP_ENDING, SP_CLOSING } sp_stage;

// ---- requests.c ----

// Zeroed, with `extra` more bytes that are not. NULL when memory runs out. It needs no mutex.
sp_request *sp_request_create(int host, size_t extra);
static inline bool sp_request_is_done(const sp_request *r) { return !r->pieces && !r->is_unmet; }
void sp_request_queue_add(sp_request_queue *queue, sp_request *request);
// `before` is the request in front of the one to take, or NULL.
sp_request *sp_request_queue_take(sp_request_queue *queue, sp_request *before);
// Counts a piece that the wire was asked to start, and takes the wire's answer.
void sp_piece_started(sp_hosts *h, sp_request *request, const char *error);
void sp_piece_finished(sp_hosts *h, sp_request *request);
// Frees the request once it is done, which may be now.
void sp_request_orphan(sp_hosts *h, sp_request *request);
// These need the mutex not to be held.
void sp_hosts_abandon(sp_transport *transport, sp_request **requests, size_t count,
                      void (*release)(void *memory), void *memory);
void sp_keepsakes_release(sp_keepsake *list);
// Once the wire is closed.
void sp_orphans_free(sp_hosts *h);

// ---- notes.c ----

// Fills in the note's sender and wire tag. A payload too large for a note is sent from where it is,
// as pieces of `bulk`, which may otherwise be NULL.
SP_MUST_USE sp_status *sp_note_send(sp_hosts *h, int host, sp_note note, const void *payload,
                                    sp_request *bulk);
// To `host`, or to all others for SP_WIRE_ANY_HOST. `text` may be NULL. Failure is a fault.
void sp_note_tell(sp_hosts *h, int host, sp_note_kind kind, int number, const char *text);
// Receives a large payload as pieces of `request`, into its data.
void sp_payload_receive(sp_hosts *h, sp_request *request, int wire_tag);
void sp_notes_listen(sp_hosts *h);
void sp_hosts_progress(sp_hosts *h);

// ---- waiting.c ----

// How eagerly a thread waits.
typedef enum sp_pace { SP_FOR_DATA, SP_FOR_MESSAGE, SP_FOR_OTHERS } sp_pace;
// Makes progress until `ready`, which it calls with the mutex held. False if cancelled first.
bool sp_hosts_await(sp_hosts *h, sp_pace pace, bool (*ready)(sp_hosts *h, void *context),
                    void *context, sp_cancel *cancel);
// The transport's `wait`.
SP_MUST_USE sp_status *sp_requests_finish(sp_hosts *h, sp_pace pace, sp_request **requests,
                                          size_t count, sp_cancel *cancel);
void sp_waiting_install(sp_transport *transport);

// ---- transfers.c ----

void sp_message_arrived(sp_hosts *h, const sp_note *note, const void *payload);
void sp_offer_arrived(sp_hosts *h, const sp_note *note, const void *payload);
void sp_offer_withdrawn(sp_hosts *h, int host, int wire_tag);
// Takes back what the other host has not met yet.
void sp_transfer_withdraw(sp_hosts *h, sp_request *request);
void sp_transfers_fail_from(sp_hosts *h, int host);
void sp_offers_drop_before(sp_hosts *h, uint64_t epoch);
// Sends `size` bytes, at most a note's payload, to each of `hosts`, or of all if that is NULL.
// Then, unless `all` is NULL, gathers theirs into it in order. It needs the mutex not to be held.
SP_MUST_USE sp_status *sp_hosts_exchange(sp_hosts *h, const int *hosts, int count, sp_tag tag,
                                         const void *mine, size_t size, void *all,
                                         sp_cancel *cancel);
void sp_transfers_install(sp_transport *transport);
void sp_transfers_free(sp_hosts *h);

// ---- teams.c ----

void sp_teams_install(sp_transport *transport);

// ---- keeper.c ----

// These two need the mutex not to be held.
SP_MUST_USE sp_status *sp_keeper_start(sp_hosts *h);
void sp_keeper_stop(sp_hosts *h);
// Tells the other hosts and the application, and ends the process.
_Noreturn SP_PRINTF(2, 3) void sp_hosts_fault(sp_hosts *h, const char *format, ...);
// The same for an error of the wire. `request` may be NULL.
_Noreturn void sp_wire_failed(sp_hosts *h, const sp_request *request, const char *error);

// ---- hosts.c ----

// For messages: "host %d (%s)".
#define SP_HOST "host %d (%s)"
#define SP_HOST_OF(h, index) (index), (h)->peers[index].name

void sp_host_is_leaving(sp_hosts *h, const sp_note *note, const char *reason);
// UNAVAILABLE, with the reason that the host gave.
SP_FAILURE sp_status *sp_host_left_error(const sp_hosts *h, int host);
