#include "runtime/system.h"

#include <unistd.h>

#include "base/thread.h"
#include "proto/decode.h"
#include "proto/tpu.pb-c.h"
#include "support/files.h"

static const int64_t MINUTE = INT64_C(60000000000);

static int choose(sp_system *system, int count, int64_t nanoseconds) {
  sp_reservation reservation;
  assert_ok(sp_system_reserve(system, SP_CHOOSE_LATER, count, nanoseconds, &reservation));
  return reservation.first;
}

TEST(idle_cores_take_turns) {
  sp_system *system;
  assert_ok(sp_system_create(3, &system));
  for (int call = 0; call < 7; call++) {
    assert_int_equal(choose(system, 1, MINUTE), call % 3);
    sp_system_release(system, &(sp_reservation){call % 3, 1}, MINUTE);
  }
  sp_system_free(system);
}

TEST(a_call_goes_to_the_core_that_will_be_idle_soonest) {
  sp_system *system;
  assert_ok(sp_system_create(3, &system));
  assert_int_equal(choose(system, 1, 900 * MINUTE), 0);
  assert_int_equal(choose(system, 1, 100 * MINUTE), 1);
  assert_int_equal(choose(system, 1, 250 * MINUTE), 2);
  assert_int_equal(choose(system, 1, 100 * MINUTE), 1);
  assert_int_equal(choose(system, 1, 100 * MINUTE), 1);
  assert_int_equal(choose(system, 1, 100 * MINUTE), 2);
  sp_system_release(system, &(sp_reservation){0, 1}, 900 * MINUTE);
  assert_int_equal(choose(system, 1, MINUTE), 0);
  sp_system_free(system);
}

TEST(calls_that_were_never_timed_spread_by_queue_length) {
  sp_system *system;
  assert_ok(sp_system_create(5, &system));
  assert_int_equal(choose(system, 2, 0), 0);
  assert_int_equal(choose(system, 2, 0), 2);
  sp_system_release(system, &(sp_reservation){2, 2}, 0);
  assert_int_equal(choose(system, 2, 0), 2);

  sp_reservation reservation;
  assert_fails(sp_system_reserve(system, 4, 2, 0, &reservation), SP_INVALID_ARGUMENT, "0 to 3");
  assert_fails(sp_system_reserve(system, -1, 1, 0, &reservation), SP_INVALID_ARGUMENT, "is -1");
  assert_fails(sp_system_reserve(system, 0, 6, 0, &reservation), SP_INVALID_ARGUMENT, "6 cores");
  sp_system_free(system);
}

// A call that was expected to end 20 minutes before it began stands for one that is so overdue.
TEST(a_core_that_is_far_overdue_is_expected_to_be_as_late_again) {
  sp_system *system;
  assert_ok(sp_system_create(2, &system));
  assert_int_equal(choose(system, 1, -20 * MINUTE), 0);
  assert_int_equal(choose(system, 1, 15 * MINUTE), 1);
  assert_int_equal(choose(system, 1, 15 * MINUTE), 1);
  assert_int_equal(choose(system, 1, 0), 0);
  sp_system_free(system);
}

typedef struct {
  sp_system *system;
  sp_cancel cancel;
} contender;

static void *occupy_core_one(void *context) {
  contender *c = context;
  return sp_system_occupy(c->system, (sp_core_set){(int[]){1}, 0, 1}, &c->cancel);
}

TEST(a_busy_core_keeps_a_launch_waiting_until_it_is_vacated_or_cancelled) {
  for (int cancels = 0; cancels < 2; cancels++) {
    contender c;
    sp_core_set both = {NULL, 0, 2};
    pthread_t thread;
    void *status;
    assert_ok(sp_system_create(2, &c.system));
    sp_cancel_init(&c.cancel, NULL);
    assert_ok(sp_system_occupy(c.system, both, NULL));
    assert_ok(sp_thread_start("launch", occupy_core_one, &c, &thread));
    if (cancels) sp_cancel_request(&c.cancel);
    else sp_system_vacate(c.system, both);
    pthread_join(thread, &status);
    assert_fails(status, cancels ? SP_CANCELLED : SP_OK, "");
    assert_int_equal(sp_system_launches(c.system, 1), cancels ? 1 : 2);
    sp_cancel_destroy(&c.cancel);
    sp_system_free(c.system);
  }
}

static void *occupy_and_vacate_core_one(void *context) {
  contender *c = context;
  sp_status *status = occupy_core_one(c);
  while (!sp_is_cancelled(&c->cancel)) usleep(100);
  if (!status) sp_system_vacate(c->system, (sp_core_set){NULL, 1, 1});
  return status;
}

// Nothing shows that a thread has begun to wait, so each round gives it longer.
TEST(a_launch_that_waits_has_the_core_by_the_time_that_it_is_vacated) {
  int handed_over = 0;
  for (useconds_t pause = 1000; handed_over < 5; pause += pause / 4) {
    assert_true(pause < 4000000);
    contender c;
    sp_core_set one = {NULL, 1, 1};
    pthread_t thread;
    void *status;
    assert_ok(sp_system_create(2, &c.system));
    sp_cancel_init(&c.cancel, NULL);
    assert_ok(sp_system_occupy(c.system, one, NULL));
    assert_ok(sp_thread_start("launch", occupy_and_vacate_core_one, &c, &thread));
    usleep(pause);
    sp_system_vacate(c.system, one);
    handed_over = sp_system_try_occupy(c.system, one) ? 0 : handed_over + 1;
    sp_cancel_request(&c.cancel);
    pthread_join(thread, &status);
    sp_status_free(status);
    sp_cancel_destroy(&c.cancel);
    sp_system_free(c.system);
  }
}

TEST(the_topology_is_the_squarest_mesh_with_each_core_at_its_id) {
  const int32_t meshes[][4] = {{1, 1, 1, 1}, {1, 3, 1, 1}, {2, 2, 1, 2},
                               {3, 3, 1, 1}, {2, 3, 1, 2}, {8, 16, 1, 2}};
  for (size_t i = 0; i < sizeof meshes / sizeof *meshes; i++) {
    const int32_t *mesh = meshes[i];
    int cores = mesh[0] * mesh[1] * mesh[3];
    sp_system *system;
    sp_bytes serialized;
    Sp__TopologyProto *topology;
    assert_ok(sp_system_create(cores, &system));
    assert_ok(sp_system_topology(system, 1, test_arena(), &serialized));
    assert_ok(
        sp_proto_decode(&sp__topology_proto__descriptor, serialized, test_arena(), &topology));
    assert_memory_equal(topology->mesh_shape, mesh, sizeof meshes[i]);
    assert_int_equal(topology->num_tasks * topology->num_tpu_devices_per_task, cores);
    for (ptrdiff_t id = 0; id < cores; id++) {
      const int32_t *at = &topology->device_coordinates[4 * id];
      assert_true(at[0] < mesh[0] && at[1] < mesh[1] && !at[2] && at[3] < mesh[3]);
      assert_int_equal(at[3] + mesh[3] * (at[0] + mesh[0] * at[1]), id);
    }
    sp_system_free(system);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(idle_cores_take_turns),
      cmocka_unit_test(a_call_goes_to_the_core_that_will_be_idle_soonest),
      cmocka_unit_test(calls_that_were_never_timed_spread_by_queue_length),
      cmocka_unit_test(a_core_that_is_far_overdue_is_expected_to_be_as_late_again),
      cmocka_unit_test(a_busy_core_keeps_a_launch_waiting_until_it_is_vacated_or_cancelled),
      cmocka_unit_test(a_launch_that_waits_has_the_core_by_the_time_that_it_is_vacated),
      cmocka_unit_test(the_topology_is_the_squarest_mesh_with_each_core_at_its_id),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
