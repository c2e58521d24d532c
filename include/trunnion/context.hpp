// One call, as its handler sees it.
#pragma once

#include "errors.hpp"
#include "questions.hpp"

namespace trunnion {

// Later versions may add kinds and reasons.
enum class Kind : trunnion_kind {
  tool = TRUNNION_KIND_TOOL,
  resource = TRUNNION_KIND_RESOURCE,
  prompt = TRUNNION_KIND_PROMPT,
  completion = TRUNNION_KIND_COMPLETION,
  method = TRUNNION_KIND_METHOD,
};

enum class CancelReason : trunnion_cancel_reason {
  none = TRUNNION_CANCEL_NONE,
  client = TRUNNION_CANCEL_CLIENT,
  host = TRUNNION_CANCEL_HOST,
  timeout = TRUNNION_CANCEL_TIMEOUT,
  shutdown = TRUNNION_CANCEL_SHUTDOWN,
};

enum class Level : trunnion_level {
  debug = TRUNNION_LEVEL_DEBUG,
  info = TRUNNION_LEVEL_INFO,
  notice = TRUNNION_LEVEL_NOTICE,
  warning = TRUNNION_LEVEL_WARNING,
  error = TRUNNION_LEVEL_ERROR,
  critical = TRUNNION_LEVEL_CRITICAL,
  alert = TRUNNION_LEVEL_ALERT,
  emergency = TRUNNION_LEVEL_EMERGENCY,
};

class Context;
class Deferred;

// The HTTP request's headers. There are none on other transports, or in a task.
class Headers {
 public:
  Headers(const Headers&) = delete;
  Headers& operator=(const Headers&) = delete;

  // Whatever its case, with its lines joined by commas.
  std::optional<std::string> get(std::string_view name) const {
    trunnion_str out{};
    if (!detail::unless(TRUNNION_NOT_FOUND, call_, trunnion_call_header(call_, detail::str(name), &out)))
      return {};
    return detail::copy(out);
  }

 private:
  friend class Context;
  explicit Headers(trunnion_call* call) noexcept : call_(call) {}
  trunnion_call* call_;
};

// Seals values that only this caller can bring back, under the same scope. A refusal is a ToolError that says
// why.
class Handles {
 public:
  Handles(const Handles&) = delete;
  Handles& operator=(const Handles&) = delete;

  // Seals whatever Json::of takes, for `ttl` or else `state.ttl`. With `once` it opens a single time.
  std::string seal(std::string_view scope, const Value& value,
                   std::optional<std::chrono::duration<double>> ttl = {}, bool once = false) const {
    if (ttl && ttl->count() < 0) throw Error(TRUNNION_INVALID_ARGUMENT, "a handle's ttl cannot be negative");
    trunnion_str out{};
    detail::check(call_, trunnion_call_handle_seal(call_, detail::str(scope), detail::str(value.dump()),
                                                   ttl ? ttl->count() : -1, once, &out));
    return detail::copy(out);
  }

  Json open(std::string_view scope, std::string_view handle) const {
    trunnion_str out{};
    detail::check(call_, trunnion_call_handle_open(call_, detail::str(scope), detail::str(handle), &out));
    return detail::trusted(out);
  }

  // Ends the handles that this caller has been given for `scope`. Later ones live.
  void revoke(std::string_view scope) const {
    detail::check(call_, trunnion_call_handle_revoke(call_, detail::str(scope)));
  }

 private:
  friend class Context;
  explicit Handles(trunnion_call* call) noexcept : call_(call) {}
  trunnion_call* call_;
};

// Lent to a handler until it returns. Until then any thread may use it. What is not there is null or empty.
class Context {
 public:
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  // The server's own number for the call, as Server::cancel_call takes it.
  std::uint64_t id() const noexcept { return trunnion_call_id(call_); }
  Kind kind() const noexcept { return static_cast<Kind>(trunnion_call_kind(call_)); }
  // The name, URI or URI template under which the handler was added.
  std::string name() const { return detail::copy(trunnion_call_name(call_)); }
  // The URI that is being read.
  std::string uri() const { return detail::copy(trunnion_call_uri(call_)); }
  Json request_id() const { return detail::trusted(trunnion_call_request_id(call_)); }
  Json arguments() const { return look_up(trunnion_call_arg_json, ""); }
  Json meta() const { return look_up(trunnion_call_meta, ""); }
  // {subject, tenant, issuer, clientId, scopes, claims, expiresAt}. In a task this is whoever made it.
  Json principal() const { return look_up(trunnion_call_principal, ""); }
  // {traceparent, tracestate, baggage}
  Json trace_context() const { return look_up(trunnion_call_trace_context, ""); }
  Json client_info() const { return look_up(trunnion_call_client, "/clientInfo"); }
  Json client_capabilities() const { return look_up(trunnion_call_client, "/capabilities"); }
  std::string protocol_version() const {
    return look_up(trunnion_call_client, "/protocolVersion").get<std::optional<std::string>>().value_or("");
  }
  const Headers& headers() const noexcept { return headers_; }
  const Handles& handles() const noexcept { return handles_; }

  // Restarts a tool's timeout. Tells whether it was sent: it must rise, and have been asked for.
  bool report_progress(double progress, std::optional<double> total = {}, std::string_view message = {}) {
    return detail::unless(
        TRUNNION_NOT_SENT, call_,
        trunnion_call_report_progress(call_, progress, total.value_or(-1), detail::str(message)));
  }

  // Sends whatever Json::of takes to the client, if it asked for logs of this level.
  void log(Level level, const Value& data, std::string_view logger = {}) {
    detail::unless(TRUNNION_NOT_SENT, call_,
                   trunnion_call_log_json(call_, static_cast<trunnion_level>(level), detail::str(logger),
                                          detail::str(data.dump())));
  }
  void debug(const Value& data) { log(Level::debug, data); }
  void info(const Value& data) { log(Level::info, data); }
  void warning(const Value& data) { log(Level::warning, data); }
  void error(const Value& data) { log(Level::error, data); }

  // Closes the HTTP connection of a 2025-11-25 client, which comes back for the result.
  void close_sse_stream() noexcept { trunnion_call_close_stream(call_); }

  // Whether to stop working. What the handler then returns or throws is ignored.
  bool cancelled() const noexcept { return trunnion_call_is_cancelled(call_); }
  CancelReason cancel_reason() const noexcept {
    return static_cast<CancelReason>(trunnion_call_cancel_reason(call_));
  }

  // Queues callback(CancelReason) once the call is cancelled. It can run after the handler has returned, so
  // capture by value. Without `workers` it waits for a running handler, which should poll instead.
  template <class Callback>
  void on_cancel(Callback callback) {
    using Data = detail::Lent<Callback>;
    trunnion_cancel_callback enter = [](trunnion_cancel_reason reason, void* data) noexcept {
      detail::contain([&] { (*typename Data::Use(data))(static_cast<CancelReason>(reason)); });
    };
    detail::check(call_,
                  trunnion_call_on_cancel(call_, enter, Data::make(std::move(callback)), Data::finalize));
  }

  // Keeps the call, to be answered later from any thread. A handler that returns void then answers nothing.
  [[nodiscard]] Deferred defer();

  // After each of these questions the handler starts again from the top; put earlier effects in `step`. It
  // is unwound by something that is no std::exception. Without a key, a question is known by its content.

  ElicitationResult elicit(std::string_view message, const Json& schema, std::string_view key = {},
                           const std::vector<std::string>& approvers = {}) {
    return elicited(answer(key, Elicit(message, schema, approvers)));
  }

  ElicitationResult elicit_url(std::string_view message, std::string_view url, std::string_view key = {},
                               const std::vector<std::string>& approvers = {}) {
    return elicited(answer(key, ElicitUrl(message, url, approvers)));
  }

  // Gives {role, content, model, stopReason}.
  Json sample(const Value& messages, std::int64_t max_tokens, const Json& options = {},
              std::string_view key = {}, const std::vector<std::string>& approvers = {}) {
    return answer(key, Sample(messages, max_tokens, options, approvers));
  }

  // Gives {roots: [{uri, name}]}.
  Json list_roots(std::string_view key = {}, const std::vector<std::string>& approvers = {}) {
    return answer(key, ListRoots(approvers));
  }

  // Asks several in one round, as in ask({{"where", ListRoots()}, ...}). Gives the protocol's results by key.
  Json ask(const std::vector<Json::Member>& questions) {
    std::vector<Json::Member> answers;
    for (const Json::Member& question : questions)
      if (auto given = put(question.key, question.value)) answers.emplace_back(question.key, *given);
    if (answers.size() < questions.size()) throw detail::Suspended();
    return Json::object(answers);
  }

  // Calls `work`, unless an earlier entry did, and gives its result: void, or a type that Json::get takes.
  // A client that sends a request twice makes it run twice. In a task, this waits for the store.
  template <class Work>
  auto step(std::string_view key, Work&& work) {
    using Result = std::decay_t<decltype(work())>;
    std::optional<Json> result = recorded(key);
    if constexpr (std::is_void_v<Result>) {
      if (result) return;
      work();
      record(key, {});
    } else {
      if (!result) record(key, result.emplace(Json::of(work())));
      return result->get<std::conditional_t<detail::has_dump<Result>, Json, Result>>();
    }
  }

  // The answers to an InputRequiredResult, by key. Only their shape has been checked, and any may be missing.
  Json input_responses() const {
    trunnion_str out{};
    return is_there(trunnion_call_input_responses(call_, &out)) ? detail::trusted(out) : Json();
  }

  std::string request_state() const {
    trunnion_str out{};
    return is_there(trunnion_call_request_state(call_, &out)) ? detail::copy(out) : std::string();
  }

  std::string task_id() const { return detail::copy(trunnion_call_task_id(call_)); }

  // Makes the task of a tool with `deferTask`, in which the handler starts again from the top. There, and
  // for a client that takes no task, it does nothing.
  void continue_as_task() { detail::check(call_, trunnion_call_continue_as_task(call_)); }

  // Sets the task's status message. Outside a task it does nothing.
  void set_status(std::string_view message) {
    detail::check(call_, trunnion_call_set_status(call_, detail::str(message)));
  }

 private:
  friend struct detail::Access;
  friend class Deferred;
  explicit Context(trunnion_call* call) noexcept : call_(call), headers_(call), handles_(call) {}

  bool is_there(trunnion_status status) const { return detail::unless(TRUNNION_NOT_FOUND, call_, status); }

  Json look_up(decltype(&trunnion_call_meta) reader, std::string_view pointer) const {
    trunnion_str out{};
    return is_there(reader(call_, detail::str(pointer), &out)) ? detail::trusted(out) : Json();
  }

  std::optional<Json> put(std::string_view key, const Json& question) {
    trunnion_str out{};
    trunnion_status status =
        trunnion_call_ask(call_, detail::str(key), detail::str(detail::text_of(question)), &out);
    if (!detail::unless(TRUNNION_SUSPENDED, call_, status)) return std::nullopt;
    return detail::trusted(out);
  }

  Json answer(std::string_view key, const Json& question) {
    if (auto given = put(key, question)) return std::move(*given);
    throw detail::Suspended();
  }

  static ElicitationResult elicited(const Json& result) {
    return {result.get<std::string>("/action"), result.at("/content")};
  }

  std::optional<Json> recorded(std::string_view key) {
    trunnion_str out{};
    if (!is_there(trunnion_call_step_get(call_, detail::str(key), &out))) return std::nullopt;
    return detail::trusted(out);
  }

  void record(std::string_view key, const Json& result) {
    detail::check(call_,
                  trunnion_call_step_put(call_, detail::str(key), detail::str(detail::text_of(result))));
  }

  trunnion_call* call_;
  Headers headers_;
  Handles handles_;
  std::atomic<bool> deferred_{false};
};

}  // namespace trunnion
