#include "scheduling/queue.h"

#include <unistd.h>

#include "base/cancel.h"
#include "base/clock.h"
#include "support/testing.h"

static const int64_t MILLISECOND = 1000000, HOUR = INT64_C(3600000000000);

typedef struct {
  sv_task task;
  int shape;
  bool is_bad;
  atomic_bool is_held; // Its run lasts until this is cleared, or the run is cancelled.
  atomic_int runs, endings;
  int64_t batch_rows; // Of its last run.
  sp_code code;
} request;

static bool have_one_shape(const sv_task *a, const sv_task *b) {
  return ((const request *)a)->shape == ((const request *)b)->shape;
}

static sp_status *run(sv_task *first, sp_cancel *cancel) {
  int64_t rows = 0;
  for (sv_task *task = first; task; task = sv_next_task(task)) rows += task->rows;
  for (sv_task *task = first; task; task = sv_next_task(task)) {
    ((request *)task)->batch_rows = rows;
    ((request *)task)->runs++;
  }
  for (sv_task *task = first; task; task = sv_next_task(task)) {
    while (((request *)task)->is_held && !sp_is_cancelled(cancel)) usleep(100);
    if (((request *)task)->is_bad) return sp_error(SP_INVALID_ARGUMENT, "bad");
  }
  return sp_cancel_check(cancel);
}

static void finish(sv_task *task, sp_status *status) {
  ((request *)task)->code = sp_status_code(status);
  sp_status_free(status);
  ((request *)task)->endings++;
}

typedef struct {
  sv_queue *queue;
  sv_lane lane;
  atomic_int waiting;
} fixture;

static void begin(fixture *f, int64_t timeout, sv_lane lane) {
  *f = (fixture){.lane = lane};
  f->lane.waiting_tasks = &f->waiting;
  if (!lane.most_waiting) f->lane.most_waiting = 1000;
  if (!lane.most_running) f->lane.most_running = 1;
  sv_lane_init(&f->lane);
  assert_ok(
      sv_queue_create(&(sv_queue_options){timeout, 16, have_one_shape, run, finish}, &f->queue));
}

static void end(fixture *f) {
  sv_queue_free(f->queue);
  assert_int_equal(f->waiting, 0);
}

static sp_status *offer(fixture *f, request *r) {
  if (!r->task.lane) r->task.lane = &f->lane;
  r->task.arrival = sp_now();
  return sv_queue_add(f->queue, &r->task);
}

static void add(fixture *f, request *requests, int count) {
  for (int i = 0; i < count; i++) assert_ok(offer(f, &requests[i]));
}

static void start(fixture *f, request *r) {
  add(f, r, 1);
  while (!r->runs) usleep(100);
}

static sp_code outcome(request *r) {
  while (!r->endings) usleep(100);
  return r->code;
}

static void assert_served(request *r, int64_t batch_rows) {
  assert_int_equal(outcome(r), SP_OK);
  assert_int_equal(r->batch_rows, batch_rows);
}

TEST(a_full_lane_refuses_at_once_and_holds_up_no_other) {
  fixture f;
  begin(&f, 0, (sv_lane){.most_waiting = 2});
  request slow = {.is_held = true}, waiting[2] = {0}, refused = {0};
  start(&f, &slow);
  add(&f, waiting, 2);
  assert_fails(offer(&f, &refused), SP_UNAVAILABLE, "2 requests are waiting");

  atomic_int none = 0;
  sv_lane other = {.most_waiting = 1, .waiting_tasks = &none, .most_running = 1};
  sv_lane_init(&other);
  request elsewhere = {{&other}};
  add(&f, &elsewhere, 1);
  assert_served(&elsewhere, 0);
  assert_int_equal(waiting[0].runs, 0);

  slow.is_held = false;
  assert_served(&waiting[1], 0);
  end(&f);
  assert_int_equal(refused.endings, 0);
}

TEST(deadlines_and_cancellation_end_tasks_that_wait_and_tasks_that_run) {
  fixture f;
  begin(&f, 0, (sv_lane){0});
  request endless = {.is_held = true}, cancelled = {0},
          late = {{.deadline = sp_now() + MILLISECOND}};
  start(&f, &endless);
  add(&f, &cancelled, 1);
  add(&f, &late, 1);
  sv_queue_cancel(f.queue, &cancelled.task);
  assert_int_equal(outcome(&cancelled), SP_CANCELLED);
  assert_int_equal(outcome(&late), SP_DEADLINE_EXCEEDED);
  assert_int_equal(cancelled.runs + late.runs, 0);
  sv_queue_cancel(f.queue, &endless.task);
  assert_int_equal(outcome(&endless), SP_CANCELLED);

  request overrunning = {{.deadline = sp_now() + 20 * MILLISECOND}, .is_held = true};
  add(&f, &overrunning, 1);
  assert_int_equal(outcome(&overrunning), SP_DEADLINE_EXCEEDED);
  sv_queue_cancel(f.queue, &overrunning.task);
  end(&f);
  assert_int_equal(overrunning.endings, 1);
}

TEST(tasks_of_one_shape_fill_a_batch_without_waiting_for_the_timeout) {
  fixture f;
  begin(&f, HOUR, (sv_lane){.batch_rows = 4});
  request r[] = {
      {{.rows = 1}}, {{.rows = 2}, .shape = 1}, {{.rows = 3}}, {{.rows = 3}, .shape = 1}};
  add(&f, r, 4);
  assert_served(&r[0], 4);
  assert_served(&r[2], 4);
  assert_served(&r[1], 2); // The next would have overflowed it.
  assert_int_equal(r[3].runs, 0);
  sv_queue_drain(f.queue, INT64_MAX);
  assert_served(&r[3], 3);
  assert_fails(offer(&f, &(request){0}), SP_UNAVAILABLE, "shutting down");
  end(&f);
}

TEST(a_batch_runs_at_its_timeout_but_goes_on_filling_while_the_lane_is_busy) {
  fixture f;
  begin(&f, MILLISECOND, (sv_lane){.batch_rows = 8, .most_waiting = 3});
  request first = {{.rows = 1}, .is_held = true}, later[] = {{{.rows = 1}}, {{.rows = 2}}};
  start(&f, &first);
  add(&f, &later[0], 1);
  usleep(5000);
  add(&f, &later[1], 1);
  assert_fails(offer(&f, &(request){{.rows = 1}}), SP_UNAVAILABLE, "max_enqueued_batches");
  first.is_held = false;
  assert_served(&later[0], 3);
  end(&f);
}

TEST(only_the_bad_task_of_a_batch_fails) {
  fixture f;
  begin(&f, HOUR, (sv_lane){.batch_rows = 3});
  request r[] = {{{.rows = 1}}, {{.rows = 1}, .is_bad = true}, {{.rows = 1}}};
  add(&f, r, 3);
  assert_served(&r[0], 1);
  assert_int_equal(outcome(&r[1]), SP_INVALID_ARGUMENT);
  assert_served(&r[2], 1);
  end(&f);
}

TEST(a_cancelled_task_stops_its_batch_only_if_that_might_never_end) {
  for (int lingers = 0; lingers < 2; lingers++) {
    fixture f;
    begin(&f, HOUR, (sv_lane){.batch_rows = 2, .may_linger = lingers});
    request innocent = {{.rows = 1}}, held = {{.rows = 1}, .is_held = true};
    add(&f, &innocent, 1);
    start(&f, &held);
    sv_queue_cancel(f.queue, &held.task);
    if (!lingers) held.is_held = false;
    assert_int_equal(outcome(&held), SP_CANCELLED);
    assert_served(&innocent, lingers ? 1 : 2);
    end(&f);
  }
}

TEST(draining_stops_what_is_left_at_its_deadline) {
  fixture f;
  begin(&f, 0, (sv_lane){0});
  request r[] = {{.is_held = true}, {.is_held = true}};
  add(&f, r, 2);
  sv_queue_drain(f.queue, sp_now() + MILLISECOND);
  for (int i = 0; i < 2; i++) assert_true(r[i].endings == 1 && r[i].code == SP_UNAVAILABLE);
  end(&f);
}

TEST(every_task_ends_once_and_fails_only_for_its_own_reason) {
  enum { COUNT = 3000 };
  static request r[COUNT];
  static bool is_cancelled[COUNT];
  test_random random = {7};
  fixture f;
  begin(
      &f, MILLISECOND / 10,
      (sv_lane){.batch_rows = 8, .most_waiting = INT32_MAX, .most_running = 3, .may_linger = true});
  for (int i = 0; i < COUNT; i++) {
    r[i].task.rows = random_between(&random, 0, 9);
    r[i].shape = (int)random_between(&random, 0, 2);
    r[i].is_bad = !random_between(&random, 0, 20);
    if (!random_between(&random, 0, 5)) r[i].task.deadline = sp_now() + MILLISECOND / 20;
    add(&f, &r[i], 1);
    int victim = i - (int)random_between(&random, 0, 40);
    if (victim >= 0 && victim % 4 == 0) {
      is_cancelled[victim] = true;
      sv_queue_cancel(f.queue, &r[victim].task);
    }
    if (i % 16 == 0) usleep(50);
  }
  sv_queue_drain(f.queue, INT64_MAX);
  for (int i = 0; i < COUNT; i++) {
    assert_int_equal(r[i].endings, 1);
    if (r[i].code == SP_CANCELLED) assert_true(is_cancelled[i]);
    else if (r[i].code == SP_DEADLINE_EXCEEDED) assert_true(r[i].task.deadline);
    else assert_int_equal(r[i].code, r[i].is_bad ? SP_INVALID_ARGUMENT : SP_OK);
    assert_true(r[i].batch_rows <= 8 || r[i].batch_rows == r[i].task.rows);
  }
  end(&f);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_full_lane_refuses_at_once_and_holds_up_no_other),
      cmocka_unit_test(deadlines_and_cancellation_end_tasks_that_wait_and_tasks_that_run),
      cmocka_unit_test(tasks_of_one_shape_fill_a_batch_without_waiting_for_the_timeout),
      cmocka_unit_test(a_batch_runs_at_its_timeout_but_goes_on_filling_while_the_lane_is_busy),
      cmocka_unit_test(only_the_bad_task_of_a_batch_fails),
      cmocka_unit_test(a_cancelled_task_stops_its_batch_only_if_that_might_never_end),
      cmocka_unit_test(draining_stops_what_is_left_at_its_deadline),
      cmocka_unit_test(every_task_ends_once_and_fails_only_for_its_own_reason),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
