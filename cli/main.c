// The softpod command: picks a subcommand.
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/commands/commands.h"
#include "cli/common/flags.h"
#include "cli/common/report.h"

typedef struct {
  const char *name;
  const char *summary;
  int (*main)(char *const *words);
} command;

static const command commands[] = {
    {"run", "run a model's steps, and print or save the results", run_main},
    {"serve", "serve SavedModels to TensorFlow Serving's clients", serve_main},
    {"diff", "run a model two ways, and name the first node where they part", diff_main},
    {"bench", "measure the latency and throughput of a step", bench_main},
    {"check", "list what a TPU would refuse in a model, or treat differently", check_main},
    {"convert", "write a model that stock TensorFlow runs without a TPU", convert_main},
    {"export", "write the programs that a step launches, as StableHLO", export_main},
    {"inspect", "describe a model, and suggest how to run it", inspect_main},
    {"ops", "list the TensorFlow ops that softpod runs", ops_main},
    {NULL},
};

static void print_usage(FILE *stream) {
  fputs("softpod runs TensorFlow TPU programs on CPUs or GPUs.\n\n"
        "Usage: softpod COMMAND [flags]\n"
        "       softpod --version\n\n"
        "Commands:\n",
        stream);
  for (const command *c = commands; c->name; c++)
    fprintf(stream, "  %-9s%s\n", c->name, c->summary);
  fputs("\n'softpod COMMAND --help' lists a command's flags.\n", stream);
}

static void print_help(void) {
  print_usage(stdout);
  puts("In a flag's name, - and _ stand for each other. Its value may follow a space or\n"
       "an equals sign.\n\n"
       "Exit statuses:\n"
       "  0    success\n"
       "  1    a failure; for check, errors in the model; for diff, the ways part\n"
       "  2    a mistake in the command line; for diff, any failure\n"
       "  3    another host of the pod was lost\n"
       "  124  stopped by --timeout\n"
       "  130  stopped by Ctrl-C\n"
       "  143  stopped by SIGTERM\n\n"
       "Environment:\n"
       "  SOFTPOD_MAX_ISA      portable, avx2 or avx512: the most that kernels may use\n"
       "  SOFTPOD_CUDA_PLUGIN  the PJRT plugin for --engine cuda\n"
       "  SOFTPOD_MPI_MODULE   the softpod-mpi.so to load under mpirun or srun\n"
       "  SOFTPOD_LIBRARY_DIR  where the Python package finds libsoftpod.so\n"
       "  XDG_CACHE_HOME       where PJRT engines keep programs (default: ~/.cache)\n"
       "  TMPDIR               temporary files of diff and --check-numerics");
}

static int refuse_command(const char *word) {
  const char *name = word + strspn(word, "-");
  suggestion guess = {name, strlen(name)};
  for (const command *c = commands; c->name; c++) suggestion_consider(&guess, c->name);
  suggestion_consider(&guess, "help");
  suggestion_consider(&guess, "version");
  if (guess.best) report(SP_OK, "unknown command '%s'; did you mean '%s'?", word, guess.best);
  else if (name == word) report(SP_OK, "unknown command '%s'; try 'softpod run %s'", word, word);
  else report(SP_OK, "a command must come before %s, as in 'softpod run MODEL %s'", word, word);
  fputs("See 'softpod --help'.\n", stderr);
  return EXIT_USAGE;
}

static int dispatch(char *const *words) {
  bool help = is_help_flag(words[0]) || !strcmp(words[0], "help");
  for (const command *c = commands; c->name; c++) {
    if (!strcmp(words[0], c->name)) return c->main(words + 1);
    if (help && words[1] && !strcmp(words[1], c->name)) return c->main((char *[]){"--help", NULL});
  }
  if (help) print_help();
  else if (!strcmp(words[0], "--version") || !strcmp(words[0], "version"))
    printf("softpod %s\n", sp_version());
  else return refuse_command(words[0]);
  return EXIT_SUCCESS;
}

int main(int argc, char **argv) {
  // One write for each line, however many pieces it is made of.
  setvbuf(stderr, NULL, _IOLBF, 0);
  // A file size limit then fails the write, which is reported and cleaned up.
  signal(SIGXFSZ, SIG_IGN);
  if (argc < 2) {
    print_usage(stderr);
    return EXIT_USAGE;
  }
  int exit_status = dispatch(argv + 1);
  if (fflush(stdout) || ferror(stdout)) {
    report_errno(errno, "cannot write to standard output");
    if (exit_status == EXIT_SUCCESS) return EXIT_FAILURE;
  }
  return exit_status;
}
