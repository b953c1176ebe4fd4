// The wire over MPI 3.0. This file alone is the module softpod-mpi.so.
#include <mpi.h>
#include <stdlib.h>

#include "mpi/wire.h"

// Well below MPI's limit of 2^31, so that a slow link shows signs of life within a large transfer.
enum { PIECE_BYTES = 256 << 20 };

struct sp_wire_group {
  sp_wire_group *next;
  MPI_Comm comm;
};

typedef struct {
  sp_wire wire;
  // Open MPI forms groups with tagged messages on their parent, which a receive could take.
  MPI_Comm pairs, parent;
  sp_wire_group *groups;

  // Operations under way, and the cookies of finished ones that have not been collected.
  MPI_Request *requests;
  MPI_Status *statuses;
  void **cookies, **finished;
  int *indices;
  int count, finished_count, capacity;
} mpi_wire;

static const char no_memory[] = "out of memory";

static const char *text_of(int error) {
  static _Thread_local char text[MPI_MAX_ERROR_STRING];
  if (error == MPI_SUCCESS) return NULL;
  return MPI_Error_string(error, text, &(int){0}) == MPI_SUCCESS ? text : "an unknown error";
}

// ---- Operations under way ----

static void *resized(void *array, int count, size_t size, bool *ok) {
  void *larger = realloc(array, (size_t)count * size);
  *ok &= larger != NULL;
  return larger ? larger : array;
}

// Where the next operation's request goes; NULL when memory runs out.
static MPI_Request *add_request(sp_wire *wire, void *cookie) {
  mpi_wire *w = (mpi_wire *)wire;
  if (w->count + w->finished_count == w->capacity) {
    int capacity = 2 * w->capacity + 16;
    bool ok = true;
    w->requests = resized(w->requests, capacity, sizeof(MPI_Request), &ok);
    w->statuses = resized(w->statuses, capacity, sizeof(MPI_Status), &ok);
    w->cookies = resized(w->cookies, capacity, sizeof(void *), &ok);
    w->finished = resized(w->finished, capacity, sizeof(void *), &ok);
    w->indices = resized(w->indices, capacity, sizeof(int), &ok);
    if (!ok) return NULL;
    w->capacity = capacity;
  }
  w->cookies[w->count] = cookie;
  w->requests[w->count] = MPI_REQUEST_NULL;
  return &w->requests[w->count++];
}

static const char *find_failure(const mpi_wire *w, int error, int done, void **cookie) {
  for (int i = 0; error == MPI_ERR_IN_STATUS && i < done; i++) {
    if (w->statuses[i].MPI_ERROR == MPI_SUCCESS) continue;
    *cookie = w->cookies[w->indices[i]];
    return text_of(w->statuses[i].MPI_ERROR);
  }
  return text_of(error);
}

// MPI_Testsome has set the requests that it finished to MPI_REQUEST_NULL.
static void set_finished_aside(mpi_wire *w) {
  int kept = 0;
  for (int i = 0; i < w->count; i++) {
    if (w->requests[i] == MPI_REQUEST_NULL) {
      w->finished[w->finished_count++] = w->cookies[i];
    } else {
      w->requests[kept] = w->requests[i];
      w->cookies[kept++] = w->cookies[i];
    }
  }
  w->count = kept;
}

static const char *collect(sp_wire *wire, void **cookie) {
  mpi_wire *w = (mpi_wire *)wire;
  *cookie = NULL;
  // Open MPI looks first and makes progress afterwards, which only a second call reports.
  for (int look = 0; look < 2 && w->count && !w->finished_count; look++) {
    int done = 0, error = MPI_Testsome(w->count, w->requests, &done, w->indices, w->statuses);
    if (error != MPI_SUCCESS) return find_failure(w, error, done, cookie);
    if (done) set_finished_aside(w);
  }
  if (w->finished_count) *cookie = w->finished[--w->finished_count];
  return NULL;
}

// ---- Between two hosts ----

static const char *start_send(sp_wire *wire, int host, int tag, const void *data, int size,
                              void *cookie) {
  MPI_Comm comm = ((mpi_wire *)wire)->pairs;
  MPI_Request *request = add_request(wire, cookie);
  if (!request) return no_memory;
  return text_of((tag ? MPI_Issend : MPI_Isend)(data, size, MPI_BYTE, host, tag, comm, request));
}

static const char *start_receive(sp_wire *wire, int host, int tag, void *data, int most,
                                 void *cookie) {
  MPI_Request *request = add_request(wire, cookie);
  if (!request) return no_memory;
  int source = host == SP_WIRE_ANY_HOST ? MPI_ANY_SOURCE : host;
  return text_of(MPI_Irecv(data, most, MPI_BYTE, source, tag, ((mpi_wire *)wire)->pairs, request));
}

// ---- Collectives ----

static const char *make_group(sp_wire *wire, const int *hosts, int count, sp_wire_group **out) {
  mpi_wire *w = (mpi_wire *)wire;
  sp_wire_group *group = malloc(sizeof *group);
  if (!group) return no_memory;
  *group = (sp_wire_group){w->groups, MPI_COMM_NULL};
  *out = w->groups = group;
  MPI_Group everyone, members;
  int error = MPI_Comm_group(w->parent, &everyone);
  if (!error) error = MPI_Group_incl(everyone, count, hosts, &members);
  if (!error) error = MPI_Comm_create_group(w->parent, members, 0, &group->comm);
  if (!error) error = MPI_Comm_set_errhandler(group->comm, MPI_ERRORS_RETURN);
  if (!error) error = MPI_Group_free(&members);
  if (!error) error = MPI_Group_free(&everyone);
  return text_of(error);
}

static MPI_Datatype type_of(sp_wire_reduction r) {
  const MPI_Datatype types[] = {[SP_NUMERIC_F32] = MPI_FLOAT,    [SP_NUMERIC_F64] = MPI_DOUBLE,
                                [SP_NUMERIC_I32] = MPI_INT32_T,  [SP_NUMERIC_I64] = MPI_INT64_T,
                                [SP_NUMERIC_U32] = MPI_UINT32_T, [SP_NUMERIC_U64] = MPI_UINT64_T};
  return types[r.type];
}

static MPI_Op op_of(sp_wire_reduction r) {
  const MPI_Op ops[] = {[SP_COMBINE_ADD] = MPI_SUM,
                        [SP_COMBINE_MULTIPLY] = MPI_PROD,
                        [SP_COMBINE_MINIMUM] = MPI_MIN,
                        [SP_COMBINE_MAXIMUM] = MPI_MAX};
  return ops[r.how];
}

static const char *all_reduce(sp_wire *wire, sp_wire_group *group, sp_wire_reduction r, int count,
                              void *cookie) {
  MPI_Request *request = add_request(wire, cookie);
  if (!request) return no_memory;
  const void *input = r.input == r.output ? MPI_IN_PLACE : r.input;
  return text_of(
      MPI_Iallreduce(input, r.output, count, type_of(r), op_of(r), group->comm, request));
}

static const char *reduce_scatter(sp_wire *wire, sp_wire_group *group, sp_wire_reduction r,
                                  const int *counts, void *cookie) {
  MPI_Request *request = add_request(wire, cookie);
  if (!request) return no_memory;
  return text_of(
      MPI_Ireduce_scatter(r.input, r.output, counts, type_of(r), op_of(r), group->comm, request));
}

static const char *reduce(sp_wire *wire, sp_wire_group *group, sp_wire_reduction r, int count,
                          int root, void *cookie) {
  MPI_Request *request = add_request(wire, cookie);
  if (!request) return no_memory;
  return text_of(
      MPI_Ireduce(r.input, r.output, count, type_of(r), op_of(r), root, group->comm, request));
}

static const char *all_gather(sp_wire *wire, sp_wire_group *group, void *data, const int *sizes,
                              const int *offsets, void *cookie) {
  MPI_Request *request = add_request(wire, cookie);
  if (!request) return no_memory;
  return text_of(MPI_Iallgatherv(MPI_IN_PLACE, 0, MPI_BYTE, data, sizes, offsets, MPI_BYTE,
                                 group->comm, request));
}

static const char *broadcast(sp_wire *wire, sp_wire_group *group, void *data, int size, int root,
                             void *cookie) {
  MPI_Request *request = add_request(wire, cookie);
  if (!request) return no_memory;
  return text_of(MPI_Ibcast(data, size, MPI_BYTE, root, group->comm, request));
}

// ---- Opening and closing ----

// The groups' communicators are left to MPI_Finalize: some may hold an abandoned collective.
static void close_wire(sp_wire *wire) {
  mpi_wire *w = (mpi_wire *)wire;
  MPI_Comm_free(&w->pairs);
  MPI_Comm_free(&w->parent);
  if (!wire->is_borrowed) MPI_Finalize();
  for (sp_wire_group *next; w->groups; w->groups = next) {
    next = w->groups->next;
    free(w->groups);
  }
  free(w->requests);
  free(w->statuses);
  free(w->cookies);
  free(w->finished);
  free(w->indices);
  free(w);
}

// The user's own settings win.
static void tune_open_mpi(void) {
  // Once ranks outnumber CPUs it would yield inside every poll, a busy rank's too.
  setenv("OMPI_MCA_mpi_yield_when_idle", "0", 0);
  // Rabenseifner's all-reduce. In place, the default sends the whole array up a tree and down
  // again.
  setenv("OMPI_MCA_coll_libnbc_iallreduce_algorithm", "3", 0);
}

static const char *start_mpi(mpi_wire *w) {
  int started, ended, threading, error;
  MPI_Initialized(&started);
  MPI_Finalized(&ended);
  if (ended) return "MPI has been finalised, and cannot start again in this process";
  w->wire.is_borrowed = started;
  if (!started) tune_open_mpi();
  if (started) error = MPI_Query_thread(&threading);
  else error = MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &threading);
  if (error) return "MPI_Init_thread failed";
  return threading == MPI_THREAD_MULTIPLE ? NULL : "this MPI does not give MPI_THREAD_MULTIPLE";
}

static const char *make_communicators(mpi_wire *w) {
  int error = MPI_Comm_dup(MPI_COMM_WORLD, &w->pairs);
  if (!error) error = MPI_Comm_set_errhandler(w->pairs, MPI_ERRORS_RETURN);
  if (!error) error = MPI_Comm_dup(w->pairs, &w->parent);
  if (!error) error = MPI_Comm_rank(w->pairs, &w->wire.host);
  if (!error) error = MPI_Comm_size(w->pairs, &w->wire.host_count);
  return text_of(error);
}

const char *SP_WIRE_OPEN(void *context, sp_wire **out) {
  (void)context;
  mpi_wire *w = calloc(1, sizeof *w);
  if (!w) return no_memory;
  w->wire = (sp_wire){.piece_bytes = PIECE_BYTES,
                      .send = start_send,
                      .receive = start_receive,
                      .collect = collect,
                      .make_group = make_group,
                      .all_reduce = all_reduce,
                      .reduce_scatter = reduce_scatter,
                      .reduce = reduce,
                      .all_gather = all_gather,
                      .broadcast = broadcast,
                      .close = close_wire};
  const char *error = start_mpi(w);
  if (!error) error = make_communicators(w);
  if (error) free(w);
  else *out = &w->wire;
  return error;
}
