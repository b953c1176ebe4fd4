// One session spread over several hosts. Host 0, the driver, runs the steps; the others serve it.
//
// A runtime on one host has no pod. Variables and the queues between hosts and cores are always
// the driver's objects, but the tensors in them may be anywhere: see remote.h.
#pragma once

#include "engine/transport.h"
#include "runtime/host.h"

enum { SP_DRIVER = 0 };

typedef struct sp_pod sp_pod;

// Sets runtime->pod, which the runtime frees; on the driver that ends the others' sp_pod_serve. The
// runtime must have its engine. The transport outlives it, and serves one pod at a time.
SP_MUST_USE sp_status *sp_pod_create(sp_runtime *runtime, sp_transport *transport);
// For every host but the driver: answers requests until the driver's pod is freed, or CANCELLED.
SP_MUST_USE sp_status *sp_pod_serve(sp_pod *pod, sp_cancel *cancel);
// The two halves of its end, around that of the runtime's resources. Both accept NULL.
void sp_pod_stop(sp_pod *pod);
void sp_pod_free(sp_pod *pod);

int sp_pod_host(const sp_pod *pod); // This one.
int sp_pod_host_count(const sp_pod *pod);

// Host h of H owns the cores from floor(hN/H) up to floor((h+1)N/H), which may be none.
int sp_pod_first_core(const sp_pod *pod, int host); // `host` may be H.
int sp_pod_host_of_core(const sp_pod *pod, int core);
