// Tools that work on a whole model: describing it, freeing it from the TPU, checking it before it
// goes to one, and comparing two ways to run it. softpod.h's conventions hold here too.
#ifndef SOFTPOD_TOOLS_H
#define SOFTPOD_TOOLS_H

#include "softpod.h"

#ifdef __cplusplus
extern "C" {
#endif

// ---- Inspecting ----

// ---- Cutting ----

// ---- Converting ----

// ---- Checking ----

// ---- Comparing ----

#ifdef __cplusplus
}
#endif

#endif
