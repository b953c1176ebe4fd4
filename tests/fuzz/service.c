#include "fuzz/service.h"

#include <semaphore.h>
#include <unistd.h>

#include "base/thread.h"
#include "server/default_limits.h"
#include "server/models/models.h"
#include "support/files.h"

static const char models[] =
    "model_config_list {"
    "  config { name: 'echo' base_path: 'test://data/serving/echo' }"
    "  config { name: 'several' base_path: 'test://data/serving/several' }"
    "  config { name: 'defaults' base_path: 'test://data/serving_alone/defaults' }"
    "  config { name: 'half_plus_n' base_path: 'test://data/serving/half_plus_n'"
    "           version_labels { key: 'stable' value: 4 } }"
    "}";

static sv_service service;
static sem_t ended;

static void *load_models(void *unused) {
  REQUIRE_OK(sv_models_run(service.models));
  return unused;
}

static void start_service(void) {
  static sp_model *no_model;
  static sp_session *system;
  static sp_path_map urls;
  static sv_config config;
  REQUIRE_OK(sp_model_from_graph_def(NULL, 0, &no_model));
  REQUIRE_OK(sp_session_create(
      no_model, &(sp_session_options){sizeof(sp_session_options), .threads = 1}, &system));
  REQUIRE_OK(
      sv_scheduler_create(&(sv_scheduler_options){system, .threads = 1}, &service.scheduler));
  REQUIRE_OK(
      sp_path_map_create(&(sp_path_mapping){"test://data", FIXTURE("")}, 1, test_arena(), &urls));
  REQUIRE_OK(sv_config_parse(BYTES(models), &urls, test_arena(), &config));

  static sv_models_options options;
  options = (sv_models_options){service.scheduler,
                                {sizeof options.session, .shares_system_with = system},
                                &urls,
                                .load_timeout_ms = SV_LOAD_TIMEOUT_MS,
                                .allow_labels_for_unavailable = true,
                                .config = &config};
  pthread_t loader;
  REQUIRE_OK(sv_models_create(&options, &service.models));
  REQUIRE_OK(sp_thread_start("sp-models", load_models, NULL, &loader));
  pthread_detach(loader);
  while (!sv_is_ready(&service)) usleep(10000);
  sem_init(&ended, 0, 0);
}

sv_service *fuzz_service(void) {
  if (!service.models) start_service();
  return &service;
}

void signal_end_of_call(sv_call *call) {
  (void)call;
  sem_post(&ended);
}

void wait_for_end_of_call(void) {
  while (sem_wait(&ended)) continue; // libFuzzer's timer interrupts it.
}
