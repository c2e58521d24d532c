// Calls the exports of panicking.rs.

#include <assert.h>
#include <string.h>
#include <trunnion.h>

trunnion_status panic_with_status(trunnion_error **error);
trunnion_status panic_with_output(trunnion_string **out, trunnion_error **error);
trunnion_str panic_with_text(void);

int main(void) {
  trunnion_error *error = NULL;
  trunnion_string *out = (void *)1;
  assert(panic_with_status(NULL) == TRUNNION_PANIC);
  assert(panic_with_status(&error) == TRUNNION_PANIC);
  assert(strstr(trunnion_error_message(error).ptr, "a literal"));
  trunnion_error_free(error);
  assert(panic_with_output(&out, &error) == TRUNNION_PANIC && !out);
  assert(strstr(trunnion_error_message(error).ptr, "a string"));
  trunnion_error_free(error);
  assert(panic_with_text().len == 0 && !*panic_with_text().ptr);
  return 0;
}
