// Finding the first node that parts, although watching a value keeps an engine from fusing it.
//
// If the ways still end apart with every value watched, the first tap that parts is the answer.
// Otherwise the fault needs some values hidden. Hiding all the taps before some point brings it
// back, and the earliest such point is the end of the first group of nodes that is at fault. A
// second bisection finds the group's start.
#include "numerics/comparison.h"

typedef struct {
  const sp_compared_launch *compared;
  sp_arena *arena;
  sp_tapping narrowest; // Of those with which the ways have ended apart.
  sp_survey survey;     // With that.
} search;

static sp_status *try_hiding(search *s, sp_tapping tapping, bool *ends_apart) {
  sp_survey survey;
  SP_TRY(sp_survey_launch(s->compared, tapping, false, s->arena, &survey));
  *ends_apart = survey.ends_apart;
  if (!survey.ends_apart) return NULL;
  s->narrowest = tapping;
  s->survey = survey;
  return NULL;
}

// Moves one end of the hidden taps as near to `cures` as the fault allows.
static sp_status *narrow(search *s, bool moves_end, int cures) {
  for (;;) {
    sp_tapping tapping = s->narrowest;
    int *edge = moves_end ? &tapping.end_hidden : &tapping.first_hidden;
    if (*edge >= cures - 1 && *edge <= cures + 1) return NULL;
    *edge += (cures - *edge) / 2;
    bool ends_apart;
    SP_TRY(try_hiding(s, tapping, &ends_apart));
    if (!ends_apart) cures = *edge;
  }
}

static sp_status *search_for(search *s) {
  SP_TRY(sp_survey_launch(s->compared, s->narrowest, true, s->arena, &s->survey));
  if (s->survey.ends_apart) return NULL;
  bool ends_apart;
  SP_TRY(try_hiding(s, (sp_tapping){0, s->survey.end_number}, &ends_apart));
  if (!ends_apart) return NULL;
  SP_TRY(narrow(s, true, 0));
  SP_TRY(narrow(s, false, s->narrowest.end_hidden));
  return sp_survey_launch(s->compared, s->narrowest, true, s->arena, &(sp_survey){0});
}

sp_status *sp_localise(const sp_compared_launch *compared, sp_arena *arena, sp_parting *parting) {
  search s = {compared, arena};
  sp_status *status = search_for(&s);
  if (sp_ends_comparison(status)) return status;
  // A way that cannot be compiled has nothing inside to look at.
  bool found = !status && s.survey.ends_apart;
  sp_status_free(status);
  if (!found) return NULL;
  if (s.survey.first.locus.node) *parting = s.survey.first;
  parting->first_hidden = s.survey.first_hidden;
  parting->last_hidden = s.survey.last_hidden;
  return NULL;
}
