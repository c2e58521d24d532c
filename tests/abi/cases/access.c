// Scopes, `visible` tests and middleware.

#include "check.h"

#define PROMPT J({"name": "p", "arguments": [{"name": "a"}]})
#define COMPLETE J({"ref": {"type": "ref/prompt", "name": "p"}, "argument": {"name": "a", "value": ""}})

static char seen[512];

static void reconnect(trunnion_str options) {
  trunnion_client_free(client);
  OK(trunnion_client_new(server, options, &client, NULL));
}

HANDLER(says_nothing) { return trunnion_call_complete_empty(call); }

// Answers with the caller's claim "verdict".
HANDLER(believes_the_caller) {
  trunnion_str verdict = S("false");
  trunnion_call_principal(call, S("/claims/verdict"), &verdict);
  return trunnion_call_complete_json(call, verdict);
}

CASE(a_visible_test_guards_each_kind) {
  struct {
    trunnion_kind kind;
    trunnion_str definition, params;
    const char *method;
    struct probe probe;
  } kinds[] = {
    {TRUNNION_KIND_TOOL, TOOL, CALL, "tools/call", {0}},
    {TRUNNION_KIND_RESOURCE, J({"uri": "a://b", "name": "b"}), J({"uri": "a://b"}), "resources/read", {0}},
    {TRUNNION_KIND_RESOURCE, J({"uriTemplate": "c://{d}", "name": "d"}), J({"uri": "c://1"}),
     "resources/read", {0}},
    {TRUNNION_KIND_PROMPT, PROMPT, J({"name": "p"}), "prompts/get", {0}},
    {TRUNNION_KIND_METHOD, J({"name": "x/y"}), NONE, "x/y", {0}},
  };
  trunnion_str callers[] = {J({"principal": {"subject": "a", "claims": {"verdict": true}}}), NONE,
                            J({"principal": {"subject": "a", "claims": {"verdict": 1}}}),
                            J({"principal": {"subject": "a", "claims": {"verdict": "true"}}})};
  OK(trunnion_server_new(NONE, &server, NULL));
  for (int i = 0; i < 5; i++)
    OK(trunnion_server_define(server, kinds[i].kind, kinds[i].definition, says_nothing, believes_the_caller,
                              0, &kinds[i].probe, finalize, NULL));
  for (int who = 0; who < 4; who++) {
    reconnect(callers[who]);
    for (int i = 0; i < 5; i++) CHECK((*ask(kinds[i].method, kinds[i].params) == '{') == (who == 0));
  }
  tear_down();
  for (int i = 0; i < 5; i++) FINALIZED_HERE(kinds[i].probe);
}

CASE(a_replacement_brings_its_own_rules) {
  trunnion_str scoped = J({"name": "t", "inputSchema": {"type": "object"}, "scopes": ["s"], "stepUp": true});
  set_up(NONE, say_ok);
  GIVES(TRUNNION_INVALID_DEFINITION,
        trunnion_server_define(server, TRUNNION_KIND_TOOL, TOOL, say_ok, NULL, 0, NULL, NULL, NULL));
  OK(trunnion_server_define(server, TRUNNION_KIND_TOOL, TOOL, say_ok, hold, TRUNNION_DEFINE_REPLACE, NULL, NULL, NULL));
  uint64_t id = start_held();
  OK(trunnion_call_complete_json(held, S("true")));
  trunnion_call_free(held);
  HAS(answer_to(id), "\"ok\"");
  OK(replace(server, TRUNNION_KIND_TOOL, scoped, say_ok, NULL, NULL));
  reconnect(J({"principal": {"subject": "a"}}));
  HAS(call_with("{}"), "-33003");
  reconnect(J({"principal": {"subject": "a", "scopes": ["s"]}}));
  HAS(call_with("{}"), "\"ok\"");
}

HANDLER(notes_the_entry) {
  size_t len = strlen(seen);
  snprintf(seen + len, sizeof seen - len, "%s%d ", (char *)data, trunnion_call_kind(call));
  return TRUNNION_OK;
}

CASE(hooks_run_in_order_before_each_entry_into_a_definition) {
  OK(trunnion_server_new(J({"store": {"url": "memory:", "timeout": 60}}), &server, NULL));
  OK(trunnion_server_add_hook(server, notes_the_entry, "a", NULL, NULL));
  OK(trunnion_server_define(server, TRUNNION_KIND_TOOL, TOOL, ask_name, believes_the_caller, 0, NULL,
                            NULL, NULL));
  OK(trunnion_server_add_resource(server, J({"uri": "a://b", "name": "b"}), say_ok, NULL, NULL, NULL));
  OK(trunnion_server_add_prompt(server, PROMPT, say_ok, NULL, NULL, NULL));
  OK(trunnion_server_add_completion(server, J({"prompt": "p"}), says_nothing, NULL, NULL, NULL));
  OK(trunnion_server_add_method(server, J({"name": "x/y"}), says_nothing, NULL, NULL, NULL));
  OK(trunnion_server_add_tool(server, J({"name": "job", "task": true, "inputSchema": {"type": "object"}}),
                              hold, NULL, NULL, NULL));
  OK(trunnion_server_set_state_principal(server, say_ok, NULL, NULL, NULL));
  OK(trunnion_server_add_hook(server, notes_the_entry, "b", NULL, NULL));
  trunnion_str options = J({"tasks": true, "capabilities": {"elicitation": {}},
                            "principal": {"subject": "a", "claims": {"verdict": true}}});
  reconnect(options);
  OK(trunnion_client_set_question_callback(client, answer_with, ACCEPTED, NULL, NULL));
  HAS(call_with("{}"), "Ada");
  ask("resources/read", J({"uri": "a://b"}));
  ask("prompts/get", J({"name": "p"}));
  ask("completion/complete", COMPLETE);
  ask("x/y", NONE);
  HAS(ask("tools/call", J({"name": "job"})), "taskId");
  for (; !held; nap()) trunnion_server_dispatch(server, 0);
  IS(trunnion_str_from(seen), "a1 b1 a1 b1 a2 b2 a3 b3 a4 b4 a5 b5 a1 b1 ");
  OK(say_ok(held, NULL));
  trunnion_call_free(held);
}

HANDLER(acts_as_told) {
  trunnion_str act, answer;
  OK(trunnion_call_arg_string(call, S("/act"), &act));
  switch (*act.ptr) {
  case 'r': return trunnion_call_refuse(call, S("Not you."));
  case 'u':
    INVALID(trunnion_call_refuse(call, BAD_UTF8));
    // Later failures must not hide that one.
    GIVES(TRUNNION_NOT_SENT, trunnion_call_log(call, TRUNNION_LEVEL_DEBUG, S("refused")));
    GIVES(TRUNNION_NOT_FOUND, trunnion_call_header(call, S("absent"), &answer));
    break;
  case 'f': return TRUNNION_FAILED;
  case 'g': GIVES(TRUNNION_INVALID_RESULT, trunnion_call_complete_text(call, S("mine"))); break;
  case 'c': OK(trunnion_server_cancel_call(server, trunnion_call_id(call))); break;
  case 'q': GIVES(TRUNNION_SUSPENDED, trunnion_call_ask(call, S("q"), FORM, &answer)); break;
  default: OK(trunnion_call_add_text(call, S("mine")));
  }
  return TRUNNION_OK;
}

// LOGS a hook returned the status 1
CASE(a_hook_can_stop_a_call_but_not_answer_it) {
  struct probe probe = {0};
  set_up(NONE, say_ok);
  reconnect(J({"manualRounds": true, "capabilities": {"elicitation": {}}}));
  OK(trunnion_server_add_hook(server, acts_as_told, &probe, finalize, NULL));
  OK(trunnion_server_add_hook(server, notes_the_entry, "", NULL, NULL));
  HAS(call_with("{\"act\":\"refuse\"}"), "-33003 Not you.");
  HAS(call_with("{\"act\":\"utter nonsense\"}"), "failed unexpectedly");
  HAS(call_with("{\"act\":\"fail\"}"), "failed unexpectedly");
  HAS(call_with("{\"act\":\"give a result\"}"), "failed unexpectedly");
  HAS(call_with("{\"act\":\"cancel\"}"), "cancelled by the server");
  HAS(call_with("{\"act\":\"question\"}"), "Who?");
  CHECK(!*seen);
  HAS(call_with("{\"act\":\"add a block\"}"), "[{\"type\":\"text\",\"text\":\"ok\"}]");
  CHECK(*seen);
  tear_down();
  FINALIZED_HERE(probe);
}

CASE(rules_that_are_refused_are_finalized_at_once) {
  struct probe probes[8] = {0};
  OK(trunnion_server_new(NONE, &server, NULL));
  INVALID(trunnion_server_add_hook(NULL, say_ok, &probes[0], finalize, NULL));
  INVALID(trunnion_server_add_hook(server, NULL, &probes[1], finalize, NULL));
  INVALID(trunnion_server_set_token_verifier(NULL, say_ok, &probes[2], finalize, NULL));
  INVALID(trunnion_server_set_token_verifier(server, NULL, &probes[3], finalize, NULL));
  INVALID(trunnion_server_define(server, TRUNNION_KIND_TOOL, TOOL, NULL, say_ok, 0, &probes[4], finalize,
                                 NULL));
  INVALID(trunnion_server_define(server, TRUNNION_KIND_COMPLETION, J({}), say_ok, say_ok, 0, &probes[5],
                                 finalize, NULL));
  GIVES(TRUNNION_INVALID_DEFINITION, trunnion_server_define(server, TRUNNION_KIND_TOOL, J({}), say_ok, say_ok,
                                                            0, &probes[6], finalize, NULL));
  INVALID(trunnion_server_define(server, TRUNNION_KIND_TOOL, TOOL, say_ok, NULL, 2, &probes[7], finalize, NULL));
  for (int i = 0; i < 8; i++) FINALIZED_HERE(probes[i]);
  INVALID(trunnion_call_refuse(NULL, NONE));
}
