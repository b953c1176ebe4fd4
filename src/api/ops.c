#include "api/ops.h"

#include "data/tables.h"
#include "hostops/core/tables.h"
#include "hostops/lists/tables.h"
#include "hostops/lookup/tables.h"
#include "hostops/tables.h"
#include "lower/array/tables.h"
#include "lower/image/tables.h"
#include "lower/linalg/tables.h"
#include "lower/math/tables.h"
#include "lower/nn/tables.h"
#include "lower/random/tables.h"
#include "lower/tpu/tables.h"
#include "lower/xla/tables.h"

const sp_op *const *const sp_all_ops[] = {
    sp_core_tables,   sp_tpu_tables,  sp_math_tables,  sp_linalg_tables,
    sp_image_tables,  sp_nn_tables,   sp_array_tables, sp_random_tables,
    sp_hostop_tables, sp_data_tables, sp_list_tables,  sp_lookup_tables,
    sp_xla_tables,    NULL,
};

const char *sp_supported_op(size_t index) {
  for (const sp_op *const *const *list = sp_all_ops; *list; list++)
    for (const sp_op *const *table = *list; *table; table++)
      for (const sp_op *op = *table; op->name; op++)
        if (*table != sp_foreign_ops && !index--) return op->name;
  return NULL;
}
