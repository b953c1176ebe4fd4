// Joining a pod through MPI, and what its hosts must have in common.
#include "api/hosts.h"

#include <inttypes.h>
#include <stdio.h>

#include "io/crc32c.h"
#include "kernels/isa.h"
#include "mpi/hosts.h"
#include "mpi/launcher.h"
#include "runtime/pod/pod.h"

enum { MOST_TIMEOUT_SECONDS = 1000000 };

// An MPI that cannot talk to the launcher makes each process a world of its own.
static sp_status *check_count(sp_hosts *hosts) {
  int launched = sp_launcher_size(), joined = sp_hosts_count(hosts);
  if (joined > 1 || launched <= 1) return NULL;
  sp_status_free(sp_hosts_leave(hosts, NULL, &(int){0}));
  return sp_error(SP_FAILED_PRECONDITION,
                  "the launcher started %d processes, but MPI sees only this one\n  Use the mpirun "
                  "of the MPI that softpod was built with, or give srun --mpi=pmix or --mpi=pmi2",
                  launched);
}

sp_status *sp_hosts_join(const sp_hosts_options *given, sp_hosts **out) {
  SP_REQUIRE_POINTERS(out);
  sp_hosts_options options;
  SP_TRY(sp_read_options(given, &options, sizeof options, "sp_hosts_options"));
  double timeout = options.timeout_seconds;
  if (timeout != 0 && !(timeout >= 1 && timeout <= MOST_TIMEOUT_SECONDS))
    return sp_error(SP_INVALID_ARGUMENT, "a host's timeout is 1 to %d seconds, not %g",
                    MOST_TIMEOUT_SECONDS, timeout);
  sp_wire_opener *open;
  sp_hosts *hosts;
  SP_TRY(sp_load_mpi_module(&open));
  SP_TRY(sp_hosts_join_over(open, NULL, &options, &hosts));
  SP_TRY(check_count(hosts));
  *out = hosts;
  return NULL;
}

typedef struct {
  ProtobufCBuffer buffer;
  uint64_t size;
  uint32_t crc;
} fingerprint;

static void absorb(ProtobufCBuffer *buffer, size_t size, const uint8_t *data) {
  fingerprint *f = (fingerprint *)buffer;
  f->size += size;
  if (size) f->crc = sp_crc32c(f->crc, data, size);
}

static SP_PRINTF(2, 3) sp_term term(const char *name, const char *format, ...) {
  sp_term t = {name};
  va_list args;
  va_start(args, format);
  vsnprintf(t.value, sizeof t.value, format, args);
  va_end(args);
  return t;
}

sp_status *sp_session_spread(sp_session *session, sp_hosts *hosts) {
  // The graph and not the file, which may be elsewhere or hold other graphs too.
  fingerprint graph = {{absorb}};
  protobuf_c_message_pack_to_buffer(&session->model->graph->base, &graph.buffer);
  sp_settings settings = session->runtime->settings;
  const sp_term terms[] = {
      term("its model", "%" PRIu64 " bytes with CRC %08" PRIx32, graph.size, graph.crc),
      term("the number of cores", "%d", sp_session_core_count(session)),
      term("its precision", "%s", settings.tpu_precision ? "tpu" : "float32"),
      term("the optimisations that are disabled", "set %#x", settings.disabled),
      term("the order of summation", "%s", settings.fixed_sum_order ? "fixed" : "free"),
      // Each host updates its own copy of a replicated variable, and the copies must not drift.
      term("its instruction set, which SOFTPOD_MAX_ISA can cap", "%s",
           sp_isa_name(sp_active_isa())),
  };
  SP_TRY(sp_hosts_begin_session(hosts, terms, sizeof terms / sizeof *terms));
  session->hosts = hosts;
  return sp_pod_create(session->runtime, sp_hosts_transport(hosts));
}

sp_status *sp_session_serve_driver(sp_session *session, sp_cancel *cancel) {
  SP_REQUIRE_POINTERS(session);
  if (!session->hosts || sp_hosts_index(session->hosts) == SP_DRIVER)
    return sp_error(SP_FAILED_PRECONDITION, "only a pod's hosts other than host 0 can serve");
  return sp_cancel_outcome(cancel, sp_pod_serve(session->runtime->pod, cancel));
}
