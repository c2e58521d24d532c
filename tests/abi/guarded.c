// An HTTP server with a verifier, an audit file and a sink: guarded OPTIONS. It prints its port.

#include <stdio.h>
#include <string.h>
#include <trunnion.h>
#define S TRUNNION_STR
#define J(...) TRUNNION_STR(#__VA_ARGS__)

static trunnion_server *server;

static trunnion_status verify(trunnion_call *call, void *data) {
  (void)data;
  trunnion_str token, method;
  if (trunnion_call_arg_string(call, S("/input"), &token)
      || trunnion_call_header(call, S("mcp-method"), &method))
    return TRUNNION_FAILED;
  if (!strcmp(token.ptr, "good"))
    return trunnion_call_complete_json(call, J({"subject": "ada", "expiresAt": 4102444800}));
  if (!strcmp(token.ptr, "secret-fails")) return trunnion_call_fail(call, token);
  if (!strcmp(token.ptr, "secret-garbled")) return trunnion_call_complete_json(call, token);
  if (!strcmp(token.ptr, "secret-dropped")) return TRUNNION_OK;
  return trunnion_call_complete_empty(call);
}

static trunnion_status expiry(trunnion_call *call, void *data) {
  (void)data;
  trunnion_str time;
  trunnion_status status = trunnion_call_principal(call, S("/expiresAt"), &time);
  return status ? status : trunnion_call_complete_text(call, time);
}

// Stops the server, and fails only when that is done.
static trunnion_status stop(trunnion_call *call, void *data) {
  *(trunnion_call **)data = trunnion_call_retain(call);
  trunnion_server_stop(server);
  return TRUNNION_OK;
}

static void record(trunnion_str event, void *file) { fprintf(file, "%s\n", event.ptr); }

int main(int argc, char **argv) {
  trunnion_call *last = NULL;
  int failed = argc != 2 || trunnion_server_new(trunnion_str_from(argv[1]), &server, NULL)
    || trunnion_server_set_token_verifier(server, verify, NULL, NULL, NULL)
    || trunnion_server_set_audit_sink(server, record, stdout, NULL, NULL)
    || trunnion_server_add_tool(server, J({"name": "expiry", "inputSchema": {"type": "object"}}), expiry,
                                NULL, NULL, NULL)
    || trunnion_server_add_tool(server, J({"name": "stop", "inputSchema": {"type": "object"}}), stop, &last,
                                NULL, NULL)
    || trunnion_server_start(server, S("127.0.0.1:0"), NULL);
  printf("%d\n", trunnion_server_port(server));
  fflush(stdout);
  while (!trunnion_server_dispatch(server, -1)) continue;
  trunnion_call_fail(last, S("the last entry"));
  trunnion_call_free(last);
  trunnion_server_free(server);
  return failed;
}
