// Arguments in, results out.

#include <math.h>

#include "check.h"

HANDLER(reads_everything) {
  trunnion_str text, again;
  int64_t integer = 7;
  double number;
  bool flag = false;
  size_t len;
  OK(trunnion_call_arg_string(call, S("/s"), &text));
  OK(trunnion_call_arg_string(call, S("/a~1b/1/k"), &again));
  IS(again, "deep");
  IS(text, "a\0\"\xc3\xa9");
  OK(trunnion_call_arg_string(call, S("/s"), &again));
  CHECK(again.ptr == text.ptr);
  OK(trunnion_call_arg_json(call, S("/s"), &text));
  IS(text, "\"a\\u0000\\\"\\u00e9\"");
  GIVES(TRUNNION_NOT_FOUND, trunnion_call_arg_int(call, S("/absent"), &integer));
  GIVES(TRUNNION_NOT_FOUND, trunnion_call_arg_int(call, S("/null"), &integer));
  GIVES(TRUNNION_WRONG_TYPE, trunnion_call_arg_int(call, S("/s"), &integer));
  GIVES(TRUNNION_WRONG_TYPE, trunnion_call_arg_string(call, S("/yes"), &text));
  GIVES(TRUNNION_WRONG_TYPE, trunnion_call_arg_double(call, S("/s"), &number));
  GIVES(TRUNNION_WRONG_TYPE, trunnion_call_arg_bool(call, S("/s"), &flag));
  GIVES(TRUNNION_WRONG_TYPE, trunnion_call_arg_len(call, S("/s"), &len));
  INVALID(trunnion_call_arg_int(call, S("s"), &integer));
  CHECK(integer == 7);
  OK(trunnion_call_arg_json(call, S("/null"), &text));
  IS(text, "null");
  OK(trunnion_call_arg_bool(call, S("/yes"), &flag));
  OK(trunnion_call_arg_len(call, S("/a~1b"), &len));
  CHECK(flag && len == 2);
  OK(trunnion_call_arg_len(call, NONE, &len));
  CHECK(len == 4);
  return say_ok(call, NULL);
}

CASE(arguments_are_read_by_pointer) {
  set_up(NONE, reads_everything);
  HAS(call_with(J({"s": "a\u0000\"\u00e9", "a/b": [0, {"k": "deep"}], "null": null, "yes": true}).ptr),
      "\"ok\"");
}

enum { ROWS = 60 };

HANDLER(reads_a_table) {
  size_t rows;
  OK(trunnion_call_arg_len(call, S("/a~1b~0/rows"), &rows));
  CHECK(rows == ROWS);
  for (int step = 0; step < ROWS; step++) {
    char pointer[64];
    int64_t n, row = step * 37 % ROWS;
    sprintf(pointer, "/a~1b~0/rows/%d/n", (int)row);
    OK(trunnion_call_arg_int(call, trunnion_str_from(pointer), &n));
    CHECK(n == row);
  }
  const char *absent[] = {"/a~1b~0/rows/60", "/a~1b~0/rows/01", "/a~1b~0/rows/+1", "/a~1b~0/rows/", "/a/b~0", "/"};
  for (size_t n = 0; n < sizeof absent / sizeof *absent; n++)
    GIVES(TRUNNION_NOT_FOUND, trunnion_call_arg_json(call, trunnion_str_from(absent[n]), &(trunnion_str){0}));
  return trunnion_call_complete_text(call, S("ok"));
}

CASE(large_arguments_are_read_in_any_order) {
  char arguments[960] = "{\"a\\/b~\": {\"rows\": [";
  for (int n = 0; n < ROWS; n++) sprintf(arguments + strlen(arguments), "%s {\"n\": %d}", n ? "," : "", n);
  set_up(NONE, reads_a_table);
  HAS(call_with(strcat(arguments, "]}}")), "\"ok\"");
}

HANDLER(prints_a_value) {
  char text[64] = "";
  int64_t integer;
  double number;
  trunnion_status status = trunnion_call_arg_int(call, S("/i"), &integer);
  if (!status) sprintf(text, "=%lld;", (long long)integer);
  if (status == TRUNNION_NOT_FOUND && !(status = trunnion_call_arg_double(call, S("/d"), &number)))
    sprintf(text, "=%.17g;", number);
  if (status == TRUNNION_NOT_FOUND) status = trunnion_call_arg_string(call, S("/s"), &(trunnion_str){0});
  return status ? status : trunnion_call_complete_text(call, trunnion_str_from(text));
}

CASE(a_value_arrives_unchanged_or_the_client_is_told_why_not) {
  set_up(NONE, prints_a_value);
  HAS(call_with("{\"i\":9007199254740993}"), "=9007199254740993;");
  HAS(call_with("{\"i\":-9223372036854775808}"), "=-9223372036854775808;");
  HAS(call_with("{\"i\":2.0}"), "=2;");
  HAS(call_with("{\"i\":1e3}"), "=1000;");
  HAS(call_with("{\"i\":9223372036854775808}"), "\"path\":\"/i\"");
  HAS(call_with("{\"i\":1.5}"), "\"path\":\"/i\"");
  HAS(call_with("{\"d\":0.5}"), "=0.5;");
  HAS(call_with("{\"d\":9007199254740992}"), "=9007199254740992;");
  HAS(call_with("{\"d\":123456789012345680000}"), "=1.2345678901234568e+20;");
  HAS(call_with("{\"d\":9007199254740993}"), "\"path\":\"/d\"");
  HAS(call_with("{\"d\":1e999}"), "\"path\":\"/d\"");
  HAS(call_with("{\"s\":\"\\ud800\"}"), "lone surrogate");
}

// Answers a new call with `step`, which must give `status`, and gives the client's answer.
#define ANSWER(status, step) (id = start_held(), GIVES(status, step), trunnion_call_free(held), answer_to(id))

CASE(each_kind_of_result_reaches_the_client) {
  uint64_t id;
  set_up(NONE, hold);
  HAS(ANSWER(0, trunnion_call_complete_text(held, S("a\0b"))), "\"text\":\"a\\u0000b\"");
  HAS(ANSWER(0, trunnion_call_complete_json(held, S("{\"n\":\n9007199254740993}"))),
      "{\"n\":9007199254740993}");
  HAS(ANSWER(0, trunnion_call_complete_json(held, S("[1]"))), "\"structuredContent\":{\"result\":[1]}");
  HAS(ANSWER(0, trunnion_call_complete_content(held)), "\"content\":[]");
  HAS(ANSWER(0, trunnion_call_complete(held, J({"content": [{"type":"text","text":"whole"}]}))), "whole");
  const char *result = ANSWER(0, trunnion_call_tool_error(held, S("no luck"), S("{\"why\":1}")));
  HAS(result, "\"isError\":true"), HAS(result, "no luck"), HAS(result, "{\"why\":1}");
  HAS(ANSWER(0, trunnion_call_rpc_error(held, 1234, S("refused"), S("[5]"))), "1234 refused [5]");
  HAS(ANSWER(0, trunnion_call_reject_argument(held, S("/day"), S("a Sunday"))), "\"path\":\"/day\"");
}

CASE(blocks_are_sent_in_order) {
  set_up(NONE, hold);
  uint64_t id = start_held();
  OK(trunnion_call_add_text(held, S("first")));
  OK(trunnion_call_add_image(held, "\x00\xff", 2, S("image/png")));
  INVALID(trunnion_call_add_content(held, S("{},{}")));
  OK(trunnion_call_add_audio(held, "abc", 3, S("audio/wav")));
  OK(trunnion_call_add_content(held, J({"type":"resource_link","uri":"a://b","name":"b"})));
  OK(trunnion_call_complete_text(held, S("last")));
  GIVES(TRUNNION_LATE, trunnion_call_add_text(held, S("more")));
  trunnion_call_free(held);
  const char *rest = answer_to(id), *parts[] = {"first", "AP8=", "YWJj", "a://b", "last"};
  for (int i = 0; i < 5; rest = strstr(rest, parts[i++])) HAS(rest, parts[i]);
}

// LOGS secret-detail
CASE(a_bug_is_logged_and_hidden) {
  uint64_t id;
  set_up(NONE, hold);
  const char *result = ANSWER(0, trunnion_call_fail(held, S("secret-detail")));
  HAS(result, "\"isError\":true"), LACKS(result, "secret");
}

// LOGS not usable JSON
CASE(an_unusable_result_fails_the_call) {
  uint64_t id;
  const trunnion_status bad = TRUNNION_INVALID_RESULT;
  set_up(NONE, hold);
  HAS(ANSWER(bad, trunnion_call_complete_json(held, S("{\"x\":nan}"))), "\"isError\":true");
  HAS(ANSWER(bad, trunnion_call_complete_bytes(held, "a", 1)), "\"isError\":true");
  HAS(ANSWER(bad, (trunnion_call_add_text(held, S("lost")), trunnion_call_complete_json(held, S("1")))),
      "\"isError\":true");
}

CASE(json_is_quoted_and_read_back) {
  trunnion_string *quoted, *text;
  OK(trunnion_json_quote(S("a\"\n\0"), &quoted));
  IS(trunnion_string_view(quoted), "\"a\\\"\\n\\u0000\"");
  OK(trunnion_json_string(trunnion_string_view(quoted), NONE, &text));
  IS(trunnion_string_view(text), "a\"\n\0");
  trunnion_string_free(quoted);
  trunnion_string_free(text);
  INVALID(trunnion_json_string(S("{\"a\":"), S("/a"), &text));
  GIVES(TRUNNION_WRONG_TYPE, trunnion_json_string(S("[1]"), S("/0"), &text));
  GIVES(TRUNNION_NOT_FOUND, trunnion_json_string(S("[1]"), S("/1"), &text));
}

HANDLER(reports) {
  trunnion_str text;
  IS(trunnion_call_name(call), "t");
  IS(trunnion_call_uri(call), "");
  CHECK(atoi(trunnion_call_request_id(call).ptr) > 0);
  OK(trunnion_call_meta(call, S("/progressToken"), &text));
  IS(text, "\"p\"");
  OK(trunnion_call_client(call, S("/clientInfo/name"), &text));
  IS(text, "\"me\"");
  OK(trunnion_call_client(call, S("/capabilities/roots"), &text));
  GIVES(TRUNNION_NOT_FOUND, trunnion_call_header(call, S("host"), &text));
  OK(trunnion_call_report_progress(call, 1, -1, S("begun")));
  GIVES(TRUNNION_NOT_SENT, trunnion_call_report_progress(call, 1, 2, NONE));
  GIVES(TRUNNION_NOT_SENT, trunnion_call_report_progress(call, NAN, 2, NONE));
  GIVES(TRUNNION_NOT_SENT, trunnion_call_log(call, TRUNNION_LEVEL_INFO, S("quiet")));
  OK(trunnion_call_log(call, TRUNNION_LEVEL_WARNING, S("\"loud\"")));
  OK(trunnion_call_log_json(call, TRUNNION_LEVEL_EMERGENCY, S("db"), S("[1]")));
  INVALID(trunnion_call_log_json(call, TRUNNION_LEVEL_ERROR, NONE, S("[")));
  OK(trunnion_call_client(call, S("/protocolVersion"), &text));
  return trunnion_call_complete_json(call, text);
}

CASE(a_handler_knows_its_client_and_reports_to_it_in_each_era) {
  const char *revisions[] = {"2026-07-28", "2025-11-25", "2025-03-26"};
  set_up(J({"name": "named"}), reports);
  for (int i = 0; i < 3; i++) {
    char options[256];
    sprintf(options, J({"protocolVersion": "%s", "logLevel": "warning", "capabilities": {"roots": {}},
                        "clientInfo": {"name": "me", "version": "1"}}).ptr, revisions[i]);
    trunnion_client_free(client);
    OK(trunnion_client_new(server, trunnion_str_from(options), &client, NULL));
    HAS(trunnion_client_protocol_version(client).ptr, revisions[i]);
    HAS(trunnion_client_introduction(client).ptr, "named");
    HAS(ask("tools/call", J({"name": "t", "_meta": {"progressToken": "p"}})), revisions[i]);
    HAS(next_notification(), "\"progress\":1,\"message\":\"begun\"");
    HAS(next_notification(), "\"level\":\"warning\",\"data\":\"\\\"loud\\\"\"");
    HAS(next_notification(), "\"level\":\"emergency\",\"logger\":\"db\",\"data\":[1]");
    GIVES(TRUNNION_NOT_FOUND, trunnion_client_next_notification(client, &(trunnion_string *){0}));
  }
}
