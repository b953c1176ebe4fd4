// softpod bench: the latency and throughput of one step.
#pragma once

// `words` follows the command's name and ends with NULL. Returns the exit status.
int bench_main(char *const *words);
