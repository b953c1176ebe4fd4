// The tallies behind sp_pjrt_count_work.
#pragma once

typedef enum sp_tally {
  SP_UPLOADS,
  SP_DOWNLOADS,
  SP_DEVICE_COPIES,
  SP_EXECUTIONS,
  SP_DONATIONS,
  SP_TALLY_COUNT,
} sp_tally;

void sp_count_one(sp_tally tally);
