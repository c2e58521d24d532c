#include <inttypes.h>
#include <stdio.h>
#include <trunnion.h>
#define S TRUNNION_STR

static trunnion_status add(trunnion_call *call, void *data) {
  (void)data;
  int64_t a, b, sum;
  trunnion_status s;
  if ((s = trunnion_call_arg_int(call, S("/a"), &a))
      || (s = trunnion_call_arg_int(call, S("/b"), &b))) return s;
  if (__builtin_add_overflow(a, b, &sum)) return trunnion_call_tool_error(call, S("Too large."), S(""));
  char json[24];
  snprintf(json, sizeof json, "%" PRId64, sum);
  return trunnion_call_complete_json(call, trunnion_str_from(json));
}

int main(void) {
  trunnion_server *server = NULL;
  trunnion_error *error = NULL;
  int failed = trunnion_server_new(S("{\"name\":\"hello\"}"), &server, &error)
    || trunnion_server_add_tool(server, S("{\"name\":\"add\",\"description\":\"Add two integers.\","
         "\"inputSchema\":{\"type\":\"object\",\"required\":[\"a\",\"b\"],"
         "\"properties\":{\"a\":{\"type\":\"integer\"},\"b\":{\"type\":\"integer\"}}}}"),
         add, NULL, NULL, &error)
    || trunnion_server_run_stdio(server, &error);
  if (failed) fprintf(stderr, "%s\n", trunnion_error_message(error).ptr);
  trunnion_error_free(error);
  trunnion_server_free(server);
  return failed;
}
