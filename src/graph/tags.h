// Chooses among a SavedModel's meta graphs.
#pragma once

#include "base/status.h"
#include "proto/saved_model.pb-c.h"

// NULL has no tags.
typedef const Sp__MetaGraphDef__MetaInfoDef *sp_tag_set;

// Picks the set that is exactly the comma-separated `tags`; if that is NULL, the default of
// sp_model_options. The error lists the tags that there are.
SP_MUST_USE sp_status *sp_choose_by_tags(const sp_tag_set *sets, size_t count, const char *tags,
                                         size_t *index);
