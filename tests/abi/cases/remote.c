// The client at a URL and behind a command. The servers are this program, started again.

#include <arpa/inet.h>
#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

#define TOKEN "a-token-that-is-long-enough-for-anyone"
#define KEY "\"secret\":\"a secret that both of the agents know\""
#define ENVELOPE(me, peer) \
  "\"envelope\":{\"id\":\"" me "\",\"key\":{\"id\":\"k\"," KEY "}," \
  "\"peers\":[{\"id\":\"" peer "\",\"key_id\":\"k\"," KEY "}]}"
#define DEFINE(name, rest) S("{\"name\":\"" name "\",\"inputSchema\":{\"type\":\"object\"}" rest "}")
#define HANG J({"name": "hang", "_meta": {"progressToken": "p"}})
#define IN_BOTH_ERAS for (int era = 0; era < 2; era++)

static const char *const ERAS[] = {"\"protocolVersion\":null", "\"protocolVersion\":\"2025-11-25\""};
static const char *const REVISIONS[] = {"2026-07-28", "2025-11-25"};
// The options that say where the server is.
static char place[2048];

// In a buffer that the next call reuses.
__attribute__((format(printf, 1, 2))) static trunnion_str format(const char *pattern, ...) {
  static _Thread_local char text[4096];
  va_list values;
  va_start(values, pattern);
  CHECK(vsnprintf(text, sizeof text, pattern, values) < (int)sizeof text);
  va_end(values);
  return trunnion_str_from(text);
}

HANDLER(echo) {
  trunnion_str arguments;
  OK(trunnion_call_arg_json(call, NONE, &arguments));
  return trunnion_call_complete_json(call, arguments);
}

HANDLER(who) {
  trunnion_str subject = S("null");
  trunnion_call_principal(call, S("/subject"), &subject);
  return trunnion_call_complete_json(call, format("{\"subject\":%s,\"pid\":%d}", subject.ptr, getpid()));
}

static void let_go(trunnion_cancel_reason reason, void *call) { (void)reason, trunnion_call_free(call); }

HANDLER(hang) {
  OK(trunnion_call_on_cancel(call, let_go, trunnion_call_retain(call), NULL));
  return trunnion_call_report_progress(call, 1, 2, S("half"));
}

HANDLER(is_idle) {
  trunnion_string *calls;
  OK(trunnion_server_calls(server, &calls));
  bool is_hanging = strstr(trunnion_string_view(calls).ptr, "\"hang\"");
  trunnion_string_free(calls);
  return trunnion_call_complete_text(call, is_hanging ? S("busy") : S("idle"));
}

HANDLER(touch) {
  OK(trunnion_server_notify_resource_updated(server, S("notes://a")));
  OK(trunnion_server_notify_resource_updated(server, S("notes://b")));
  return say_ok(call, NULL);
}

static void add_notes(void) {
  OK(trunnion_server_add_tool(server, DEFINE("touch", ""), touch, NULL, NULL, NULL));
  OK(trunnion_server_add_resource(server, S("{\"uriTemplate\":\"notes://{n}\",\"name\":\"note\"}"), say_ok, NULL,
                                  NULL, NULL));
}

static void make_server(const char *options) {
  OK(trunnion_server_new(
    format("{\"name\":\"peer\",\"workers\":1,\"store\":{\"url\":\"memory:\"},%s}", options), &server, NULL));
  OK(trunnion_server_add_tool(server, TOOL, echo, NULL, NULL, NULL));
  OK(trunnion_server_add_tool(server, DEFINE("ask", ""), ask_name, NULL, NULL, NULL));
  OK(trunnion_server_add_tool(server, DEFINE("later", ",\"task\":\"required\""), ask_name, NULL, NULL, NULL));
  OK(trunnion_server_add_tool(server, DEFINE("hang", ""), hang, NULL, NULL, NULL));
  OK(trunnion_server_add_tool(server, DEFINE("state", ""), is_idle, NULL, NULL, NULL));
  OK(trunnion_server_add_tool(server, DEFINE("who", ""), who, NULL, NULL, NULL));
  add_notes();
}

static void serve_stdio(void) {
  make_server(getenv("SERVER_OPTIONS"));
  OK(trunnion_server_run_stdio(server, NULL));
  exit(0);
}

// Tells its port through a link, and serves until its input ends.
static void serve_http(void) {
  make_server(getenv("SERVER_OPTIONS"));
  OK(trunnion_server_start(server, S("127.0.0.1:0"), NULL));
  CHECK(!symlink(format("%d", trunnion_server_port(server)).ptr, "port"));
  getchar();
  _exit(0);
}

__attribute__((constructor)) static void enlist_servers(void) {
  enlist("stdio", serve_stdio), enlist("http", serve_http);
}

static const char *this_program(void) {
  static char path[1024];
  CHECK(readlink("/proc/self/exe", path, sizeof path - 1) > 0);
  return path;
}

// Gives the server's input, for `leave`.
static FILE *at_a_url(const char *server_options) {
  char port[8] = "";
  setenv("PROGRAM", this_program(), true), setenv("SERVER_OPTIONS", server_options, true);
  FILE *input = popen("exec \"$PROGRAM\" http", "we");
  while (readlink("port", port, sizeof port - 1) < 0) CHECK(!waitpid(-1, NULL, WNOHANG)), nap();
  unlink("port");
  sprintf(place, "\"url\":\"http://127.0.0.1:%s/mcp\"", port);
  return input;
}

static void leave(FILE *input) {
  tear_down();
  CHECK(!pclose(input));
}

static void behind_a_command(const char *server_options) {
  trunnion_string *path, *options;
  OK(trunnion_json_quote(trunnion_str_from(this_program()), &path));
  OK(trunnion_json_quote(trunnion_str_from(server_options), &options));
  sprintf(place, "\"command\":[%s,\"stdio\"],\"env\":{\"SERVER_OPTIONS\":%s}", trunnion_string_view(path).ptr,
          trunnion_string_view(options).ptr);
  trunnion_string_free(path), trunnion_string_free(options);
}

// A legacy server in the shell. `reply RESULT` answers the next request, and `say MEMBERS` sends a message.
static void behind_a_script(const char *after_handshake) {
  FILE *script = fopen("server.sh", "w");
  fputs("say() { printf '{\"jsonrpc\":\"2.0\",%s}\\n' \"$1\"; }\n"
        "reply() { read -r line; id=${line#*'\"id\":'}; say \"\\\"id\\\":${id%%[,\\}]*},\\\"result\\\":$1\"; }\n"
        "reply '{\"protocolVersion\":\"2025-11-25\",\"capabilities\":{}}'; read -r initialized\n",
        script);
  fputs(after_handshake, script);
  CHECK(!fclose(script));
  strcpy(place, "\"command\":[\"sh\",\"server.sh\"]");
}

static void connect_with(int era, const char *options) {
  trunnion_client_free(client);
  OK(trunnion_client_dial(format("{%s,%s,%s%s}", place, FILLS_FORMS, ERAS[era], options), &client, NULL));
  OK(trunnion_client_set_question_callback(client, answer_with, ACCEPTED, NULL, NULL));
  HAS(trunnion_client_protocol_version(client).ptr, REVISIONS[era]);
}

static void is_refused(trunnion_str options, trunnion_status status, const char *why) {
  trunnion_client *none = (void *)place;
  trunnion_error *error;
  GIVES(status, trunnion_client_dial(options, &none, &error));
  HAS(trunnion_error_message(error).ptr, why);
  CHECK(!none);
  trunnion_error_free(error);
}

// Waits for the next notification that has `part`.
static const char *hear(const char *part) {
  for (trunnion_string *message;; nap()) {
    if (trunnion_client_next_notification(client, &message)) continue;
    const char *text = format("%s", trunnion_string_view(message).ptr).ptr;
    trunnion_string_free(message);
    if (strstr(text, part)) return text;
  }
}

static uint64_t start_hanging(void) {
  uint64_t id;
  OK(trunnion_client_send(client, S("tools/call"), HANG, &id, NULL));
  HAS(hear("notifications/progress"), "half");
  return id;
}

static bool has_no_child(void) { return waitpid(-1, NULL, WNOHANG) == -1 && errno == ECHILD; }

static void check_watching(void) {
  OK(trunnion_client_watch(client, S("[\"notes://b\"]"), NULL));
  HAS(ask("tools/call", J({"name": "touch"})), "\"ok\"");
  HAS(hear("resources/updated"), "notes://b");
  OK(trunnion_client_watch(client, S("[\"notes://a\"]"), NULL));
  HAS(ask("tools/call", J({"name": "touch"})), "\"ok\"");
  HAS(hear("resources/updated"), "notes://a");
}

static void check_everything(int era) {
  trunnion_string *result;
  connect_with(era, ",\"allPages\":true,\"tasks\":\"wait\"");
  HAS(trunnion_client_introduction(client).ptr, "\"peer\"");
  HAS(call_with("{\"a\":\"é\"}"), "\"structuredContent\":{\"a\":\"é\"}");
  HAS(ask("no/such", NONE), "-32601");
  const char *tools = ask("tools/list", NONE);
  HAS(tools, "\"ask\""), HAS(tools, "\"who\""), LACKS(tools, "nextCursor");
  HAS(ask("tools/call", J({"name": "ask"})), "Ada");
  HAS(ask("tools/call", J({"name": "later"})), "Ada");

  uint64_t id = start_hanging();
  GIVES(TRUNNION_TIMEOUT, trunnion_client_wait(client, id, 1, &result, NULL));
  HAS(ask("tools/call", J({"name": "state"})), "busy");
  trunnion_client_cancel(client, id);
  HAS(answer_to(id), "-32603");
  GIVES(TRUNNION_NOT_FOUND, trunnion_client_wait(client, id, 0, &result, NULL));
  while (!strstr(ask("tools/call", J({"name": "state"})), "\"idle\"")) nap();

  check_watching();
  // This one is left for trunnion_client_free.
  start_hanging();
}

#define SMALL_PAGES "\"protocol\":{\"page_size\":2},\"tasks\":{\"poll_interval\":0.05}"

CASE(a_url_is_reached_in_both_eras) {
  FILE *http = at_a_url(SMALL_PAGES);
  IN_BOTH_ERAS check_everything(era);
  connect_with(0, ",\"timeout\":0.05");
  HAS(ask("tools/call", HANG), "-33008");
  connect_with(0, "");
  HAS(ask("tools/list", NONE), "nextCursor");
  leave(http);
}

CASE(a_command_is_reached_in_both_eras_and_ends_with_its_client) {
  behind_a_command(SMALL_PAGES);
  IN_BOTH_ERAS check_everything(era);
  CHECK(!has_no_child());
  tear_down();
  CHECK(has_no_child());
}

CASE(a_server_in_memory_is_watched) {
  trunnion_error *error;
  IN_BOTH_ERAS {
    tear_down();
    OK(trunnion_server_new(NONE, &server, NULL));
    add_notes();
    OK(trunnion_client_new(server, format("{%s}", ERAS[era]), &client, NULL));
    check_watching();
    OK(trunnion_client_watch(client, NONE, NULL));
    OK(trunnion_server_remove_tool(server, S("touch"), NULL));
    hear("notifications/tools/list_changed");
  }
  INVALID(trunnion_client_watch(NULL, NONE, NULL));
  INVALID(trunnion_client_watch(client, BAD_UTF8, NULL));
  GIVES(TRUNNION_RPC_ERROR, trunnion_client_watch(client, S("[1]"), &error));
  CHECK(trunnion_error_code(error) == -32602);
  trunnion_error_free(error);
}

static void check_envelopes(void) {
  IN_BOTH_ERAS {
    connect_with(era, "," ENVELOPE("bob", "peer"));
    HAS(ask("tools/call", J({"name": "who"})), "\"subject\":\"bob\"");
  }
}

CASE(a_token_or_an_envelope_names_the_caller) {
  FILE *http = at_a_url("\"auth\":{\"tokens\":[{\"token\":\"" TOKEN "\",\"subject\":\"ada\"}]}");
  is_refused(format("{%s}", place), TRUNNION_IO, "needs an access token");
  IN_BOTH_ERAS {
    connect_with(era, ",\"token\":\"" TOKEN "\"");
    HAS(ask("tools/call", J({"name": "who"})), "\"subject\":\"ada\"");
  }
  leave(http);
  http = at_a_url(ENVELOPE("peer", "bob"));
  check_envelopes();
  leave(http);
  behind_a_command(ENVELOPE("peer", "bob"));
  check_envelopes();
}

CASE(a_failure_to_connect_says_why_and_leaves_nothing) {
  INVALID(trunnion_client_dial(J({"command": ["true"]}), NULL, NULL));
  is_refused(BAD_UTF8, TRUNNION_INVALID_ARGUMENT, "UTF-8");
  is_refused(NONE, TRUNNION_INVALID_CONFIG, "url");
  is_refused(S("{"), TRUNNION_INVALID_CONFIG, "client options");
  is_refused(J({"comand": ["true"]}), TRUNNION_INVALID_CONFIG, "the nearest is \"command\"");
  is_refused(J({"url": "python server.py"}), TRUNNION_INVALID_CONFIG, "url must be");
  is_refused(J({"command": ["true"], "principal": {"subject": "ada"}}), TRUNNION_INVALID_CONFIG, "principal");
  is_refused(J({"command": ["./no-such-program"]}), TRUNNION_IO, "cannot connect");
  is_refused(J({"command": ["sleep", "600"], "connectTimeout": 0.05}), TRUNNION_IO, "within 0.05 s");
  CHECK(has_no_child());

  // The port is ours, and nobody listens on it.
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
  int closed = socket(AF_INET, SOCK_STREAM, 0);
  CHECK(!bind(closed, (struct sockaddr *)&address, sizeof address));
  CHECK(!getsockname(closed, (struct sockaddr *)&address, &(socklen_t){sizeof address}));
  is_refused(format("{\"url\":\"http://127.0.0.1:%d/mcp\"}", ntohs(address.sin_port)), TRUNNION_IO, "refused");
  close(closed);
}

CASE(a_server_that_dies_fails_only_its_requests) {
  signal(SIGPIPE, SIG_DFL);
  behind_a_command(SMALL_PAGES);
  connect_with(0, "");
  int pid = atoi(strstr(ask("tools/call", J({"name": "who"})), "\"pid\":") + strlen("\"pid\":"));
  uint64_t id = start_hanging();
  CHECK(pid > 0 && !kill(pid, SIGKILL));
  HAS(answer_to(id), "-33002");
  HAS(call_with("{\"again\":1}"), "\"again\":1");

  // It lives on without its input, so the request is certain to meet a broken pipe.
  behind_a_script("exec <&-; say '\"method\":\"notifications/deaf\"'; while [ ! -e done ]; do sleep 0.01; done");
  connect_with(1, "");
  hear("notifications/deaf");
  HAS(ask("ping", NONE), "-33002");
  CHECK(!fclose(fopen("done", "w")));
  tear_down();
  CHECK(has_no_child());
  CHECK(signal(SIGPIPE, SIG_DFL) == SIG_DFL);
}

static trunnion_status note_question(trunnion_question *question, void *asked) {
  strcat(asked, trunnion_question_params(question).ptr);
  return trunnion_question_answer(question, J({"action": "decline"}));
}

CASE(a_withdrawn_question_is_not_asked) {
  char asked[256] = "";
  behind_a_script("for id in stale fresh; do\n"
                  "  say '\"id\":\"'$id'\",\"method\":\"elicitation/create\",\"params\":{\"message\":\"'$id'\"}'\n"
                  "done\n"
                  "say '\"method\":\"notifications/cancelled\",\"params\":{\"requestId\":\"stale\"}'\n"
                  "reply {}; cat >/dev/null");
  OK(trunnion_client_dial(format("{%s,%s,%s}", place, FILLS_FORMS, ERAS[1]), &client, NULL));
  OK(trunnion_client_set_question_callback(client, note_question, asked, NULL, NULL));
  hear("notifications/cancelled");
  HAS(ask("ping", NONE), "{}");
  HAS(asked, "fresh"), LACKS(asked, "stale");
}

static void *call_and_answer(void *name) {
  for (int i = 0; i < 20; i++) {
    char own[32];
    trunnion_string *result;
    sprintf(own, "%s-%d", (char *)name, i);
    trunnion_str params = format("{\"name\":\"%s\",\"arguments\":{\"own\":\"%s\"}}", i % 2 ? "ask" : "t", own);
    OK(trunnion_client_request(client, S("tools/call"), params, &result, NULL));
    HAS(trunnion_string_view(result).ptr, i % 2 ? "Ada" : own);
    trunnion_string_free(result);
  }
  return NULL;
}

CASE(two_threads_share_a_client) {
  behind_a_command(SMALL_PAGES);
  IN_BOTH_ERAS {
    pthread_t other;
    connect_with(era, "");
    CHECK(!pthread_create(&other, NULL, call_and_answer, "other"));
    call_and_answer("main");
    pthread_join(other, NULL);
  }
}
