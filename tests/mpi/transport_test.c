// The transport's promises. Alone, this checks them over threads; under mpirun, over MPI.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/allowance.h"
#include "mpi/link.h"
#include "support/testing.h"
#include "support/thread_hosts.h"

#define EXPECT(condition)                                                                          \
  do {                                                                                             \
    if (!(condition)) return sp_error(SP_INTERNAL, "line %d: %s", __LINE__, #condition);           \
  } while (0)

enum { MOST_HOSTS = 8, MOST_THREADS = 4, LARGE = 70000, PIECE_BYTES = 4096 };

// Either side of what fits in a note.
static const size_t sizes[] = {0, 1, 16384, 16385, 7, LARGE, 3};
enum { SIZE_COUNT = sizeof sizes / sizeof *sizes };

static const int everyone[MOST_HOSTS] = {0, 1, 2, 3, 4, 5, 6, 7};

static uint8_t pattern(size_t i, size_t seed) { return (uint8_t)(i % 251 + 17 * seed); }

static void fill(uint8_t *data, size_t size, size_t seed) {
  for (size_t i = 0; i < size; i++) data[i] = pattern(i, seed);
}

static bool holds(const uint8_t *data, size_t size, size_t seed) {
  for (size_t i = 0; i < size; i++)
    if (data[i] != pattern(i, seed)) return false;
  return true;
}

static bool fails_with(sp_status *status, sp_code code) {
  bool same = sp_status_code(status) == code;
  sp_status_free(status);
  return same;
}

static sp_status *finish(sp_transport *t, sp_request **request) {
  return t->wait(t, request, 1, NULL);
}

static sp_status *barrier(sp_transport *t) {
  sp_request *requests[2 * MOST_HOSTS] = {0};
  for (int host = 0; host < t->host_count; host++) {
    if (host == t->host) continue;
    SP_TRY(t->send(t, host, (sp_tag){0, UINT64_MAX}, NULL, 0, &requests[host]));
    SP_TRY(t->receive(t, host, (sp_tag){0, UINT64_MAX}, NULL, 0, &requests[MOST_HOSTS + host]));
  }
  return t->wait(t, requests, sizeof requests / sizeof(sp_request *), NULL);
}

// Each check has ten epochs of its own, from *context on.
static uint64_t epoch_of(const void *context) { return *(const uint64_t *)context; }

static sp_status *messages_arrive_whole_and_in_order(sp_transport *t, void *context) {
  (void)context;
  uint8_t data[LARGE];
  for (size_t i = 0; i < SIZE_COUNT; i++) {
    fill(data, sizes[i], i + (size_t)t->host);
    for (int host = 0; host < t->host_count; host++) SP_TRY(t->post(t, host, data, sizes[i]));
  }
  size_t seen[MOST_HOSTS] = {0};
  for (int left = t->host_count * SIZE_COUNT; left; left--) {
    sp_message m;
    SP_TRY(t->next(t, NULL, &m));
    size_t i = seen[m.host]++;
    bool is_right = m.size == sizes[i] && holds(m.data, m.size, i + (size_t)m.host);
    free(m.data);
    EXPECT(is_right);
  }
  return NULL;
}

static sp_status *transfers_meet_by_tag_in_any_order(sp_transport *t, void *context) {
  int right = (t->host + 1) % t->host_count, left = (t->host + t->host_count - 1) % t->host_count;
  uint8_t out[SIZE_COUNT][LARGE], in[SIZE_COUNT][LARGE];
  sp_request *requests[2 * SIZE_COUNT];
  sp_traffic before = t->traffic(t);
  size_t total = 0;
  for (size_t i = 0, j = SIZE_COUNT - 1; i < SIZE_COUNT; total += sizes[i++], j--) {
    fill(out[i], sizes[i], i + (size_t)t->host);
    sp_tag sent = {epoch_of(context) + i % 2, i / 2 << 40};
    sp_tag wanted = {epoch_of(context) + j % 2, j / 2 << 40};
    SP_TRY(t->send(t, right, sent, out[i], sizes[i], &requests[i]));
    SP_TRY(t->receive(t, left, wanted, in[j], sizes[j], &requests[SIZE_COUNT + i]));
  }
  SP_TRY(t->wait(t, requests, sizeof requests / sizeof(sp_request *), NULL));
  for (size_t i = 0; i < SIZE_COUNT; i++) EXPECT(holds(in[i], sizes[i], i + (size_t)left));
  EXPECT(t->traffic(t).transfer_bytes - before.transfer_bytes == total);
  return NULL;
}

static sp_status *a_receive_of_another_size_fails_and_frees_the_sender(sp_transport *t,
                                                                       void *context) {
  uint8_t data[LARGE] = {0};
  sp_tag tag = {epoch_of(context)};
  sp_request *request = NULL;
  if (t->host == 0) SP_TRY(t->send(t, 1, tag, data, LARGE, &request));
  if (t->host == 1) SP_TRY(t->receive(t, 0, tag, data, LARGE - 1, &request));
  EXPECT(fails_with(finish(t, &request), t->host == 1 ? SP_INTERNAL : SP_OK));
  return NULL;
}

static sp_status *reductions_combine_every_member(sp_transport *t, void *context) {
  enum { COUNT = 3001 };
  sp_team *team;
  SP_TRY(t->team(t, epoch_of(context), everyone, t->host_count, NULL, &team));
  float in[COUNT], sums[COUNT];
  int64_t least[COUNT];
  for (int i = 0; i < COUNT; i++) {
    in[i] = (float)(i << t->host);
    least[i] = (int64_t)(i - t->host) * (INT64_C(1) << 40);
  }
  sp_request *requests[2];
  SP_TRY(t->all_reduce(t, team, SP_COMBINE_ADD, SP_NUMERIC_F32, in, sums, COUNT, &requests[0]));
  SP_TRY(t->all_reduce(t, team, SP_COMBINE_MINIMUM, SP_NUMERIC_I64, least, least, COUNT,
                       &requests[1]));
  while (!t->is_done(t, requests[1])) usleep(100);
  SP_TRY(t->wait(t, requests, 2, NULL));
  for (int i = 0; i < COUNT; i++) {
    EXPECT(sums[i] == (float)(i * ((1 << t->host_count) - 1)));
    EXPECT(least[i] == (int64_t)(i - t->host_count + 1) * (INT64_C(1) << 40));
  }
  return NULL;
}

// MPI's algorithms split an array among the members, and have special cases when it is short.
static sp_status *short_arrays_reduce_in_place(sp_transport *t, void *context) {
  enum { LONGEST = 2 * MOST_HOSTS + 1 };
  sp_team *team;
  SP_TRY(t->team(t, epoch_of(context), everyone, t->host_count, NULL, &team));
  double data[LONGEST + 1][LONGEST];
  sp_request *requests[LONGEST + 1];
  for (size_t count = 0; count <= LONGEST; count++) {
    double *row = data[count];
    for (size_t i = 0; i < LONGEST; i++) row[i] = (double)((i + 1) << t->host);
    SP_TRY(
        t->all_reduce(t, team, SP_COMBINE_ADD, SP_NUMERIC_F64, row, row, count, &requests[count]));
  }
  SP_TRY(t->wait(t, requests, LONGEST + 1, NULL));
  for (size_t count = 0; count <= LONGEST; count++)
    for (size_t i = 0; i < LONGEST; i++)
      EXPECT(data[count][i] ==
             (double)(i + 1) * (i < count ? (1 << t->host_count) - 1 : 1 << t->host));
  return NULL;
}

// Host h has h * unit elements, so host 0 has none.
static sp_status *scatter_and_gather(sp_transport *t, sp_team *team, size_t unit) {
  enum { MOST = 28000 };
  size_t counts[MOST_HOSTS], bytes[MOST_HOSTS], total = 0, mine = 0;
  for (int host = 0; host < t->host_count; total += counts[host++]) {
    counts[host] = (size_t)host * unit;
    bytes[host] = counts[host] * sizeof(int32_t);
    if (host == t->host) mine = total;
  }
  int32_t in[MOST], out[MOST] = {0};
  for (size_t i = 0; i < total; i++) in[i] = (int32_t)i << t->host;
  sp_request *request;
  SP_TRY(
      t->reduce_scatter(t, team, SP_COMBINE_ADD, SP_NUMERIC_I32, in, out + mine, counts, &request));
  SP_TRY(finish(t, &request));
  SP_TRY(t->all_gather(t, team, out, bytes, &request));
  SP_TRY(finish(t, &request));
  for (size_t i = 0; i < total; i++) EXPECT(out[i] == (int32_t)i * ((1 << t->host_count) - 1));
  return NULL;
}

static sp_status *uneven_parts_scatter_and_gather(sp_transport *t, void *context) {
  sp_team *team;
  SP_TRY(t->team(t, epoch_of(context), everyone, t->host_count, NULL, &team));
  SP_TRY(scatter_and_gather(t, team, 0));
  SP_TRY(scatter_and_gather(t, team, 5));
  return scatter_and_gather(t, team, 1000);
}

// Checks that a team works: the sum of 2^host names its members.
static sp_status *sum_over(sp_transport *t, uint64_t epoch, const int *hosts, int count) {
  sp_team *team;
  sp_request *request;
  int32_t sum = 1 << t->host, want = 0;
  SP_TRY(t->team(t, epoch, hosts, count, NULL, &team));
  SP_TRY(t->all_reduce(t, team, SP_COMBINE_ADD, SP_NUMERIC_I32, &sum, &sum, 1, &request));
  SP_TRY(finish(t, &request));
  for (int m = 0; m < count; m++) want += 1 << hosts[m];
  EXPECT(sum == want);
  return NULL;
}

static sp_status *a_team_needs_only_its_members(sp_transport *t, void *context) {
  if (t->host == 0) return sum_over(t, epoch_of(context), everyone, 1);
  return sum_over(t, epoch_of(context), everyone + 1, t->host_count - 1);
}

static sp_status *cancelled_waits_return(sp_transport *t, void *context) {
  sp_cancel cancel;
  sp_cancel_init(&cancel, NULL);
  sp_cancel_request(&cancel);
  EXPECT(fails_with(t->next(t, &cancel, &(sp_message){0}), SP_CANCELLED));
  // Host 0 never comes.
  if (t->host)
    EXPECT(
        fails_with(t->team(t, epoch_of(context), everyone, t->host_count, &cancel, &(sp_team *){0}),
                   SP_CANCELLED));
  SP_TRY(sum_over(t, epoch_of(context) + 1, everyone, t->host_count));

  // Host 1 comes and goes before the others arrive.
  if (t->host != 1) SP_TRY(barrier(t));
  EXPECT(fails_with(t->team(t, epoch_of(context) + 2, everyone, t->host_count,
                            t->host == 1 ? &cancel : NULL, &(sp_team *){0}),
                    SP_CANCELLED));
  if (t->host == 1) SP_TRY(barrier(t));
  sp_cancel_destroy(&cancel);
  return sum_over(t, epoch_of(context) + 3, everyone, t->host_count);
}

static void raise_flag(void *flag) { atomic_store((atomic_bool *)flag, true); }

static sp_status *abandoned_transfers_give_their_memory_back(sp_transport *t, void *context) {
  uint8_t data[LARGE] = {0};
  int right = (t->host + 1) % t->host_count;
  sp_request *requests[3] = {0};
  SP_TRY(t->send(t, right, (sp_tag){epoch_of(context), 1}, data, LARGE, &requests[0]));
  SP_TRY(t->receive(t, right, (sp_tag){epoch_of(context), 2}, data, LARGE, &requests[2]));
  atomic_bool released = false;
  t->abandon(t, requests, 3, raise_flag, &released);
  EXPECT(!requests[0] && !requests[2]);
  while (!released) usleep(1000);
  return NULL;
}

// ASan checks that the memory lives as long as it must, and no longer than the transport.
static sp_status *the_next_epoch_does_not_meet_an_abandoned_collective(sp_transport *t,
                                                                       void *context) {
  sp_team *team;
  SP_TRY(t->team(t, epoch_of(context), everyone, t->host_count, NULL, &team));
  if (t->host) {
    int32_t *stale = malloc(sizeof *stale);
    EXPECT(stale);
    *stale = 1000;
    sp_request *request;
    SP_TRY(t->all_reduce(t, team, SP_COMBINE_ADD, SP_NUMERIC_I32, stale, stale, 1, &request));
    t->abandon(t, &request, 1, free, stale);
  }
  return sum_over(t, epoch_of(context) + 1, everyone, t->host_count);
}

typedef sp_status *check(sp_transport *t, void *context);

#define CHECKS(X)                                                                                  \
  X(messages_arrive_whole_and_in_order)                                                            \
  X(transfers_meet_by_tag_in_any_order)                                                            \
  X(a_receive_of_another_size_fails_and_frees_the_sender)                                          \
  X(reductions_combine_every_member)                                                               \
  X(short_arrays_reduce_in_place)                                                                  \
  X(uneven_parts_scatter_and_gather)                                                               \
  X(a_team_needs_only_its_members)                                                                 \
  X(cancelled_waits_return)                                                                        \
  X(abandoned_transfers_give_their_memory_back)                                                    \
  X(the_next_epoch_does_not_meet_an_abandoned_collective)

// ---- Over threads ----

static void run_over_threads(void **state) {
  for (int count = 2; count <= MOST_THREADS; count++) {
    thread_hosts *hosts = thread_hosts_create_with_pieces(count, PIECE_BYTES);
    assert_ok(thread_hosts_run(hosts, (check *)*state, &(uint64_t){1}));
    thread_hosts_free(hosts);
  }
}

// MPI has few communicators to give.
TEST(a_team_that_stays_in_step_keeps_its_group) {
  thread_hosts *hosts = thread_hosts_create(3);
  for (uint64_t epoch = 1; epoch < 5; epoch++)
    assert_ok(thread_hosts_run(hosts, reductions_combine_every_member, &epoch));
  assert_int_equal(thread_hosts_group_count(hosts), 1);
  thread_hosts_free(hosts);
}

typedef struct {
  int32_t number;
  sp_request *request;
  atomic_bool is_released;
} lone_sum;

static sp_status *abandon_a_sum_on_host_1(sp_transport *t, void *context) {
  lone_sum *sum = context;
  sp_team *team;
  SP_TRY(t->team(t, 1, everyone, t->host_count, NULL, &team));
  if (t->host != 1) return NULL;
  SP_TRY(t->all_reduce(t, team, SP_COMBINE_ADD, SP_NUMERIC_I32, &sum->number, &sum->number, 1,
                       &sum->request));
  t->abandon(t, &(sp_request *){sum->request}, 1, raise_flag, &sum->is_released);
  return NULL;
}

TEST(an_unfinished_collective_keeps_its_memory_if_mpi_outlives_the_pod) {
  for (int is_borrowed = 0; is_borrowed < 2; is_borrowed++) {
    thread_hosts *hosts = thread_hosts_create(2);
    thread_hosts_member(hosts, 1)->wire->is_borrowed = is_borrowed;
    lone_sum sum = {0};
    assert_ok(thread_hosts_run(hosts, abandon_a_sum_on_host_1, &sum));
    thread_hosts_free(hosts);
    assert_int_equal(sum.is_released, !is_borrowed);
    if (is_borrowed) free(sum.request);
  }
}

TEST(hosts_on_one_machine_share_its_cpus) {
  for (int count = 1; count <= 2; count++) {
    thread_hosts *hosts = thread_hosts_create(count);
    int share = sp_usable_cpus() / count;
    assert_int_equal(sp_hosts_cpus(thread_hosts_member(hosts, 0)), share ? share : 1);
    thread_hosts_free(hosts);
  }
}

static sp_status *state_terms(sp_transport *t, void *hosts) {
  sp_term terms[] = {{"its colour", "red"}, {"its size", "small"}};
  if (t->host == 2) snprintf(terms[1].value, sizeof terms[1].value, "large");
  sp_status *status = sp_hosts_begin_session(thread_hosts_member(hosts, t->host), terms, 2);
  const char *message = sp_status_message(status);
  bool is_named = !strncmp(message, "host 2 (", 8) && strstr(message, "its size: large, not small");
  EXPECT(fails_with(status, SP_FAILED_PRECONDITION) && is_named);
  return NULL;
}

TEST(every_host_names_the_one_that_differs) {
  thread_hosts *hosts = thread_hosts_create(4);
  assert_ok(thread_hosts_run(hosts, state_terms, hosts));
  thread_hosts_free(hosts);
}

// ---- Over MPI ----

// It needs 2 GiB on each host, so it runs only when asked for.
static sp_status *sizes_pass_two_gibibytes(sp_transport *t, void *context) {
  const size_t size = ((size_t)2 << 30) + 24;
  sp_team *team;
  SP_TRY(t->team(t, epoch_of(context), everyone, t->host_count, NULL, &team));
  uint8_t *data = calloc(size, 1);
  EXPECT(data);
  sp_request *request = NULL;
  if (t->host == 0) fill(data, size, 1);
  sp_status *status = t->host == 0   ? t->send(t, 1, (sp_tag){0}, data, size, &request)
                      : t->host == 1 ? t->receive(t, 0, (sp_tag){0}, data, size, &request)
                                     : NULL;
  if (!status) status = finish(t, &request);
  bool is_right = t->host > 1 || holds(data, size, 1);
  if (t->host == 0) fill(data, size, 2);
  if (!status) status = t->all_gather(t, team, data, (size_t[MOST_HOSTS]){size}, &request);
  if (!status) status = finish(t, &request);
  is_right &= holds(data, size, 2);
  free(data);
  SP_TRY(status);
  EXPECT(is_right);
  return NULL;
}

static int run_over_mpi(bool is_huge) {
#define X(name) name,
  static check *const checks[] = {CHECKS(X) sizes_pass_two_gibibytes};
#undef X
  sp_hosts *hosts;
  sp_status *status = sp_hosts_join(NULL, &hosts);
  size_t count = sizeof checks / sizeof *checks - !is_huge;
  for (size_t i = 0; !status && i < count; i++) {
    status = checks[i](sp_hosts_transport(hosts), &(uint64_t){10 * i + 1});
    if (!status) status = barrier(sp_hosts_transport(hosts));
  }
  int exit_status = 0;
  if (!status) status = sp_hosts_leave(hosts, NULL, &exit_status);
  if (status) fprintf(stderr, "%s\n", sp_status_message(status));
  else printf("passed %zu checks\n", count);
  return status != NULL;
}

int main(int argc, char **argv) {
  if (sp_hosts_launched()) return run_over_mpi(argc > 1 && !strcmp(argv[1], "huge"));
#define X(name) {#name, run_over_threads, .initial_state = (void *)(name)},
  const struct CMUnitTest tests[] = {
      CHECKS(X) cmocka_unit_test(a_team_that_stays_in_step_keeps_its_group),
      cmocka_unit_test(an_unfinished_collective_keeps_its_memory_if_mpi_outlives_the_pod),
      cmocka_unit_test(hosts_on_one_machine_share_its_cpus),
      cmocka_unit_test(every_host_names_the_one_that_differs),
  };
#undef X
  return cmocka_run_group_tests(tests, NULL, NULL);
}
