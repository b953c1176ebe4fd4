// softpod run: load a model, run its steps, and print or save the results.
#pragma once

// `words` follows the command's name and ends with NULL. Returns the exit status.
int run_main(char *const *words);
int diff_main(char *const *words);
int export_main(char *const *words);
