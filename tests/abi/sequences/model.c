// Usage: sequences FIRST_SEED SEEDS STEPS. A seed fixes the choices, but not how the threads interleave.

#include "model.h"

#include <stdarg.h>
#include <unistd.h>

enum { PATIENCE_SECONDS = 60 };

struct world world;
uint64_t dice;
_Thread_local bool is_own_thread;

static struct errand {
  pthread_t thread;
  void *(*work)(void *), *argument;
} errands[4];
static unsigned errand_count;

void check(bool holds, const char *what, const char *actual, const char *file, int line) {
  if (holds) return;
  fprintf(stderr, "%s:%d: %s: got %s\n", file, line, what, actual);
  _exit(1);
}

void gives(trunnion_status expected, trunnion_status actual, const char *what, const char *file, int line) {
  check(actual == expected, what, trunnion_status_name(actual).ptr, file, line);
}

unsigned roll_with(uint64_t *state, unsigned sides) {
  *state = *state * 6364136223846793005u + 1442695040888963407u;
  return (*state >> 33) % sides;
}

unsigned roll(unsigned sides) { return roll_with(&dice, sides); }

char *format(char *buffer, const char *pattern, ...) {
  va_list arguments;
  va_start(arguments, pattern);
  vsnprintf(buffer, 512, pattern, arguments);
  va_end(arguments);
  return buffer;
}

struct ward *new_ward(bool is_released) {
  struct ward *ward = &world.wards[world.ward_count++];
  ward->is_released = is_released;
  return ward;
}

void begin_use(struct ward *ward) {
  ward->uses++;
  CHECK(!ward->finalized);
}

void finalize_ward(void *data) {
  struct ward *ward = data;
  CHECK(ward->is_released);
  CHECK(ward->finalized++ == 0);
  CHECK(ward->uses == 0);
}

void finalize_dispatched(void *ward) {
  CHECK(is_own_thread || world.has_workers);
  finalize_ward(ward);
}

static void *run_errand(void *data) {
  struct errand *errand = data;
  is_own_thread = true;
  return errand->work(errand->argument);
}

void in_background(void *(*work)(void *), void *argument) {
  if (errand_count == COUNT(errands)) join_background();
  struct errand *errand = &errands[errand_count++];
  errand->work = work, errand->argument = argument;
  CHECK(!pthread_create(&errand->thread, NULL, run_errand, errand));
}

void join_background(void) {
  while (errand_count) pthread_join(errands[--errand_count].thread, NULL);
}

static void finish(void) { finish_a_retained_call(); }

static void take_a_step(void) {
  static const struct {
    void (*take)(void);
    unsigned weight;
    bool needs_server;
  } steps[] = {
    {define, 12, true},           {define_badly, 3, true},       {remove_definition, 3, true},
    {observe, 2, true},           {start, 4, true},              {stop, 1, true},
    {dispatch, 10, true},         {dispatch_elsewhere, 3, true}, {cancel_a_retained_call, 3, true},
    {connect_a_client, 9, true},  {free_a_client, 2, false},     {send_a_request, 36, false},
    {cancel_a_request, 4, false}, {poll_a_request, 8, false},    {await_a_request, 10, false},
    {compare_the_list, 2, false}, {misuse_a_client, 2, false},   {read_notifications, 2, false},
    {finish, 3, false},           {race_for_a_retained_call, 4, false},
  };
  unsigned which;
  do which = roll(COUNT(steps));
  while (roll(36) >= steps[which].weight || (steps[which].needs_server && !world.server));
  steps[which].take();
}

// Frees the server, the clients and the calls in any order, and then looks at what all that has left.
static void end_the_world(void) {
  unsigned first = roll(CLIENTS + 2);
  for (unsigned turn = 0; turn < CLIENTS + 2; turn++) {
    unsigned which = (first + turn) % (CLIENTS + 2);
    if (which < CLIENTS) free_client(&world.callers[which]);
    if (which == CLIENTS) free_server();
    while (which > CLIENTS && finish_a_retained_call()) {}
  }
  while (finish_a_retained_call()) {}
  join_background();
  STEP("all is freed");
  for (int i = 0; i < world.ward_count; i++) CHECK(world.wards[i].finalized == 1);
  for (struct request *request = world.requests; request < world.requests + world.request_count; request++) {
    bool is_sure = request->is_collected && !request->is_disturbed;
    check(
      request->heard == request->taken || (!request->heard && !is_sure), "the answer that was taken is heard",
      FORMAT("%d for %d in request %d", request->heard, request->taken, request->number), __FILE__, __LINE__);
  }
  memset(&world, 0, sizeof world);
}

static void note_panic(trunnion_level level, trunnion_str message, void *data) {
  (void)level, (void)data;
  check(!strstr(message.ptr, "panic"), "the log tells of no panic", message.ptr, __FILE__, __LINE__);
}

int main(int argc, char **argv) {
  CHECK(argc == 4 && atoi(argv[3]) <= MAX_STEPS);
  setlinebuf(stdout);
  is_own_thread = true;
  trunnion_set_logger(note_panic, NULL, NULL);
  for (int seed = atoi(argv[1]); seed < atoi(argv[1]) + atoi(argv[2]); seed++) {
    STEP("seed %d", seed);
    dice = seed * 0x9e3779b97f4a7c15u;
    make_server();
    int steps = atoi(argv[3]), last_with_server = steps - roll(2) * roll(steps / 4);
    for (int step = 0; step < steps; step++) {
      alarm(PATIENCE_SECONDS);
      if (step == last_with_server) free_server();
      take_a_step();
    }
    end_the_world();
  }
  trunnion_set_logger(NULL, NULL, NULL);
  puts("passed");
}
