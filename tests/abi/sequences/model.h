// What the program believes about the library, while it makes random calls. The main thread takes the steps;
// what other threads touch is atomic.

#ifndef MODEL_H
#define MODEL_H

#include <stdatomic.h>
#include <time.h>

#include "../cases/check.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define TEXT trunnion_str_from
#define FORMAT(...) format((char[512]){0}, __VA_ARGS__)
// Each step is printed before it is taken, so the output ends with the one that failed or hung.
#define STEP(...) puts(FORMAT(__VA_ARGS__))

enum { MAX_STEPS = 1000, NAMES = 3, CLIENTS = 3, WORKERS = 2 };

// The data of one callback.
struct ward {
  // `uses` counts the callbacks that are running with it, and the calls of theirs that are retained.
  _Atomic int finalized, uses;
  // Whether the library has been given a reason to finalize it.
  _Atomic bool is_released;
};

// A name of some kind, with or without a definition.
struct slot {
  trunnion_kind kind;
  int name, removals;
  bool is_task;
  struct ward *ward;
};

struct caller {
  trunnion_client *client;
  // It is cut off once the transport that it dialled has been told to stop.
  bool is_remote, is_cut_off, answers_well;
};

struct request {
  int number, removals_before;
  uint64_t id;
  time_t sent;
  struct caller *caller;
  struct slot *slot;
  // The handler's choices come from here, so that they do not depend on its thread's luck.
  uint64_t seed;
  bool was_defined, asks, retains, is_collected, is_disturbed;
  _Atomic int entries, effects, attempts;
  // Whether an attempt to answer has returned.
  _Atomic bool is_closed;
  // Attempts count from 1: the one that the library took, and the one that the client heard.
  _Atomic int taken;
  int heard;
};

// One server, from its making until it, its clients and its calls have all been freed.
extern struct world {
  trunnion_server *server;
  bool has_workers, is_cramped;
  enum { STOPPED, SERVING, STOPPING } state;
  struct slot slots[4 * NAMES];
  struct caller callers[CLIENTS];
  struct request requests[MAX_STEPS];
  int request_count;
  struct ward wards[8 * MAX_STEPS];
  _Atomic int ward_count, handlers_running;
} world;

// model.c
extern _Thread_local bool is_own_thread;
extern uint64_t dice;
unsigned roll_with(uint64_t *state, unsigned sides);
unsigned roll(unsigned sides);
char *format(char *buffer, const char *pattern, ...) __attribute__((format(printf, 2, 3)));
struct ward *new_ward(bool is_released);
void begin_use(struct ward *ward);
void finalize_ward(void *ward);
void finalize_dispatched(void *ward);
void in_background(void *(*work)(void *), void *argument);
void join_background(void);

// calls.c
trunnion_status handle(trunnion_call *call, void *ward);
bool finish_a_retained_call(void);
void race_for_a_retained_call(void);
void cancel_a_retained_call(void);

// clients.c
void connect_a_client(void);
void free_client(struct caller *caller);
void free_a_client(void);
void send_a_request(void);
void cancel_a_request(void);
void poll_a_request(void);
void await_a_request(void);
void compare_the_list(void);
void read_notifications(void);
void misuse_a_client(void);

// server.c
void make_server(void);
void free_server(void);
void before_letting_go(void);
void define(void);
void define_badly(void);
void remove_definition(void);
void observe(void);
void start(void);
void stop(void);
void dispatch(void);
void dispatch_elsewhere(void);
const char *own_address(void);

#endif
