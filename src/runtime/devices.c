#include "runtime/devices.h"

#include <string.h>

#include "graph/cluster.h"
#include "graph/node_defs.h"
#include "import/importer.h"
#include "rewrite/placement.h"

static int number_after(sp_bytes device, const char *label) {
  size_t length = strlen(label), at = 0;
  while (at + length < device.size && memcmp(device.data + at, label, length) != 0) at++;
  int number = SP_UNPLACED;
  for (at += length; at < device.size && device.data[at] >= '0' && device.data[at] <= '9'; at++) {
    number = (number < 0 ? 0 : 10 * number) + device.data[at] - '0';
    if (number >= SP_MAX_CORES) return SP_MAX_CORES;
  }
  return number;
}

int sp_task_of_device(sp_bytes device) { return number_after(device, "task:"); }
int sp_ordinal_of_device(sp_bytes device) { return number_after(device, "TPU:"); }

typedef struct {
  sp_devices *devices;
  sp_arena *arena;
} search;

// A topology that is malformed counts for nothing here; a step that reaches it says what is wrong.
static sp_status *note_topology(const Sp__NodeDef *metadata, void *context) {
  const search *s = context;
  sp_devices *devices = s->devices;
  if (devices->core_ids || strcmp(metadata->op, "TPUReplicateMetadata") != 0) return NULL;
  const Sp__AttrValue *attr =
      sp_lookup_attr(metadata->attr, metadata->n_attr, sp_bytes_of("topology"), NULL);
  if (!attr || attr->value_case != SP__ATTR_VALUE__VALUE_S) return NULL;
  sp_arena scratch = {0};
  sp_task_cores tasks = {0};
  sp_status *status =
      sp_read_task_cores((sp_bytes){(const char *)attr->s.data, attr->s.len}, &scratch, &tasks);
  bool fits = !status && tasks.count >= devices->task_count, has_memory = true;
  for (int i = 0; fits && i < tasks.count * tasks.cores_each; i++)
    fits = tasks.ids[i] < devices->core_count;
  if (fits) {
    size_t count = (size_t)tasks.count * (size_t)tasks.cores_each;
    *devices = (sp_devices){devices->core_count, tasks.count, tasks.cores_each,
                            sp_arena_copy(s->arena, tasks.ids, count, sizeof *tasks.ids)};
    has_memory = devices->core_ids;
  }
  sp_arena_free(&scratch);
  has_memory &= sp_status_code(status) != SP_RESOURCE_EXHAUSTED;
  sp_status_free(status);
  return has_memory ? NULL : sp_out_of_memory();
}

static sp_status *note_task(const Sp__NodeDef *def, void *context) {
  sp_devices *devices = context;
  int task = sp_task_of_device(sp_bytes_of(def->device));
  if (task >= devices->task_count) devices->task_count = task + 1;
  return NULL;
}

sp_status *sp_read_devices(const Sp__GraphDef *model, int core_count, sp_arena *arena,
                           sp_devices *out) {
  *out = (sp_devices){core_count, 1};
  SP_TRY(sp_visit_node_defs(model, note_task, out));
  return out->task_count > 1 ? sp_visit_node_defs(model, note_topology, &(search){out, arena})
                             : NULL;
}

static int first_core_of_task(const sp_devices *devices, int task) {
  return (int)((int64_t)task * devices->core_count / devices->task_count);
}

int sp_cores_of_task(const sp_devices *devices, int task) {
  if (task == SP_UNPLACED || devices->task_count == 1) return devices->core_count;
  if (task >= devices->task_count) return 0;
  if (devices->core_ids) return devices->cores_per_task;
  return first_core_of_task(devices, task + 1) - first_core_of_task(devices, task);
}

int sp_core_of_ordinal(const sp_devices *devices, int task, int64_t ordinal) {
  if (ordinal < 0 || ordinal >= sp_cores_of_task(devices, task)) return SP_UNPLACED;
  if (task == SP_UNPLACED || devices->task_count == 1) return (int)ordinal;
  if (devices->core_ids)
    return (int)devices->core_ids[(int64_t)task * devices->cores_per_task + ordinal];
  return first_core_of_task(devices, task) + (int)ordinal;
}
