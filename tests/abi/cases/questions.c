// Questions, steps, rounds built by hand, and the test client that answers.

#include "check.h"

#define SAMPLING J({"method": "sampling/createMessage", "params": {"messages": [], "maxTokens": 5}})
#define ROOTS J({"method": "roots/list"})
#define IN_BOTH_ERAS for (int era = 0; begin_era(era); era++, tear_down())

// The client's, each followed by a comma.
static const char *options = "";
static _Atomic int entries;

static bool begin_era(int era) {
  options = era ? "\"protocolVersion\":\"2025-11-25\"," : "";
  entries = 0;
  return era < 2;
}

static trunnion_status answer_any(trunnion_question *question, void *form_answer) {
  const char *method = trunnion_question_method(question).ptr;
  if (!strcmp(method, "roots/list"))
    return trunnion_question_answer(question, J({"roots": [{"uri": "file:///a"}, {"uri": "file:///b"}]}));
  if (strcmp(method, "sampling/createMessage")) return answer_with(question, form_answer);
  HAS(trunnion_question_params(question).ptr, "maxTokens");
  return trunnion_question_answer(question,
                                  J({"role": "assistant", "model": "m", "content": {"type": "text", "text": "hi"}}));
}

static void set_up_answering(trunnion_str server_options, trunnion_handler handler, const char *form_answer) {
  char all[256];
  snprintf(all, sizeof all, "{%s\"capabilities\":{\"elicitation\":{},\"sampling\":{},\"roots\":{}}}", options);
  set_up(server_options, handler);
  trunnion_client_free(client);
  OK(trunnion_client_new(server, trunnion_str_from(all), &client, NULL));
  OK(trunnion_client_set_question_callback(client, answer_any, (void *)form_answer, NULL, NULL));
}

HANDLER(step_then_ask) {
  trunnion_str result, answer, name;
  if (entries++ == 0) {
    GIVES(TRUNNION_NOT_FOUND, trunnion_call_step_get(call, S("k"), &result));
    OK(trunnion_call_step_put(call, S("k"), S("[18446744073709551616,\"\\ud800\"]")));
    OK(trunnion_call_step_put(call, S("k"), S("2")));
  }
  OK(trunnion_call_step_get(call, S("k"), &result));
  IS(result, "[18446744073709551616,\"\\ud800\"]");
  trunnion_status status = trunnion_call_ask(call, NONE, FORM, &answer);
  GIVES(entries == 1 ? TRUNNION_SUSPENDED : TRUNNION_OK, status);
  if (status) return status;
  OK(trunnion_call_read_string(call, answer, S("/content/name"), &name));
  return trunnion_call_complete_text(call, name);
}

CASE(a_handler_starts_again_with_its_answer_and_its_steps) {
  for (int workers = 0; workers < 2; workers++) IN_BOTH_ERAS {
    set_up_answering(workers ? J({"workers": 2}) : NONE, step_then_ask, ACCEPTED);
    HAS(call_with("{}"), "\"text\":\"Ada\"");
    CHECK(entries == 2);
  }
}

HANDLER(ask_three) {
  trunnion_str form, sampled, roots, text;
  size_t count;
  trunnion_status expected = entries++ ? TRUNNION_OK : TRUNNION_SUSPENDED;
  GIVES(expected, trunnion_call_ask(call, S("a"), FORM, &form));
  GIVES(expected, trunnion_call_ask(call, S("b"), SAMPLING, &sampled));
  GIVES(expected, trunnion_call_ask(call, NONE, ROOTS, &roots));
  if (expected) return expected;
  OK(trunnion_call_read_string(call, form, S("/action"), &text));
  IS(text, "decline");
  OK(trunnion_call_read_len(call, roots, S("/roots"), &count));
  CHECK(count == 2);
  OK(trunnion_call_read_string(call, sampled, S("/content/text"), &text));
  return trunnion_call_complete_text(call, text);
}

CASE(several_questions_share_a_round) {
  IN_BOTH_ERAS {
    set_up_answering(NONE, ask_three, "{\"action\":\"decline\"}");
    HAS(call_with("{}"), "\"text\":\"hi\"");
    CHECK(entries == 2);
  }
}

HANDLER(ignore_suspension) {
  trunnion_str text;
  if (!trunnion_call_ask(call, NONE, FORM, &text)) return trunnion_call_complete_text(call, S("answered"));
  GIVES(TRUNNION_SUSPENDED, trunnion_call_step_get(call, S("after"), &text));
  return entries ? trunnion_call_fail(call, S("unseen")) : trunnion_call_complete_text(call, S("unseen"));
}

CASE(nothing_turns_a_suspension_into_a_result) {
  for (int fails = 0; fails < 2; fails++) IN_BOTH_ERAS {
    entries = fails;
    set_up_answering(NONE, ignore_suspension, ACCEPTED);
    HAS(call_with("{}"), "answered");
  }
}

CASE(a_retained_call_asks_when_it_is_freed) {
  trunnion_str answer;
  trunnion_string *result;
  IN_BOTH_ERAS {
    set_up_answering(NONE, hold, ACCEPTED);
    uint64_t id = start_held();
    trunnion_call *first = held;
    held = NULL;
    GIVES(TRUNNION_SUSPENDED, trunnion_call_ask(first, NONE, FORM, &answer));
    trunnion_call_free(first);
    while (!held) GIVES(TRUNNION_TIMEOUT, trunnion_client_wait(client, id, 1, &result, NULL));
    OK(trunnion_call_ask(held, NONE, FORM, &answer));
    OK(trunnion_call_complete_json(held, answer));
    HAS(answer_to(id), "Ada");
    GIVES(TRUNNION_SUSPENDED, trunnion_call_ask(held, NONE, FORM, &answer));
    HAS(answer.ptr, "Ada");
    trunnion_call_free(held);
  }
}

HANDLER(by_hand) {
  trunnion_str state, answers, name;
  if (entries++ == 0) {
    GIVES(TRUNNION_NOT_FOUND, trunnion_call_request_state(call, &state));
    GIVES(TRUNNION_NOT_FOUND, trunnion_call_input_responses(call, &answers));
    char requests[512];
    snprintf(requests, sizeof requests, "{\"q\":%s}", FORM.ptr);
    return trunnion_call_input_required(call, trunnion_str_from(requests), S("a\"\0é"));
  }
  OK(trunnion_call_request_state(call, &state));
  IS(state, "a\"\0é");
  OK(trunnion_call_input_responses(call, &answers));
  OK(trunnion_call_read_string(call, answers, S("/q/content/name"), &name));
  return trunnion_call_complete_text(call, name);
}

CASE(a_round_built_by_hand_keeps_its_state) {
  IN_BOTH_ERAS {
    set_up_answering(NONE, by_hand, ACCEPTED);
    HAS(call_with("{}"), "\"text\":\"Ada\"");
  }
}

CASE(manual_rounds_go_to_the_caller) {
  options = "\"manualRounds\":true,";
  set_up_answering(NONE, ask_name, NULL);
  HAS(call_with("{}"), "\"resultType\":\"input_required\"");
}

HANDLER(malformed_round) {
  GIVES(TRUNNION_INVALID_RESULT, trunnion_call_input_required(call, S("1"), NONE));
  return TRUNNION_OK;
}

// LOGS the input requests must be a json object
CASE(a_malformed_round_is_a_bug) {
  set_up(NONE, malformed_round);
  LACKS(call_with("{}"), "input_required");
}

HANDLER(misuse_questions) {
  trunnion_str text = S("default");
  INVALID(trunnion_call_ask(call, NONE, FORM, NULL));
  INVALID(trunnion_call_ask(call, BAD_UTF8, FORM, &text));
  INVALID(trunnion_call_ask(call, NONE, S("{"), &text));
  INVALID(trunnion_call_step_put(call, S("k"), S("{")));
  INVALID(trunnion_call_step_get(call, BAD_UTF8, &text));
  INVALID(trunnion_call_input_required(call, BAD_UTF8, NONE));
  IS(text, "default");
  return trunnion_call_ask(call, NONE, J({"method": "ping"}), &text);
}

// LOGS (TRUNNION_INVALID_ARGUMENT): in the question
CASE(a_bad_question_is_a_bug_and_asks_nothing) {
  set_up_answering(NONE, misuse_questions, NULL);
  HAS(call_with("{}"), "\"isError\":true");
}

HANDLER(pretend) {
  (void)call;
  return TRUNNION_SUSPENDED;
}

// LOGS TRUNNION_SUSPENDED
CASE(a_suspension_without_a_question_is_a_bug) {
  set_up(NONE, pretend);
  HAS(call_with("{}"), "\"isError\":true");
}

// LOGS only a tool, a prompt or a resource can ask
CASE(a_method_cannot_ask) {
  set_up_answering(NONE, say_ok, ACCEPTED);
  OK(trunnion_server_add_method(server, J({"name": "x/ask"}), ask_name, NULL, NULL, NULL));
  HAS(ask("x/ask", NONE), "-32603");
}

static trunnion_status answer_from_the_stack(trunnion_question *question, void *probe) {
  char answer[] = ACCEPTED;
  CHECK(!((struct probe *)probe)->finalized);
  INVALID(trunnion_question_reject(question, 1, NONE, S("{")));
  OK(trunnion_question_answer(question, trunnion_str_from(answer)));
  memset(answer, 'x', sizeof answer);
  GIVES(TRUNNION_LATE, trunnion_question_reject(question, 1, NONE, NONE));
  return TRUNNION_OK;
}

static trunnion_status reject(trunnion_question *question, void *data) {
  (void)data;
  return trunnion_question_reject(question, -1, S("Not today."), S("[1]"));
}

CASE(a_question_callback_is_replaced_and_finalized) {
  struct probe probes[3] = {0};
  set_up_answering(NONE, ask_name, NULL);
  INVALID(trunnion_client_set_question_callback(NULL, reject, &probes[0], finalize, NULL));
  INVALID(trunnion_question_answer(NULL, J({})));
  OK(trunnion_client_set_question_callback(client, answer_from_the_stack, &probes[1], finalize, NULL));
  HAS(call_with("{}"), "Ada");
  OK(trunnion_client_set_question_callback(client, reject, &probes[2], finalize, NULL));
  CHECK(probes[1].finalized && !probes[2].finalized);
  HAS(call_with("{}"), "Not today.");
  tear_down();
  for (int i = 0; i < 3; i++) FINALIZED_HERE(probes[i]);
}

CASE(a_question_that_the_client_cannot_answer_fails_its_request) {
  const char *answers[] = {NULL, "a\xff", "[]"};
  const char *faults[] = {"the callback returned TRUNNION_FAILED", "INVALID_ARGUMENT", "INVALID_ARGUMENT"};
  for (int i = 0; i < 3; i++, tear_down()) {
    set_up_answering(NONE, ask_name, answers[i]);
    HAS(call_with("{}"), faults[i]);
  }
  set_up(NONE, ask_name);
  HAS(call_with("{}"), "requiredCapabilities");
  trunnion_client_free(client);
  OK(trunnion_client_new(server, J({"capabilities": {"elicitation": {}}}), &client, NULL));
  HAS(call_with("{}"), "-32601 No answer to elicitation/create: the client has no callback; set one with"
                       " trunnion_client_set_question_callback");
}

HANDLER(read_values) {
  char *json = strdup("{\"s\":\"a\\u0000b\",\"n\":2.0,\"t\":true,\"z\":null,\"l\":[1, 2],\"big\":1e30}");
  trunnion_str all = trunnion_str_from(json), text, again, list;
  int64_t n = 7;
  double real;
  bool truth;
  GIVES(TRUNNION_NOT_FOUND, trunnion_call_read_int(call, all, S("/z"), &n));
  GIVES(TRUNNION_WRONG_TYPE, trunnion_call_read_int(call, all, S("/s"), &n));
  INVALID(trunnion_call_read_int(call, all, S("n"), &n));
  INVALID(trunnion_call_read_int(call, S("{"), NONE, &n));
  INVALID(trunnion_call_read_int(call, all, S("/n"), NULL));
  CHECK(n == 7);
  OK(trunnion_call_read_int(call, all, S("/n"), &n));
  OK(trunnion_call_read_double(call, all, S("/big"), &real));
  OK(trunnion_call_read_bool(call, all, S("/t"), &truth));
  CHECK(n == 2 && real == 1e30 && truth);
  OK(trunnion_call_read_string(call, all, S("/s"), &text));
  OK(trunnion_call_read_json(call, all, S("/l"), &list));
  OK(trunnion_call_read_string(call, all, S("/s"), &again));
  trunnion_status too_big = trunnion_call_read_int(call, all, S("/big"), &n);
  free(json);
  IS(text, "a\0b");
  IS(list, "[1, 2]");
  CHECK(again.ptr == text.ptr);
  return too_big;
}

CASE(any_json_is_read_as_arguments_are) {
  set_up(NONE, read_values);
  const char *result = call_with("{}");
  HAS(result, "\"isError\":true");
  HAS(result, "/big");
}
