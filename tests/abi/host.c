// A server for the tests of whole processes: host OPTIONS (run | loop | linger | forked) [ADDRESS].

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <trunnion.h>
#include <unistd.h>
#define S TRUNNION_STR
#define TOOL(name) S("{\"name\":\"" name "\",\"inputSchema\":{\"type\":\"object\"}}")

static trunnion_status stuck(trunnion_call *call, void *data) {
  (void)call, (void)data;
  fputs("stuck\n", stderr);
  for (;;) pause();
  return TRUNNION_OK;
}

static trunnion_status header(trunnion_call *call, void *data) {
  (void)data;
  trunnion_str value = S("none");
  trunnion_call_header(call, S("MCP-name"), &value);
  return trunnion_call_complete_text(call, value);
}

static trunnion_status quit(trunnion_call *call, void *data) {
  (void)call, (void)data;
  exit(5);
}

static int status_of(pid_t child) {
  int status;
  return waitpid(child, &status, 0) == child && WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

static trunnion_status fork_and_wait(trunnion_call *call, void *data) {
  (void)data;
  pid_t child = fork();
  if (!child) exit(3);
  return trunnion_call_complete_text(call, status_of(child) == 3 ? S("exited") : S("failed"));
}

static void say(void *line) { fputs(line, stderr); }

static trunnion_status own_loop(trunnion_server *server, trunnion_str address) {
  struct pollfd wanted = {.events = POLLIN};
  if (address.len ? trunnion_server_start(server, address, NULL) : trunnion_server_start_stdio(server, NULL)) return 1;
  if (trunnion_server_fd(server, &wanted.fd, NULL)) return 1;
  do poll(&wanted, 1, -1);
  while (!trunnion_server_dispatch(server, 0));
  return 0;
}

int main(int argc, char **argv) {
  trunnion_server *server = NULL;
  int failed = argc < 3 || trunnion_server_new(trunnion_str_from(argv[1]), &server, NULL)
    || trunnion_server_add_tool(server, TOOL("stuck"), stuck, NULL, NULL, NULL)
    || trunnion_server_add_tool(server, TOOL("header"), header, "finalized\n", say, NULL)
    || trunnion_server_add_tool(server, TOOL("quit"), quit, NULL, NULL, NULL)
    || trunnion_server_add_tool(server, TOOL("fork"), fork_and_wait, NULL, NULL, NULL);
  pid_t child = !failed && !strcmp(argv[2], "forked") ? fork() : 0;
  if (child) return status_of(child);
  trunnion_str address = trunnion_str_from(argc > 3 ? argv[3] : "");
  failed = failed
    || (!strcmp(argv[2], "loop") ? own_loop(server, address)
        : argc > 3               ? trunnion_server_run_http(server, address, NULL)
                                 : trunnion_server_run_stdio(server, NULL));
  say("returned\n");
  trunnion_server_free(server);
  while (!failed && !strcmp(argv[2], "linger")) pause();
  return failed;
}
