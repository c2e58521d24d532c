// Tasks, their owners, and the test client's principals.

#include "check.h"

#define MEMORY J({"store": {"url": "memory:", "timeout": 60}})
#define TASK(...) S("{\"name\": \"t\", \"inputSchema\": {\"type\": \"object\"}, " #__VA_ARGS__ "}")
#define AS(subject_) J({"tasks": true, "capabilities": {"elicitation": {}}, \
                        "principal": {"subject": subject_, "tenant": "acme", "scopes": ["read"]}})

static char task[128];
static _Atomic int entries, works;

// Connects before it disconnects, so that the server never stops in between.
static void become(trunnion_str options) {
  trunnion_client *earlier = client;
  OK(trunnion_client_new(server, options, &client, NULL));
  trunnion_client_free(earlier);
}

static void set_up_task(trunnion_str options, trunnion_str tool, trunnion_handler handler) {
  OK(trunnion_server_new(options, &server, NULL));
  OK(trunnion_server_add_tool(server, tool, handler, NULL, NULL, NULL));
  become(AS("owner"));
}

static void note_id(const char *result, trunnion_str pointer) {
  trunnion_string *id;
  HAS(result, "taskId");
  OK(trunnion_json_string(trunnion_str_from(result), pointer, &id));
  snprintf(task, sizeof task, "%s", trunnion_string_view(id).ptr);
  trunnion_string_free(id);
}

static void begin(void) { note_id(call_with("{}"), S("/taskId")); }

static const char *about_task(const char *method, const char *more) {
  char params[512];
  snprintf(params, sizeof params, "{\"taskId\":\"%s\"%s}", task, more);
  return ask(method, trunnion_str_from(params));
}

static const char *until(const char *part) {
  for (int tries = 0; tries < 30000; tries++, nap()) {
    const char *state = about_task("tasks/get", "");
    if (strstr(state, part)) return state;
  }
  check(false, part, about_task("tasks/get", ""), __FILE__, __LINE__);
  return NULL;
}

static void answer(void) { about_task("tasks/update", ",\"inputResponses\":{\"q\":" ACCEPTED "}"); }

static void begin_held(void) {
  held = NULL;
  begin();
  while (!held) until("working");
}

static void log_has(const char *part) {
  trunnion_string *log;
  OK(trunnion_server_task_log(server, trunnion_str_from(task), &log, NULL));
  HAS(trunnion_string_view(log).ptr, part);
  trunnion_string_free(log);
}

static trunnion_status work_once(trunnion_call *call) {
  trunnion_str result;
  trunnion_status status = trunnion_call_step_get(call, S("k"), &result);
  if (status != TRUNNION_NOT_FOUND) return status;
  status = trunnion_call_step_put(call, S("k"), S("1"));
  works++;
  return status;
}

HANDLER(work_then_ask) {
  entries++;
  OK(work_once(call));
  return ask_name(call, NULL);
}

CASE(a_task_takes_steps_and_asks) {
  for (int workers = 0; workers < 2; workers++, tear_down()) {
    entries = works = 0;
    set_up_task(workers ? J({"workers": 2, "store": {"url": "memory:", "timeout": 60}}) : MEMORY,
                TASK("task": true), work_then_ask);
    begin();
    HAS(until("input_required"), "Who?");
    answer();
    HAS(until("completed"), "Ada");
    CHECK(entries == 2 && works == 1);
    log_has("\"type\":\"input_resolved\"");
  }
}

HANDLER(ask_the_boss) {
  char question[512];
  trunnion_str answer, owner;
  snprintf(question, sizeof question, "{\"approvers\":[\"boss\"],%s", FORM.ptr + 1);
  trunnion_status status = trunnion_call_ask(call, S("q"), trunnion_str_from(question), &answer);
  if (status) return status;
  OK(trunnion_call_principal(call, S("/subject"), &owner));
  IS(owner, "\"owner\"");
  return trunnion_call_complete_json(call, answer);
}

CASE(a_stranger_sees_no_task_and_only_an_approver_answers) {
  set_up_task(MEMORY, TASK("task": true), ask_the_boss);
  begin();
  until("input_required");
  answer();
  become(AS("stranger"));
  char *refusal = strdup(about_task("tasks/get", ""));
  HAS(refusal, "-32602");
  CHECK(!strcmp(refusal, ask("tasks/get", J({"taskId": "none"}))));
  CHECK(!strcmp(refusal, about_task("tasks/cancel", "")));
  free(refusal);
  answer();
  become(AS("boss"));
  HAS(about_task("tasks/get", ""), "input_required");
  answer();
  become(AS("owner"));
  HAS(until("completed"), "Ada");
  log_has("\"by\":\"boss\"");
}

HANDLER(tell_caller) {
  trunnion_str caller = S("\"nobody\""), again;
  INVALID(trunnion_call_principal(call, BAD_UTF8, &again));
  GIVES(TRUNNION_NOT_FOUND, trunnion_call_principal(call, S("/height"), &again));
  if (!trunnion_call_principal(call, NONE, &caller)) {
    OK(trunnion_call_principal(call, NONE, &again));
    CHECK(again.ptr == caller.ptr);
  }
  return trunnion_call_complete_text(call, caller);
}

CASE(a_handler_knows_its_caller) {
  set_up(NONE, tell_caller);
  HAS(call_with("{}"), "nobody");
  become(AS("owner"));
  HAS(call_with("{}"), "acme");
  trunnion_client *nameless;
  GIVES(TRUNNION_INVALID_CONFIG, trunnion_client_new(server, J({"principal": {}}), &nameless, NULL));
}

HANDLER(defer) {
  entries++;
  trunnion_status status = trunnion_call_continue_as_task(call);
  if (status) return status;
  OK(trunnion_call_set_status(call, S("busy")));
  return trunnion_call_complete_text(call, trunnion_call_task_id(call).len ? S("inside") : S("outside"));
}

CASE(a_deferred_task_starts_again_from_the_top) {
  set_up_task(MEMORY, TASK("task": true, "deferTask": true), defer);
  begin();
  HAS(until("completed"), "inside");
  CHECK(entries == 2);
  become(NONE);
  HAS(call_with("{}"), "outside");
  CHECK(entries == 3);
}

// LOGS only a tool that can be a task
CASE(a_plain_tool_cannot_continue_as_a_task) {
  set_up(NONE, defer);
  HAS(call_with("{}"), "\"isError\":true");
}

CASE(an_old_client_asks_for_its_task) {
  set_up_task(MEMORY, TASK("task": "required"), defer);
  become(J({"protocolVersion": "2025-11-25"}));
  HAS(call_with("{}"), "-32601");
  note_id(ask("tools/call", J({"name": "t", "task": {}})), S("/task/taskId"));
  HAS(about_task("tasks/result", ""), "inside");
}

CASE(a_running_task_has_an_id_and_a_status) {
  trunnion_string *calls;
  set_up_task(MEMORY, TASK("task": true), hold);
  begin_held();
  CHECK(!strcmp(trunnion_call_task_id(held).ptr, task));
  INVALID(trunnion_call_set_status(held, BAD_UTF8));
  OK(trunnion_call_set_status(held, S("half \"way\"")));
  until("\"statusMessage\":\"half \\\"way\\\"\"");
  OK(trunnion_server_calls(server, &calls));
  HAS(trunnion_string_view(calls).ptr, task);
  trunnion_string_free(calls);
  OK(trunnion_server_cancel_call(server, trunnion_call_id(held)));
  trunnion_call_free(held);
  until("\"status\":\"cancelled\"");
}

CASE(a_cancelled_task_unwinds_without_a_word) {
  static struct probe probe;
  set_up_task(MEMORY, TASK("task": true), hold);
  begin_held();
  OK(trunnion_call_on_cancel(held, note_cancel, &probe, finalize));
  about_task("tasks/cancel", "");
  GIVES(TRUNNION_SUSPENDED, trunnion_call_step_put(held, S("k"), S("1")));
  while (!probe.cancelled) until("\"status\":\"cancelled\"");
  CHECK(probe.reason == TRUNNION_CANCEL_CLIENT);
  trunnion_call_free(held);
  log_has("\"type\":\"cancelled\"");
}

static void let_go(trunnion_cancel_reason reason, void *call) {
  CHECK(reason == TRUNNION_CANCEL_SHUTDOWN);
  trunnion_call_free(call);
  held = NULL;
}

HANDLER(work_then_linger) {
  OK(work_once(call));
  if (entries++) return say_ok(call, NULL);
  OK(trunnion_call_on_cancel(call, let_go, trunnion_call_retain(call), NULL));
  held = call;
  return TRUNNION_OK;
}

CASE(the_last_client_hands_its_task_to_the_next_server) {
  // So long a lease that only a hand-back lets the task go on.
  trunnion_str options = J({"store": {"url": "sqlite:tasks.db"}, "tasks": {"lease": 3600}});
  set_up_task(options, TASK("task": true, "restartable": true), work_then_linger);
  begin_held();
  trunnion_client_free(client);
  client = NULL;
  CHECK(!held);
  tear_down();
  set_up_task(options, TASK("task": true, "restartable": true), work_then_linger);
  HAS(until("completed"), "\"text\":\"ok\"");
  CHECK(entries == 2 && works == 1);
  log_has("\"type\":\"restarted\"");
}

CASE(a_file_that_is_no_store_stops_the_start) {
  trunnion_error *error = NULL;
  FILE *file = fopen("notes.txt", "w");
  CHECK(file && fprintf(file, "%200s", "notes") > 0 && !fclose(file));
  OK(trunnion_server_new(J({"store": {"url": "sqlite:notes.txt"}}), &server, NULL));
  OK(trunnion_server_add_tool(server, TASK("task": true), say_ok, NULL, NULL, NULL));
  CHECK(trunnion_client_new(server, NONE, &client, NULL) && !client);
  CHECK(trunnion_server_start(server, S("127.0.0.1:0"), &error));
  HAS(trunnion_error_message(error).ptr, "notes.txt");
  trunnion_error_free(error);
  GIVES(TRUNNION_STOPPED, trunnion_server_dispatch(server, 0));
}

CASE(a_retained_call_passes_on_a_status) {
  trunnion_str value;
  set_up(NONE, hold);
  uint64_t id = start_held();
  trunnion_call_fail_with(held, TRUNNION_OK);
  GIVES(TRUNNION_HANDLE_REFUSED, trunnion_call_handle_open(held, S("s"), S("forged"), &value));
  trunnion_call_fail_with(held, TRUNNION_HANDLE_REFUSED);
  trunnion_call_fail_with(held, TRUNNION_FAILED);
  trunnion_call_free(held);
  const char *result = answer_to(id);
  HAS(result, "\"isError\":true");
  HAS(result, "handle");
}

CASE(the_functions_for_tasks_refuse_what_is_not_there) {
  trunnion_str text;
  trunnion_string *log = (void *)1;
  INVALID(trunnion_call_continue_as_task(NULL));
  INVALID(trunnion_call_set_status(NULL, NONE));
  INVALID(trunnion_call_principal(NULL, NONE, &text));
  IS(trunnion_call_task_id(NULL), "");
  trunnion_call_fail_with(NULL, TRUNNION_FAILED);
  INVALID(trunnion_server_task_log(NULL, S("none"), &log, NULL));
  CHECK(log == NULL);
  set_up_task(MEMORY, TASK("task": true), say_ok);
  INVALID(trunnion_server_task_log(server, BAD_UTF8, &log, NULL));
  INVALID(trunnion_server_task_log(server, S("none"), NULL, NULL));
  GIVES(TRUNNION_NOT_FOUND, trunnion_server_task_log(server, S("none"), &log, NULL));
}
