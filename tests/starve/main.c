// Runs one of softpod's programs again and again, each time in a forked child where a call fails.
// starved.py sends it commands, a line each, and every one gets a line of JSON in reply.
//
//   start PLAN\tFOLDER\tWORD...   PLAN is the numbers at the start of a `trial`
//   poll                          how the trial is going
//   relieve                       no more calls fail
//   stop                          sends SIGTERM
//   wait                          describes the trial
//   traces                        where its call failed, and where it crashed
#include <dlfcn.h>
#include <execinfo.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/numbers.h"
#include "base/text.h"
#include "softpod/softpod.h"
#include "starve/files.h"
#include "starve/shortage.h"

enum { MOST_WORDS = 4096, LONGEST_LINE = 1 << 18, EXIT_MISUSED = 98 };

int main(int argc, char **argv);
__typeof__(main) REAL(main);
__typeof__(pthread_create) REAL(pthread_create);
// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): glibc's, for valgrind.
void __libc_freeres(void);

// ---- The child ----

static void on_crash(int number) {
  this_trial->is_relieved = true;
  this_trial->crash.depth = backtrace(this_trial->crash.frames, MOST_FRAMES);
  raise(number);
}

static void watch_for_crashes(void) {
  static const int signals[] = {
#ifndef UNDER_ADDRESS_SANITIZER
      SIGSEGV, SIGFPE,
#endif
      SIGABRT, SIGALRM};
  struct sigaction action = {.sa_handler = on_crash, .sa_flags = (int)SA_RESETHAND};
  for (int i = 0; i < SP_LENGTH(signals); i++) sigaction(signals[i], &action, NULL);
  alarm((unsigned)this_trial->hang_seconds);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
}

static int count_descriptors(void) {
  enum { LOOKED_AT = 48 }; // Each new one is the lowest that is free.
  int count = 0;
  for (int file = 0; file < LOOKED_AT; file++) count += fcntl(file, F_GETFD) >= 0;
  return count;
}

typedef struct {
  char *words[MOST_WORDS];
  int count, exit_status;
  sigset_t mask;
} program;

static void *run_program(void *context) {
  program *p = context;
  pthread_sigmask(SIG_SETMASK, &p->mask, NULL);
  start_watching();
  p->exit_status = REAL(main)(p->count, p->words);
  this_trial->is_relieved = true;
  this_trial->surveys = false;
  return NULL;
}

// The program gets a thread of its own, which gives up its recycled blocks as it ends.
static void run_on_thread(program *p) {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &p->mask);
  pthread_t thread;
  if (REAL(pthread_create)(&thread, NULL, run_program, p)) _exit(EXIT_MISUSED);
  pthread_join(thread, NULL);
}

// What is only kept for reuse is freed first.
static void count_what_is_held(void) {
  sp_buffer_trim();
  this_trial->held.accounted_bytes += (int64_t)sp_memory_in_use();
  this_trial->held.descriptors = count_descriptors();
  __libc_freeres();
}

static _Noreturn void run_child(char *fields) {
  static program p = {{"softpod"}, 1};
  const char *folder = strsep(&fields, "\t");
  while (fields && p.count < MOST_WORDS - 1) p.words[p.count++] = strsep(&fields, "\t");
  stdout = open_failing_stream(STDOUT_FILENO, "w");
  if (fields || !stdout || chdir(folder)) _exit(EXIT_MISUSED);
  watch_for_crashes();
  this_trial->held.accounted_bytes = -(int64_t)sp_memory_in_use();
  run_on_thread(&p);
  count_what_is_held();
  _exit(p.exit_status);
}

// ---- The parent ----

static pid_t start(char *fields) {
  trial *t = this_trial;
  memset(t, 0, offsetof(trial, points));
  char *plan = strsep(&fields, "\t");
  t->failing.shortage = (int)strtol(plan, &plan, 10);
  t->failing.skip = strtoll(plan, &plan, 10);
  t->failing.stack = strtoull(plan, &plan, 10);
  int *rest[] = {&t->persists, &t->retries, &t->repeated_run, &t->surveys, &t->hang_seconds};
  for (int i = 0; i < SP_LENGTH(rest); i++) *rest[i] = (int)strtol(plan, &plan, 10);
  pid_t child = fork();
  if (!child) run_child(fields);
  if (child < 0) _exit(EXIT_MISUSED);
  return child;
}

static sp_text reply;
#define put(...) sp_text_format(&reply, __VA_ARGS__)

// Each frame is a file and an offset, for addr2line.
static void put_trace(const char *name, const trace *stack) {
  put("\"%s\": [", name);
  for (int i = 0; i < stack->depth; i++) {
    Dl_info place = {"?"};
    dladdr(stack->frames[i], &place);
    put("%s[\"%s\", %td]", i ? ", " : "", place.dli_fname,
        (char *)stack->frames[i] - (char *)place.dli_fbase - 1);
  }
  put("]");
}

static void put_traces(void) {
  put_trace("failure", &this_trial->failure);
  put(", ");
  put_trace("crash", &this_trial->crash);
}

static void put_progress(pid_t child) {
  siginfo_t end = {0};
  waitid(P_PID, (id_t)child, &end, WEXITED | WNOHANG | WNOWAIT);
  put("\"has_ended\": %d, \"failures\": %" PRId64 ", \"ports\": [%d, %d]", !!end.si_pid,
      (int64_t)this_trial->failures, this_trial->ports[0], this_trial->ports[1]);
}

static void put_outcome(int status) {
  const trial *t = this_trial;
  put("\"status\": %d, \"failures\": %" PRId64 ", \"retried_run\": %d, \"held\": {\"blocks\": "
      "%" PRId64 ", \"mapped bytes\": %" PRId64 ", \"descriptors\": %" PRId64
      ", \"accounted bytes\": %" PRId64 "}, \"calls\": [",
      WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status), (int64_t)t->failures,
      t->retried_run, (int64_t)t->held.blocks, (int64_t)t->held.mapped_bytes,
      (int64_t)t->held.descriptors, (int64_t)t->held.accounted_bytes);
  for (int i = 0; i < SHORTAGES; i++) put("%s%" PRId64, i ? ", " : "", (int64_t)t->calls[i]);
  put("], \"points\": [");
  for (int i = 0; i < t->point_count && i < MOST_POINTS; i++)
    put("%s[%d, %" PRId64 ", %" PRIu64 "]", i ? ", " : "", t->points[i].shortage, t->points[i].skip,
        t->points[i].stack);
  put("]");
}

// The one argument is the descriptor for replies, since the children have the standard ones.
WRAP(int, main, int argc, char **argv) {
  static char line[LONGEST_LINE];
  if (argc != 2 || !prepare_trials()) return EXIT_MISUSED;
  int replies = (int)strtol(argv[1], NULL, 10), status;
  pid_t child = 0;
  while (fgets(line, sizeof line, stdin)) {
    char *rest = line;
    line[strcspn(line, "\n")] = '\0';
    const char *command = strsep(&rest, " ");
    put("{");
    if (!strcmp(command, "start") && rest) child = start(rest);
    else if (!strcmp(command, "poll")) put_progress(child);
    else if (!strcmp(command, "relieve")) this_trial->is_relieved = true;
    else if (!strcmp(command, "traces")) put_traces();
    else if (!strcmp(command, "stop") && child) kill(child, SIGTERM);
    else if (!strcmp(command, "wait") && waitpid(child, &status, 0) > 0) put_outcome(status);
    else return EXIT_MISUSED;
    put("}\n");
    if (write(replies, reply.data, reply.size) != (ssize_t)reply.size) return EXIT_MISUSED;
    reply.size = 0;
  }
  return EXIT_SUCCESS;
}
