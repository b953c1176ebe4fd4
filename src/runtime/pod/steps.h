// Naming a plan to another host. Every host has the model, so a plan's address is the step that
// reaches it, and its place among that step's plans. A host prepares a step when it first hears of
// it, and keeps it for the session. Steps with the same feeds, fetches and targets are one.
#pragma once

#include "runtime/pod/messages/requests.h"

typedef struct sp_plan_address {
  int step; // From 1; 0 if the plan has no address.
  int index;
} sp_plan_address;

// Sets runtime->steps, which the runtime's arena frees.
SP_MUST_USE sp_status *sp_start_steps(sp_runtime *runtime);

// Gives addresses to the plans of a step that the driver has prepared. The caller holds
// runtime->preparing. It does nothing on other hosts.
SP_MUST_USE sp_status *sp_register_step(sp_runtime *runtime, const sp_step_spec *spec,
                                        struct sp_host_plan *plan);

void sp_put_plan(sp_packet *packet, const struct sp_host_plan *plan);
// The driver finds only the plans of functions, which last as long as the session.
SP_MUST_USE sp_status *sp_take_plan(const sp_context *context, sp_packet *packet,
                                    struct sp_host_plan **out);

sp_handler sp_handle_step;
