// The kinds of definition, changes to them, and their finalizers.

#include "check.h"

HANDLER(returns_arguments) {
  trunnion_str arguments;
  OK(trunnion_call_arg_json(call, NONE, &arguments));
  return trunnion_call_complete_json(call, arguments);
}

HANDLER(reads_a_row) {
  int64_t row;
  OK(trunnion_call_arg_int(call, S("/row"), &row));
  if (row == 0) return trunnion_call_complete_bytes(call, "abc", 3);
  return row > 9 ? trunnion_call_resource_not_found(call)
                 : trunnion_call_complete_text(call, trunnion_call_uri(call));
}

HANDLER(suggests) { return trunnion_call_complete_json(call, S("[\"one\"]")); }

CASE(each_kind_is_served_until_it_is_removed) {
  set_up(NONE, say_ok);
  trunnion_str rows = J({"uriTemplate": "db://{row}", "name": "rows",
                         "inputSchema": {"type": "object", "properties": {"row": {"type": "integer"}}}});
  trunnion_str completion = J({"ref": {"type": "ref/prompt", "name": "p"},
                               "argument": {"name": "a", "value": ""}});
  OK(trunnion_server_add_resource(server, rows, reads_a_row, NULL, NULL, NULL));
  OK(trunnion_server_add_prompt(server, J({"name": "p", "arguments": [{"name": "a"}]}),
                                say_ok, NULL, NULL, NULL));
  OK(trunnion_server_add_completion(server, J({"prompt": "p"}), suggests, NULL, NULL, NULL));
  OK(trunnion_server_add_method(server, J({"name": "x/mirror"}), returns_arguments, NULL, NULL, NULL));
  HAS(ask("resources/read", J({"uri": "db://3"})), "\"text\":\"db://3\"");
  HAS(ask("resources/read", J({"uri": "db://0"})), "\"blob\":\"YWJj\"");
  HAS(ask("resources/read", J({"uri": "db://10"})), "-32602");
  HAS(ask("prompts/get", J({"name": "p"})), "\"role\":\"user\"");
  HAS(ask("completion/complete", completion), "\"values\":[\"one\"]");
  HAS(ask("x/mirror", J({"k":42})), "\"k\":42");
  OK(trunnion_server_remove_resource(server, S("db://{row}"), NULL));
  OK(trunnion_server_remove_prompt(server, S("p"), NULL));
  OK(trunnion_server_remove_method(server, S("x/mirror"), NULL));
  GIVES(TRUNNION_NOT_FOUND, trunnion_server_remove_tool(server, S("p"), NULL));
  LACKS(ask("resources/read", J({"uri": "db://3"})), "\"text\"");
  LACKS(ask("prompts/get", J({"name": "p"})), "\"role\"");
  HAS(ask("x/mirror", NONE), "-32601");
}

CASE(clients_hear_of_changes) {
  OK(trunnion_server_new(NONE, &server, NULL));
  OK(trunnion_server_add_tool(server, TOOL, say_ok, NULL, NULL, NULL));
  OK(trunnion_server_add_resource(server, J({"uri": "a://b", "name": "b"}), say_ok, NULL, NULL, NULL));
  OK(trunnion_client_new(server, J({"protocolVersion": "2025-11-25"}), &client, NULL));
  OK(replace(server, TRUNNION_KIND_TOOL, TOOL, suggests, NULL, NULL));
  HAS(next_notification(), "notifications/tools/list_changed");
  HAS(call_with("{}"), "one");
  OK(trunnion_server_notify_list_changed(server, TRUNNION_KIND_RESOURCE));
  HAS(next_notification(), "notifications/resources/list_changed");
  ask("resources/subscribe", J({"uri": "a://b"}));
  OK(trunnion_server_notify_resource_updated(server, S("a://b")));
  HAS(next_notification(), "notifications/resources/updated");
}

CASE(a_failed_registration_finalizes_before_it_returns) {
  struct probe probes[7] = {0};
  set_up(J({"workers": 2}), say_ok);
  trunnion_str definitions[] = {TOOL, S("{"), BAD_UTF8};
  for (int i = 0; i < 3; i++)
    CHECK(trunnion_server_add_tool(server, definitions[i], say_ok, &probes[i], finalize, NULL));
  INVALID(trunnion_server_add_tool(NULL, TOOL, say_ok, &probes[3], finalize, NULL));
  INVALID(trunnion_server_add_tool(server, TOOL, NULL, &probes[4], finalize, NULL));
  INVALID(replace(server, 99, TOOL, say_ok, &probes[5], finalize));
  INVALID(trunnion_call_on_cancel(NULL, note_cancel, &probes[6], finalize));
  for (int i = 0; i < 7; i++) FINALIZED_HERE(probes[i]);
  tear_down();
  for (int i = 0; i < 7; i++) FINALIZED_HERE(probes[i]);
}

CASE(freeing_a_server_that_never_served_finalizes) {
  trunnion_str options[] = {NONE, J({"workers": 2})};
  for (int i = 0; i < 2; i++) {
    struct probe kept = {0}, replaced = {0};
    OK(trunnion_server_new(options[i], &server, NULL));
    OK(trunnion_server_add_tool(server, TOOL, say_ok, &replaced, finalize, NULL));
    OK(replace(server, TRUNNION_KIND_TOOL, TOOL, say_ok, &kept, finalize));
    CHECK(!kept.finalized);
    tear_down();
    FINALIZED_HERE(kept);
    FINALIZED_HERE(replaced);
  }
}

static void *answer_and_free(void *call) {
  OK(say_ok(call, NULL));
  trunnion_call_free(call);
  return NULL;
}

CASE(a_removed_tool_is_finalized_by_dispatch_after_its_last_call) {
  struct probe probe = {0};
  set_up(NONE, say_ok);
  OK(replace(server, TRUNNION_KIND_TOOL, TOOL, hold, &probe, finalize));
  uint64_t id = start_held();
  OK(trunnion_server_remove_tool(server, S("t"), NULL));
  trunnion_server_dispatch(server, 0);
  pthread_t thread;
  CHECK(!pthread_create(&thread, NULL, answer_and_free, held) && !pthread_join(thread, NULL));
  CHECK(!probe.finalized);
  HAS(answer_to(id), "\"ok\"");
  while (!probe.finalized) trunnion_server_dispatch(server, 0), nap();
  tear_down();
  FINALIZED_HERE(probe);
}

CASE(a_retained_call_outlives_its_server) {
  struct probe probe = {0};
  set_up(NONE, say_ok);
  OK(replace(server, TRUNNION_KIND_TOOL, TOOL, hold, &probe, finalize));
  start_held();
  trunnion_str name = trunnion_call_name(held);
  tear_down();
  IS(name, "t");
  CHECK(trunnion_call_is_cancelled(held) && !probe.finalized);
  GIVES(TRUNNION_LATE, say_ok(held, NULL));
  trunnion_call_free(held);
  FINALIZED_HERE(probe);
}

CASE(a_client_outlives_its_server) {
  struct probe probe = {0};
  set_up(NONE, say_ok);
  OK(replace(server, TRUNNION_KIND_TOOL, TOOL, say_ok, &probe, finalize));
  trunnion_server_free(server);
  server = NULL;
  HAS(call_with("{}"), "\"ok\"");
  CHECK(!probe.finalized);
  tear_down();
  FINALIZED_HERE(probe);
}

HANDLER(removes_itself) {
  OK(trunnion_server_remove_tool(server, trunnion_call_name(call), NULL));
  trunnion_server_dispatch(server, 0);
  CHECK(!((struct probe *)data)->finalized);
  return say_ok(call, NULL);
}

CASE(a_handler_can_use_its_server) {
  struct probe probe = {0};
  set_up(NONE, say_ok);
  OK(replace(server, TRUNNION_KIND_TOOL, TOOL, removes_itself, &probe, finalize));
  HAS(call_with("{}"), "\"ok\"");
  HAS(call_with("{}"), "-32602");
  tear_down();
  FINALIZED_HERE(probe);
}
