// Trunnion: an MCP server engine. SPDX-License-Identifier: Apache-2.0
// Generated from ffi/src by `cargo run --manifest-path ffi/header/Cargo.toml --target-dir target`.
//
// These rules hold wherever a function says nothing else.
//
// Failure    A function that can fail returns a trunnion_status, which is 0 on success. A last parameter
//            `error` may be NULL; otherwise a failure stores an error there, which you free. On failure an
//            output that you would own is set to NULL, and any other output is left as it was.
// NULL       A NULL handle, handler or output gives TRUNNION_INVALID_ARGUMENT, or, from a function with no
//            status, zero, false or an empty string. Freeing NULL does nothing.
// Text       Text is UTF-8, and is copied before the function returns. An empty string leaves out an
//            optional parameter. Strings from the library also end in a NUL that `len` does not count.
// Ownership  You free each server, client, error and trunnion_string, and each call that you retained, once,
//            with its own function. A trunnion_str is only ever lent.
// Threads    Any function may be called from any thread, and from callbacks, but not from a signal handler.
//            Nothing belongs to a thread. Nothing may be freed while another thread uses it.
// Your data  The `data` of a callback is only handed back, never read, so it can be an integer handle.
// Callbacks  Handlers, cancellation callbacks and finalizers never run on the engine's I/O threads. They run
//            one at a time inside trunnion_server_run_*, _dispatch and _free, and the test client's waits
//            and _free. With the option `workers`, handlers run on that many threads instead, and the other
//            callbacks on one more. An audit sink and the logger each have a thread of their own, and run
//            at the same time as the rest. A wake callback runs anywhere. A callback must return: it may
//            not longjmp or throw.
// The store  These functions can block their thread on the store. Other calls go on meanwhile only if that
//            is a worker, or a thread of your own with a retained call.
//            - In a task, until the store answers or the server stops: trunnion_call_step_get and _put.
//            - For up to `store.timeout` an operation: trunnion_call_handle_seal, _open and _revoke;
//              trunnion_server_task_log; and, to open the store, trunnion_server_start* and _run_*,
//              trunnion_client_new, and adding or replacing a task tool while serving.
//            - To hand running tasks back: trunnion_server_run_*, trunnion_server_free and
//              trunnion_client_free.
//            trunnion_client_request and _wait wait for answers, which may need the store.

#ifndef TRUNNION_H
#define TRUNNION_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// A string literal as the initializer of a trunnion_str, which a static table needs.
#define TRUNNION_STR_INIT(literal) {"" literal, sizeof(literal) - 1}

// A string literal as a trunnion_str.
#ifdef __cplusplus
#define TRUNNION_STR(literal) (trunnion_str TRUNNION_STR_INIT(literal))
#else
#define TRUNNION_STR(literal) ((trunnion_str)TRUNNION_STR_INIT(literal))
#endif

// The number of this header's ABI. Later ones only add to it.
#define TRUNNION_ABI_VERSION 1

// For trunnion_server_define: take the place of the definition with the same name or URI, if there is one.
// Nothing of that one is kept, not even its scopes or its `visible` test.
#define TRUNNION_DEFINE_REPLACE 1

// One request in a handler's hands. Every string that it lends lives as long as it does, so it holds one
// copy of each distinct text that has been read through it.
typedef struct trunnion_call trunnion_call;

// A client of a server in this process, at a URL, or behind a command.
typedef struct trunnion_client trunnion_client;

// Why a function failed, in words.
typedef struct trunnion_error trunnion_error;

// Text that the library made and you own.
typedef struct trunnion_string trunnion_string;

// A server's question in a client's hands. Every string that it lends lives as long as it does.
typedef struct trunnion_question trunnion_question;

// An MCP server.
typedef struct trunnion_server trunnion_server;

// A view of `len` bytes of text, which may hold NULs. `ptr` may be NULL if `len` is 0.
typedef struct trunnion_str {
  const char *ptr;
  size_t len;
} trunnion_str;

// TRUNNION_OK, or why a function failed. Later versions may add codes.
typedef int32_t trunnion_status;

// A kind of definition: one of TRUNNION_KIND_*, and never 0. Later versions may add kinds.
typedef int32_t trunnion_kind;

// The severity of a log message: one of TRUNNION_LEVEL_*.
typedef int32_t trunnion_level;

// Why a call was cancelled: one of TRUNNION_CANCEL_*. Later versions may add reasons.
typedef int32_t trunnion_cancel_reason;

// Learns that a call was cancelled.
typedef void (*trunnion_cancel_callback)(trunnion_cancel_reason reason, void *data);

// Frees the `data` that came with a callback. It may be NULL. Otherwise it is called exactly once: before
// the function that took it returns, if that fails, or else after the callback's last use. If that is after
// the server was freed, it runs inside the function that let go of the last call. It must not use the
// server.
typedef void (*trunnion_finalizer)(void *data);

// Answers or rejects a server's question, which it borrows until it returns. If it does neither, the server
// gets an error that names the status.
typedef trunnion_status (*trunnion_question_callback)(trunnion_question *question, void *data);

// Takes one audit event, a JSON object that is lent until it returns.
typedef void (*trunnion_audit_callback)(trunnion_str event, void *data);

// Takes one entry of the engine's log, which is lent until it returns.
typedef void (*trunnion_log_callback)(trunnion_level level, trunnion_str message, void *data);

// Handles one call, which it borrows until it returns. It completes the call, or retains it to do so later,
// and returns TRUNNION_OK. A call that is let go of unanswered gives the client the error -32603.
//
// Any other status fails an unanswered call as a bug: the cause goes to the log and the client gets a
// generic error. But the status is ignored after a cancellation or a TRUNNION_SUSPENDED, and the client is
// told the cause of a TRUNNION_HANDLE_REFUSED or TRUNNION_OUT_OF_RANGE that a function gave for this call.
typedef trunnion_status (*trunnion_handler)(trunnion_call *call, void *data);

// Asks the program's loop to dispatch. It runs on any thread, the engine's too, and inside any function of
// this library. So it must only post to the loop: it may not block, or call this library.
typedef void (*trunnion_wake_callback)(void *data);

// Success.
#define TRUNNION_OK 0

// A failure with no code of its own. A handler returns it to fail as a bug.
#define TRUNNION_FAILED 1

// A NULL pointer, text that is not UTF-8, malformed JSON, or an unknown constant.
#define TRUNNION_INVALID_ARGUMENT 2

// A bad option, in code or in the TRUNNION_CONFIG file.
#define TRUNNION_INVALID_CONFIG 3

// A bad definition, a name that is taken, or a change to a fixed catalog.
#define TRUNNION_INVALID_DEFINITION 4

// The result was malformed, too large or against the output schema. The call was answered as a bug.
#define TRUNNION_INVALID_RESULT 5

// The operating system or the store refused, as when a port is in use, or a server cannot be reached.
#define TRUNNION_IO 6

// There is no such value, definition, call, request or task.
#define TRUNNION_NOT_FOUND 7

// The JSON value has another type.
#define TRUNNION_WRONG_TYPE 8

// The C type cannot hold the JSON value unchanged.
#define TRUNNION_OUT_OF_RANGE 9

// The call was completed or cancelled before. Nothing was sent.
#define TRUNNION_LATE 10

// The progress report or log message was dropped, which is no fault.
#define TRUNNION_NOT_SENT 11

// The server is serving already.
#define TRUNNION_BUSY 12

// The server is not serving.
#define TRUNNION_STOPPED 13

// The time ran out.
#define TRUNNION_TIMEOUT 14

// A client's request was answered with a JSON-RPC error, or its connection failed.
#define TRUNNION_RPC_ERROR 15

// A bug in Trunnion, caught before it reached your code.
#define TRUNNION_PANIC 16

// This entry into the handler is over: the client has to be asked first, a task is being made, or the task
// was cancelled or taken over. Return this from the handler, which is entered again if there is more to do.
#define TRUNNION_SUSPENDED 17

// A handle could not be sealed, opened or revoked. Returned from the handler, it is a tool error that says
// why.
#define TRUNNION_HANDLE_REFUSED 18

#define TRUNNION_KIND_TOOL 1

#define TRUNNION_KIND_RESOURCE 2

#define TRUNNION_KIND_PROMPT 3

#define TRUNNION_KIND_COMPLETION 4

#define TRUNNION_KIND_METHOD 5

#define TRUNNION_LEVEL_DEBUG 0

#define TRUNNION_LEVEL_INFO 1

#define TRUNNION_LEVEL_NOTICE 2

#define TRUNNION_LEVEL_WARNING 3

#define TRUNNION_LEVEL_ERROR 4

#define TRUNNION_LEVEL_CRITICAL 5

#define TRUNNION_LEVEL_ALERT 6

#define TRUNNION_LEVEL_EMERGENCY 7

// It was not.
#define TRUNNION_CANCEL_NONE 0

// The client cancelled the request or the task, or went away; or another process took the task over.
#define TRUNNION_CANCEL_CLIENT 1

// By trunnion_server_cancel_call.
#define TRUNNION_CANCEL_HOST 2

// The call ran out of time.
#define TRUNNION_CANCEL_TIMEOUT 3

// The server is stopping.
#define TRUNNION_CANCEL_SHUTDOWN 4

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// ==== Servers ==============================================================================================

// Makes a server, which you own. `options` is a JSON object such as {"name":"demo"}, or empty; the file that
// TRUNNION_CONFIG names overrides it. No thread starts until the server does, so you may fork before that.
trunnion_status trunnion_server_new(trunnion_str options, trunnion_server **out, trunnion_error **error);

// Stops the server, dispatches until it has drained, waits for its workers and the log, runs the finalizers
// and frees it. Its test clients and retained calls stay valid, and keep what they need alive. Not from its
// own callbacks.
void trunnion_server_free(trunnion_server *server);

// Lists the calls that are queued, running or asking, oldest first, as a JSON array of
// {id, kind, name, requestId, protocolVersion, state, elapsed, taskId}, whose last is null outside a task.
// You own `*out`.
trunnion_status trunnion_server_calls(trunnion_server *server, trunnion_string **out);

// Cancels the call with this id, whose client gets an error, or whose task is cancelled. TRUNNION_NOT_FOUND
// if there is none that can be cancelled.
trunnion_status trunnion_server_cancel_call(trunnion_server *server, uint64_t id);

// Gives what has happened to a task, oldest first, as a JSON array of {type, at, key, by, reason}. `at` is
// in Unix milliseconds, and the last three are there where they apply. You own `*out`. It checks no
// ownership.
//
// It waits for the store, and gives TRUNNION_IO if that is away; TRUNNION_NOT_FOUND if the task is unknown
// or has expired.
trunnion_status trunnion_server_task_log(trunnion_server *server,
                                         trunnion_str task_id,
                                         trunnion_string **out,
                                         trunnion_error **error);

// ==== Serving ==============================================================================================

// Serves on standard input and output, or HTTP at `http.listen` if that option is set, and dispatches on
// this thread until the input ends or the server is stopped. From then on descriptor 0 is the null device
// and descriptor 1 is standard error, so a stray printf is harmless. A process can serve stdio once.
//
// SIGINT or SIGTERM stops the server, and a second one ends the process at once with 128 plus its number.
// Their dispositions are put back before this returns. SIGPIPE is treated as by trunnion_server_start.
//
// A server must not outlive its client. So two seconds after the client has gone, calls have drained and
// tasks have been handed back, a process that is still there ends by _exit(0); so does one whose handler is
// still running that long after a signal's drain. A program that must go on, or whose language handles
// signals itself, uses trunnion_server_start_stdio.
trunnion_status trunnion_server_run_stdio(trunnion_server *server, trunnion_error **error);

// Serves HTTP at `address` ("127.0.0.1:8000"), or at `http.listen` if that option is set, and dispatches on
// this thread until the server is stopped. Signals are treated as by trunnion_server_run_stdio.
trunnion_status trunnion_server_run_http(trunnion_server *server,
                                         trunnion_str address,
                                         trunnion_error **error);

// Starts to serve HTTP at `address`, which cannot be empty, and returns. Unless `workers` is set, call
// trunnion_server_dispatch from your own loop. A server that has stopped can be started again.
//
// Like trunnion_server_run_*, it first waits for the store, if there is one to open. A store that refuses is
// a failure; one that is down or locked is not.
//
// SIGINT and SIGTERM are left alone. If SIGPIPE would end the process, it is caught and does nothing for as
// long as the server serves. Whatever its disposition, the server's I/O threads block it.
trunnion_status trunnion_server_start(trunnion_server *server,
                                      trunnion_str address,
                                      trunnion_error **error);

// As trunnion_server_start, on standard input and output, which it takes as trunnion_server_run_stdio does.
// When the input ends, the server stops and the process goes on.
trunnion_status trunnion_server_start_stdio(trunnion_server *server, trunnion_error **error);

// The port on which the server is serving HTTP, or 0. It tells what the system chose for port 0.
uint16_t trunnion_server_port(trunnion_server *server);

// Begins an orderly stop, and returns at once: new work is refused, and calls get `limits.drain` to finish.
// Tasks get `tasks.drain`, and are then cancelled and handed back to the store. Keep dispatching until
// TRUNNION_STOPPED. It does nothing to a server that is not serving.
void trunnion_server_stop(trunnion_server *server);

// Runs the callbacks that are ready on this thread, 256 at most. If none is, it waits up to `timeout_ms` for
// one, or without limit if that is negative. Gives TRUNNION_OK while the server serves; otherwise it does
// not wait, and gives TRUNNION_STOPPED.
trunnion_status trunnion_server_dispatch(trunnion_server *server, int32_t timeout_ms);

// Gives a descriptor that is readable when trunnion_server_dispatch may have something to run, or has the
// server's end to report. Only poll it: the server reads it, and closes it when freed.
//
// This is for POSIX systems. Elsewhere it gives TRUNNION_IO: use trunnion_server_set_wake_callback.
trunnion_status trunnion_server_fd(trunnion_server *server, int *out, trunnion_error **error);

// Has `wake` called whenever trunnion_server_fd would become readable, and once before this returns. It is
// for a loop that is woken by a message, and works on every system. After one or more wakes, call
// trunnion_server_dispatch once, with a timeout of 0. If that leaves work, there is another wake.
//
// It takes the place of an earlier callback, and NULL removes that. When this returns, or the server and its
// clients have been freed, the earlier one is not running and its finalizer has run.
trunnion_status trunnion_server_set_wake_callback(trunnion_server *server,
                                                  trunnion_wake_callback wake,
                                                  void *data,
                                                  trunnion_finalizer finalizer,
                                                  trunnion_error **error);

// ==== Definitions ==========================================================================================

// Adds a tool, and tells the clients. `definition` is the protocol's Tool object, which may also have
// `timeout` (seconds), `exclusive` and `cancellable`. The engine checks arguments against its `inputSchema`
// before `handler` runs, and results against its `outputSchema`. `data` is passed to `handler`, then to
// `finalizer`.
//
// Any definition but a completion may have `scopes`, an array. It does not exist for a caller who lacks one
// of them, unless it has `stepUp`: calling it is then refused with the scopes to ask for.
//
// With `task` (true, "optional" or "required") its calls can be tasks, and it may also have `restartable`
// and `deferTask`. The handler of a task is entered with no request in flight, and with `workers` even
// before the function that starts the server or connects a client has returned.
trunnion_status trunnion_server_add_tool(trunnion_server *server,
                                         trunnion_str definition,
                                         trunnion_handler handler,
                                         void *data,
                                         trunnion_finalizer finalizer,
                                         trunnion_error **error);

// Adds a resource (with `uri`) or a template (with `uriTemplate`), as trunnion_server_add_tool does.
// Options: `timeout` and `cache` ({ttl, public}); for a template also `allowTraversal`, and an `inputSchema`
// that gives its variables their types. The variables are the call's arguments.
trunnion_status trunnion_server_add_resource(trunnion_server *server,
                                             trunnion_str definition,
                                             trunnion_handler handler,
                                             void *data,
                                             trunnion_finalizer finalizer,
                                             trunnion_error **error);

// Adds a prompt, as trunnion_server_add_tool does. Options: `timeout`, and an `inputSchema` that gives the
// arguments their types and from which `arguments` is derived.
trunnion_status trunnion_server_add_prompt(trunnion_server *server,
                                           trunnion_str definition,
                                           trunnion_handler handler,
                                           void *data,
                                           trunnion_finalizer finalizer,
                                           trunnion_error **error);

// Adds a completion, as trunnion_server_add_tool does. `definition` has `prompt` or `uriTemplate`, and
// `argument`. Without `argument` it serves every argument, and {} serves everything. The call's arguments
// are {ref, argument: {name, value}, context: {arguments}}.
trunnion_status trunnion_server_add_completion(trunnion_server *server,
                                               trunnion_str definition,
                                               trunnion_handler handler,
                                               void *data,
                                               trunnion_finalizer finalizer,
                                               trunnion_error **error);

// Adds a JSON-RPC method of your own, as trunnion_server_add_tool does. `definition` has `name`, and may
// have `timeout` and `inputSchema`. The request's parameters are the call's arguments.
trunnion_status trunnion_server_add_method(trunnion_server *server,
                                           trunnion_str definition,
                                           trunnion_handler handler,
                                           void *data,
                                           trunnion_finalizer finalizer,
                                           trunnion_error **error);

// Adds a definition of any kind, with a test of who can see it. `flags` is 0 or TRUNNION_DEFINE_REPLACE.
// `data` is passed to both callbacks.
//
// `visible` may be NULL, as it must be for a completion. It is a handler that sees only
// trunnion_call_principal, and has `auth.timeout`. It shows the definition to that caller by giving
// trunnion_call_complete_json `true`. After any other ending, the definition does not exist for them.
trunnion_status trunnion_server_define(trunnion_server *server,
                                       trunnion_kind kind,
                                       trunnion_str definition,
                                       trunnion_handler handler,
                                       trunnion_handler visible,
                                       uint32_t flags,
                                       void *data,
                                       trunnion_finalizer finalizer,
                                       trunnion_error **error);

// Removes a tool, and tells the clients; TRUNNION_NOT_FOUND if there is none. Calls that have begun go on,
// and the finalizer is queued when the last of them has been let go of.
trunnion_status trunnion_server_remove_tool(trunnion_server *server,
                                            trunnion_str name,
                                            trunnion_error **error);

// Removes a resource, or a template and its completions, as trunnion_server_remove_tool does.
trunnion_status trunnion_server_remove_resource(trunnion_server *server,
                                                trunnion_str uri,
                                                trunnion_error **error);

// Removes a prompt and its completions, as trunnion_server_remove_tool does.
trunnion_status trunnion_server_remove_prompt(trunnion_server *server,
                                              trunnion_str name,
                                              trunnion_error **error);

// Removes a method, as trunnion_server_remove_tool does.
trunnion_status trunnion_server_remove_method(trunnion_server *server,
                                              trunnion_str name,
                                              trunnion_error **error);

// Tells clients to list tools, resources or prompts again. Adding and removing do so by themselves.
trunnion_status trunnion_server_notify_list_changed(trunnion_server *server, trunnion_kind kind);

// Tells the clients that subscribed to `uri` that it changed.
trunnion_status trunnion_server_notify_resource_updated(trunnion_server *server, trunnion_str uri);

// ==== Authorization and sealing ============================================================================

// Makes every request need a token, and sets the handler that checks those that no configured source knows.
// `verifier` reads the token at the string argument "/input", and sees the request's headers. For a good
// token it gives trunnion_call_complete_json the caller, as trunnion_call_principal has it, with at least
// a subject or a clientId. Leave the token out of it, since a task's principal is stored. For a bad token
// (401) it calls trunnion_call_complete_empty.
//
// Any other ending, or none within `auth.timeout`, is a failure (503), whose detail is never logged. That
// time includes the wait for a thread, so a server whose handlers block needs `workers`.
trunnion_status trunnion_server_set_token_verifier(trunnion_server *server,
                                                   trunnion_handler verifier,
                                                   void *data,
                                                   trunnion_finalizer finalizer,
                                                   trunnion_error **error);

// Adds middleware. Hooks run in the order added, after authorization and validation, before each entry into
// the handler of any definition, and on its thread. They do not run before a verifier, a `visible` test or
// the hooks of sealing.
//
// `hook` borrows the handler's call, and decides before it returns. TRUNNION_OK lets an unanswered call go
// on. It stops the call with trunnion_call_refuse or another error, or by a status or a question, as a
// handler would. It cannot give a result: that is TRUNNION_INVALID_RESULT, and fails the call. Any
// attempt to answer stops the call, even one that fails, so a refusal with bad text lets nobody in.
trunnion_status trunnion_server_add_hook(trunnion_server *server,
                                         trunnion_handler hook,
                                         void *data,
                                         trunnion_finalizer finalizer,
                                         trunnion_error **error);

// Replaces the encryption of request state, but not of handles. Each hook is a handler that reads the string
// argument "/input" and answers with trunnion_call_complete_text: `seal` turns claims into a token, and
// `unseal` does the reverse, and must fail for a token that `seal` did not make. The engine still writes and
// checks the claims.
//
// A hook has `limits.request_timeout`. Any other ending is a failure, whose detail is never logged. With
// `state.single_use` this gives TRUNNION_INVALID_CONFIG.
trunnion_status trunnion_server_set_state_codec(trunnion_server *server,
                                                trunnion_handler seal,
                                                trunnion_handler unseal,
                                                void *data,
                                                trunnion_finalizer finalizer,
                                                trunnion_error **error);

// Sets the hook that tells whom state and handles are bound to. It runs before each call and sees that
// call's headers and metadata. It answers with trunnion_call_complete_text, or for nobody with
// trunnion_call_complete_empty. After any other ending, the call can neither seal nor open.
trunnion_status trunnion_server_set_state_principal(trunnion_server *server,
                                                    trunnion_handler hook,
                                                    void *data,
                                                    trunnion_finalizer finalizer,
                                                    trunnion_error **error);

// ==== The audit trail and the log ==========================================================================

// Sends the audit trail to `sink`, besides any `audit.path`, in place of an earlier sink. It runs on a
// thread of its own, one event at a time, and may block: once it is 16 MiB behind, events are dropped, and
// one with the phase "lost" counts them. A transport or test client that ends waits up to two seconds for
// it.
//
// Replacing the sink, or freeing the server and its clients, waits for the event that it is handling, and
// then runs `finalizer`.
trunnion_status trunnion_server_set_audit_sink(trunnion_server *server,
                                               trunnion_audit_callback sink,
                                               void *data,
                                               trunnion_finalizer finalizer,
                                               trunnion_error **error);

// Sends the warnings and errors of every server in the process to `logger`, or with NULL to standard error
// again. What a client's program with a `name` prints comes too, as TRUNNION_LEVEL_INFO. It runs on a thread
// of its own, one entry at a time, and may block: once it is 4 MiB behind, entries are dropped. Freeing a
// server waits up to a second for it.
//
// An earlier logger first gets that long for what is waiting. When this returns, it is not running, and its
// finalizer has run. The last logger's finalizer does not run at exit.
void trunnion_set_logger(trunnion_log_callback logger, void *data, trunnion_finalizer finalizer);

// ==== Calls: arguments and context =========================================================================

// Reads the string at a JSON Pointer into the call's arguments, such as "/text" or "/points/0/label".
//
// Like the other readers, it gives TRUNNION_NOT_FOUND for a value that is absent or null, so that `*out` can
// hold a default; TRUNNION_WRONG_TYPE for one of another type; and TRUNNION_OUT_OF_RANGE for one that it
// could only give changed, here a string with a lone surrogate.
trunnion_status trunnion_call_arg_string(trunnion_call *call, trunnion_str pointer, trunnion_str *out);

// Reads an integer, however it is spelt: 2, 2.0 or 2e0. Any other number is TRUNNION_OUT_OF_RANGE.
trunnion_status trunnion_call_arg_int(trunnion_call *call, trunnion_str pointer, int64_t *out);

// Reads a number as the nearest double. One beyond a double's range, or a plain integer that would become a
// neighbouring one, is TRUNNION_OUT_OF_RANGE.
trunnion_status trunnion_call_arg_double(trunnion_call *call, trunnion_str pointer, double *out);

// Reads a boolean.
trunnion_status trunnion_call_arg_bool(trunnion_call *call, trunnion_str pointer, bool *out);

// Counts an array's items or an object's members.
trunnion_status trunnion_call_arg_len(trunnion_call *call, trunnion_str pointer, size_t *out);

// Reads any value, null included, as the JSON text that was sent. The empty pointer gives all the arguments.
trunnion_status trunnion_call_arg_json(trunnion_call *call, trunnion_str pointer, trunnion_str *out);

// The server's own number for the call, as trunnion_server_cancel_call takes it. After a question, the next
// entry into the handler may have the same number or another. Each entry of a task has its own.
uint64_t trunnion_call_id(trunnion_call *call);

// The kind of definition that is being called.
trunnion_kind trunnion_call_kind(trunnion_call *call);

// The name, URI or URI template under which the handler was added.
trunnion_str trunnion_call_name(trunnion_call *call);

// The URI that is being read. It is empty for other calls.
trunnion_str trunnion_call_uri(trunnion_call *call);

// The client's id for the request, as JSON text.
trunnion_str trunnion_call_request_id(trunnion_call *call);

// Reads an HTTP header, whatever its case, with its lines joined by commas; or gives TRUNNION_NOT_FOUND. A
// task has none.
trunnion_status trunnion_call_header(trunnion_call *call, trunnion_str name, trunnion_str *out);

// Reads the JSON text at a JSON Pointer into the request's `_meta`, or gives TRUNNION_NOT_FOUND.
trunnion_status trunnion_call_meta(trunnion_call *call, trunnion_str pointer, trunnion_str *out);

// Reads the JSON text at a JSON Pointer into {protocolVersion, capabilities, clientInfo}, or gives
// TRUNNION_NOT_FOUND. A client need not give `clientInfo`.
trunnion_status trunnion_call_client(trunnion_call *call, trunnion_str pointer, trunnion_str *out);

// Reads the JSON text at a JSON Pointer into the authenticated caller, {subject, tenant, issuer, clientId,
// scopes, claims, expiresAt}, or gives TRUNNION_NOT_FOUND, as it always does for an anonymous one. What
// is not known is null, and `expiresAt` is in Unix seconds. In a task this is whoever made it.
trunnion_status trunnion_call_principal(trunnion_call *call, trunnion_str pointer, trunnion_str *out);

// Reads the JSON text at a JSON Pointer into the W3C trace context, {traceparent, tracestate, baggage}, or
// gives TRUNNION_NOT_FOUND. The last two are there if the client sent them.
trunnion_status trunnion_call_trace_context(trunnion_call *call,
                                            trunnion_str pointer,
                                            trunnion_str *out);

// Reports progress, which also restarts a tool's timeout. A negative `total` is unknown, and `message` is
// optional. TRUNNION_NOT_SENT if `progress` did not rise, the client sent no token or is far behind, or the
// call has ended.
trunnion_status trunnion_call_report_progress(trunnion_call *call,
                                              double progress,
                                              double total,
                                              trunnion_str message);

// Sends the client a log message. TRUNNION_NOT_SENT if it did not ask for this level or is far behind, or
// the call has ended.
trunnion_status trunnion_call_log(trunnion_call *call, trunnion_level level, trunnion_str text);

// As trunnion_call_log, with any JSON value, and optionally the name of a logger.
trunnion_status trunnion_call_log_json(trunnion_call *call,
                                       trunnion_level level,
                                       trunnion_str logger,
                                       trunnion_str json);

// Closes the HTTP connection of a 2025-11-25 client, which reconnects for the rest. Otherwise does nothing.
void trunnion_call_close_stream(trunnion_call *call);

// Whether the call was cancelled. If so, stop working and return from the handler, or free the call.
bool trunnion_call_is_cancelled(trunnion_call *call);

// Why the call was cancelled, or TRUNNION_CANCEL_NONE.
trunnion_cancel_reason trunnion_call_cancel_reason(trunnion_call *call);

// Queues `callback` once the call is cancelled, which it may be already. `finalizer` follows it, or follows
// the call's end if that comes first. Both can run after the handler has returned, so `data` must not be on
// its stack. Without `workers` they wait for a running handler, which should poll
// trunnion_call_is_cancelled instead.
trunnion_status trunnion_call_on_cancel(trunnion_call *call,
                                        trunnion_cancel_callback callback,
                                        void *data,
                                        trunnion_finalizer finalizer);

// ==== Calls: answering =====================================================================================

// Answers with text: a tool's text block, a resource's text, or a prompt's user message. It follows any
// blocks that were added.
//
// Like every way to answer, it gives TRUNNION_LATE and sends nothing if the call was answered or cancelled
// before. After TRUNNION_INVALID_ARGUMENT the call is still open; after any other status it is not.
trunnion_status trunnion_call_complete_text(trunnion_call *call, trunnion_str text);

// Answers with a JSON value: a tool's structured content, which also goes as text and is wrapped as
// {"result": ...} if it is a number, boolean or array; a resource's JSON text; a prompt's messages; a
// completion's array of strings, or {values, total, hasMore}; or a method's result object.
trunnion_status trunnion_call_complete_json(trunnion_call *call, trunnion_str json);

// Answers the read of a resource with binary data.
trunnion_status trunnion_call_complete_bytes(trunnion_call *call, const void *data, size_t len);

// Answers with the blocks that were added, or with an empty result if there are none.
trunnion_status trunnion_call_complete_content(trunnion_call *call);

// Answers with nothing. That is an empty result from a definition's handler, a bad token from a verifier, and
// nobody from the hook of trunnion_server_set_state_principal.
trunnion_status trunnion_call_complete_empty(trunnion_call *call);

// Answers with the protocol's whole result object, such as {"content": [...], "structuredContent": {...}}.
trunnion_status trunnion_call_complete(trunnion_call *call, trunnion_str result);

// Adds a text block to a tool's result, or a user message to a prompt's. Blocks are sent by
// trunnion_call_complete_content or _text. An error discards them. Any other result is
// TRUNNION_INVALID_RESULT, and so is the block that takes them beyond `limits.message_bytes`.
trunnion_status trunnion_call_add_text(trunnion_call *call, trunnion_str text);

// Adds an image block, from the bytes of the image's file.
trunnion_status trunnion_call_add_image(trunnion_call *call,
                                        const void *data,
                                        size_t len,
                                        trunnion_str mime_type);

// Adds an audio block, from the bytes of the sound's file.
trunnion_status trunnion_call_add_audio(trunnion_call *call,
                                        const void *data,
                                        size_t len,
                                        trunnion_str mime_type);

// Adds any of the protocol's content blocks as JSON text, such as a resource or a link to one.
trunnion_status trunnion_call_add_content(trunnion_call *call, trunnion_str block);

// Answers with a failure that the model should see, and optionally JSON text as its structured content.
// Outside a tool it is the error -32603 with this message.
trunnion_status trunnion_call_tool_error(trunnion_call *call,
                                         trunnion_str message,
                                         trunnion_str structured);

// Answers with a JSON-RPC error, and optionally JSON text as its data.
trunnion_status trunnion_call_rpc_error(trunnion_call *call,
                                        int64_t code,
                                        trunnion_str message,
                                        trunnion_str data);

// Answers that this caller may not make this call: the error -33003, with this message.
trunnion_status trunnion_call_refuse(trunnion_call *call, trunnion_str message);

// Rejects the argument at a JSON Pointer, in the same form as the input schema would.
trunnion_status trunnion_call_reject_argument(trunnion_call *call,
                                              trunnion_str pointer,
                                              trunnion_str message);

// Answers that the resource being read does not exist.
trunnion_status trunnion_call_resource_not_found(trunnion_call *call);

// Fails the call as a bug: `detail` goes to the log, and the client gets a generic error.
trunnion_status trunnion_call_fail(trunnion_call *call, trunnion_str detail);

// Keeps a call beyond its handler's return, to be used and completed from any thread. Gives `call`, which
// you must pass to trunnion_call_free. Until it is completed or freed it counts against `limits.calls`, or
// in a task against `tasks.concurrency`, even after a cancellation.
trunnion_call *trunnion_call_retain(trunnion_call *call);

// Does to a retained call what returning `status` from its handler would do, so that a thread of your own
// can pass on a failure. It does nothing for TRUNNION_OK, or if the call was answered before.
void trunnion_call_fail_with(trunnion_call *call, trunnion_status status);

// Why the latest function that failed for this call did so, on whichever thread. It is empty if none has.
trunnion_str trunnion_call_error_message(trunnion_call *call);

// Undoes one trunnion_call_retain. Completing a call does not free it.
void trunnion_call_free(trunnion_call *call);

// ==== Calls: questions and steps ===========================================================================

// After a question the handler starts again from the top, with a new trunnion_call, in every revision. Put
// earlier effects, and changing values that a question quotes, in a step.
//
// Gives the client's answer, the protocol's result as JSON text, for trunnion_call_read_*. Until there is
// one it gives TRUNNION_SUSPENDED: return that, or free a retained call, and the question is sent. From
// then on, whatever the call is answered with is ignored, and further questions go in the same round.
//
// `question` is {method, params} of "elicitation/create", "sampling/createMessage" or "roots/list". Without
// the optional `key` it is known by its content. TRUNNION_INVALID_ARGUMENT if it is malformed, if the key
// names another question, or outside a tool, prompt or resource.
//
// A third member, `approvers`, is an array of the subjects who answer in place of the caller. Such a
// question can only be asked in a task.
trunnion_status trunnion_call_ask(trunnion_call *call,
                                  trunnion_str key,
                                  trunnion_str question,
                                  trunnion_str *out);

// Gives the JSON text that was recorded under `key`, in this entry into the handler or an earlier one. Only
// on TRUNNION_NOT_FOUND should you do the work, and record it. TRUNNION_SUSPENDED takes the place of that
// after an unanswered question. A client that sends a request twice makes the work run twice.
//
// A task whose lease is in doubt waits here for the store, and gets TRUNNION_SUSPENDED if it has been
// cancelled or taken over.
trunnion_status trunnion_call_step_get(trunnion_call *call, trunnion_str key, trunnion_str *out);

// Records a step's result, which is any JSON text, for the entries that follow. The first result under a key
// stands. Steps and answers must fit in `limits.journal_bytes`.
//
// In a task it returns when the result is in the store, however long that is away; or with
// TRUNNION_SUSPENDED if the task has been cancelled, taken over or handed back.
trunnion_status trunnion_call_step_put(trunnion_call *call, trunnion_str key, trunnion_str result);

// Answers with a round built by hand, after which the handler starts again from the top. `requests` is a
// JSON object of {method, params} by key. `state` is any text, which the engine seals. One of the two may be
// left out.
trunnion_status trunnion_call_input_required(trunnion_call *call,
                                             trunnion_str requests,
                                             trunnion_str state);

// Gives the answers to a round built by hand, as a JSON object by key, or TRUNNION_NOT_FOUND. Only their
// shape has been checked, and any of them may be missing.
trunnion_status trunnion_call_input_responses(trunnion_call *call, trunnion_str *out);

// Gives the `state` that the previous entry passed to trunnion_call_input_required, or TRUNNION_NOT_FOUND.
trunnion_status trunnion_call_request_state(trunnion_call *call, trunnion_str *out);

// As trunnion_call_arg_string, but in any JSON text, such as an answer, a step's result or a handle's value.
// `*out` lives as long as the call, even if `json` does not. Each of these readers checks all of `json` anew, so
// give a long array to a JSON library.
trunnion_status trunnion_call_read_string(trunnion_call *call,
                                          trunnion_str json,
                                          trunnion_str pointer,
                                          trunnion_str *out);

// As trunnion_call_arg_int, in any JSON text.
trunnion_status trunnion_call_read_int(trunnion_call *call,
                                       trunnion_str json,
                                       trunnion_str pointer,
                                       int64_t *out);

// As trunnion_call_arg_double, in any JSON text.
trunnion_status trunnion_call_read_double(trunnion_call *call,
                                          trunnion_str json,
                                          trunnion_str pointer,
                                          double *out);

// As trunnion_call_arg_bool, in any JSON text.
trunnion_status trunnion_call_read_bool(trunnion_call *call,
                                        trunnion_str json,
                                        trunnion_str pointer,
                                        bool *out);

// As trunnion_call_arg_len, in any JSON text.
trunnion_status trunnion_call_read_len(trunnion_call *call,
                                       trunnion_str json,
                                       trunnion_str pointer,
                                       size_t *out);

// As trunnion_call_arg_json, in any JSON text.
trunnion_status trunnion_call_read_json(trunnion_call *call,
                                        trunnion_str json,
                                        trunnion_str pointer,
                                        trunnion_str *out);

// ==== Calls: tasks and handles =============================================================================

// Makes the task of a tool with `deferTask`, and gives TRUNNION_SUSPENDED: return that, or free a retained
// call, and the handler starts again from the top, inside the task. There, and for a client that takes no
// task, it gives TRUNNION_OK. TRUNNION_INVALID_ARGUMENT outside a tool that can be a task.
trunnion_status trunnion_call_continue_as_task(trunnion_call *call);

// The id of the task that the handler is running in. It is empty outside a task.
trunnion_str trunnion_call_task_id(trunnion_call *call);

// Sets the task's status message, without waiting for the store. Outside a task it does nothing.
trunnion_status trunnion_call_set_status(trunnion_call *call, trunnion_str message);

// Seals `value`, which is any JSON text, into a handle that opens only for this caller and `scope`. It lives
// for `ttl` seconds, or for `state.ttl` if that is negative. With `once` it opens a single time.
//
// This and the next two can wait for the store, and give TRUNNION_HANDLE_REFUSED if it is away.
trunnion_status trunnion_call_handle_seal(trunnion_call *call,
                                          trunnion_str scope,
                                          trunnion_str value,
                                          double ttl,
                                          bool once,
                                          trunnion_str *out);

// Gives the JSON text that was sealed in `handle`. TRUNNION_HANDLE_REFUSED if the handle is forged, expired,
// used up or revoked, or belongs to another caller or scope.
trunnion_status trunnion_call_handle_open(trunnion_call *call,
                                          trunnion_str scope,
                                          trunnion_str handle,
                                          trunnion_str *out);

// Kills the handles that this caller has been given for `scope`. Later ones live.
trunnion_status trunnion_call_handle_revoke(trunnion_call *call, trunnion_str scope);

// ==== Clients ==============================================================================================

// Connects a client, which you own, to a server that need not be serving. `options` is empty, or a JSON
// object with any of `protocolVersion` (the newest by default), `capabilities`, `clientInfo`, `logLevel`;
// `manualRounds`, which hands you a result that needs input instead of answering it; `principal`, the caller
// as trunnion_call_principal gives it, for which a subject is enough; `allPages`, which joins a list's pages;
// `timeout`, in seconds for each request; and `tasks`. With true, that declares the extension and hands you
// each task, and in 2025-11-25 a request asks for one with its `task` parameter. With "wait", the client
// follows a task to its result.
//
// These keys are in camelCase, as the protocol's are. A server's options are in snake_case.
//
// It waits for the store as trunnion_server_start does, and tasks run for as long as it is connected.
trunnion_status trunnion_client_new(trunnion_server *server,
                                    trunnion_str options,
                                    trunnion_client **out,
                                    trunnion_error **error);

// Connects a client, which you own, to a server elsewhere, and waits for the handshake. `options` is a JSON
// object with either `url`, or `command`: an array of a program that serves on stdio and its arguments.
// A URL may have `headers`, and `token` or `oauth`; a command, `env`, `cwd` and `name`, under which its
// standard error goes to the log; and either, `envelope`, `connectTimeout` (60 seconds) and `messageBytes`.
// The others are those of trunnion_client_new, but for `principal`. Without `protocolVersion` the server is
// asked. Inside `oauth` and `envelope` the keys are in snake_case, as in a configuration file.
//
// A bad option is TRUNNION_INVALID_CONFIG, and a server that cannot be reached is TRUNNION_IO. If SIGPIPE
// would end the process, it is caught and does nothing until the client is freed.
trunnion_status trunnion_client_dial(trunnion_str options, trunnion_client **out, trunnion_error **error);

// Cancels the client's requests, and frees it. Not from its own callbacks, or from its server's.
//
// With a server elsewhere, it ends the session or the process, and waits for that. A process gets two seconds
// after the end of its input, and two more after SIGTERM.
//
// With one in this process that serves nothing else, it also cancels the running tasks and waits until the
// store has them back. While tasks are running it dispatches as trunnion_client_request does.
void trunnion_client_free(trunnion_client *client);

// The revision in use, lent until the client is freed.
trunnion_str trunnion_client_protocol_version(trunnion_client *client);

// The result of `server/discover` or `initialize` as JSON text, lent until the client is freed.
trunnion_str trunnion_client_introduction(trunnion_client *client);

// Sends a request, whose `params` are a JSON object or empty, and waits for its result as JSON text. You own
// `*out`. A JSON-RPC error is TRUNNION_RPC_ERROR, but a tool's failure is a result with `isError`.
// While it waits it dispatches for a server in this process, unless another thread is doing that.
trunnion_status trunnion_client_request(trunnion_client *client,
                                        trunnion_str method,
                                        trunnion_str params,
                                        trunnion_string **out,
                                        trunnion_error **error);

// Sends a request without waiting, and gives its id. The answer is kept until trunnion_client_wait
// gives it or trunnion_client_discard drops it, even after a cancellation.
trunnion_status trunnion_client_send(trunnion_client *client,
                                     trunnion_str method,
                                     trunnion_str params,
                                     uint64_t *id,
                                     trunnion_error **error);

// Waits as trunnion_client_request does, for up to `timeout_ms`, or without limit if that is negative. After
// TRUNNION_TIMEOUT you can wait again; an answer is given once, and then the id is TRUNNION_NOT_FOUND.
trunnion_status trunnion_client_wait(trunnion_client *client,
                                     uint64_t id,
                                     int32_t timeout_ms,
                                     trunnion_string **out,
                                     trunnion_error **error);

// Has the client hear, in any revision, of changes to the lists and to the resources in `uris`: a JSON array
// of strings, or empty for none, which replaces any earlier one. It waits as trunnion_client_request does
// until the server has been told. The changes come from trunnion_client_next_notification. A refusal, also of
// malformed `uris`, is TRUNNION_RPC_ERROR.
trunnion_status trunnion_client_watch(trunnion_client *client,
                                      trunnion_str uris,
                                      trunnion_error **error);

// Cancels a request. Unless it was answered before, its answer is now an error.
void trunnion_client_cancel(trunnion_client *client, uint64_t id);

// Cancels a request if it is unanswered, and forgets it, so that there is nothing to wait for.
void trunnion_client_discard(trunnion_client *client, uint64_t id);

// Takes the oldest notification that has arrived, as the JSON text of the whole message, or gives
// TRUNNION_NOT_FOUND at once. You own `*out`. The client keeps the latest 65,536, up to 64 MiB.
trunnion_status trunnion_client_next_notification(trunnion_client *client, trunnion_string **out);

// Has `callback` answer the server's questions, in any revision. A server asks only what the client's option
// `capabilities` declares, such as {"elicitation": {}, "sampling": {}, "roots": {}}. It takes the place of an
// earlier callback, and NULL removes that.
//
// It runs only inside trunnion_client_request, _wait and _watch. Any thread that waits may get any request's
// question, and several may be answering at once. Up to 64 MiB of questions are kept for them; more are
// refused. `finalizer` runs in the last function to use the callback, or in trunnion_client_free.
trunnion_status trunnion_client_set_question_callback(trunnion_client *client,
                                                      trunnion_question_callback callback,
                                                      void *data,
                                                      trunnion_finalizer finalizer,
                                                      trunnion_error **error);

// What is asked: "elicitation/create", "sampling/createMessage" or "roots/list". Later versions may add more.
trunnion_str trunnion_question_method(trunnion_question *question);

// The question's parameters, as a JSON object.
trunnion_str trunnion_question_params(trunnion_question *question);

// Answers with the protocol's result, a JSON object such as {"action": "decline"}. It is sent when the
// callback returns. The first answer or rejection counts, and a later one is TRUNNION_LATE.
trunnion_status trunnion_question_answer(trunnion_question *question, trunnion_str result);

// Answers with a JSON-RPC error, and optionally JSON text as its data.
trunnion_status trunnion_question_reject(trunnion_question *question,
                                         int64_t code,
                                         trunnion_str message,
                                         trunnion_str data);

// ==== Strings and JSON =====================================================================================

// A view of a string that ends in a NUL. Nothing is copied.
trunnion_str trunnion_str_from(const char *text);

// A string's text, lent until the string is freed.
trunnion_str trunnion_string_view(const trunnion_string *string);

// Frees a string.
void trunnion_string_free(trunnion_string *string);

// Writes `text` as a JSON string, with its quotes. You own `*out`.
trunnion_status trunnion_json_quote(trunnion_str text, trunnion_string **out);

// Reads the string at a JSON Pointer in `json`, failing as trunnion_call_arg_string does. You own `*out`.
trunnion_status trunnion_json_string(trunnion_str json, trunnion_str pointer, trunnion_string **out);

// ==== Errors and versions ==================================================================================

// An error's message, lent until the error is freed.
trunnion_str trunnion_error_message(const trunnion_error *error);

// The JSON-RPC code of a TRUNNION_RPC_ERROR, and otherwise 0.
int64_t trunnion_error_code(const trunnion_error *error);

// The `data` of a TRUNNION_RPC_ERROR as JSON text, or an empty string. It is lent until the error is freed.
trunnion_str trunnion_error_data(const trunnion_error *error);

// Frees an error.
void trunnion_error_free(trunnion_error *error);

// A status's name, such as "TRUNNION_LATE", or "unknown". It lives for ever.
trunnion_str trunnion_status_name(trunnion_status status);

// The TRUNNION_ABI_VERSION of the library that is loaded, which must be at least the header's.
uint32_t trunnion_abi_version(void);

// The release of the library that is loaded, such as "0.1.0". It lives for ever.
trunnion_str trunnion_version(void);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* TRUNNION_H */
