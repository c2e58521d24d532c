// An MCP server inside a program's own poll loop: event_loop 127.0.0.1:8000
// The tool `render` takes one frame of the loop's timer at a time, and is answered when its last is done.
// Credentials and limits need no code: name a file of options in TRUNNION_CONFIG.

#define _POSIX_C_SOURCE 200809L

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <time.h>
#include <trunnion.h>
#include <unistd.h>
#define S TRUNNION_STR
#define JSON(...) TRUNNION_STR(#__VA_ARGS__)

enum { FRAME_MS = 20, MAX_JOBS = 16 };

// A job without a call is a free place.
struct job {
  trunnion_call *call;
  int64_t done, frames;
};

static int signal_pipe[2];

// This runs inside trunnion_server_dispatch, on the loop's thread, so the jobs need no lock.
static trunnion_status render(trunnion_call *call, void *jobs) {
  int64_t frames;
  trunnion_status status = trunnion_call_arg_int(call, S("/frames"), &frames);
  if (status) return status;
  for (struct job *job = jobs; job < (struct job *)jobs + MAX_JOBS; job++) {
    if (job->call) continue;
    *job = (struct job){.call = trunnion_call_retain(call), .frames = frames};
    return TRUNNION_OK;
  }
  return trunnion_call_tool_error(call, S("Too many renders are running. Try again later."), S(""));
}

static void release(struct job *job) {
  trunnion_call_free(job->call);
  job->call = NULL;
}

static void finish(struct job *job) {
  trunnion_str principal, caller = S("anyone");
  if (!trunnion_call_principal(job->call, S(""), &principal))
    trunnion_call_read_string(job->call, principal, S("/subject"), &caller);
  trunnion_call_add_text(job->call, S("Rendered for:"));
  trunnion_call_complete_text(job->call, caller);
  release(job);
}

static void advance(struct job *job) {
  if (trunnion_call_is_cancelled(job->call)) {
    fputs("a render was cancelled\n", stderr);
    release(job);
    return;
  }
  trunnion_call_report_progress(job->call, (double)++job->done, (double)job->frames, S(""));
  if (job->done == job->frames) finish(job);
}

static int64_t now_ms(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

// A signal handler may not call the library, so it only wakes the loop.
static void on_signal(int number) {
  int saved = errno;
  ssize_t written = write(signal_pipe[1], &number, 1);
  (void)written;
  errno = saved;
}

static bool watch_signals(void) {
  // With SA_RESETHAND, the same signal again ends the process at once.
  struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESETHAND};
  return !pipe(signal_pipe) && !sigaction(SIGINT, &action, NULL) && !sigaction(SIGTERM, &action, NULL);
}

// Returns when the server has stopped. While it drains, the frames go on, so that jobs can finish.
static void loop(trunnion_server *server, int server_fd, struct job *jobs) {
  struct pollfd sources[] = {{.fd = server_fd, .events = POLLIN}, {.fd = signal_pipe[0], .events = POLLIN}};
  for (int64_t next_frame = now_ms();;) {
    int64_t left = next_frame - now_ms();
    if (poll(sources, 2, left > 0 ? (int)left : 0) < 0) continue;
    if (sources[1].revents) {
      trunnion_server_stop(server);
      fputs("stopping\n", stderr);
      sources[1].fd = -1;
    }
    if (sources[0].revents && trunnion_server_dispatch(server, 0) != TRUNNION_OK) return;
    if (now_ms() < next_frame) continue;
    next_frame = now_ms() + FRAME_MS;
    for (int i = 0; i < MAX_JOBS; i++)
      if (jobs[i].call) advance(&jobs[i]);
  }
}

int main(int argc, char **argv) {
  if (argc != 2) return fputs("usage: event_loop HOST:PORT\n", stderr), 2;
  if (!watch_signals()) return perror("signals"), 1;
  struct job jobs[MAX_JOBS] = {0};
  trunnion_server *server = NULL;
  trunnion_error *error = NULL;
  int server_fd;
  int failed = trunnion_server_new(JSON({"name": "studio"}), &server, &error)
    || trunnion_server_add_tool(server, JSON({"name": "render", "description": "Render some frames.",
         "inputSchema": {"type": "object", "required": ["frames"],
                         "properties": {"frames": {"type": "integer", "minimum": 1}}}}), render, jobs, NULL, &error)
    || trunnion_server_fd(server, &server_fd, &error)
    || trunnion_server_start(server, trunnion_str_from(argv[1]), &error);
  if (failed) {
    fprintf(stderr, "%s\n", trunnion_error_message(error).ptr);
  } else {
    fprintf(stderr, "listening on port %d\n", trunnion_server_port(server));
    loop(server, server_fd, jobs);
  }
  trunnion_server_free(server);
  for (int i = 0; i < MAX_JOBS; i++) release(&jobs[i]);
  trunnion_error_free(error);
  return failed;
}
