// A newcomer's server: mistakes OPTIONS ADDRESS. With the address "idle" it serves stdio and never dispatches.

#include <stdio.h>
#include <string.h>
#include <trunnion.h>
#include <unistd.h>
#define S TRUNNION_STR
#define TOOL(name) S("{\"name\":\"" name "\",\"inputSchema\":{\"type\":\"object\"}}")

static trunnion_status forgets(trunnion_call *call, void *data) {
  (void)call, (void)data;
  return TRUNNION_OK;
}

static trunnion_status gives_bad_json(trunnion_call *call, void *data) {
  (void)data;
  return trunnion_call_complete_json(call, S("{'city': Paris}"));
}

static trunnion_status serve(trunnion_server *server, const char *address, trunnion_error **error) {
  if (!strcmp(address, "stdio")) return trunnion_server_run_stdio(server, error);
  bool is_idle = !strcmp(address, "idle");
  trunnion_status status = is_idle ? trunnion_server_start_stdio(server, error)
                                   : trunnion_server_start(server, trunnion_str_from(address), error);
  while (!status) pause();
  return status;
}

int main(int argc, char **argv) {
  trunnion_server *server = NULL;
  trunnion_error *error = NULL;
  int failed = argc != 3 || trunnion_server_new(trunnion_str_from(argv[1]), &server, &error)
    || trunnion_server_add_tool(server, TOOL("forgets"), forgets, NULL, NULL, &error)
    || trunnion_server_add_tool(server, TOOL("bad_json"), gives_bad_json, NULL, NULL, &error)
    || serve(server, argv[2], &error);
  if (failed) fprintf(stderr, "%s\n", trunnion_error_message(error).ptr);
  trunnion_error_free(error);
  trunnion_server_free(server);
  return failed;
}
