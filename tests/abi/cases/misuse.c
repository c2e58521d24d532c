// Bad input from the program itself.

#include "check.h"

CASE(the_library_is_as_new_as_the_header) { CHECK(trunnion_abi_version() == TRUNNION_ABI_VERSION); }

CASE(a_null_server_is_refused) {
  trunnion_string *text = (void *)1;
  trunnion_error *error = NULL;
  int fd;
  INVALID(trunnion_server_new(NONE, NULL, NULL));
  INVALID(trunnion_server_add_tool(NULL, TOOL, say_ok, NULL, NULL, &error));
  IS(trunnion_error_message(error), "server is NULL");
  CHECK(trunnion_error_code(error) == 0);
  IS(trunnion_error_data(error), "");
  trunnion_error_free(error);
  INVALID(trunnion_server_add_resource(NULL, TOOL, say_ok, NULL, NULL, NULL));
  INVALID(trunnion_server_add_prompt(NULL, TOOL, say_ok, NULL, NULL, NULL));
  INVALID(trunnion_server_add_completion(NULL, TOOL, say_ok, NULL, NULL, NULL));
  INVALID(trunnion_server_add_method(NULL, TOOL, say_ok, NULL, NULL, NULL));
  INVALID(replace(NULL, TRUNNION_KIND_TOOL, TOOL, say_ok, NULL, NULL));
  INVALID(trunnion_server_remove_tool(NULL, S("t"), NULL));
  INVALID(trunnion_server_remove_resource(NULL, S("t"), NULL));
  INVALID(trunnion_server_remove_prompt(NULL, S("t"), NULL));
  INVALID(trunnion_server_remove_method(NULL, S("t"), NULL));
  INVALID(trunnion_server_notify_list_changed(NULL, TRUNNION_KIND_TOOL));
  INVALID(trunnion_server_notify_resource_updated(NULL, S("t")));
  INVALID(trunnion_server_calls(NULL, &text));
  CHECK(text == NULL);
  INVALID(trunnion_server_cancel_call(NULL, 1));
  INVALID(trunnion_server_run_stdio(NULL, NULL));
  INVALID(trunnion_server_run_http(NULL, S("127.0.0.1:0"), NULL));
  INVALID(trunnion_server_start(NULL, S("127.0.0.1:0"), NULL));
  INVALID(trunnion_server_dispatch(NULL, -1));
  INVALID(trunnion_server_fd(NULL, &fd, NULL));
  INVALID(trunnion_client_new(NULL, NONE, &client, NULL));
  CHECK(trunnion_server_port(NULL) == 0);
  trunnion_server_stop(NULL);
  trunnion_server_free(NULL);
}

CASE(a_null_call_is_refused) {
  trunnion_str text;
  INVALID(trunnion_call_arg_string(NULL, S(""), &text));
  INVALID(trunnion_call_arg_json(NULL, S(""), &text));
  INVALID(trunnion_call_arg_int(NULL, S(""), &(int64_t){0}));
  INVALID(trunnion_call_arg_double(NULL, S(""), &(double){0}));
  INVALID(trunnion_call_arg_bool(NULL, S(""), &(bool){0}));
  INVALID(trunnion_call_arg_len(NULL, S(""), &(size_t){0}));
  INVALID(trunnion_call_header(NULL, S("host"), &text));
  INVALID(trunnion_call_meta(NULL, S(""), &text));
  INVALID(trunnion_call_client(NULL, S(""), &text));
  INVALID(trunnion_call_report_progress(NULL, 1, 1, NONE));
  INVALID(trunnion_call_log(NULL, TRUNNION_LEVEL_INFO, NONE));
  INVALID(trunnion_call_log_json(NULL, TRUNNION_LEVEL_INFO, NONE, S("1")));
  INVALID(trunnion_call_on_cancel(NULL, note_cancel, NULL, NULL));
  INVALID(trunnion_call_complete(NULL, S("{}")));
  INVALID(trunnion_call_complete_text(NULL, NONE));
  INVALID(trunnion_call_complete_json(NULL, S("1")));
  INVALID(trunnion_call_complete_bytes(NULL, "a", 1));
  INVALID(trunnion_call_complete_content(NULL));
  INVALID(trunnion_call_add_text(NULL, NONE));
  INVALID(trunnion_call_add_image(NULL, "a", 1, S("image/png")));
  INVALID(trunnion_call_add_audio(NULL, "a", 1, S("audio/wav")));
  INVALID(trunnion_call_add_content(NULL, S("{}")));
  INVALID(trunnion_call_tool_error(NULL, NONE, NONE));
  INVALID(trunnion_call_rpc_error(NULL, 1, NONE, NONE));
  INVALID(trunnion_call_reject_argument(NULL, NONE, NONE));
  INVALID(trunnion_call_resource_not_found(NULL));
  INVALID(trunnion_call_fail(NULL, NONE));
  INVALID(trunnion_call_ask(NULL, NONE, FORM, &text));
  INVALID(trunnion_call_step_get(NULL, NONE, &text));
  INVALID(trunnion_call_step_put(NULL, NONE, S("1")));
  INVALID(trunnion_call_input_required(NULL, NONE, J("state")));
  INVALID(trunnion_call_input_responses(NULL, &text));
  INVALID(trunnion_call_request_state(NULL, &text));
  INVALID(trunnion_call_read_json(NULL, S("1"), NONE, &text));
  INVALID(trunnion_call_handle_seal(NULL, NONE, S("1"), -1, false, &text));
  INVALID(trunnion_call_handle_open(NULL, NONE, NONE, &text));
  INVALID(trunnion_call_handle_revoke(NULL, NONE));
  CHECK(!trunnion_call_retain(NULL) && !trunnion_call_id(NULL));
  CHECK(!trunnion_call_is_cancelled(NULL) && !trunnion_call_cancel_reason(NULL));
  IS(trunnion_call_name(NULL), "");
  IS(trunnion_call_uri(NULL), "");
  IS(trunnion_call_request_id(NULL), "");
  trunnion_call_close_stream(NULL);
  trunnion_call_free(NULL);
}

CASE(other_null_handles_are_refused) {
  trunnion_string *text;
  INVALID(trunnion_client_request(NULL, S("ping"), NONE, &text, NULL));
  INVALID(trunnion_client_send(NULL, S("ping"), NONE, &(uint64_t){0}, NULL));
  INVALID(trunnion_client_wait(NULL, 1, -1, &text, NULL));
  INVALID(trunnion_client_next_notification(NULL, &text));
  IS(trunnion_client_protocol_version(NULL), "");
  IS(trunnion_client_introduction(NULL), "");
  IS(trunnion_string_view(NULL), "");
  IS(trunnion_str_from(NULL), "");
  IS(trunnion_error_message(NULL), "");
  IS(trunnion_error_data(NULL), "");
  CHECK(trunnion_error_code(NULL) == 0);
  trunnion_client_cancel(NULL, 1);
  trunnion_client_free(NULL);
  trunnion_string_free(NULL);
  trunnion_error_free(NULL);
}

CASE(null_outputs_and_data_are_refused) {
  set_up(NONE, hold);
  uint64_t id = start_held();
  INVALID(trunnion_server_add_method(server, J({"name": "x/y"}), NULL, NULL, NULL, NULL));
  INVALID(trunnion_server_calls(server, NULL));
  INVALID(trunnion_server_fd(server, NULL, NULL));
  INVALID(trunnion_client_new(server, NONE, NULL, NULL));
  INVALID(trunnion_client_request(client, S("tools/list"), NONE, NULL, NULL));
  INVALID(trunnion_client_send(client, S("tools/list"), NONE, NULL, NULL));
  INVALID(trunnion_json_quote(NONE, NULL));
  INVALID(trunnion_call_arg_json(held, NONE, NULL));
  INVALID(trunnion_call_meta(held, NONE, NULL));
  INVALID(trunnion_call_on_cancel(held, NULL, NULL, NULL));
  INVALID(trunnion_call_add_image(held, NULL, 1, S("image/png")));
  INVALID(trunnion_call_complete_text(held, ((trunnion_str){NULL, 1})));
  INVALID(trunnion_call_complete_text(held, ((trunnion_str){"a", (size_t)-1})));
  OK(trunnion_call_complete_text(held, NONE));
  trunnion_call_free(held);
  HAS(answer_to(id), "\"text\":\"\"");
}

CASE(text_that_is_not_utf8_is_refused_and_leaves_the_call_open) {
  trunnion_string *text;
  trunnion_error *error = NULL;
  INVALID(trunnion_server_new(BAD_UTF8, &server, &error));
  HAS(trunnion_error_message(error).ptr, "options is not UTF-8");
  trunnion_error_free(error);
  set_up(NONE, hold);
  uint64_t id = start_held();
  INVALID(trunnion_server_add_tool(server, BAD_UTF8, say_ok, NULL, NULL, NULL));
  INVALID(trunnion_server_remove_tool(server, BAD_UTF8, NULL));
  INVALID(trunnion_server_start(server, BAD_UTF8, NULL));
  INVALID(trunnion_client_request(client, BAD_UTF8, NONE, &text, NULL));
  INVALID(trunnion_json_quote(BAD_UTF8, &text));
  INVALID(trunnion_call_arg_json(held, BAD_UTF8, &(trunnion_str){0}));
  INVALID(trunnion_call_log(held, TRUNNION_LEVEL_INFO, BAD_UTF8));
  INVALID(trunnion_call_report_progress(held, 1, 2, BAD_UTF8));
  INVALID(trunnion_call_add_text(held, BAD_UTF8));
  INVALID(trunnion_call_complete_text(held, BAD_UTF8));
  INVALID(trunnion_call_complete_text(held, S("\xed\xa0\x80")));
  INVALID(trunnion_call_tool_error(held, BAD_UTF8, NONE));
  OK(trunnion_call_complete_text(held, S("fine")));
  trunnion_call_free(held);
  HAS(answer_to(id), "fine");
}

CASE(unknown_constants_are_refused) {
  set_up(NONE, hold);
  start_held();
  INVALID(trunnion_server_notify_list_changed(server, 99));
  INVALID(trunnion_call_log(held, -1, S("x")));
  IS(trunnion_status_name(-1), "unknown");
  IS(trunnion_status_name(TRUNNION_HANDLE_REFUSED + 1), "unknown");
  OK(say_ok(held, NULL));
  trunnion_call_free(held);
}

CASE(set_up_errors_name_their_cause) {
  trunnion_error *error = NULL;
  server = (void *)1;
  GIVES(TRUNNION_INVALID_CONFIG, trunnion_server_new(J({"limits": {"cals": 1}}), &server, &error));
  CHECK(server == NULL);
  HAS(trunnion_error_message(error).ptr, "cals");
  trunnion_error_free(error);
  set_up(NONE, say_ok);
  GIVES(TRUNNION_INVALID_DEFINITION, trunnion_server_add_tool(server, TOOL, say_ok, NULL, NULL, &error));
  HAS(trunnion_error_message(error).ptr, "already");
  trunnion_error_free(error);
  trunnion_client *other;
  GIVES(TRUNNION_INVALID_CONFIG, trunnion_client_new(server, J({"protocolVersion": "1"}), &other, NULL));
}

HANDLER(returns_its_argument) {
  int64_t status;
  OK(trunnion_call_arg_int(call, S("/status"), &status));
  return (trunnion_status)status;
}

// LOGS status -7 (unknown)
CASE(a_bad_status_is_a_hidden_bug) {
  set_up(NONE, returns_its_argument);
  const char *statuses[] = {"{\"status\":-7}", "{\"status\":1}", "{\"status\":9}", "{\"status\":10}"};
  for (int i = 0; i < 4; i++) {
    const char *result = call_with(statuses[i]);
    HAS(result, "\"isError\":true");
    LACKS(result, "status");
  }
}

HANDLER(reads_what_is_not_there) { return trunnion_call_arg_string(call, S("/typo"), &(trunnion_str){0}); }

// LOGS (TRUNNION_NOT_FOUND) for "/typo": there is no such value
CASE(a_status_that_is_passed_on_is_logged_with_its_cause) {
  set_up(NONE, reads_what_is_not_there);
  LACKS(call_with("{}"), "typo");
}
