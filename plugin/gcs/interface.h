// The part of TensorFlow's filesystem plugin ABI (version 0) that softpod uses.
// It is declared here so that building needs no TensorFlow.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "../tensorflow.h"

// TensorFlow's wrapper of a filesystem, a file or a mapped region.
typedef struct {
  void *state;
} gcs_handle;

typedef struct {
  int64_t length;
  int64_t modified_ns;
  bool is_directory;
} gcs_statistics;

typedef struct {
  void (*cleanup)(gcs_handle *file);
  int64_t (*read)(const gcs_handle *file, uint64_t offset, size_t size, char *buffer,
                  TF_Status *status);
} gcs_reader_ops;

typedef struct {
  void (*cleanup)(gcs_handle *file);
  void (*append)(const gcs_handle *file, const char *data, size_t size, TF_Status *status);
  int64_t (*tell)(const gcs_handle *file, TF_Status *status);
  void (*flush)(const gcs_handle *file, TF_Status *status);
  void (*sync)(const gcs_handle *file, TF_Status *status);
  void (*close)(const gcs_handle *file, TF_Status *status);
} gcs_writer_ops;

typedef struct {
  void (*cleanup)(gcs_handle *region);
  const void *(*data)(const gcs_handle *region);
  uint64_t (*length)(const gcs_handle *region);
} gcs_region_ops;

typedef void gcs_open_op(const gcs_handle *system, const char *path, gcs_handle *file,
                         TF_Status *status);
typedef void gcs_path_op(const gcs_handle *system, const char *path, TF_Status *status);
typedef void gcs_move_op(const gcs_handle *system, const char *from, const char *to,
                         TF_Status *status);
typedef int gcs_list_op(const gcs_handle *system, const char *path, char ***names,
                        TF_Status *status);
// A null slot, for which TensorFlow has a default made of the other calls.
typedef void gcs_default_op(void);

typedef struct {
  void (*init)(gcs_handle *system, TF_Status *status);
  void (*cleanup)(gcs_handle *system);
  gcs_open_op *open_to_read, *open_to_write, *open_to_append, *open_region;
  gcs_path_op *create_directory, *create_directories;
  gcs_path_op *delete_file, *delete_directory;
  gcs_default_op *delete_recursively;
  gcs_move_op *rename;
  gcs_default_op *copy;
  gcs_path_op *exists;
  gcs_default_op *all_exist;
  void (*stat)(const gcs_handle *system, const char *path, gcs_statistics *statistics,
               TF_Status *status);
  gcs_default_op *is_directory, *file_size;
  char *(*translate)(const gcs_handle *system, const char *path);
  gcs_list_op *children, *matches;
} gcs_system_ops;

// TensorFlow copies `ops`, pads it with null slots, and frees it.
typedef struct {
  int abi, api;
  size_t size;
  void *ops;
} gcs_table;

typedef struct {
  char *name;
  gcs_table system, reader, writer, region;
} gcs_scheme;

typedef struct {
  size_t scheme_count;
  gcs_scheme *schemes;
  void *(*allocate)(size_t size);
  void (*free)(void *block);
} gcs_plugin;
