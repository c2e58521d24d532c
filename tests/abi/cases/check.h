// What the cases share. Each CASE runs in a process of its own, and fails by exiting with 1.

#ifndef CHECK_H
#define CHECK_H

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <trunnion.h>

#define S TRUNNION_STR
#define J(...) TRUNNION_STR(#__VA_ARGS__)
#define NONE ((trunnion_str){NULL, 0})
#define BAD_UTF8 S("a\xff")

#define CASE(name) \
  static void name(void); \
  __attribute__((constructor)) static void enlist_##name(void) { enlist(#name, name); } \
  static void name(void)
#define HANDLER(name) static trunnion_status name(trunnion_call *call, __attribute__((unused)) void *data)

#define CHECK(condition) check((condition), #condition, "false", __FILE__, __LINE__)
#define GIVES(expected, step) gives((expected), (step), #step, __FILE__, __LINE__)
#define OK(step) GIVES(TRUNNION_OK, step)
#define INVALID(step) GIVES(TRUNNION_INVALID_ARGUMENT, step)
#define HAS(text, part) has((text), (part), true, __FILE__, __LINE__)
#define LACKS(text, part) has((text), (part), false, __FILE__, __LINE__)
// The text is exactly this literal, and a NUL follows it.
#define IS(text, literal) is((text), S(literal), __FILE__, __LINE__)

void enlist(const char *name, void (*run)(void));
void check(bool holds, const char *what, const char *actual, const char *file, int line);
void gives(trunnion_status expected, trunnion_status actual, const char *what, const char *file, int line);
void has(const char *text, const char *part, bool wanted, const char *file, int line);
void is(trunnion_str text, trunnion_str expected, const char *file, int line);

// Whichever of these a case leaves is freed after it.
extern trunnion_server *server;
extern trunnion_client *client;

#define TOOL J({"name": "t", "inputSchema": {"type": "object"}})
#define CALL J({"name": "t"})

// Makes `server` and `client`, with `handler` as the tool "t".
void set_up(trunnion_str options, trunnion_handler handler);
void tear_down(void);

#define replace(server, kind, definition, handler, data, finalizer) \
  trunnion_server_define(server, kind, definition, handler, NULL, TRUNNION_DEFINE_REPLACE, data, finalizer, NULL)

// These give a result, or an error as "CODE MESSAGE DATA", in a buffer that the next of them reuses.
const char *ask(const char *method, trunnion_str params);
const char *call_with(const char *arguments);
const char *answer_to(uint64_t id);
const char *next_notification(void);

// A handler that retains its call in `held`, and a call of "t" that has got that far.
extern trunnion_call *_Atomic held;
trunnion_status hold(trunnion_call *call, void *data);
uint64_t start_held(void);

trunnion_status say_ok(trunnion_call *call, void *data);
void nap(void);

// A question, a good answer, a handler that asks it under the key "q" and gives the answer, and a client's
// callback that answers with its data, or fails if that is NULL.
#define FORM \
  J({"method": "elicitation/create", "params": {"message": "Who?", "requestedSchema": \
    {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}}})
#define ACCEPTED "{\"action\":\"accept\",\"content\":{\"name\":\"Ada\"}}"
trunnion_status ask_name(trunnion_call *call, void *data);
trunnion_status answer_with(trunnion_question *question, void *text);
// The client's option that lets a server ask it for a form.
#define FILLS_FORMS "\"capabilities\":{\"elicitation\":{}}"

// User data that records what was done with it, and where.
struct probe {
  _Atomic int finalized, cancelled, reason;
  pthread_t thread;
};
void finalize(void *probe);
void note_cancel(trunnion_cancel_reason reason, void *probe);
#define FINALIZED_HERE(probe) CHECK((probe).finalized == 1 && pthread_equal((probe).thread, pthread_self()))

#endif
