// A PJRT plugin for the ways in which real ones fail. It has two devices, and every program returns
// a copy of its first argument. Its work ends on threads of its own.
//
// The create option `fault` is one of:
//   no_gpu, no_devices   no client, or one without devices
//   full                 uploads run out of memory
//   failing              the last replica of every execution ends with ABORTED
//   slow                 work takes a tenth of a second
//   held                 work waits for test_plugin_state.is_released
//   no_callbacks         events can only be awaited
//   no_copies            copies between buffers are refused
//   no_room_for_copies   they run out of memory
//   unloadable           serialised programs are refused
// Like XLA's GPU plugin, it refuses options that it does not know.
//
// TEST_PLUGIN_FAULT in the environment spoils the plugin itself: old, future, incomplete.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

// The plugin exports one, named `test_plugin`.
typedef struct test_plugin_state {
  atomic_int objects; // Errors, events, buffers and programs that have not been destroyed.
  atomic_int initialisations, compilations;
  atomic_int kept;      // How many arguments the last execution was asked not to donate.
  atomic_int launch_id; // The last execution's.
  atomic_bool is_released;
  char options[256]; // The last client's, as "KEY=TYPE:VALUE ...".
} test_plugin_state;
