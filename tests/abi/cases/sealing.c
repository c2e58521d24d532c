// Handles, and the program's own codec and principal.

#include <math.h>

#include "check.h"

#define VALUE "{\"n\":18446744073709551616}"
#define REFUSED(step) GIVES(TRUNNION_HANDLE_REFUSED, step)

static char token[4096];

HANDLER(use_handles) {
  trunnion_str lasting, once, brief, later, value;
  OK(trunnion_call_handle_seal(call, S("s"), S(VALUE), -1, false, &lasting));
  OK(trunnion_call_handle_seal(call, S("s"), S("null"), 3600, true, &once));
  OK(trunnion_call_handle_seal(call, S("s"), S("1"), 0.001, false, &brief));
  for (int i = 0; i < 2; i++) OK(trunnion_call_handle_open(call, S("s"), lasting, &value));
  IS(value, VALUE);
  REFUSED(trunnion_call_handle_open(call, S("other"), lasting, &value));
  OK(trunnion_call_handle_open(call, S("s"), once, &value));
  REFUSED(trunnion_call_handle_open(call, S("s"), once, &value));
  IS(value, "null");
  for (int i = 0; i < 20; i++) nap();
  REFUSED(trunnion_call_handle_open(call, S("s"), brief, &value));
  OK(trunnion_call_handle_revoke(call, S("s")));
  OK(trunnion_call_handle_seal(call, S("s"), S("2"), -1, false, &later));
  OK(trunnion_call_handle_open(call, S("s"), later, &value));
  return trunnion_call_handle_open(call, S("s"), lasting, &value);
}

CASE(handles_keep_to_their_scope_life_and_uses) {
  set_up(NONE, use_handles);
  const char *result = call_with("{}");
  HAS(result, "\"isError\":true");
  HAS(result, "Get a new one.");
}

HANDLER(log_before_returning) {
  trunnion_str text;
  IS(trunnion_call_error_message(call), "");
  OK(trunnion_call_handle_seal(call, NONE, S("1"), 0, false, &text));
  for (int i = 0; i < 5; i++) nap();
  trunnion_status status = trunnion_call_handle_open(call, NONE, text, &text);
  HAS(trunnion_call_error_message(call).ptr, "Get a new one.");
  GIVES(TRUNNION_NOT_SENT, trunnion_call_log(call, TRUNNION_LEVEL_DEBUG, S("it has expired")));
  IS(trunnion_call_error_message(call), "a notification was dropped");
  return status;
}

CASE(a_handle_with_no_life_is_refused_with_its_cause_whatever_fails_next) {
  set_up(NONE, log_before_returning);
  HAS(call_with("{}"), "Get a new one.");
}

HANDLER(misuse_handles) {
  trunnion_str text;
  double lives[] = {1e300, NAN, INFINITY};
  for (int i = 0; i < 3; i++) INVALID(trunnion_call_handle_seal(call, NONE, S("1"), lives[i], false, &text));
  INVALID(trunnion_call_handle_seal(call, BAD_UTF8, S("1"), -1, false, &text));
  REFUSED(trunnion_call_handle_seal(call, NONE, S("{"), -1, false, &text));
  OK(trunnion_call_handle_seal(call, NONE, S("1"), -1, true, &text));
  // A missing output must not use the handle up.
  INVALID(trunnion_call_handle_open(call, NONE, text, NULL));
  OK(trunnion_call_handle_open(call, NONE, text, &text));
  return trunnion_call_complete_text(call, S("checked"));
}

CASE(bad_input_to_handles_is_refused) {
  set_up(NONE, misuse_handles);
  HAS(call_with("{}"), "checked");
}

// A codec that keeps the claims in the server, and gives the client a ticket for them.
HANDLER(store_claims) {
  trunnion_str claims;
  OK(trunnion_call_arg_string(call, S("/input"), &claims));
  snprintf(token, sizeof token, "%s", claims.ptr);
  return trunnion_call_complete_text(call, S("ticket"));
}

HANDLER(fetch_claims) {
  trunnion_str ticket;
  CHECK(!((struct probe *)data)->finalized);
  OK(trunnion_call_arg_string(call, S("/input"), &ticket));
  if (strcmp(ticket.ptr, "ticket")) return TRUNNION_FAILED;
  return trunnion_call_complete_text(call, trunnion_str_from(token));
}

HANDLER(give_number) { return trunnion_call_complete_json(call, S("7")); }

static void set_up_codec(trunnion_handler seal, struct probe *probe) {
  set_up(NONE, ask_name);
  OK(trunnion_server_set_state_codec(server, seal, fetch_claims, probe, finalize, NULL));
  trunnion_client_free(client);
  OK(trunnion_client_new(server, J({"manualRounds": true, "capabilities": {"elicitation": {}}}),
                         &client, NULL));
}

#define RETRY(state) \
  S("{\"name\":\"t\",\"requestState\":\"" state "\",\"inputResponses\":{\"q\":" ACCEPTED "}}")

// LOGS the codec refused it
CASE(a_codec_replaces_the_encryption) {
  struct probe probe = {0};
  set_up_codec(store_claims, &probe);
  HAS(ask("tools/call", CALL), "\"requestState\":\"ticket\"");
  HAS(ask("tools/call", RETRY("ticket")), "Ada");
  HAS(ask("tools/call", RETRY("another")), "-32602");
  tear_down();
  CHECK(probe.finalized == 1);
}

// LOGS the codec failed
CASE(a_codec_that_gives_no_text_fails) {
  struct probe probe = {0};
  set_up_codec(give_number, &probe);
  HAS(ask("tools/call", CALL), "-32603");
  tear_down();
}

HANDLER(identify) {
  trunnion_str user;
  if (trunnion_call_meta(call, S("/user"), &user)) return trunnion_call_complete_empty(call);
  return trunnion_call_complete_json(call, user);
}

HANDLER(seal_then_open) {
  trunnion_str text;
  bool is_first = !*token;
  trunnion_status status = is_first ? trunnion_call_handle_seal(call, NONE, J("mine"), -1, false, &text)
                                    : trunnion_call_handle_open(call, NONE, trunnion_str_from(token), &text);
  if (status) return status;
  if (is_first) snprintf(token, sizeof token, "%s", text.ptr);
  return trunnion_call_complete_text(call, text);
}

CASE(the_principal_hook_binds_handles) {
  struct probe replaced = {0}, probe = {0};
  set_up(NONE, seal_then_open);
  OK(trunnion_server_set_state_principal(server, give_number, &replaced, finalize, NULL));
  HAS(call_with("{}"), "The caller could not be identified.");
  OK(trunnion_server_set_state_principal(server, identify, &probe, finalize, NULL));
  LACKS(ask("tools/call", J({"name": "t", "_meta": {"user": "a"}})), "\"isError\":true");
  HAS(ask("tools/call", J({"name": "t", "_meta": {"user": "a"}})), "mine");
  HAS(ask("tools/call", J({"name": "t", "_meta": {"user": "b"}})), "Get a new one.");
  HAS(call_with("{}"), "Get a new one.");
  tear_down();
  CHECK(replaced.finalized == 1 && probe.finalized == 1);
}

CASE(a_hook_that_is_refused_is_finalized_at_once) {
  struct probe probes[5] = {0};
  OK(trunnion_server_new(J({"state": {"single_use": true}}), &server, NULL));
  INVALID(trunnion_server_set_state_codec(NULL, say_ok, say_ok, &probes[0], finalize, NULL));
  INVALID(trunnion_server_set_state_codec(server, say_ok, NULL, &probes[1], finalize, NULL));
  GIVES(TRUNNION_INVALID_CONFIG,
        trunnion_server_set_state_codec(server, say_ok, say_ok, &probes[2], finalize, NULL));
  INVALID(trunnion_server_set_state_principal(NULL, say_ok, &probes[3], finalize, NULL));
  INVALID(trunnion_server_set_state_principal(server, NULL, &probes[4], finalize, NULL));
  for (int i = 0; i < 5; i++) FINALIZED_HERE(probes[i]);
}
