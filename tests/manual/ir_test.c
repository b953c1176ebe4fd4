// No command reads the IR's text, so the manual's examples of it are checked here.
#include <string.h>

#include "support/files.h"
#include "support/programs.h"

TEST(the_manuals_programs_are_well_formed) {
  static const char opening[] = "```ir\n";
  sp_bytes content = file_content(TESTS_FOLDER "/../docs/internals/ir.md");
  char *rest = sp_arena_string(test_arena(), content.data, content.size);
  int count = 0;
  for (char *start; (start = strstr(rest, opening)); count++) {
    start += strlen(opening);
    rest = strstr(start, "```");
    assert_non_null(rest);
    *rest++ = 0;
    sp_program_free(parse_program(start));
  }
  assert_true(count > 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(the_manuals_programs_are_well_formed)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
