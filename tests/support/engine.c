#include "support/engine.h"

#include <stdlib.h>

#include "support/files.h"

static bool *find_shared(const test_program *test) {
  int count = test->program->body.parameters.count;
  bool *shared = SP_NEW(test_arena(), bool, count);
  for (int i = 0; i < count; i++) {
    shared[i] = true;
    for (int j = i; j < test->argument_count; j += count)
      shared[i] &= test->arguments[j] == test->arguments[i];
  }
  return shared;
}

static sp_status *launch(const test_program *test, sp_engine *engine,
                         const sp_executable *executable, sp_cancel *cancel, sp_tensor ***results) {
  const sp_program *program = test->program;
  *results = calloc((size_t)test->result_count + 1, sizeof(sp_tensor *));
  sp_replica_run *replicas = SP_NEW(test_arena(), sp_replica_run, program->replica_count);
  for (ptrdiff_t r = 0; r < program->replica_count; r++)
    replicas[r] = (sp_replica_run){executable, test->arguments + r * program->body.parameters.count,
                                   *results + r * program->body.results.count};
  return engine->run(engine, replicas, program->replica_count, cancel);
}

sp_status *run_on_engine(const test_program *test, setting *how, sp_tensor ***results) {
  const sp_program *program = test->program;
  sp_pool *pool;
  sp_engine *engine;
  sp_executable *executable;
  assert_ok(sp_pool_create(how->threads, &pool));
  assert_ok(sp_cpu_engine_create(pool, how->settings, &engine));
  assert_ok(engine->compile(engine, program, how->separately ? NULL : find_shared(test), NULL,
                            &executable));
  how->summary = sp_cpu_summarise(executable);

  sp_status *status = launch(test, engine, executable, how->cancel, results);
  for (int i = 0; i < how->repeats && !status; i++) {
    sp_tensor **again;
    assert_ok(launch(test, engine, executable, how->cancel, &again));
    for (int j = 0; j < test->result_count; j++)
      assert_true(sp_tensor_equal(again[j], (*results)[j]));
    free_tensors(again, test->result_count);
  }
  engine->free_executable(executable);
  engine->destroy(engine);
  sp_pool_free(pool);
  return status;
}

sp_cpu_summary check_against_reference(const test_program *test, setting how) {
  sp_tensor **want = reference_results(test), **got;
  assert_ok(run_on_engine(test, &how, &got));
  assert_same_results(test, got, want);
  free_tensors(got, test->result_count);
  // An engine that wrote into an argument or a constant would change the reference's answer.
  got = reference_results(test);
  assert_same_results(test, got, want);
  free_tensors(got, test->result_count);
  free_tensors(want, test->result_count);
  return how.summary;
}

test_program with_arguments(const char *text, unsigned shared, bool fractions) {
  test_program test = {.program = parse_program(text)};
  const sp_block *body = &test.program->body;
  test.argument_count = test.program->replica_count * body->parameters.count;
  test.result_count = test.program->replica_count * body->results.count;
  test.arguments = calloc((size_t)test.argument_count + 1, sizeof(sp_tensor *));
  test_random random = {1};
  for (int i = 0; i < test.argument_count; i++) {
    int parameter = i % body->parameters.count;
    const sp_type *type = &body->parameters.items[parameter]->type;
    bool repeats = i != parameter && (shared >> parameter & 1);
    test.arguments[i] =
        repeats ? sp_tensor_retain(test.arguments[parameter]) : random_tensor(&random, type, 2);
    for (int64_t j = 0; fractions && !repeats && j < sp_type_elements(type); j++)
      ((float *)test.arguments[i]->data)[j] = random_float(&random);
  }
  return test;
}
