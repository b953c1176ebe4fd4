// The dealer, over a dataset that counts what is asked of it. Tests wait for states, never for
// time.
#include "data/dealer.h"

#include <sched.h>

#include "base/thread.h"
#include "support/testing.h"

enum { ENDLESS = -1, NEVER = -1, END = -2 };

typedef struct {
  sp_dataset base;
  int64_t length, fails_at;
  int64_t hangs_at; // Until the producer is cancelled.
  int64_t stops_at; // Stops and releases `dealer`, on the producer's thread.
  sp_dealer *dealer;
  atomic_int asked, closed;
} counter;

static sp_status *count(sp_cursor *cursor, const sp_context *context, sp_tensor **element) {
  counter *self = (counter *)cursor->dataset;
  int64_t k = atomic_fetch_add(&self->asked, 1);
  if (k == self->length) return NULL;
  if (k == self->fails_at) return sp_error(SP_DATA_LOSS, "a bad record");
  while (k == self->hangs_at && !sp_is_cancelled(context->cancel)) sched_yield();
  if (k == self->stops_at) {
    sp_dealer_stop(self->dealer);
    sp_object_release((sp_object *)self->dealer);
  }
  return sp_tensor_create_from(&SP_SCALAR(SP_I64), &k, &element[0]);
}

static void note_closing(sp_cursor *cursor) { ((counter *)cursor->dataset)->closed++; }

static const sp_dataset_kind counter_kind = {sizeof(counter), sizeof(sp_cursor), .next = count,
                                             .close = note_closing};

typedef struct {
  sp_data_session *session;
  counter *counter;
  sp_dealer *dealer;
} table;

static table set_up(int shards, int64_t max_buffer_size, int64_t length) {
  table t;
  assert_ok(sp_data_session_create(NULL, &t.session));
  assert_ok(sp_dataset_create(&counter_kind, &t.counter));
  sp_dataset *dataset = &t.counter->base;
  assert_ok(sp_structure_create(&dataset->arena, 1, &dataset->structure));
  dataset->structure.types[0] = SP_I64;
  t.counter->length = length;
  t.counter->fails_at = t.counter->hangs_at = t.counter->stops_at = NEVER;
  sp_cursor *cursor;
  assert_ok(sp_cursor_open(t.session, dataset, &cursor));
  assert_ok(sp_dealer_create(cursor, shards, max_buffer_size, &t.dealer));
  return t;
}

static void tear_down(table *t) {
  if (t->dealer) sp_dealer_stop(t->dealer);
  sp_object_release((sp_object *)t->dealer);
  sp_object_release(&t->session->object);
  assert_int_equal(t->counter->closed, 1);
  sp_object_release(&t->counter->base.object);
}

static sp_status *try_read(sp_dealer *dealer, sp_cancel *cancel, int shard, int64_t *value) {
  sp_tensor *element = NULL;
  SP_TRY(sp_dealer_read(dealer, &(sp_context){.cancel = cancel}, shard, &element));
  *value = element ? sp_tensor_int(element, 0) : END;
  sp_tensor_release(element);
  return NULL;
}

static int64_t read_shard(const table *t, int shard) {
  int64_t value = NEVER;
  assert_ok(try_read(t->dealer, NULL, shard, &value));
  return value;
}

static void await_stall(const table *t, int shard) {
  while (!sp_dealer_inspect(t->dealer, shard).stalls_producer) sched_yield();
}

// Reads one shard `reads` times on a thread of its own.
typedef struct {
  sp_dealer *dealer;
  int shard, reads;
  sp_cancel cancel;
  pthread_t thread;
  int done;
  int64_t values[256];
  sp_status *status;
} reader;

static void *run_reader(void *argument) {
  reader *r = argument;
  for (; r->done < r->reads; r->done++) {
    r->status = try_read(r->dealer, &r->cancel, r->shard, &r->values[r->done]);
    if (r->status) break;
  }
  return NULL;
}

static void start_reader(reader *r, const table *t, int shard, int reads) {
  *r = (reader){t->dealer, shard, reads};
  sp_cancel_init(&r->cancel, NULL);
  assert_ok(sp_thread_start("reader", run_reader, r, &r->thread));
}

static void start_blocked_reader(reader *r, const table *t, int shard) {
  int before = sp_dealer_inspect(t->dealer, shard).waiting_readers;
  start_reader(r, t, shard, 1);
  while (sp_dealer_inspect(t->dealer, shard).waiting_readers == before) sched_yield();
}

static sp_status *finish_reader(reader *r) {
  pthread_join(r->thread, NULL);
  sp_cancel_destroy(&r->cancel);
  return r->status;
}

TEST(the_producer_fills_each_shard_to_max_buffer_size_and_then_waits) {
  enum { SHARDS = 4 };
  for (int size = 1; size <= 5; size++) {
    table t = set_up(SHARDS, size, ENDLESS);
    assert_int_equal(read_shard(&t, 0), 0);

    // Shard 0 has made up for its read, so it is full shard 1's turn.
    await_stall(&t, 1);
    for (int shard = 0; shard < SHARDS; shard++)
      assert_int_equal(sp_dealer_inspect(t.dealer, shard).buffered, size);
    assert_int_equal(t.counter->asked, 1 + SHARDS * size);

    // Room elsewhere does not move it. Room in shard 1 does, as far as the next full shard.
    assert_int_equal(read_shard(&t, 2), 2);
    assert_true(sp_dealer_inspect(t.dealer, 1).stalls_producer);
    assert_int_equal(read_shard(&t, 1), 1);
    await_stall(&t, 3);
    assert_int_equal(t.counter->asked, 3 + SHARDS * size);
    tear_down(&t);
  }
}

TEST(nothing_is_made_before_the_first_read) {
  table t = set_up(2, 3, ENDLESS);
  sp_dealer_stop(t.dealer);
  assert_int_equal(t.counter->closed, 1); // Here and now, so no producer had the cursor.
  assert_int_equal(t.counter->asked, 0);
  tear_down(&t);
}

TEST(without_a_buffer_only_a_waiting_reader_gets_an_element_made) {
  table t = set_up(2, 0, ENDLESS);
  for (int k = 0; k < 6; k++) {
    assert_int_equal(read_shard(&t, k % 2), k);
    await_stall(&t, (k + 1) % 2);
    assert_int_equal(t.counter->asked, k + 1);
  }
  tear_down(&t);
}

TEST(element_k_goes_to_shard_k_mod_s_under_concurrent_reads) {
  enum { SHARDS = 5, READS = 200 };
  for (int size = 0; size <= 2; size++) {
    table t = set_up(SHARDS, size, ENDLESS);
    reader readers[SHARDS];
    for (int shard = SHARDS; shard-- > 0;) start_reader(&readers[shard], &t, shard, READS);
    for (int shard = 0; shard < SHARDS; shard++) {
      assert_ok(finish_reader(&readers[shard]));
      for (int i = 0; i < READS; i++)
        assert_int_equal(readers[shard].values[i], i * SHARDS + shard);
    }
    tear_down(&t);
  }
}

TEST(readers_of_one_shard_get_each_element_once) {
  enum { READERS = 4, READS = 200 };
  table t = set_up(1, 1, ENDLESS);
  reader readers[READERS];
  for (int r = 0; r < READERS; r++) start_reader(&readers[r], &t, 0, READS);
  int seen[READERS * READS] = {0};
  for (int r = 0; r < READERS; r++) {
    assert_ok(finish_reader(&readers[r]));
    for (int i = 0; i < READS; i++) {
      assert_in_range(readers[r].values[i], 0, READERS * READS - 1);
      assert_int_equal(seen[readers[r].values[i]]++, 0);
    }
  }
  tear_down(&t);
}

TEST(a_failure_takes_its_element_s_place_once_and_production_goes_on) {
  table t = set_up(2, 2, ENDLESS);
  t.counter->fails_at = 1;
  assert_int_equal(read_shard(&t, 0), 0);
  assert_int_equal(read_shard(&t, 0), 2);
  int64_t value;
  assert_fails(try_read(t.dealer, NULL, 1, &value), SP_DATA_LOSS, "a bad record");
  assert_int_equal(read_shard(&t, 1), 3);
  tear_down(&t);
}

TEST(production_goes_on_after_a_lack_of_memory) {
  table t = set_up(1, 0, ENDLESS);
  assert_int_equal(read_shard(&t, 0), 0);
  await_stall(&t, 0);
  int64_t value = NEVER;
  sp_set_memory_limit(1);
  sp_status *status = try_read(t.dealer, NULL, 0, &value);
  sp_set_memory_limit(0);
  assert_fails(status, SP_RESOURCE_EXHAUSTED, "out of memory");

  // The producer may have tried again before the limit was lifted.
  for (int i = 0; i < 2 && value == NEVER; i++) sp_status_free(try_read(t.dealer, NULL, 0, &value));
  assert_int_equal(value, 1);
  tear_down(&t);
}

TEST(each_shard_drains_and_then_ends_on_every_read) {
  table t = set_up(3, 2, 4);
  const int64_t want[][3] = {{0, 3, END}, {1, END, END}, {2, END, END}};
  for (int shard = 3; shard-- > 0;)
    for (int i = 0; i < 3; i++) assert_int_equal(read_shard(&t, shard), want[shard][i]);
  assert_int_equal(t.counter->asked, 5);
  tear_down(&t);
}

TEST(the_end_wakes_readers_of_other_shards) {
  table t = set_up(2, 0, 0);
  reader r;
  start_blocked_reader(&r, &t, 1);
  assert_int_equal(read_shard(&t, 0), END);
  assert_ok(finish_reader(&r));
  assert_int_equal(r.values[0], END);
  tear_down(&t);
}

TEST(cancelling_a_read_leaves_the_others_and_loses_no_element) {
  table t = set_up(2, 1, ENDLESS);
  assert_int_equal(read_shard(&t, 0), 0);
  assert_int_equal(read_shard(&t, 0), 2);
  await_stall(&t, 1); // Shard 0 gets no more until shard 1 is read.

  reader cancelled, patient;
  start_blocked_reader(&cancelled, &t, 0);
  start_blocked_reader(&patient, &t, 0);
  sp_cancel_request(&cancelled.cancel);
  assert_fails(finish_reader(&cancelled), SP_CANCELLED, "cancelled");
  assert_int_equal(sp_dealer_inspect(t.dealer, 0).waiting_readers, 1);

  assert_int_equal(read_shard(&t, 1), 1);
  assert_ok(finish_reader(&patient));
  assert_int_equal(patient.values[0], 4);
  assert_int_equal(read_shard(&t, 1), 3);
  assert_int_equal(read_shard(&t, 0), 6);
  tear_down(&t);
}

TEST(cancellations_that_race_with_delivery_lose_no_element) {
  table t = set_up(1, 0, ENDLESS);
  int64_t next = 0;
  for (int round = 0; round < 200; round++) {
    reader r;
    start_reader(&r, &t, 0, 3);
    for (int i = 0; i < round % 8; i++) sched_yield();
    sp_cancel_request(&r.cancel);
    sp_status_free(finish_reader(&r));
    for (int i = 0; i < r.done; i++) assert_int_equal(r.values[i], next++);
    assert_int_equal(read_shard(&t, 0), next++);
  }
  tear_down(&t);
}

TEST(stopping_cancels_waiting_reads_and_the_element_being_made) {
  table t = set_up(2, 1, ENDLESS);
  t.counter->hangs_at = 0;
  reader readers[2];
  for (int shard = 0; shard < 2; shard++) start_blocked_reader(&readers[shard], &t, shard);
  while (!t.counter->asked) sched_yield();

  sp_dealer_stop(t.dealer);
  for (int shard = 0; shard < 2; shard++)
    assert_fails(finish_reader(&readers[shard]), SP_CANCELLED, "initialised again");
  assert_ok(sp_dealer_await_stop(t.dealer, &(sp_context){0}));
  assert_int_equal(t.counter->closed, 1);
  assert_int_equal(t.counter->asked, 1);
  tear_down(&t);
}

TEST(the_last_reference_may_go_on_the_producer_s_thread) {
  table t = set_up(2, 1, ENDLESS);
  t.counter->stops_at = 3;
  t.counter->dealer = t.dealer;
  assert_int_equal(read_shard(&t, 0), 0);
  await_stall(&t, 1);

  sp_object_retain((sp_object *)t.dealer);
  assert_int_equal(read_shard(&t, 1), 1);
  sp_object_release((sp_object *)t.dealer);
  t.dealer = NULL;
  while (!t.counter->closed) sched_yield();
  tear_down(&t);
}

TEST(a_shard_that_does_not_exist_is_refused) {
  table t = set_up(2, 1, ENDLESS);
  int64_t value;
  assert_fails(try_read(t.dealer, NULL, 2, &value), SP_INVALID_ARGUMENT, "shards 0 to 1");
  assert_fails(try_read(t.dealer, NULL, -1, &value), SP_INVALID_ARGUMENT, "shards 0 to 1");
  tear_down(&t);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(the_producer_fills_each_shard_to_max_buffer_size_and_then_waits),
      cmocka_unit_test(nothing_is_made_before_the_first_read),
      cmocka_unit_test(without_a_buffer_only_a_waiting_reader_gets_an_element_made),
      cmocka_unit_test(element_k_goes_to_shard_k_mod_s_under_concurrent_reads),
      cmocka_unit_test(readers_of_one_shard_get_each_element_once),
      cmocka_unit_test(a_failure_takes_its_element_s_place_once_and_production_goes_on),
      cmocka_unit_test(production_goes_on_after_a_lack_of_memory),
      cmocka_unit_test(each_shard_drains_and_then_ends_on_every_read),
      cmocka_unit_test(the_end_wakes_readers_of_other_shards),
      cmocka_unit_test(cancelling_a_read_leaves_the_others_and_loses_no_element),
      cmocka_unit_test(cancellations_that_race_with_delivery_lose_no_element),
      cmocka_unit_test(stopping_cancels_waiting_reads_and_the_element_being_made),
      cmocka_unit_test(the_last_reference_may_go_on_the_producer_s_thread),
      cmocka_unit_test(a_shard_that_does_not_exist_is_refused),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
