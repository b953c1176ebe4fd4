#include "runtime/monitor.h"

#include <string.h>

#include "runtime/absent.h"

bool sp_takes_from_iterator(const sp_node *node) {
  return strstr(node->op_name, "IteratorGetNext");
}

sp_status *sp_run_monitored_node(sp_host_call *call, sp_monitored_node *run) {
  if (!call->context->step_number) return run(call);
  sp_monitor *monitor = call->context->runtime->monitor;
  // A launch that came before the monitor, or in another session, may have left them on a device.
  SP_TRY(sp_fetch_variables(call));
  if (!sp_takes_from_iterator(call->node)) return monitor->node(monitor, call, run);
  // Whatever runs beneath an iterator is no part of the step, on any thread.
  sp_context context = *call->context;
  context.step_number = 0;
  sp_host_call inner = *call;
  inner.context = &context;
  return monitor->node(monitor, &inner, run);
}

sp_status *sp_run_monitored_step(const sp_context *context, const sp_graph *step,
                                 sp_tensor *const *feeds, sp_tensor **results) {
  sp_monitor *monitor = context->runtime->monitor;
  if (monitor->feeds) SP_TRY(monitor->feeds(monitor, step, feeds));
  SP_TRY(sp_run_graph(context, step, feeds, step->parameters.count, results));
  sp_status *status = monitor->results(monitor, context, step, results);
  if (status) sp_tensor_release_all(results, step->results.count);
  return status;
}
