#include <fenv.h>
#include <malloc.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>
#include <time.h>

#include "base/cancel.h"
#include "base/pool.h"
#include "base/recycle.h"
#include "base/thread.h"
#include "support/testing.h"

enum { OUTER = 37, INNER = 53, CALLERS = 3 };

typedef struct {
  sp_pool *pool;
  atomic_int visits[OUTER][INNER];
} grid;

static void visit_cell(void *row, int64_t column) {
  atomic_fetch_add((atomic_int *)row + column, 1);
}

static void visit_row(void *context, int64_t row) {
  grid *g = context;
  sp_parallel_for(g->pool, INNER, visit_cell, g->visits[row]);
}

static void *visit_grid(void *context) {
  sp_parallel_for(((grid *)context)->pool, OUTER, visit_row, context);
  return NULL;
}

TEST(nested_loops_from_several_callers_run_each_task_once) {
  for (int threads = 1; threads <= 5; threads += 2) {
    static grid g;
    g = (grid){0};
    assert_ok(sp_pool_create(threads, &g.pool));
    pthread_t callers[CALLERS];
    for (int i = 0; i < CALLERS; i++)
      assert_ok(sp_thread_start("caller", visit_grid, &g, &callers[i]));
    for (int i = 0; i < CALLERS; i++) pthread_join(callers[i], NULL);
    sp_pool_free(g.pool);
    for (int i = 0; i < OUTER * INNER; i++)
      assert_int_equal(g.visits[i / INNER][i % INNER], CALLERS);
  }
}

typedef struct {
  sp_pool *pool;
  int depth;
  atomic_int *leaves;
} level;

static void descend(void *context, int64_t index) {
  const level *above = context;
  level below = {above->pool, above->depth - 1, above->leaves};
  if (index || !below.depth) atomic_fetch_add(above->leaves, 1);
  else sp_parallel_for(above->pool, 2, descend, &below);
}

TEST(more_open_loops_than_the_pool_has_slots_still_run) {
  enum { DEPTH = 100 };
  atomic_int leaves = 0;
  level top = {.depth = DEPTH, .leaves = &leaves};
  assert_ok(sp_pool_create(3, &top.pool));
  sp_parallel_for(top.pool, 2, descend, &top);
  sp_pool_free(top.pool);
  assert_int_equal(leaves, DEPTH + 1);
}

static void outlast_the_spinning(void) { nanosleep(&(struct timespec){0, 10000000}, NULL); }

// Breaks the rule against waiting, so that it ends only if both threads have come.
static void meet_and_linger(void *arrivals, int64_t index) {
  atomic_fetch_add((atomic_int *)arrivals, 1);
  while (atomic_load((atomic_int *)arrivals) < 2) sched_yield();
  if (index) outlast_the_spinning();
}

TEST(a_sleeping_worker_is_woken_for_a_loop_and_wakes_the_caller_at_its_end) {
  sp_pool *pool;
  assert_ok(sp_pool_create(2, &pool));
  for (int round = 0; round < 3; round++) {
    outlast_the_spinning();
    atomic_int arrivals = 0;
    sp_parallel_for(pool, 2, meet_and_linger, &arrivals);
    assert_int_equal(arrivals, 2);
  }
  sp_pool_free(pool);
}

enum { BLOCKS = 400 };

static size_t size_of_block(int i) { return 1 + (size_t)(i * i) / 2; }

static void *refill_blocks(void *blocks) {
  char **block = blocks;
  for (int i = 0; i < BLOCKS; i++) sp_block_free(block[i], size_of_block(i));
  for (int i = 0; i < BLOCKS; i++)
    if ((block[i] = sp_block_alloc(size_of_block(i)))) memset(block[i], i % 100, size_of_block(i));
  return NULL;
}

TEST(blocks_that_pass_between_threads_never_overlap) {
  char *blocks[BLOCKS] = {0};
  for (int round = 0; round < 3; round++) {
    pthread_t thread;
    assert_ok(sp_thread_start("refiller", refill_blocks, blocks, &thread));
    pthread_join(thread, NULL);
    refill_blocks(blocks);
  }
  for (int i = 0; i < BLOCKS; i++) {
    assert_true(blocks[i][0] == i % 100 && blocks[i][size_of_block(i) - 1] == i % 100);
    sp_block_free(blocks[i], size_of_block(i));
  }
}

static sp_status *fail_from_seven(void *context, int64_t index) {
  (void)context;
  return index < 7 ? NULL : sp_error(SP_ABORTED, "task %d.", (int)index);
}

TEST(the_failure_with_the_lowest_index_is_reported) {
  sp_pool *pool;
  assert_ok(sp_pool_create(4, &pool));
  assert_fails(sp_parallel_try(pool, 100, fail_from_seven, NULL), SP_ABORTED, "task 7.");
  sp_pool_free(pool);
}

static void *wait_until_cancelled(void *cancel) {
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  pthread_cond_t never = PTHREAD_COND_INITIALIZER;
  sp_watcher watcher;
  sp_cancel_watch(cancel, &watcher, &mutex, &never);
  pthread_mutex_lock(&mutex);
  while (!sp_is_cancelled(cancel)) pthread_cond_wait(&never, &mutex);
  pthread_mutex_unlock(&mutex);
  sp_cancel_unwatch(&watcher);
  return sp_cancel_check(cancel);
}

TEST(cancellation_flows_down_and_wakes_waiters) {
  sp_cancel root, child, sibling, late;
  sp_cancel_init(&root, NULL);
  sp_cancel_init(&child, &root);
  sp_cancel_init(&sibling, &root);
  sp_cancel_request(&sibling);
  assert_false(sp_is_cancelled(&root) || sp_is_cancelled(&child));

  pthread_t waiter;
  void *status;
  assert_ok(sp_thread_start("waiter", wait_until_cancelled, &child, &waiter));
  sp_cancel_request(&root);
  pthread_join(waiter, &status);
  assert_fails(status, SP_CANCELLED, "");
  sp_cancel_init(&late, &root);
  assert_true(sp_is_cancelled(&late));
  sp_cancel_destroy(&late);
  sp_cancel_destroy(&sibling);
  sp_cancel_destroy(&child);
  sp_cancel_destroy(&root);
}

enum { HANDED_BLOCKS = 128, HANDED_BYTES = 4096 };

static void *allocate_blocks(void *blocks) {
  for (int i = 0; i < HANDED_BLOCKS; i++) ((void **)blocks)[i] = sp_block_alloc(HANDED_BYTES);
  return NULL;
}

TEST(a_thread_does_not_hoard_the_blocks_that_another_hands_it) {
  void *blocks[HANDED_BLOCKS];
  size_t before = mallinfo2().uordblks;
  pthread_t giver;
  assert_ok(sp_thread_start("giver", allocate_blocks, blocks, &giver));
  pthread_join(giver, NULL);
  for (int i = 0; i < HANDED_BLOCKS; i++) sp_block_free(blocks[i], HANDED_BYTES);
  assert_true(mallinfo2().uordblks < before + HANDED_BLOCKS * HANDED_BYTES / 2);
}

typedef struct {
  atomic_int arrived;
  float sums[2];
} pair_of_sums;

// Each of the two tasks waits for the other, so they run on different threads.
static void add_a_trifle(void *context, int64_t index) {
  pair_of_sums *pair = context;
  for (pair->arrived++; pair->arrived < 2;) sched_yield();
  volatile float one = 1, trifle = 1e-20f;
  pair->sums[index] = one + trifle;
}

TEST(workers_compute_in_the_callers_floating_point_mode) {
  sp_pool *pool = NULL;
  assert_ok(sp_pool_create(2, &pool));
  pair_of_sums upward = {0}, nearest = {0};
  fesetround(FE_UPWARD);
  sp_parallel_for(pool, 2, add_a_trifle, &upward);
  fesetround(FE_TONEAREST);
  sp_parallel_for(pool, 2, add_a_trifle, &nearest);
  sp_pool_free(pool);
  assert_true(upward.sums[0] > 1 && upward.sums[1] > 1);
  assert_true(nearest.sums[0] == 1 && nearest.sums[1] == 1);
}

static void *read_signal_mask(void *mask) {
  pthread_sigmask(SIG_BLOCK, NULL, mask);
  return NULL;
}

TEST(a_thread_blocks_signals_but_not_its_own_faults) {
  sigset_t mask;
  pthread_t thread;
  assert_ok(sp_thread_start("masked", read_signal_mask, &mask, &thread));
  pthread_join(thread, NULL);
  assert_true(sigismember(&mask, SIGINT) && sigismember(&mask, SIGPIPE));
  assert_false(sigismember(&mask, SIGSEGV) || sigismember(&mask, SIGBUS));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(nested_loops_from_several_callers_run_each_task_once),
      cmocka_unit_test(more_open_loops_than_the_pool_has_slots_still_run),
      cmocka_unit_test(a_sleeping_worker_is_woken_for_a_loop_and_wakes_the_caller_at_its_end),
      cmocka_unit_test(blocks_that_pass_between_threads_never_overlap),
      cmocka_unit_test(the_failure_with_the_lowest_index_is_reported),
      cmocka_unit_test(cancellation_flows_down_and_wakes_waiters),
      cmocka_unit_test(a_thread_does_not_hoard_the_blocks_that_another_hands_it),
      cmocka_unit_test(workers_compute_in_the_callers_floating_point_mode),
      cmocka_unit_test(a_thread_blocks_signals_but_not_its_own_faults),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
