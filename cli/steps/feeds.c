#include "cli/steps/feeds.h"

#include <stdlib.h>
#include <string.h>

#include "cli/arrays/literal.h"
#include "cli/common/report.h"
#include "cli/common/text.h"

static size_t find_key(const npz_arrays *arrays, const char *key) {
  size_t i = 0;
  while (i < arrays->count && strcmp(arrays->keys[i], key) != 0) i++;
  return i;
}

sp_tensor **feeds_slot(npz_arrays *feeds, const char *key) {
  size_t i = find_key(feeds, key);
  if (i < feeds->count) {
    sp_tensor_release(feeds->tensors[i]);
  } else {
    char **keys = reallocarray(feeds->keys, i + 1, sizeof *keys);
    if (keys) feeds->keys = keys;
    sp_tensor **tensors = reallocarray(feeds->tensors, i + 1, sizeof(sp_tensor *));
    if (tensors) feeds->tensors = tensors;
    if (keys && tensors) keys[i] = strdup(key);
    if (!keys || !tensors || !keys[i]) return (void)FAIL_NO_MEMORY(), NULL;
    feeds->count++;
  }
  feeds->tensors[i] = NULL;
  return &feeds->tensors[i];
}

// Without a key, the archive must hold one array.
static bool read_from_archive(const char *path, const char *key, sp_tensor **out) {
  npz_arrays arrays;
  if (npz_read(path, &arrays)) {
    size_t i = key ? find_key(&arrays, key) : 0;
    if (key ? i < arrays.count : arrays.count == 1) *out = sp_tensor_retain(arrays.tensors[i]);
    else if (key) report(SP_NOT_FOUND, "%s has no array '%s'", path, key);
    else
      report(SP_INVALID_ARGUMENT, "%s has %zu arrays; choose one, as in %s[NAME]", path,
             arrays.count, path);
  }
  npz_arrays_free(&arrays);
  return *out;
}

// FILE.npy, FILE.npz or FILE.npz[KEY]. As in saved_model_cli, an .npy file's key means nothing.
static bool read_array_file(const char *name, char *path, sp_tensor **out) {
  char *key = ends_with(path, "]") ? strrchr(path, '[') : NULL;
  if (key) {
    key[strlen(key) - 1] = '\0';
    *key++ = '\0';
  }
  return ends_with(path, ".npz") ? read_from_archive(path, key, out) : npy_read(path, name, out);
}

static bool names_a_file(const char *value) {
  return ends_with(value, ".npy") || ends_with(value, ".npz") ||
         (*value != '[' && ends_with(value, "]") && strstr(value, ".npz["));
}

// `text` is NAME=VALUE, and is cut up in place.
static bool add_feed(npz_arrays *feeds, char *text, bool is_file) {
  char *value = strchr(text, '=');
  if (!value || value == text)
    return FAIL(SP_INVALID_ARGUMENT, "expected NAME=FILE in --inputs, not '%s'", text);
  *value++ = '\0';
  sp_tensor **slot = feeds_slot(feeds, text);
  if (!slot) return false;
  return is_file || names_a_file(value) ? read_array_file(text, value, slot)
                                        : literal_parse(text, value, slot);
}

static bool add_inputs(npz_arrays *feeds, const char *list) {
  char *copy = strdup(list), *rest = NULL;
  if (!copy) return FAIL_NO_MEMORY();
  bool ok = true;
  for (char *item = strtok_r(copy, ";", &rest); ok && item; item = strtok_r(NULL, ";", &rest))
    ok = add_feed(feeds, item + strspn(item, " "), true);
  free(copy);
  return ok;
}

// Each has no tensor until the step knows its type.
static bool add_made_up(npz_arrays *feeds, const char *list) {
  char *copy = strdup(list), *rest = NULL;
  if (!copy) return FAIL_NO_MEMORY();
  bool ok = true;
  for (char *key = strtok_r(copy, ",", &rest); ok && key; key = strtok_r(NULL, ",", &rest))
    ok = find_key(feeds, key) < feeds->count || feeds_slot(feeds, key);
  free(copy);
  return ok;
}

bool feeds_read(const run_options *options, npz_arrays *out) {
  *out = (npz_arrays){0};
  bool ok = (!options->feeds || npz_read(options->feeds, out)) &&
            (!options->inputs || add_inputs(out, options->inputs));
  for (size_t i = 0; ok && i < options->typed_feeds.count; i++) {
    char *copy = strdup(options->typed_feeds.items[i]);
    ok = copy ? add_feed(out, copy, false) : FAIL_NO_MEMORY();
    free(copy);
  }
  for (size_t i = 0; ok && i < options->made_up.count; i++)
    ok = add_made_up(out, options->made_up.items[i]);
  return ok;
}
