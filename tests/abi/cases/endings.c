// The ways in which a call ends: late, twice, elsewhere, never, or by cancellation.

#include "check.h"

HANDLER(answers_twice) {
  OK(trunnion_call_complete_text(call, S("first")));
  GIVES(TRUNNION_LATE, trunnion_call_tool_error(call, S("second"), NONE));
  GIVES(TRUNNION_NOT_SENT, trunnion_call_log(call, TRUNNION_LEVEL_ERROR, S("after")));
  return trunnion_call_complete_text(call, S("third"));
}

CASE(a_second_completion_does_nothing) {
  set_up(NONE, answers_twice);
  HAS(call_with("{}"), "first");
}

HANDLER(forgets) { return call ? TRUNNION_OK : TRUNNION_FAILED; }

// LOGS without completing it
CASE(a_handler_that_returns_unanswered_gives_an_internal_error) {
  set_up(NONE, forgets);
  HAS(call_with("{}"), "-32603");
}

// LOGS without completing it
CASE(freeing_the_last_hold_unanswered_gives_an_internal_error) {
  set_up(NONE, hold);
  uint64_t id = start_held();
  trunnion_call_free(trunnion_call_retain(held));
  GIVES(TRUNNION_TIMEOUT, trunnion_client_wait(client, id, 0, &(trunnion_string *){0}, NULL));
  trunnion_call_free(held);
  HAS(answer_to(id), "-32603");
  GIVES(TRUNNION_NOT_FOUND, trunnion_client_wait(client, id, -1, &(trunnion_string *){0}, NULL));
}

static _Atomic int wins;

static void *race_to_answer(void *call) {
  trunnion_status status = trunnion_call_complete_text(call, trunnion_call_name(call));
  CHECK(status == TRUNNION_OK || status == TRUNNION_LATE);
  wins += status == TRUNNION_OK;
  trunnion_call_free(call);
  return NULL;
}

CASE(of_threads_that_race_to_answer_one_wins) {
  set_up(NONE, hold);
  for (int round = 1; round <= 10; round++) {
    uint64_t id = start_held();
    pthread_t threads[4];
    for (int i = 0; i < 4; i++)
      CHECK(!pthread_create(&threads[i], NULL, race_to_answer, trunnion_call_retain(held)));
    trunnion_call_free(held);
    HAS(answer_to(id), "\"text\":\"t\"");
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
    CHECK(wins == round);
  }
}

static void expect_cancellation(struct probe *probe, trunnion_cancel_reason reason) {
  while (!probe->finalized) trunnion_server_dispatch(server, 0), nap();
  CHECK(probe->cancelled == 1 && probe->reason == reason && trunnion_call_cancel_reason(held) == reason);
  FINALIZED_HERE(*probe);
}

CASE(a_completion_after_the_client_cancelled_is_late) {
  struct probe before = {0}, after = {0};
  set_up(NONE, hold);
  uint64_t id = start_held();
  OK(trunnion_call_on_cancel(held, note_cancel, &before, finalize));
  CHECK(!trunnion_call_is_cancelled(held) && trunnion_call_cancel_reason(held) == TRUNNION_CANCEL_NONE);
  trunnion_client_cancel(client, id);
  OK(trunnion_call_on_cancel(held, note_cancel, &after, finalize));
  CHECK(trunnion_call_is_cancelled(held) && !before.cancelled && !after.cancelled);
  expect_cancellation(&before, TRUNNION_CANCEL_CLIENT);
  expect_cancellation(&after, TRUNNION_CANCEL_CLIENT);
  GIVES(TRUNNION_LATE, say_ok(held, NULL));
  trunnion_call_free(held);
  HAS(answer_to(id), "cancelled");
}

CASE(the_host_lists_and_cancels_calls) {
  struct probe probe = {0};
  trunnion_string *calls;
  set_up(NONE, hold);
  uint64_t id = start_held(), call_id = trunnion_call_id(held);
  OK(trunnion_call_on_cancel(held, note_cancel, &probe, finalize));
  OK(trunnion_server_calls(server, &calls));
  HAS(trunnion_string_view(calls).ptr, "\"kind\":\"tool\",\"name\":\"t\"");
  trunnion_string_free(calls);
  OK(trunnion_server_cancel_call(server, call_id));
  GIVES(TRUNNION_NOT_FOUND, trunnion_server_cancel_call(server, call_id));
  expect_cancellation(&probe, TRUNNION_CANCEL_HOST);
  trunnion_call_free(held);
  HAS(answer_to(id), "\"isError\":true");
  OK(trunnion_server_calls(server, &calls));
  IS(trunnion_string_view(calls), "[]");
  trunnion_string_free(calls);
}

static struct probe timed;

HANDLER(listens) {
  OK(trunnion_call_on_cancel(call, note_cancel, &timed, finalize));
  return hold(call, NULL);
}

// The timeout is noticed on the engine's thread, and the callbacks must not run there.
CASE(a_timeout_is_told_on_the_dispatching_thread) {
  set_up(J({"limits": {"call_timeout": 0.1}}), listens);
  // On a slow machine a call can time out before its handler starts.
  while (!held) HAS(call_with("{}"), "timed out");
  expect_cancellation(&timed, TRUNNION_CANCEL_TIMEOUT);
  trunnion_call_free(held);
}

CASE(a_call_that_is_answered_only_finalizes_its_cancel_callback) {
  struct probe probe = {0};
  set_up(NONE, hold);
  uint64_t id = start_held();
  OK(trunnion_call_on_cancel(held, note_cancel, &probe, finalize));
  OK(say_ok(held, NULL));
  trunnion_call_free(held);
  answer_to(id);
  tear_down();
  CHECK(!probe.cancelled);
  FINALIZED_HERE(probe);
}

CASE(a_cancelled_call_does_not_start_and_frees_its_place) {
  uint64_t id;
  set_up(J({"limits": {"calls": 1}}), hold);
  OK(trunnion_client_send(client, S("tools/call"), CALL, &id, NULL));
  trunnion_client_cancel(client, id);
  answer_to(id);
  CHECK(!held);
  start_held();
  OK(say_ok(held, NULL));
  trunnion_call_free(held);
}

HANDLER(gives_up) {
  OK(trunnion_server_cancel_call(server, trunnion_call_id(call)));
  return TRUNNION_FAILED;
}

CASE(a_bad_status_after_a_cancellation_is_no_bug) {
  set_up(NONE, gives_up);
  HAS(call_with("{}"), "cancelled by the server");
}

CASE(a_discarded_request_is_cancelled_and_forgotten) {
  set_up(NONE, hold);
  uint64_t id = start_held();
  trunnion_client_discard(client, id);
  CHECK(trunnion_call_is_cancelled(held));
  trunnion_call_free(held);
  GIVES(TRUNNION_NOT_FOUND, trunnion_client_wait(client, id, -1, &(trunnion_string *){0}, NULL));
}

HANDLER(adds_without_end) {
  trunnion_status status = TRUNNION_OK;
  for (int i = 0; i < 1000 && !status; i++) status = trunnion_call_add_text(call, S("again"));
  GIVES(TRUNNION_INVALID_RESULT, status);
  return status;
}

// LOGS its blocks are larger than limits.message_bytes, 4096
CASE(blocks_stop_at_the_size_of_a_message) {
  set_up(J({"limits": {"message_bytes": 4096}}), adds_without_end);
  HAS(call_with("{}"), "\"isError\":true");
}

HANDLER(adds_and_gives_nothing) {
  OK(trunnion_call_add_text(call, S("lost")));
  GIVES(TRUNNION_INVALID_RESULT, trunnion_call_complete_empty(call));
  return TRUNNION_OK;
}

// LOGS no place for them
CASE(an_empty_answer_does_not_drop_blocks_unnoticed) {
  set_up(NONE, adds_and_gives_nothing);
  HAS(call_with("{}"), "\"isError\":true");
}
