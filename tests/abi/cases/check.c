#include "check.h"

#include <time.h>

trunnion_server *server;
trunnion_client *client;
trunnion_call *_Atomic held;

static struct {
  const char *name;
  void (*run)(void);
} cases[256];
static int case_count;
static char buffer[8192];

void enlist(const char *name, void (*run)(void)) {
  cases[case_count].name = name;
  cases[case_count++].run = run;
}

void check(bool holds, const char *what, const char *actual, const char *file, int line) {
  if (holds) return;
  fprintf(stderr, "%s:%d: %s: got %s\n", file, line, what, actual);
  exit(1);
}

void gives(trunnion_status expected, trunnion_status actual, const char *what, const char *file, int line) {
  check(actual == expected, what, trunnion_status_name(actual).ptr, file, line);
}

void has(const char *text, const char *part, bool wanted, const char *file, int line) {
  check((strstr(text, part) != NULL) == wanted, part, text, file, line);
}

void is(trunnion_str text, trunnion_str expected, const char *file, int line) {
  bool same = text.len == expected.len && !memcmp(text.ptr, expected.ptr, text.len + 1);
  check(same, expected.ptr, text.ptr, file, line);
}

void set_up(trunnion_str options, trunnion_handler handler) {
  OK(trunnion_server_new(options, &server, NULL));
  OK(trunnion_server_add_tool(server, TOOL, handler, NULL, NULL, NULL));
  OK(trunnion_client_new(server, NONE, &client, NULL));
}

void tear_down(void) {
  trunnion_client_free(client);
  trunnion_server_free(server);
  client = NULL, server = NULL;
}

static const char *describe(trunnion_string *result, trunnion_error *error) {
  if (error)
    snprintf(buffer, sizeof buffer, "%lld %s %s", (long long)trunnion_error_code(error),
             trunnion_error_message(error).ptr, trunnion_error_data(error).ptr);
  else
    snprintf(buffer, sizeof buffer, "%s", trunnion_string_view(result).ptr);
  trunnion_string_free(result);
  trunnion_error_free(error);
  return buffer;
}

const char *ask(const char *method, trunnion_str params) {
  trunnion_string *result;
  trunnion_error *error = NULL;
  trunnion_status status =
    trunnion_client_request(client, trunnion_str_from(method), params, &result, &error);
  GIVES(error ? TRUNNION_RPC_ERROR : TRUNNION_OK, status);
  return describe(result, error);
}

const char *call_with(const char *arguments) {
  char params[1024];
  snprintf(params, sizeof params, "{\"name\":\"t\",\"arguments\":%s}", arguments);
  return ask("tools/call", trunnion_str_from(params));
}

const char *answer_to(uint64_t id) {
  trunnion_string *result;
  trunnion_error *error = NULL;
  trunnion_status status = trunnion_client_wait(client, id, -1, &result, &error);
  GIVES(error ? TRUNNION_RPC_ERROR : TRUNNION_OK, status);
  return describe(result, error);
}

const char *next_notification(void) {
  trunnion_string *notification;
  OK(trunnion_client_next_notification(client, &notification));
  return describe(notification, NULL);
}

trunnion_status hold(trunnion_call *call, void *data) {
  (void)data;
  held = trunnion_call_retain(call);
  return TRUNNION_OK;
}

uint64_t start_held(void) {
  uint64_t id;
  trunnion_string *result;
  held = NULL;
  OK(trunnion_client_send(client, S("tools/call"), CALL, &id, NULL));
  while (!held) GIVES(TRUNNION_TIMEOUT, trunnion_client_wait(client, id, 1, &result, NULL));
  return id;
}

trunnion_status say_ok(trunnion_call *call, void *data) {
  (void)data;
  return trunnion_call_complete_text(call, S("ok"));
}

trunnion_status ask_name(trunnion_call *call, void *data) {
  (void)data;
  trunnion_str answer;
  trunnion_status status = trunnion_call_ask(call, S("q"), FORM, &answer);
  return status ? status : trunnion_call_complete_json(call, answer);
}

trunnion_status answer_with(trunnion_question *question, void *text) {
  IS(trunnion_question_method(question), "elicitation/create");
  HAS(trunnion_question_params(question).ptr, "Who?");
  return text ? trunnion_question_answer(question, trunnion_str_from(text)) : TRUNNION_FAILED;
}

void nap(void) { nanosleep(&(struct timespec){0, 1000000}, NULL); }

void finalize(void *data) {
  struct probe *probe = data;
  probe->thread = pthread_self();
  probe->finalized++;
}

void note_cancel(trunnion_cancel_reason reason, void *data) {
  struct probe *probe = data;
  CHECK(!probe->finalized);
  probe->thread = pthread_self();
  probe->reason = reason;
  probe->cancelled++;
}

int main(int argc, char **argv) {
  for (int i = 0; argc == 2 && i < case_count; i++) {
    if (strcmp(cases[i].name, argv[1])) continue;
    cases[i].run();
    tear_down();
    puts("passed");
    return 0;
  }
  return 2;
}
