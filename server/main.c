// softpod-serve: starts the parts of the server, and drains them when it is told to stop.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/thread.h"
#include "cli/common/flags.h"
#include "cli/common/report.h"
#include "options.h"

typedef struct {
  sp_model *no_model;
  sp_session *system; // Runs nothing. It keeps the TPU system, as versions come and go.
  sv_service service;
  sv_rest *rest;
  sv_grpc *grpc;
  bool has_loader;
  pthread_t loader;
  sp_status *loader_failure;
} server;

static void *run_loader(void *context) {
  server *s = context;
  s->loader_failure = sv_models_run(s->service.models);
  if (s->loader_failure) kill(getpid(), SIGTERM);
  return NULL;
}

static void announce(const char *protocol, const char *host, int port) {
  bool is_ipv6 = strchr(host, ':');
  report(SP_OK, "%s at %s%s%s:%d", protocol, is_ipv6 ? "[" : "", host, is_ipv6 ? "]" : "", port);
}

// The ports open first, so that a probe can tell a server that is loading from one that is dead.
static sp_status *start(server *s, sv_options *o) {
  SP_TRY(sp_model_from_graph_def(NULL, 0, &s->no_model));
  SP_TRY(sp_session_create(s->no_model, &o->system, &s->system));
  o->scheduler.system = s->system;
  SP_TRY(sv_scheduler_create(&o->scheduler, &s->service.scheduler));
  o->models.scheduler = s->service.scheduler;
  o->models.session.shares_system_with = s->system;
  SP_TRY(sv_models_create(&o->models, &s->service.models));

  if (o->has_grpc) SP_TRY(sv_grpc_start(&o->grpc, &s->service, &s->grpc));
  if (o->has_rest) SP_TRY(sv_rest_start(&o->rest, &s->service, &s->rest));
  if (s->grpc) announce("gRPC", o->grpc.address, sv_grpc_port(s->grpc));
  if (s->rest) announce("REST", o->rest.address, sv_rest_port(s->rest));
  SP_TRY(sp_thread_start("sp-models", run_loader, s, &s->loader));
  s->has_loader = true;
  return NULL;
}

static void drain(server *s, int64_t seconds) {
  int64_t deadline = sp_now() + seconds * 1000000000;
  if (s->service.models) sv_models_stop(s->service.models);
  if (s->rest) sv_rest_drain(s->rest);
  if (s->grpc) sv_grpc_drain(s->grpc);
  // The scheduler goes on taking calls, because the fronts may be in the middle of reading some.
  if (s->service.scheduler) sv_scheduler_hurry(s->service.scheduler);
  sv_rest_stop(s->rest, deadline);
  sv_grpc_stop(s->grpc, deadline);
  if (s->service.scheduler) sv_scheduler_drain(s->service.scheduler, deadline);
}

// Creating a session cannot be cancelled, and may take any time. It writes nothing, so it is safe
// to leave it unfinished.
static void join_loader(server *s, int64_t seconds) {
  struct timespec until;
  clock_gettime(CLOCK_REALTIME, &until);
  until.tv_sec += seconds + 1;
  if (!pthread_timedjoin_np(s->loader, NULL, &until)) return;
  report(SP_OK, "stopped while a version was loading");
  _exit(EXIT_SUCCESS);
}

static void free_server(server *s) {
  sv_models_free(s->service.models);
  sv_scheduler_free(s->service.scheduler);
  sp_session_free(s->system);
  sp_model_free(s->no_model);
}

// A shell starts background jobs with SIGINT ignored, and they are meant to go on ignoring it.
static sigset_t block_stop_signals(void) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  struct sigaction inherited;
  if (sigaction(SIGINT, NULL, &inherited) || inherited.sa_handler != SIG_IGN)
    sigaddset(&signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &signals, NULL);
  return signals;
}

// Afterwards Ctrl-C ends the process at once. Supervisors repeat SIGTERM, so that does not.
static void wait_for_stop(sigset_t signals) {
  sigwait(&signals, &(int){0});
  sigdelset(&signals, SIGTERM);
  pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
}

// The usual soft limit, 1024, is below what the connections may need.
static void allow_more_files(void) {
  struct rlimit files;
  if (getrlimit(RLIMIT_NOFILE, &files)) return;
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
}

static sp_status *serve(sv_options *options) {
  signal(SIGPIPE, SIG_IGN);
  allow_more_files();
  sigset_t signals = block_stop_signals();
  server s = {0};
  sp_status *status = start(&s, options);
  if (!status) wait_for_stop(signals);
  bool was_ready = !status && sv_is_ready(&s.service);
  if (was_ready) report(SP_OK, "draining");
  drain(&s, options->drain_seconds);
  if (s.has_loader) join_loader(&s, options->drain_seconds);
  free_server(&s);
  return status ? status : s.loader_failure;
}

static int run(char *const *words, sp_arena *arena) {
  if (flags_ask_for_help(words)) {
    sv_print_usage();
    return EXIT_SUCCESS;
  }
  sv_command_line given;
  if (!sv_parse_command_line(words, arena, &given)) return refuse_usage("serve");
  if (given.version) {
    printf("softpod %s\n", sp_version());
    return EXIT_SUCCESS;
  }
  sv_options options;
  if (!sv_options_from_flags(&given, &options)) return refuse_usage("serve");
  sp_set_memory_limit(given.memory_limit);
  bool ok = succeeded(sv_options_from_files(&given, arena, &options)) && succeeded(serve(&options));
  return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int argc, char **argv) {
  // One write for each line, however many pieces it is made of.
  setvbuf(stderr, NULL, _IOLBF, 0);
  sp_arena arena = {0};
  int exit_status = run(argv + (argc > 0), &arena);
  sp_arena_free(&arena);
  return exit_status;
}
