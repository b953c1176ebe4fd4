#include "fold/factors.h"

// Groups that are being collected.
typedef struct {
  int size, total, used;
  int32_t *members;
  int *places; // By member: its index in `members` plus one, or 0.
} roster;

static roster empty_roster(sp_builder *b, int size, int total) {
  return (roster){size, total, 0, SP_SCRATCH(b, int32_t, total), SP_SCRATCH(b, int, total)};
}

// Whether `member` can be at `position` in the group that `leader` begins. Those of a new group
// come in order.
static bool seat(roster *r, int leader, int member, int position) {
  if (!r->places[member]) {
    r->members[r->used++] = member;
    r->places[member] = r->used;
  }
  int first = r->places[leader] - 1;
  return first % r->size == 0 && r->places[member] - 1 == first + position;
}

static sp_groups groups_of(const roster *r) {
  return (sp_groups){r->total / r->size, r->size, r->members};
}

bool sp_factor_groups(sp_builder *b, sp_groups groups, int lanes, sp_group_factors *out) {
  int together = 1;
  while (together < groups.size && groups.members[together] / lanes == groups.members[0] / lanes)
    together++;
  if (groups.size % together) return false;
  roster of_lanes = empty_roster(b, together, lanes);
  roster of_devices = empty_roster(b, groups.size / together, groups.count * groups.size / lanes);
  if (!of_lanes.members || !of_lanes.places || !of_devices.members || !of_devices.places)
    return false;

  const int32_t *group = groups.members;
  for (int i = 0; i < groups.count; i++, group += groups.size)
    for (int j = 0; j < groups.size; j++)
      if (!seat(&of_lanes, group[0] % lanes, group[j] % lanes, j % together) ||
          !seat(&of_devices, group[0] / lanes, group[j] / lanes, j / together))
        return false;
  *out = (sp_group_factors){groups_of(&of_lanes), groups_of(&of_devices)};
  return true;
}
