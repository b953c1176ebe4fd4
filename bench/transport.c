// Times the transport between the hosts of a pod: mpirun -np 2 build/tests/bench_transport
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "mpi/hosts.h"

enum { MOST_BYTES = 16 << 20, BYTES_PER_ROW = 128 << 20, MOST_REPEATS = 500 };

typedef struct {
  sp_transport *transport;
  sp_team *team;
  float *data;
} bench;

static sp_status *message_round_trip(const bench *b, size_t size) {
  sp_transport *t = b->transport;
  if (t->host > 1) return NULL;
  sp_message message;
  if (t->host == 0) SP_TRY(t->post(t, 1, b->data, size));
  SP_TRY(t->next(t, NULL, &message));
  free(message.data);
  return t->host == 1 ? t->post(t, 0, b->data, size) : NULL;
}

static sp_status *transfer_round_trip(const bench *b, size_t size) {
  sp_transport *t = b->transport;
  for (int sender = 0; t->host < 2 && sender < 2; sender++) {
    sp_request *request;
    SP_TRY(t->host == sender ? t->send(t, !sender, (sp_tag){0}, b->data, size, &request)
                             : t->receive(t, sender, (sp_tag){0}, b->data, size, &request));
    SP_TRY(t->wait(t, &request, 1, NULL));
  }
  return NULL;
}

static sp_status *all_reduce(const bench *b, size_t size) {
  sp_transport *t = b->transport;
  sp_request *request;
  SP_TRY(t->all_reduce(t, b->team, SP_COMBINE_ADD, SP_NUMERIC_F32, b->data, b->data,
                       size / sizeof(float), &request));
  return t->wait(t, &request, 1, NULL);
}

static int compare_times(const void *a, const void *b) {
  int64_t x = *(const int64_t *)a, y = *(const int64_t *)b;
  return (x > y) - (x < y);
}

static sp_status *print_median(const bench *b, sp_status *(*run)(const bench *, size_t),
                               size_t size) {
  int64_t times[MOST_REPEATS];
  size_t count = BYTES_PER_ROW / size < MOST_REPEATS ? BYTES_PER_ROW / size : MOST_REPEATS;
  for (size_t i = 0; i < count; i++) {
    int64_t start = sp_now();
    SP_TRY(run(b, size));
    times[i] = sp_now() - start;
  }
  qsort(times, count, sizeof *times, compare_times);
  size_t middle = count / 2;
  if (!b->transport->host) printf(" %20.1f", (double)times[middle] / 1e3);
  return NULL;
}

static sp_status *print_table(bench *b, int *hosts) {
  sp_transport *t = b->transport;
  if (t->host_count < 2) return sp_error(SP_INVALID_ARGUMENT, "run this under mpirun -np 2");
  for (int host = 0; host < t->host_count; host++) hosts[host] = host;
  SP_TRY(t->team(t, 1, hosts, t->host_count, NULL, &b->team));
  if (!t->host)
    printf("Median microseconds\n%9s %20s %20s %20s\n", "bytes", "message and back",
           "transfer and back", "all-reduce");
  for (size_t size = 16; size <= MOST_BYTES; size *= 16) {
    if (!t->host) printf("%9zu", size);
    SP_TRY(print_median(b, message_round_trip, size));
    SP_TRY(print_median(b, transfer_round_trip, size));
    SP_TRY(print_median(b, all_reduce, size));
    if (!t->host) putchar('\n');
  }
  return NULL;
}

static sp_status *measure(sp_hosts *hosts) {
  bench b = {sp_hosts_transport(hosts), .data = calloc(MOST_BYTES, 1)};
  int *members = calloc((size_t)sp_hosts_count(hosts), sizeof *members);
  sp_status *status = b.data && members ? print_table(&b, members) : sp_out_of_memory();
  free(b.data);
  free(members);
  return status;
}

int main(void) {
  sp_hosts *hosts;
  sp_status *status = sp_hosts_join(NULL, &hosts);
  if (!status) status = measure(hosts);
  if (!status) status = sp_hosts_leave(hosts, NULL, &(int){0});
  if (!status) return EXIT_SUCCESS;
  fprintf(stderr, "%s\n", sp_status_message(status));
  sp_status_free(status);
  return EXIT_FAILURE;
}
