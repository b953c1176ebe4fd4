// The subcommands. `words` follow the command's name and end with NULL. Each returns the exit
// status.
#pragma once

int run_main(char *const *words);
int diff_main(char *const *words);
int export_main(char *const *words);
int bench_main(char *const *words);
int check_main(char *const *words);
int convert_main(char *const *words);
int inspect_main(char *const *words);
int ops_main(char *const *words);
// Becomes softpod-serve, which lies beside this program. It returns only if that fails.
int serve_main(char *const *words);
