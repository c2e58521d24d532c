// The steps that take a client, in this process or over HTTP.

#include "model.h"

static struct caller *any_caller(void) {
  struct caller *caller = &world.callers[roll(CLIENTS)];
  return caller->client ? caller : NULL;
}

// After `auth.timeout` a `visible` test hides its definition, and a busy machine can take that long.
static bool is_timely(time_t sent) { return time(NULL) - sent < 3; }

static int number_of(struct caller *caller) { return caller - world.callers; }

// One of the latest, whether or not its answer has been collected.
static struct request *any_request(void) {
  int number = world.request_count - 1 - roll(6);
  return number >= 0 && world.requests[number].caller ? &world.requests[number] : NULL;
}

static trunnion_status answer(trunnion_question *question, void *data) {
  struct caller *caller = data;
  CHECK(is_own_thread && strstr(trunnion_question_params(question).ptr, "Who?"));
  if (caller->answers_well) return trunnion_question_answer(question, S(ACCEPTED));
  return caller->is_remote ? trunnion_question_answer(question, S("{\"action\":")) : TRUNNION_FAILED;
}

void connect_a_client(void) {
  static const char *const REVISIONS[] = {"2026-07-28", "2026-07-28", "2025-11-25", "2025-06-18"};
  struct caller *caller = &world.callers[roll(CLIENTS)];
  if (caller->is_cut_off) free_client(caller);
  if (caller->client) return;
  *caller = (struct caller){.is_remote = roll(3) && world.state == SERVING};
  caller->answers_well = roll(5);
  const char *options =
    FORMAT("\"tasks\":\"wait\",\"capabilities\":{\"elicitation\":{}},\"protocolVersion\":\"%s\"",
           REVISIONS[roll(COUNT(REVISIONS))]);
  STEP("connect client %d %s with %s", number_of(caller), caller->is_remote ? "by HTTP" : "in memory",
       options);
  if (caller->is_remote) {
    options =
      FORMAT("{%s,\"url\":\"http://%s:%d/mcp\"}", options, own_address(), trunnion_server_port(world.server));
    OK(trunnion_client_dial(TEXT(options), &caller->client, NULL));
  } else {
    OK(trunnion_client_new(world.server, TEXT(FORMAT("{%s}", options)), &caller->client, NULL));
  }
  OK(trunnion_client_set_question_callback(caller->client, answer, caller, NULL, NULL));
}

void free_client(struct caller *caller) {
  if (!caller || !caller->client) return;
  STEP("free client %d", number_of(caller));
  if (!caller->is_remote) before_letting_go();
  trunnion_client_free(caller->client);
  caller->client = NULL;
  for (int i = 0; i < world.request_count; i++)
    if (world.requests[i].caller == caller) world.requests[i].caller = NULL;
}

void free_a_client(void) { free_client(any_caller()); }

static void collect(struct request *request, trunnion_status status, trunnion_string *result,
                    trunnion_error *error) {
  const char *text = result ? trunnion_string_view(result).ptr : trunnion_error_message(error).ptr;
  STEP("request %d has the answer %s", request->number, text);
  GIVES(result ? TRUNNION_OK : TRUNNION_RPC_ERROR, status);
  CHECK(!result != !error && !request->is_collected);
  request->is_collected = true;
  request->is_disturbed |= request->caller->is_cut_off;
  const char *words = strstr(text, "said:");
  int number;
  if (words) CHECK(sscanf(words, "said:%d:%d", &number, &request->heard) == 2 && number == request->number);
  else CHECK(error || strstr(text, "\"isError\":true"));

  bool is_turned_away = request->caller->is_remote && world.is_cramped;
  if (request->was_defined && request->removals_before == request->slot->removals && !request->is_disturbed &&
      !is_turned_away && is_timely(request->sent))
    CHECK(request->entries == 1 + (request->asks && request->caller->answers_well));
  trunnion_string_free(result);
  trunnion_error_free(error);
}

void send_a_request(void) {
  struct caller *caller = any_caller();
  if (!caller) return;
  struct slot *slot = &world.slots[roll(5) ? roll(COUNT(world.slots)) : 0];
  struct request *request = &world.requests[world.request_count];
  int number = request->number = world.request_count++;
  request->caller = caller, request->slot = slot, request->seed = roll(1 << 30), request->sent = time(NULL);
  request->was_defined = slot->ward, request->removals_before = slot->removals;
  request->retains = roll(2), request->asks = !roll(4) && slot->kind != TRUNNION_KIND_METHOD;

  const char *method = slot->kind == TRUNNION_KIND_TOOL ? "tools/call" : "prompts/get";
  const char *own_method = FORMAT("d%d/own", slot->name);
  char params[512];
  format(params, "{\"name\":\"d%d\",\"arguments\":{\"n\":\"%d\"},\"_meta\":{\"progressToken\":%d}}",
         slot->name, number, number);
  if (slot->kind == TRUNNION_KIND_RESOURCE)
    method = "resources/read", format(params, "{\"uri\":\"d%d://%d\"}", slot->name, number);
  if (slot->kind == TRUNNION_KIND_METHOD) method = own_method, format(params, "{\"n\":\"%d\"}", number);
  STEP("client %d sends request %d: %s %s%s%s", number_of(caller), number, method, params,
       request->asks ? ", which asks" : "", request->retains ? ", to be retained" : "");

  // Only if the answer needs nothing more of this thread.
  if (roll(3) || request->retains || world.is_cramped || (caller->is_remote && !world.has_workers)) {
    OK(trunnion_client_send(caller->client, TEXT(method), TEXT(params), &request->id, NULL));
    return;
  }
  trunnion_string *result;
  trunnion_error *error = NULL;
  trunnion_status status =
    trunnion_client_request(caller->client, TEXT(method), TEXT(params), &result, &error);
  request->id = UINT64_MAX;
  collect(request, status, result, error);
}

static void cancel(struct request *request) {
  if (!request) return;
  STEP("the client cancels request %d", request->number);
  request->is_disturbed |= !request->is_collected;
  trunnion_client_cancel(request->caller->client, request->id);
}

void cancel_a_request(void) { cancel(any_request()); }

// Tells whether the request has had its answer.
static bool wait_for(struct request *request, int milliseconds) {
  trunnion_string *result;
  trunnion_error *error = NULL;
  trunnion_status status =
    trunnion_client_wait(request->caller->client, request->id, milliseconds, &result, &error);
  if (request->is_collected || status == TRUNNION_TIMEOUT) {
    GIVES(request->is_collected ? TRUNNION_NOT_FOUND : TRUNNION_TIMEOUT, status);
    CHECK(!result && error);
    trunnion_error_free(error);
  } else {
    collect(request, status, result, error);
  }
  return request->is_collected;
}

void poll_a_request(void) {
  struct request *request = any_request();
  if (!request) return;
  STEP("poll request %d", request->number);
  wait_for(request, 0);
}

// How often this happens depends on the machine's speed, so it leaves the dice as they were.
static void help_along(void) {
  uint64_t before = dice;
  if (world.server) trunnion_server_dispatch(world.server, 0);
  finish_a_retained_call();
  dice = before;
}

void await_a_request(void) {
  struct request *request = any_request();
  if (!request) return;
  // A client goes on following a task whose server or tool has gone, since either may come back.
  if (request->slot->is_task && (request->caller->is_cut_off || !request->slot->ward)) cancel(request);
  STEP("await request %d", request->number);
  while (!wait_for(request, 1)) help_along();
}

void compare_the_list(void) {
  struct caller *caller = any_caller();
  if (!caller || caller->is_cut_off || world.is_cramped) return;
  STEP("client %d lists the tools", number_of(caller));
  uint64_t id;
  trunnion_string *list;
  trunnion_status status;
  time_t sent = time(NULL);
  OK(trunnion_client_send(caller->client, S("tools/list"), NONE, &id, NULL));
  while ((status = trunnion_client_wait(caller->client, id, 1, &list, NULL)) == TRUNNION_TIMEOUT)
    help_along();
  OK(status);
  for (int name = 0; name < NAMES && is_timely(sent); name++)
    CHECK(!strstr(trunnion_string_view(list).ptr, FORMAT("\"d%d\"", name)) == !world.slots[name].ward);
  trunnion_string_free(list);
}

void read_notifications(void) {
  struct caller *caller = any_caller();
  if (!caller) return;
  STEP("client %d watches, and reads its notifications", number_of(caller));
  if (!caller->is_remote && !world.is_cramped) OK(trunnion_client_watch(caller->client, NONE, NULL));
  trunnion_string *message;
  trunnion_status status;
  while ((status = trunnion_client_next_notification(caller->client, &message)) == TRUNNION_OK) {
    CHECK(strstr(trunnion_string_view(message).ptr, "\"notifications/"));
    trunnion_string_free(message);
  }
  GIVES(TRUNNION_NOT_FOUND, status);
}

void misuse_a_client(void) {
  struct caller *caller = any_caller();
  if (!caller) return;
  STEP("misuse client %d", number_of(caller));
  uint64_t id = 7;
  trunnion_string *result = (trunnion_string *)&id;
  INVALID(trunnion_client_send(caller->client, BAD_UTF8, NONE, &id, NULL));
  INVALID(trunnion_client_send(caller->client, S("tools/list"), NONE, NULL, NULL));
  INVALID(trunnion_client_request(NULL, S("tools/list"), NONE, &result, NULL));
  CHECK(id == 7 && !result);
  GIVES(TRUNNION_RPC_ERROR, trunnion_client_request(caller->client, S("tools/list"), S("{"), &result, NULL));
  GIVES(TRUNNION_NOT_FOUND, trunnion_client_wait(caller->client, UINT64_MAX, -1, &result, NULL));
}
