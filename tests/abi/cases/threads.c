// Workers, dispatch, the descriptor, and starting and stopping.

#include <poll.h>
#include <semaphore.h>
#include <signal.h>

#include "check.h"

#define ANY_PORT S("127.0.0.1:0")

static pthread_t main_thread;
static pthread_barrier_t all_three;
static _Atomic int handled;

HANDLER(meets_the_others) {
  CHECK(!pthread_equal(pthread_self(), main_thread));
  pthread_barrier_wait(&all_three);
  return say_ok(call, NULL);
}

CASE(workers_run_handlers_at_once) {
  uint64_t ids[3];
  main_thread = pthread_self();
  pthread_barrier_init(&all_three, NULL, 3);
  set_up(J({"workers": 3}), meets_the_others);
  for (int i = 0; i < 3; i++) OK(trunnion_client_send(client, S("tools/call"), CALL, &ids[i], NULL));
  for (int i = 0; i < 3; i++) HAS(answer_to(ids[i]), "\"ok\"");
}

static struct probe blocked;

HANDLER(blocks_until_told) {
  OK(trunnion_call_on_cancel(call, note_cancel, &blocked, finalize));
  handled++;
  while (!blocked.cancelled) nap();
  return TRUNNION_OK;
}

CASE(a_cancellation_reaches_the_only_worker_while_it_is_busy) {
  uint64_t id;
  set_up(J({"workers": 1}), blocks_until_told);
  OK(trunnion_client_send(client, S("tools/call"), CALL, &id, NULL));
  while (!handled) nap();
  trunnion_client_cancel(client, id);
  tear_down();
  CHECK(blocked.cancelled == 1 && blocked.finalized == 1);
}

HANDLER(counts_on_the_main_thread) {
  CHECK(pthread_equal(pthread_self(), main_thread));
  handled++;
  return say_ok(call, NULL);
}

static bool is_readable(int fd, int timeout_ms) {
  return poll(&(struct pollfd){fd, POLLIN, 0}, 1, timeout_ms) == 1;
}

// An answer wakes the dispatcher for the client's sake, at a moment of the client's thread's choosing.
HANDLER(holds_the_first) {
  if (handled) return counts_on_the_main_thread(call, NULL);
  handled++;
  return hold(call, NULL);
}

CASE(the_descriptor_is_readable_until_all_is_dispatched) {
  int fd;
  uint64_t id;
  main_thread = pthread_self();
  set_up(NONE, holds_the_first);
  OK(trunnion_server_start(server, ANY_PORT, NULL));
  OK(trunnion_client_send(client, S("tools/call"), CALL, &id, NULL));
  OK(trunnion_server_fd(server, &fd, NULL));
  CHECK(is_readable(fd, 0) && handled == 0);
  OK(trunnion_server_dispatch(server, 0));
  CHECK(handled == 1);
  OK(trunnion_server_dispatch(server, 5));
  CHECK(!is_readable(fd, 0));
  for (int i = 0; i < 300; i++) OK(trunnion_client_send(client, S("tools/call"), CALL, &id, NULL));
  OK(trunnion_server_dispatch(server, 0));
  CHECK(handled == 257);
  while (is_readable(fd, 0)) OK(trunnion_server_dispatch(server, 0));
  CHECK(handled == 301);
  OK(say_ok(held, NULL));
  trunnion_call_free(held);
  trunnion_server_stop(server);
  do CHECK(is_readable(fd, -1));
  while (!trunnion_server_dispatch(server, 0));
  GIVES(TRUNNION_STOPPED, trunnion_server_dispatch(server, -1));
}

static sem_t wakes;

static void post(void *probe) {
  CHECK(!((struct probe *)probe)->finalized);
  sem_post(&wakes);
}

CASE(wakes_alone_drive_a_loop_to_its_end) {
  struct probe probes[3] = {0};
  uint64_t id;
  main_thread = pthread_self();
  sem_init(&wakes, 0, 0);
  set_up(NONE, holds_the_first);
  OK(trunnion_server_start(server, ANY_PORT, NULL));
  for (int i = 0; i < 300; i++) OK(trunnion_client_send(client, S("tools/call"), CALL, &id, NULL));
  INVALID(trunnion_server_set_wake_callback(NULL, post, &probes[0], finalize, NULL));
  OK(trunnion_server_set_wake_callback(server, post, &probes[1], finalize, NULL));
  CHECK(!sem_trywait(&wakes));
  OK(trunnion_server_dispatch(server, 0));
  CHECK(handled == 256);
  while (handled < 300) CHECK(!sem_wait(&wakes) && !trunnion_server_dispatch(server, 0));
  OK(trunnion_server_set_wake_callback(server, post, &probes[2], finalize, NULL));
  CHECK(probes[1].finalized && !probes[2].finalized);
  OK(say_ok(held, NULL));
  trunnion_call_free(held);
  trunnion_server_stop(server);
  do CHECK(!sem_wait(&wakes));
  while (!trunnion_server_dispatch(server, 0));
  tear_down();
  for (int i = 0; i < 3; i++) FINALIZED_HERE(probes[i]);
}

CASE(a_server_serves_one_transport_at_a_time) {
  char address[32];
  trunnion_server *rival;
  OK(trunnion_server_new(NONE, &server, NULL));
  GIVES(TRUNNION_STOPPED, trunnion_server_dispatch(server, -1));
  trunnion_server_stop(server);
  OK(trunnion_server_start(server, ANY_PORT, NULL));
  GIVES(TRUNNION_BUSY, trunnion_server_start(server, ANY_PORT, NULL));
  GIVES(TRUNNION_BUSY, trunnion_server_run_http(server, ANY_PORT, NULL));
  sprintf(address, "127.0.0.1:%d", trunnion_server_port(server));
  OK(trunnion_server_new(NONE, &rival, NULL));
  GIVES(TRUNNION_IO, trunnion_server_run_http(rival, trunnion_str_from(address), NULL));
  trunnion_server_free(rival);
  trunnion_server_stop(server);
  while (!trunnion_server_dispatch(server, -1)) {}
  CHECK(trunnion_server_port(server) == 0);
  OK(trunnion_server_start(server, ANY_PORT, NULL));
  CHECK(trunnion_server_port(server) != 0);
}

static void *call_then_stop(void *unused) {
  while (!trunnion_server_port(server)) nap();
  while (!handled) nap();
  for (int i = 0; i < 20; i++) HAS(call_with("{}"), "\"ok\"");
  trunnion_server_stop(server);
  return unused;
}

CASE(run_keeps_handlers_on_its_thread_and_stops_from_another) {
  pthread_t thread;
  main_thread = pthread_self();
  set_up(NONE, counts_on_the_main_thread);
  OK(trunnion_client_send(client, S("tools/call"), CALL, &(uint64_t){0}, NULL));
  CHECK(!pthread_create(&thread, NULL, call_then_stop, NULL));
  OK(trunnion_server_run_http(server, ANY_PORT, NULL));
  pthread_join(thread, NULL);
  CHECK(handled == 21);
}

typedef void (*disposition)(int);

static disposition disposition_of(int number) {
  struct sigaction action;
  sigaction(number, NULL, &action);
  return action.sa_handler;
}

static bool runs_on_the_alternate_stack(int number) {
  struct sigaction action;
  sigaction(number, NULL, &action);
  return action.sa_flags & SA_ONSTACK;
}

static void own_handler(int number) { (void)number; }

static void *run(void *which) {
  OK(trunnion_server_run_http(which, ANY_PORT, NULL));
  return NULL;
}

CASE(a_signal_stops_every_run_and_dispositions_come_back) {
  trunnion_server *servers[2];
  pthread_t threads[2];
  signal(SIGINT, own_handler), signal(SIGTERM, SIG_DFL), signal(SIGPIPE, SIG_DFL);
  for (int round = 0; round < 2; round++) {
    for (int i = 0; i < 2; i++) {
      OK(trunnion_server_new(NONE, &servers[i], NULL));
      CHECK(!pthread_create(&threads[i], NULL, run, servers[i]));
      while (!trunnion_server_port(servers[i])) nap();
    }
    CHECK(runs_on_the_alternate_stack(SIGINT) && runs_on_the_alternate_stack(SIGPIPE));
    raise(SIGPIPE);
    raise(round ? SIGTERM : SIGINT);
    for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL), trunnion_server_free(servers[i]);
    CHECK(disposition_of(SIGINT) == own_handler);
    CHECK(disposition_of(SIGTERM) == SIG_DFL && disposition_of(SIGPIPE) == SIG_DFL);
  }
}

CASE(start_only_touches_a_fatal_sigpipe) {
  disposition choices[] = {SIG_DFL, SIG_IGN, own_handler};
  signal(SIGINT, SIG_DFL), signal(SIGTERM, SIG_DFL);
  for (int i = 0; i < 3; i++) {
    signal(SIGPIPE, choices[i]);
    OK(trunnion_server_new(NONE, &server, NULL));
    OK(trunnion_server_start(server, ANY_PORT, NULL));
    CHECK(disposition_of(SIGINT) == SIG_DFL && disposition_of(SIGTERM) == SIG_DFL);
    CHECK((disposition_of(SIGPIPE) == choices[i]) == (i > 0));
    sigset_t blocked;
    CHECK(!pthread_sigmask(SIG_BLOCK, NULL, &blocked) && !sigismember(&blocked, SIGPIPE));
    tear_down();
    CHECK(disposition_of(SIGPIPE) == choices[i]);
  }
}
