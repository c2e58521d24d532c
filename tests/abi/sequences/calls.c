// What handlers do with their calls, and what any thread does with those that they retain.

#include "model.h"

struct retained {
  trunnion_call *call;
  struct request *request;
  struct ward *ward;
  uint64_t dice;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct retained *waiting[MAX_STEPS];
static unsigned waiting_count;

static void on_cancel(trunnion_cancel_reason reason, void *data) {
  struct ward *ward = data;
  CHECK(reason != TRUNNION_CANCEL_NONE && !ward->finalized);
  // It is set here alone, so this is the first time.
  CHECK(!atomic_exchange(&ward->is_released, true));
  CHECK(is_own_thread || world.has_workers);
}

static void forget_cancel(void *data) {
  ((struct ward *)data)->is_released = true;
  finalize_dispatched(data);
}

// None of these answers the call.
static void fiddle(trunnion_call *call, uint64_t *dice) {
  trunnion_str text = S("unchanged");
  trunnion_status status;
  struct ward *ward;
  int64_t number = 7;
  switch (roll_with(dice, 10)) {
    case 0: INVALID(trunnion_call_complete_text(call, BAD_UTF8)); break;
    case 1: INVALID(trunnion_call_tool_error(call, (trunnion_str){NULL, 1}, NONE)); break;
    case 2: INVALID(trunnion_call_add_content(call, S("{"))); break;
    case 3: INVALID(trunnion_call_arg_string(call, S("/n"), NULL)); break;
    case 4: GIVES(TRUNNION_WRONG_TYPE, trunnion_call_arg_int(call, S("/n"), &number)); break;
    case 5: GIVES(TRUNNION_NOT_FOUND, trunnion_call_arg_string(call, S("/absent"), &text)); break;
    case 6:
      status = trunnion_call_report_progress(call, roll_with(dice, 9), -1, S("going"));
      CHECK(status == TRUNNION_OK || status == TRUNNION_NOT_SENT);
      break;
    case 7:
      ward = new_ward(true);
      INVALID(trunnion_call_on_cancel(call, NULL, ward, finalize_ward));
      CHECK(ward->finalized == 1);
      break;
    default: OK(trunnion_call_on_cancel(call, on_cancel, new_ward(false), forget_cancel));
  }
  CHECK(number == 7 && !strcmp(text.ptr, "unchanged"));
}

// Each attempt has words of its own, by which the client tells whose answer it got.
static void attempt_an_answer(trunnion_call *call, struct request *request, uint64_t *dice) {
  bool was_over = request->is_closed || trunnion_call_is_cancelled(call);
  int attempt = ++request->attempts;
  const char *words = FORMAT("said:%d:%d", request->number, attempt);
  trunnion_status status, expected = TRUNNION_OK;
  switch (roll_with(dice, 7)) {
    case 0: status = trunnion_call_tool_error(call, TEXT(words), NONE); break;
    case 1: status = trunnion_call_rpc_error(call, 7, TEXT(words), J([1])); break;
    case 2: status = trunnion_call_refuse(call, TEXT(words)); break;
    case 3: status = trunnion_call_complete(call, S("{")), expected = TRUNNION_INVALID_RESULT; break;
    default:
      status = request->slot->kind == TRUNNION_KIND_METHOD
        ? trunnion_call_complete_json(call, TEXT(FORMAT("{\"words\":\"%s\"}", words)))
        : trunnion_call_complete_text(call, TEXT(words));
  }
  request->is_closed = true;
  if (status == TRUNNION_LATE) {
    CHECK(request->attempts > 1 || trunnion_call_is_cancelled(call));
    return;
  }
  GIVES(was_over ? TRUNNION_LATE : expected, status);
  if (status == TRUNNION_OK) CHECK(atomic_exchange(&request->taken, attempt) == 0);
}

// Answers not at all, once or twice.
static void work_on(trunnion_call *call, struct request *request, uint64_t *dice) {
  trunnion_str lent;
  OK(trunnion_call_arg_string(call, S("/n"), &lent));
  for (unsigned attempts = (roll_with(dice, 6) + 3) / 4; attempts; attempts--) {
    fiddle(call, dice);
    attempt_an_answer(call, request, dice);
  }
  fiddle(call, dice);
  CHECK(atoi(lent.ptr) == request->number);
}

static struct retained *retain(trunnion_call *call, struct request *request, struct ward *ward,
                               uint64_t dice) {
  struct retained *kept = malloc(sizeof *kept);
  begin_use(ward);
  *kept = (struct retained){trunnion_call_retain(call), request, ward, dice};
  CHECK(kept->call == call);
  return kept;
}

static void put_aside(struct retained *kept) {
  pthread_mutex_lock(&lock);
  waiting[waiting_count++] = kept;
  pthread_mutex_unlock(&lock);
}

static struct retained *take_up(void) {
  unsigned choice = roll(MAX_STEPS);
  struct retained *kept = NULL;
  pthread_mutex_lock(&lock);
  if (waiting_count) {
    choice %= waiting_count;
    kept = waiting[choice];
    waiting[choice] = waiting[--waiting_count];
  }
  pthread_mutex_unlock(&lock);
  return kept;
}

static trunnion_status ask_after_an_effect(trunnion_call *call, struct request *request) {
  trunnion_str text;
  trunnion_status status = trunnion_call_step_get(call, S("effect"), &text);
  if (status == TRUNNION_NOT_FOUND) {
    CHECK(request->effects++ == 0);
    status = trunnion_call_step_put(call, S("effect"), J([1]));
  }
  if (status == TRUNNION_OK) status = trunnion_call_ask(call, S("q"), FORM, &text);
  if (status == TRUNNION_OK) CHECK(strstr(text.ptr, "Ada") && request->entries == 2);
  else GIVES(TRUNNION_SUSPENDED, status);
  return status;
}

trunnion_status handle(trunnion_call *call, void *data) {
  struct ward *ward = data;
  begin_use(ward);
  CHECK(is_own_thread != world.has_workers);
  CHECK(++world.handlers_running <= (world.has_workers ? WORKERS : 1));
  trunnion_str number;
  OK(trunnion_call_arg_string(call, S("/n"), &number));
  struct request *request = &world.requests[atoi(number.ptr)];
  CHECK(++request->entries <= 1 + request->asks);
  CHECK(trunnion_call_kind(call) == request->slot->kind);
  CHECK(trunnion_call_name(call).ptr[1] == '0' + request->slot->name);
  if (trunnion_call_task_id(call).len) STEP("request %d is in a task", request->number);

  uint64_t dice = request->seed;
  trunnion_status status = request->asks ? ask_after_an_effect(call, request) : TRUNNION_OK;
  if (status == TRUNNION_OK && request->retains) {
    put_aside(retain(call, request, ward, dice));
  } else if (status == TRUNNION_OK) {
    work_on(call, request, &dice);
    status = roll_with(&dice, 2) ? TRUNNION_OK : (trunnion_status)roll_with(&dice, 24);
    // The log would name this one, and be taken for a panic of the library's.
    if (status == TRUNNION_PANIC) status = -1;
  }
  world.handlers_running--;
  ward->uses--;
  return status;
}

static void *finish(void *data) {
  struct retained *kept = data;
  work_on(kept->call, kept->request, &kept->dice);
  if (!roll_with(&kept->dice, 4)) {
    kept->request->attempts++;
    trunnion_call_fail_with(kept->call, TRUNNION_FAILED);
    kept->request->is_closed = true;
  }
  kept->ward->uses--;
  trunnion_call_free(kept->call);
  free(kept);
  return NULL;
}

bool finish_a_retained_call(void) {
  struct retained *kept = take_up();
  bool is_elsewhere = roll(2);
  if (!kept) return false;
  STEP("finish request %d %s", kept->request->number, is_elsewhere ? "on another thread" : "here");
  if (is_elsewhere) in_background(finish, kept);
  else finish(kept);
  return true;
}

void race_for_a_retained_call(void) {
  struct retained *kept = take_up();
  if (!kept) return;
  STEP("finish request %d on two threads", kept->request->number);
  in_background(finish, retain(kept->call, kept->request, kept->ward, ~kept->dice));
  in_background(finish, kept);
}

void cancel_a_retained_call(void) {
  GIVES(TRUNNION_NOT_FOUND, trunnion_server_cancel_call(world.server, UINT64_MAX));
  struct retained *kept = take_up();
  if (!kept) return;
  STEP("the server cancels request %d", kept->request->number);
  kept->request->is_disturbed = true;
  trunnion_status status = trunnion_server_cancel_call(world.server, trunnion_call_id(kept->call));
  CHECK(status == TRUNNION_OK || status == TRUNNION_NOT_FOUND);
  CHECK(trunnion_call_is_cancelled(kept->call));
  put_aside(kept);
}
