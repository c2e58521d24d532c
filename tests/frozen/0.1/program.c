// A program of release 0.1: tools, a question, a step, a task, a handle and the in-memory client.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "trunnion.h"

#define S TRUNNION_STR
#define JSON(...) TRUNNION_STR(#__VA_ARGS__)
#define TRY(step) do { trunnion_status status = (step); if (status) return status; } while (0)
#define CHECK(holds) do { if (!(holds)) { fprintf(stderr, "line %d: %s\n", __LINE__, #holds); exit(1); } } while (0)

static trunnion_client *client;
static _Atomic int steps, finalized;

static void finalize(void *counter) { ++*(_Atomic int *)counter; }

static trunnion_status add(trunnion_call *call, void *data) {
  (void)data;
  int64_t a, b;
  char sum[24];
  CHECK(trunnion_call_kind(call) == TRUNNION_KIND_TOOL);
  CHECK(trunnion_call_arg_int(call, S("/c"), &a) == TRUNNION_NOT_FOUND);
  TRY(trunnion_call_arg_int(call, S("/a"), &a));
  TRY(trunnion_call_arg_int(call, S("/b"), &b));
  snprintf(sum, sizeof sum, "%lld", (long long)(a + b));
  return trunnion_call_complete_text(call, trunnion_str_from(sum));
}

static trunnion_status greet(trunnion_call *call, void *data) {
  (void)data;
  trunnion_str stored, answer, name;
  if (trunnion_call_step_get(call, S("prepare"), &stored) == TRUNNION_NOT_FOUND) {
    steps++;
    TRY(trunnion_call_step_put(call, S("prepare"), S("1")));
  }
  trunnion_str form = JSON({"method": "elicitation/create", "params": {"message": "Who?", "requestedSchema":
    {"type": "object", "properties": {"name": {"type": "string"}}}}});
  trunnion_status asked = trunnion_call_ask(call, S("who"), form, &answer);
  CHECK(asked == TRUNNION_OK || asked == TRUNNION_SUSPENDED);
  TRY(asked);
  TRY(trunnion_call_read_string(call, answer, S("/content/name"), &name));
  return trunnion_call_complete_text(call, name);
}

static trunnion_status keep(trunnion_call *call, void *data) {
  (void)data;
  trunnion_str handle, value, again;
  TRY(trunnion_call_handle_seal(call, S("files"), S("[7]"), 600, true, &handle));
  TRY(trunnion_call_handle_open(call, S("files"), handle, &value));
  CHECK(trunnion_call_handle_open(call, S("files"), handle, &again) == TRUNNION_HANDLE_REFUSED);
  return trunnion_call_complete_text(call, value);
}

static trunnion_status answer(trunnion_question *question, void *data) {
  (void)data;
  CHECK(!strcmp(trunnion_question_method(question).ptr, "elicitation/create"));
  return trunnion_question_answer(question, JSON({"action": "accept", "content": {"name": "Ada"}}));
}

// The string at `pointer` in a request's result, until the next request.
static const char *ask(trunnion_str method, trunnion_str params, trunnion_str pointer) {
  static char text[256];
  trunnion_string *result, *part;
  CHECK(!trunnion_client_request(client, method, params, &result, NULL));
  CHECK(!trunnion_json_string(trunnion_string_view(result), pointer, &part));
  snprintf(text, sizeof text, "%s", trunnion_string_view(part).ptr);
  trunnion_string_free(part);
  trunnion_string_free(result);
  return text;
}

static const char *call(trunnion_str params) { return ask(S("tools/call"), params, S("/content/0/text")); }

static void await_status(const char *task, const char *status) {
  while (!strcmp(ask(S("tasks/get"), trunnion_str_from(task), S("/status")), "working")) usleep(2000);
  CHECK(!strcmp(ask(S("tasks/get"), trunnion_str_from(task), S("/status")), status));
}

static void run_task(void) {
  char id[128], task[256], update[512];
  snprintf(id, sizeof id, "%.127s", ask(S("tools/call"), JSON({"name": "later"}), S("/taskId")));
  snprintf(task, sizeof task, "{\"taskId\":\"%s\"}", id);
  await_status(task, "input_required");
  snprintf(update, sizeof update, "{\"taskId\":\"%s\",\"inputResponses\":{\"who\":"
           "{\"action\":\"accept\",\"content\":{\"name\":\"Grace\"}}}}", id);
  ask(S("tasks/update"), trunnion_str_from(update), S("/resultType"));
  await_status(task, "completed");
  puts(ask(S("tasks/get"), trunnion_str_from(task), S("/result/content/0/text")));
}

int main(void) {
  trunnion_server *server;
  trunnion_string *result;
  trunnion_error *error = NULL;
  CHECK(trunnion_abi_version() >= TRUNNION_ABI_VERSION);
  CHECK(!trunnion_server_new(JSON({"name": "frozen", "store": {"url": "memory:", "timeout": 60}}), &server, NULL));
#define TOOL(handler, ...) \
  CHECK(!trunnion_server_add_tool(server, S(#__VA_ARGS__), handler, (void *)&finalized, finalize, NULL))
  TOOL(add, {"name": "add", "inputSchema": {"type": "object"}});
  TOOL(greet, {"name": "greet", "inputSchema": {"type": "object"}});
  TOOL(greet, {"name": "later", "inputSchema": {"type": "object"}, "task": true, "restartable": true});
  TOOL(keep, {"name": "keep", "inputSchema": {"type": "object"}});
  CHECK(!trunnion_client_new(server, JSON({"tasks": true, "capabilities": {"elicitation": {}},
                                           "principal": {"subject": "ada", "tenant": "acme"}}), &client, NULL));
  CHECK(!trunnion_client_set_question_callback(client, answer, NULL, NULL, NULL));

  puts(call(JSON({"name": "add", "arguments": {"a": 2, "b": 3}})));
  puts(call(JSON({"name": "greet"})));
  puts(call(JSON({"name": "keep"})));
  run_task();
  CHECK(trunnion_client_request(client, S("no/such"), S("{}"), &result, &error) == TRUNNION_RPC_ERROR);
  printf("%lld\n", (long long)trunnion_error_code(error));
  trunnion_error_free(error);

  trunnion_client_free(client);
  trunnion_server_free(server);
  printf("%d steps, %d finalized\n", steps, finalized);
}
