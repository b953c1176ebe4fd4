// The part of PJRT's binary interface that softpod calls. Structs, fields and constants keep PJRT's
// names, in our spelling, so that tests/pjrt/test_abi.py can compare each with the real header.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { SP_PJRT_MAJOR_VERSION = 0, SP_PJRT_OLDEST_MINOR_VERSION = 67 };

// Every struct starts with its size and a list of extensions.
#define SP_PJRT_HEAD                                                                               \
  size_t struct_size;                                                                              \
  void *extension_start
// PJRT grows a struct at its end, and a plugin may refuse one that is shorter than its own. So ours
// end in zeros, which are the defaults of the fields that we do not know.
#define SP_PJRT_ROOM void *room[32] // NOLINT(bugprone-macro-parentheses)

// The plugin's objects.
typedef struct sp_pjrt_raw_error sp_pjrt_raw_error;
typedef struct sp_pjrt_raw_event sp_pjrt_raw_event;
typedef struct sp_pjrt_raw_client sp_pjrt_raw_client;
typedef struct sp_pjrt_raw_device sp_pjrt_raw_device;
typedef struct sp_pjrt_raw_description sp_pjrt_raw_description;
typedef struct sp_pjrt_raw_executable sp_pjrt_raw_executable;
typedef struct sp_pjrt_raw_loaded sp_pjrt_raw_loaded;
typedef struct sp_pjrt_buffer sp_pjrt_buffer;

// ---- Values ----

enum {
  SP_PJRT_NAMED_VALUE_STRING = 0,
  SP_PJRT_NAMED_VALUE_INT64 = 1,
  SP_PJRT_NAMED_VALUE_INT64_LIST = 2,
  SP_PJRT_NAMED_VALUE_FLOAT = 3,
  SP_PJRT_NAMED_VALUE_BOOL = 4,
};

typedef struct {
  SP_PJRT_HEAD;
  const char *name;
  size_t name_size;
  int type;
  union {
    const char *string_value;
    int64_t int64_value;
    const int64_t *int64_array_value;
    float float_value;
    bool bool_value;
  };
  size_t value_size;
} sp_pjrt_named_value;

enum {
  SP_PJRT_BUFFER_TYPE_INVALID = 0,
  SP_PJRT_BUFFER_TYPE_PRED = 1,
  SP_PJRT_BUFFER_TYPE_S8 = 2,
  SP_PJRT_BUFFER_TYPE_S16 = 3,
  SP_PJRT_BUFFER_TYPE_S32 = 4,
  SP_PJRT_BUFFER_TYPE_S64 = 5,
  SP_PJRT_BUFFER_TYPE_U8 = 6,
  SP_PJRT_BUFFER_TYPE_U16 = 7,
  SP_PJRT_BUFFER_TYPE_U32 = 8,
  SP_PJRT_BUFFER_TYPE_U64 = 9,
  SP_PJRT_BUFFER_TYPE_F16 = 10,
  SP_PJRT_BUFFER_TYPE_F32 = 11,
  SP_PJRT_BUFFER_TYPE_F64 = 12,
  SP_PJRT_BUFFER_TYPE_BF16 = 13,
  SP_PJRT_BUFFER_TYPE_C64 = 14,
};

enum {
  SP_PJRT_HOST_BUFFER_SEMANTICS_IMMUTABLE_ONLY_DURING_CALL = 0,
  SP_PJRT_HOST_BUFFER_SEMANTICS_IMMUTABLE_UNTIL_TRANSFER_COMPLETES = 1,
};

enum { SP_PJRT_BUFFER_MEMORY_LAYOUT_TYPE_TILED = 0 };

typedef struct {
  SP_PJRT_HEAD;
  const int64_t *minor_to_major;
  size_t minor_to_major_size;
  const int64_t *tile_dims;
  const size_t *tile_dim_sizes;
  size_t num_tiles;
} sp_pjrt_buffer_memory_layout_tiled;

typedef struct {
  SP_PJRT_HEAD;
  sp_pjrt_buffer_memory_layout_tiled tiled;
  int type;
  SP_PJRT_ROOM;
} sp_pjrt_buffer_memory_layout;

typedef struct {
  SP_PJRT_HEAD;
  const char *code;
  size_t code_size;
  const char *format;
  size_t format_size;
  SP_PJRT_ROOM;
} sp_pjrt_program;

typedef struct {
  SP_PJRT_HEAD;
  void *send_callbacks, *recv_callbacks;
  size_t num_send_ops, num_recv_ops;
  int launch_id;
  const int64_t *non_donatable_input_indices;
  size_t num_non_donatable_input_indices;
  SP_PJRT_ROOM;
} sp_pjrt_execute_options;

// ---- Each call's arguments and results ----

typedef struct {
  SP_PJRT_HEAD;
  sp_pjrt_raw_error *error;
  SP_PJRT_ROOM;
} sp_pjrt_error_destroy_args;

typedef struct {
  SP_PJRT_HEAD;
  const sp_pjrt_raw_error *error;
  const char *message;
  size_t message_size;
  SP_PJRT_ROOM;
} sp_pjrt_error_message_args;

typedef struct {
  SP_PJRT_HEAD;
  const sp_pjrt_raw_error *error;
  int code;
  SP_PJRT_ROOM;
} sp_pjrt_error_get_code_args;

typedef struct {
  SP_PJRT_HEAD;
  SP_PJRT_ROOM;
} sp_pjrt_plugin_initialize_args;

typedef struct {
  SP_PJRT_HEAD;
  sp_pjrt_raw_event *event;
  SP_PJRT_ROOM;
} sp_pjrt_event_destroy_args;

typedef struct {
  SP_PJRT_HEAD;
  sp_pjrt_raw_event *event;
  SP_PJRT_ROOM;
} sp_pjrt_event_await_args;

typedef struct {
  SP_PJRT_HEAD;
  sp_pjrt_raw_event *event;
  void (*callback)(sp_pjrt_raw_error *error, void *user_arg);
  void *user_arg;
  SP_PJRT_ROOM;
} sp_pjrt_event_on_ready_args;

typedef struct {
  SP_PJRT_HEAD;
  const sp_pjrt_named_value *create_options;
  size_t num_options;
  void *kv_get_callback, *kv_get_user_arg, *kv_put_callback, *kv_put_user_arg;
  sp_pjrt_raw_client *client;
  SP_PJRT_ROOM;
} sp_pjrt_client_create_args;

typedef struct {
  SP_PJRT_HEAD;
  sp_pjrt_raw_client *client;
  SP_PJRT_ROOM;
} sp_pjrt_client_destroy_args;

typedef struct {
  SP_PJRT_HEAD;
  sp_pjrt_raw_client *client;
  const char *platform_name;
  size_t platform_name_size;
  SP_PJRT_ROOM;
} sp_pjrt_client_platform_name_args;

typedef struct {
  SP_PJRT_HEAD;
  sp_pjrt_raw_client *client;
  const char *platform_version;
  size_t platform_version_size;
  SP_PJRT_ROOM;
} sp_pjrt_client_platform_version_args;

typedef struct {
  SP_PJRT_HEAD;
  sp_pjrt_raw_client *client;
  sp_pjrt_raw_device *const *addressable_devices;
  size_t num_addressable_devices;
  SP_PJRT_ROOM;
} sp_pjrt_client_addressable_devices_args;

typedef struct {
  SP_PJRT_HEAD;
  sp_pjrt_raw_client *client;
  const sp_pjrt_program *program;
  const char *compile_options;
  size_t compile_options_size;
  sp_pjrt_raw_loaded *executable;
  SP_PJRT_ROOM;
} sp_pjrt_client_compile_args;

typedef struct {
  SP_PJRT_HEAD;
  sp_pjrt_raw_client *client;
  const void *data;
  int type;
  const int64_t *dims;
  size_t num_dims;
  const int64_t *byte_strides;
  size_t num_byte_strides;
  int host_buffer_semantics;
  sp_pjrt_raw_device *device;
  void *memory, *device_layout;
  sp_pjrt_raw_event *done_with_host_buffer;
  sp_pjrt_buffer *buffer;
  SP_PJRT_ROOM;
} sp_pjrt_client_buffer_from_host_buffer_args;

typedef struct {
  SP_PJRT_HEAD;
  sp_pjrt_raw_description *device_description;
  int id;
  SP_PJRT_ROOM;
} sp_pjrt_device_description_id_args;

typedef struct {
  SP_PJRT_HEAD;
  sp_pjrt_raw_description *device_description;
  const char *device_kind;
  size_t device_kind_size;
  SP_PJRT_ROOM;
} sp_pjrt_device_description_kind_args;

typedef struct {
  SP_PJRT_HEAD;
  sp_pjrt_raw_device *device;
  sp_pjrt_raw_description *device_description;
  SP_PJRT_ROOM;
} sp_pjrt_device_get_description_args;

typedef struct {
  SP_PJRT_HEAD;
  sp_pjrt_raw_executable *executable;
  SP_PJRT_ROOM;
} sp_pjrt_executable_destroy_args;

typedef struct {
  SP_PJRT_HEAD;
  sp_pjrt_raw_executable *executable;
  size_t num_outputs;
  SP_PJRT_ROOM;
} sp_pjrt_executable_num_outputs_args;

typedef struct {
  SP_PJRT_HEAD;
  const sp_pjrt_raw_executable *executable;
  const char *serialized_bytes;
  size_t serialized_bytes_size;
  void *serialized_executable;
  void (*serialized_executable_deleter)(void *serialized_executable);
  SP_PJRT_ROOM;
} sp_pjrt_executable_serialize_args;

typedef struct {
  SP_PJRT_HEAD;
  sp_pjrt_raw_loaded *executable;
  SP_PJRT_ROOM;
} sp_pjrt_loaded_executable_destroy_args;

typedef struct {
  SP_PJRT_HEAD;
  sp_pjrt_raw_loaded *loaded_executable;
  sp_pjrt_raw_executable *executable;
  SP_PJRT_ROOM;
} sp_pjrt_loaded_executable_get_executable_args;

typedef struct {
  SP_PJRT_HEAD;
  sp_pjrt_raw_loaded *executable;
  const sp_pjrt_execute_options *options;
  sp_pjrt_buffer *const *const *argument_lists;
  size_t num_devices, num_args;
  sp_pjrt_buffer **const *output_lists;
  sp_pjrt_raw_event **device_complete_events;
  sp_pjrt_raw_device *execute_device;
  SP_PJRT_ROOM;
} sp_pjrt_loaded_executable_execute_args;

typedef struct {
  SP_PJRT_HEAD;
  sp_pjrt_raw_client *client;
  const char *serialized_executable;
  size_t serialized_executable_size;
  sp_pjrt_raw_loaded *loaded_executable;
  SP_PJRT_ROOM;
} sp_pjrt_executable_deserialize_and_load_args;

typedef struct {
  SP_PJRT_HEAD;
  sp_pjrt_buffer *buffer;
  SP_PJRT_ROOM;
} sp_pjrt_buffer_destroy_args;

typedef struct {
  SP_PJRT_HEAD;
  sp_pjrt_buffer *buffer;
  sp_pjrt_raw_device *dst_device;
  sp_pjrt_buffer *dst_buffer;
  SP_PJRT_ROOM;
} sp_pjrt_buffer_copy_to_device_args;

typedef struct {
  SP_PJRT_HEAD;
  sp_pjrt_buffer *src;
  const sp_pjrt_buffer_memory_layout *host_layout;
  void *dst;
  size_t dst_size;
  sp_pjrt_raw_event *event;
  SP_PJRT_ROOM;
} sp_pjrt_buffer_to_host_buffer_args;

typedef struct {
  SP_PJRT_HEAD;
  sp_pjrt_raw_executable *executable;
  int64_t generated_code_size_in_bytes, argument_size_in_bytes, output_size_in_bytes;
  int64_t alias_size_in_bytes, temp_size_in_bytes;
  SP_PJRT_ROOM;
} sp_pjrt_executable_get_compiled_memory_stats_args;

// ---- The table that a plugin's GetPjrtApi returns ----

// Each call's name and place in the table.
#define SP_PJRT_CALLS(X)                                                                           \
  X(error_destroy, 0)                                                                              \
  X(error_message, 1)                                                                              \
  X(error_get_code, 2)                                                                             \
  X(plugin_initialize, 3)                                                                          \
  X(event_destroy, 5)                                                                              \
  X(event_await, 8)                                                                                \
  X(event_on_ready, 9)                                                                             \
  X(client_create, 10)                                                                             \
  X(client_destroy, 11)                                                                            \
  X(client_platform_name, 12)                                                                      \
  X(client_platform_version, 14)                                                                   \
  X(client_addressable_devices, 16)                                                                \
  X(client_compile, 20)                                                                            \
  X(client_buffer_from_host_buffer, 22)                                                            \
  X(device_description_id, 23)                                                                     \
  X(device_description_kind, 26)                                                                   \
  X(device_get_description, 29)                                                                    \
  X(executable_destroy, 40)                                                                        \
  X(executable_num_outputs, 44)                                                                    \
  X(executable_serialize, 49)                                                                      \
  X(loaded_executable_destroy, 50)                                                                 \
  X(loaded_executable_get_executable, 51)                                                          \
  X(loaded_executable_execute, 55)                                                                 \
  X(executable_deserialize_and_load, 56)                                                           \
  X(buffer_destroy, 58)                                                                            \
  X(buffer_copy_to_device, 69)                                                                     \
  X(buffer_to_host_buffer, 70)                                                                     \
  X(executable_get_compiled_memory_stats, 96)

#define SP_PJRT_SLOT(name, slot) sp_pjrt_slot_##name = (slot),
enum { SP_PJRT_CALLS(SP_PJRT_SLOT) SP_PJRT_SLOT_COUNT };
#undef SP_PJRT_SLOT

// It takes its own kind of arguments. error_destroy and error_message return nothing.
typedef sp_pjrt_raw_error *sp_pjrt_function(void *args);

typedef struct {
  SP_PJRT_HEAD;
  int major_version, minor_version;
} sp_pjrt_api_version;

typedef struct {
  SP_PJRT_HEAD;
  sp_pjrt_api_version pjrt_api_version;
  sp_pjrt_function *calls[SP_PJRT_SLOT_COUNT];
} sp_pjrt_api;
