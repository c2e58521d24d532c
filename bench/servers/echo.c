// `echo` alone, as the README teaches it: (--stdio | --http PORT) [--tools N].

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <trunnion.h>
#define S TRUNNION_STR

static trunnion_status echo(trunnion_call *call, void *data) {
  (void)data;
  trunnion_str text;
  trunnion_status s = trunnion_call_arg_string(call, S("/text"), &text);
  return s ? s : trunnion_call_complete_text(call, text);
}

static trunnion_status add_echo(trunnion_server *server, const char *name, trunnion_error **error) {
  char tool[256];
  snprintf(tool, sizeof tool,
           "{\"name\":\"%s\",\"description\":\"Returns the text.\",\"inputSchema\":{\"type\":\"object\","
           "\"properties\":{\"text\":{\"type\":\"string\"}},\"required\":[\"text\"]}}", name);
  return trunnion_server_add_tool(server, trunnion_str_from(tool), echo, NULL, NULL, error);
}

int main(int argc, char **argv) {
  char address[32] = "", name[32];
  int extra_tools = 0;
  for (int i = 1; i + 1 < argc; i++) {
    if (!strcmp(argv[i], "--http")) snprintf(address, sizeof address, "127.0.0.1:%s", argv[i + 1]);
    if (!strcmp(argv[i], "--tools")) extra_tools = atoi(argv[i + 1]);
  }
  trunnion_server *server = NULL;
  trunnion_error *error = NULL;
  int failed = trunnion_server_new(S("{\"name\":\"bench\"}"), &server, &error)
    || add_echo(server, "echo", &error);
  for (int n = 0; n < extra_tools && !failed; n++) {
    snprintf(name, sizeof name, "tool_%d", n);
    failed = add_echo(server, name, &error);
  }
  failed = failed || (*address ? trunnion_server_run_http(server, trunnion_str_from(address), &error)
                               : trunnion_server_run_stdio(server, &error));
  if (failed) fprintf(stderr, "%s\n", trunnion_error_message(error).ptr);
  trunnion_error_free(error);
  trunnion_server_free(server);
  return failed;
}
