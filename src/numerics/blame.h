// What the parts of the check for NaNs share.
//
// A NaN is harmless until it leaves a cluster, enters a variable or a decision, or is fetched,
// since a select may yet discard it. So on the host a tensor with one only gets a note of whom to
// blame.
#pragma once

#include "numerics/elements.h"
#include "numerics/locus.h"
#include "numerics/notes.h"
#include "numerics/tape.h"

typedef struct sp_nan_check {
  sp_monitor monitor;
  // Each note is a string, and its flag says that a node made the oddity. For a NaN it is a whole
  // message, and for an infinity a phrase such as "first made by 'exp' (Exp)". Only the culprit is
  // called "node", since the drop-in shows the source line of the last that is.
  sp_notes blames[SP_ODDITIES];
} sp_nan_check;

// Says that `source`, such as "feed 'x'", brought the oddity in. The type and census are for a NaN.
SP_PRINTF(5, 6)
void sp_describe_arrival(sp_oddity oddity, const sp_type *type, const sp_census *census,
                         sp_text *out, const char *source, ...);
// The start of the message for a node that made a NaN. Its operands follow.
void sp_describe_making(const sp_locus *locus, const sp_type *type, const sp_census *census,
                        sp_text *out);
void sp_describe_operand(int index, const char *name, const sp_type *type, const sp_census *census,
                         sp_text *out);
void sp_describe_decision(const char *name, const char *op, sp_text *out);
// Explains the oddity in `value`, which is that of `variable` if that is not NULL, and otherwise
// comes from `producer`. Returns whether a node made it.
bool sp_explain_tensor(sp_nan_check *check, sp_oddity oddity, const sp_tensor *value,
                       const sp_variable *variable, const sp_node *producer, sp_text *out);
// Frees the message.
SP_MUST_USE sp_status *sp_blame(sp_nan_check *check, sp_oddity oddity, sp_tensor *about,
                                sp_text *message, bool is_made);

SP_MUST_USE sp_status *sp_check_host_node(sp_monitor *monitor, sp_host_call *call,
                                          sp_monitored_node *run);

// Runs the launch again with taps, and explains the first NaN that leaves it. `received` goes by
// host site, and has the blame for what came through each. `out` stays empty if no NaN leaves.
SP_MUST_USE sp_status *sp_trace_nan(sp_nan_check *check, const sp_monitored_launch *launch,
                                    const sp_tape *tape, const sp_map *received, sp_text *out);
