#include "cli/steps/pod.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/common/flags.h"
#include "cli/common/interrupt.h"
#include "cli/common/progress.h"
#include "cli/common/report.h"

// mpirun allows one second between SIGTERM and SIGKILL.
static const double ROLL_CALL_SECONDS = 0.6;

bool pod_is_wanted(char *const *words) {
  for (; *words && strcmp(*words, "--") != 0; words++)
    if (flag_is_named_by("single-host", *words)) return false;
  return sp_hosts_launched();
}

static void on_fault(void *unused, const char *message) {
  (void)unused;
  flockfile(stderr);
  progress_erase_bar();
  report_aloud(SP_UNAVAILABLE, message);
  funlockfile(stderr);
  interrupt_remove_file();
}

static void on_interrupt(void *unused, int number) {
  (void)unused;
  interrupt_raise(number);
}

// A launcher that has lost one rank sends the others SIGTERM, long before they would miss it.
static void on_signal(void *hosts, int number) {
  sp_hosts_interrupt(hosts, number);
  sp_status *status = sp_hosts_call_roll(hosts, ROLL_CALL_SECONDS);
  if (status) report_aloud(sp_status_code(status), sp_status_message(status));
  sp_status_free(status);
}

// Unless it is told otherwise, Open MPI confines each rank to a core or a socket.
static void mention_binding(const run_options *o, const sp_hosts *hosts) {
  const char *neighbours = getenv("OMPI_COMM_WORLD_LOCAL_SIZE");
  if (o->threads || !neighbours || !getenv("OMPI_MCA_orte_bound_at_launch") ||
      getenv("OMPI_MCA_hwloc_base_binding_policy"))
    return;
  long cpus = sysconf(_SC_NPROCESSORS_ONLN), used = sp_hosts_cpus(hosts);
  if (strtol(neighbours, NULL, 10) <= cpus / used / 2)
    report(SP_OK, "mpirun has left each rank %ld of %ld CPUs; --bind-to none shares them all", used,
           cpus);
}

bool pod_join(const run_options *o, sp_hosts **out) {
  sp_hosts_options options = {sizeof options, .timeout_seconds = o->host_timeout,
                              .on_fault = on_fault, .on_interrupt = on_interrupt};
  sp_status *status = sp_hosts_join(&options, out);
  if (status || !pod_is_served_by(*out)) report_resume();
  if (!succeeded(status)) {
    fputs("  With --single-host, each process runs alone.\n", stderr);
    return false;
  }
  interrupt_set_observer(on_signal, *out);
  if (!pod_is_served_by(*out)) mention_binding(o, *out);
  return true;
}

int pod_leave(sp_hosts *hosts, int exit_status) {
  if (!hosts) return exit_status;
  // Once another rank has exited with a failure, the launcher may kill this one.
  if (fflush(stdout) || ferror(stdout)) exit_status = EXIT_FAILURE;
  interrupt_set_observer(NULL, NULL);
  succeeded(sp_hosts_leave(hosts, report_withheld(), &exit_status));
  return exit_status;
}
