// A server: its definitions, its hooks and the ways to run it.
#pragma once

#include "handler.hpp"

namespace trunnion {

// Any thread may use it. Destroying it stops it, runs the handlers that remain and then destroys them, so
// declare it after whatever they capture by reference. Do not destroy it from one of its own callbacks.
class Server {
 public:
  // `options` are those of the configuration file, such as {"version": "1.0", "workers": 4}.
  explicit Server(std::string_view name, const Json& options = {}) {
    Json all = detail::merged(options, Json::object({{"name", name}}));
    trunnion_server* server = nullptr;
    detail::attempt(trunnion_server_new, detail::str(detail::text_of(all)), &server);
    server_.reset(server);
  }

  // Each of these four takes (definition, {names...}, handler), with one name for each of the handler's
  // parameters but a last Context&. Without names, a lone Json parameter gets all the arguments.
  // std::monostate is there for an empty list of names, `{}`, which cannot be an array.

  template <class Handler, std::size_t N>
  void add_tool(const Definition& definition, const Parameter (&parameters)[N], Handler handler) {
    add<N>(Kind::tool, definition, parameters, std::move(handler));
  }
  template <class Handler>
  void add_tool(const Definition& definition, Handler handler) {
    add<0>(Kind::tool, definition, nullptr, std::move(handler));
  }
  template <class Handler>
  void add_tool(const Definition& definition, std::monostate, Handler handler) {
    add_tool(definition, std::move(handler));
  }

  // A URI with braces is a template, whose variables are the arguments. Its `name` is by default the URI.
  template <class Handler, std::size_t N>
  void add_resource(const Definition& definition, const Parameter (&parameters)[N], Handler handler) {
    add<N>(Kind::resource, definition, parameters, std::move(handler));
  }
  template <class Handler>
  void add_resource(const Definition& definition, Handler handler) {
    add<0>(Kind::resource, definition, nullptr, std::move(handler));
  }
  template <class Handler>
  void add_resource(const Definition& definition, std::monostate, Handler handler) {
    add_resource(definition, std::move(handler));
  }

  template <class Handler, std::size_t N>
  void add_prompt(const Definition& definition, const Parameter (&parameters)[N], Handler handler) {
    add<N>(Kind::prompt, definition, parameters, std::move(handler));
  }
  template <class Handler>
  void add_prompt(const Definition& definition, Handler handler) {
    add<0>(Kind::prompt, definition, nullptr, std::move(handler));
  }
  template <class Handler>
  void add_prompt(const Definition& definition, std::monostate, Handler handler) {
    add_prompt(definition, std::move(handler));
  }

  // A JSON-RPC method of your own, which returns an object.
  template <class Handler, std::size_t N>
  void add_method(const Definition& definition, const Parameter (&parameters)[N], Handler handler) {
    add<N>(Kind::method, definition, parameters, std::move(handler));
  }
  template <class Handler>
  void add_method(const Definition& definition, Handler handler) {
    add<0>(Kind::method, definition, nullptr, std::move(handler));
  }
  template <class Handler>
  void add_method(const Definition& definition, std::monostate, Handler handler) {
    add_method(definition, std::move(handler));
  }

  // `target` has `prompt` or `uriTemplate`, and `argument`; what it leaves out, it serves all of. The handler
  // takes what has been typed, and gives a vector of strings, or {values, total, hasMore}.
  template <class Handler>
  void add_completion(const Json& target, Handler handler) {
    define(Kind::completion, target, 0, {detail::of_text(std::move(handler), "/argument/value"), nullptr});
  }

  // Each tells whether there was one. Calls that have begun go on.
  bool remove_tool(std::string_view name) { return take_out(trunnion_server_remove_tool, name); }
  bool remove_resource(std::string_view uri) { return take_out(trunnion_server_remove_resource, uri); }
  bool remove_prompt(std::string_view name) { return take_out(trunnion_server_remove_prompt, name); }
  bool remove_method(std::string_view name) { return take_out(trunnion_server_remove_method, name); }

  // Adding and removing tell the clients by themselves.
  void notify_tools_changed() {
    detail::check(trunnion_server_notify_list_changed(raw(), TRUNNION_KIND_TOOL));
  }
  void notify_resources_changed() {
    detail::check(trunnion_server_notify_list_changed(raw(), TRUNNION_KIND_RESOURCE));
  }
  void notify_prompts_changed() {
    detail::check(trunnion_server_notify_list_changed(raw(), TRUNNION_KIND_PROMPT));
  }
  void notify_resource_updated(std::string_view uri) {
    detail::check(trunnion_server_notify_resource_updated(raw(), detail::str(uri)));
  }

  // Runs hook(Context&) before each entry into a handler, after authorization and validation. It stops the
  // call by throwing, as a rule a RefusedError.
  template <class Hook>
  void add_hook(Hook hook) {
    static_assert(std::is_void_v<std::invoke_result_t<Hook&, Context&>>,
                  "trunnion: a hook's result would be ignored. Return nothing, and throw RefusedError to "
                  "stop the call.");
    set(trunnion_server_add_hook, detail::plain(std::move(hook)));
  }

  // Makes every request need a token. The verifier takes the token, and gives a std::optional<Json>: the
  // principal, with at least a subject or a clientId, or nothing for a bad token (401). An exception is 503.
  template <class Verifier>
  void set_token_verifier(Verifier verifier) {
    static_assert(detail::is_verdict<typename detail::Typed<Verifier>::Result>,
                  "trunnion: a verifier gives the principal or nothing. Return a std::optional<Json>.");
    set(trunnion_server_set_token_verifier, detail::of_text(std::move(verifier), "/input"));
  }

  // Replaces the encryption of request state. Each takes text and gives text, and `unseal` must throw for a
  // token that `seal` did not make.
  template <class Seal, class Unseal>
  void set_state_codec(Seal seal, Unseal unseal) {
    void* data = Data::make(
        {detail::of_text(std::move(seal), "/input"), detail::of_text(std::move(unseal), "/input")});
    detail::attempt(trunnion_server_set_state_codec, raw(), first, second, data, Data::finalize);
  }

  // hook(Context&) gives a std::optional<std::string>: whom state and handles are bound to, or nobody.
  template <class Hook>
  void set_state_principal(Hook hook) {
    auto answer = [own = std::move(hook)](Context& context) mutable {
      detail::respond(context, own, context);
    };
    set(trunnion_server_set_state_principal, detail::plain(std::move(answer)));
  }

  // Calls sink(const Json&) with each audit event, on a thread of its own.
  template <class Sink>
  void set_audit_sink(Sink sink) {
    using Own = detail::Lent<Sink>;
    trunnion_audit_callback enter = [](trunnion_str event, void* data) noexcept {
      detail::contain([&] { (*typename Own::Use(data))(detail::trusted(event)); });
    };
    detail::attempt(trunnion_server_set_audit_sink, raw(), enter, Own::make(std::move(sink)), Own::finalize);
  }

  // These two serve until the input ends, or a signal or `stop` comes. See trunnion_server_run_stdio for
  // what they do to signals and to a process that outlives its client.
  void run_stdio() { detail::attempt(trunnion_server_run_stdio, raw()); }
  void run_http(std::string_view address = {}) {
    detail::attempt(trunnion_server_run_http, raw(), detail::str(address));
  }

  // These two begin to serve, and return. Unless `workers` is set, call `dispatch` from your own loop.
  void start(std::string_view address) {
    detail::attempt(trunnion_server_start, raw(), detail::str(address));
  }
  void start_stdio() { detail::attempt(trunnion_server_start_stdio, raw()); }

  // The port on which HTTP is being served, or 0.
  std::uint16_t port() const noexcept { return trunnion_server_port(raw()); }

  // Begins an orderly stop, and returns. Keep dispatching until that gives false.
  void stop() noexcept { trunnion_server_stop(raw()); }

  // Runs the handlers that are ready. If none is, it waits up to `timeout`, which std::nullopt makes
  // endless. Tells whether the server is still serving.
  bool dispatch(std::optional<std::chrono::milliseconds> timeout = std::chrono::milliseconds(0)) {
    trunnion_status status = trunnion_server_dispatch(raw(), detail::wait_of(timeout));
    if (status != TRUNNION_STOPPED) detail::check(status);
    return status == TRUNNION_OK;
  }

  // A POSIX descriptor that is readable when `dispatch` has something to do. Only poll it.
  int fd() const {
    int descriptor = -1;
    detail::attempt(trunnion_server_fd, raw(), &descriptor);
    return descriptor;
  }

  // Calls wake() whenever `fd` would become readable, on any thread and on every system. It must only post
  // to your loop: it may not block, or use this library.
  template <class Wake>
  void set_wake_callback(Wake wake) {
    using Own = detail::Lent<Wake>;
    trunnion_wake_callback enter = [](void* data) noexcept {
      detail::contain([&] { (*typename Own::Use(data))(); });
    };
    detail::attempt(trunnion_server_set_wake_callback, raw(), enter, Own::make(std::move(wake)),
                    Own::finalize);
  }

  // The calls in flight, oldest first: an array of {id, kind, name, requestId, protocolVersion, state,
  // elapsed, taskId}.
  Json calls() const {
    detail::Out<trunnion_string> out;
    detail::check(trunnion_server_calls(raw(), &out.value));
    return detail::trusted(out);
  }

  // Tells whether there was such a call that can be cancelled.
  bool cancel_call(std::uint64_t id) { return detail::found(trunnion_server_cancel_call(raw(), id)); }

  // An array of {type, at, key, by, reason}, or null for a task that is unknown. It checks no ownership.
  Json task_log(std::string_view task_id) const {
    detail::Out<trunnion_string> out;
    detail::Out<trunnion_error> error;
    trunnion_status status = trunnion_server_task_log(raw(), detail::str(task_id), &out.value, &error.value);
    return detail::found(status, error.value) ? detail::trusted(out) : Json();
  }

 private:
  friend class Client;
  using Data = detail::Lent<detail::Handlers>;
  static constexpr trunnion_handler first = detail::enter<&detail::Handlers::first>;
  static constexpr trunnion_handler second = detail::enter<&detail::Handlers::second>;

  trunnion_server* raw() const noexcept { return server_.get(); }

  template <std::size_t N, class Handler>
  void add(Kind kind, const Definition& definition, const Parameter* parameters, Handler handler) {
    using Typed = detail::Typed<Handler>;
    static_assert(
        N == Typed::count || (N == 0 && Typed::takes_json),
        "trunnion: the number of names is not the number of the handler's parameters. Give one name for each "
        "but the Context&, as in add_tool(\"add\", {\"a\", \"b\"}, handler).");
    bind(kind, definition, parameters, N ? Typed::shapes() : std::vector<detail::Shape>(),
         detail::typed(std::move(handler)));
  }

  void bind(Kind kind, const Definition& definition, const Parameter* parameters,
            const std::vector<detail::Shape>& shapes, std::unique_ptr<detail::Handler> handler) {
    std::vector<Json::Member> properties, defaults;
    std::vector<std::string> required;
    for (const detail::Shape& shape : shapes) {
      const Parameter& parameter = *parameters++;
      for (const Json::Member& earlier : properties)
        if (earlier.key == parameter.name_)
          throw Error(TRUNNION_INVALID_DEFINITION, "two parameters are named " + earlier.key);
      properties.emplace_back(parameter.name_,
                              detail::merged(detail::trusted(shape.schema()), parameter.keywords_));
      if (shape.required) required.push_back(parameter.name_);
      handler->pointers.push_back(detail::step_to(parameter.name_));
    }
    if (shapes.empty()) handler->pointers.emplace_back();
    if (kind == Kind::tool || !shapes.empty()) {
      std::vector<Json::Member> schema{{"type", "object"}, {"properties", Json::object(properties)}};
      if (!required.empty()) schema.emplace_back("required", required);
      defaults.emplace_back("inputSchema", Json::object(schema));
    }
    const char* key = "name";
    if (kind == Kind::resource) {
      defaults.emplace_back("name", definition.name_);
      key = definition.name_.find('{') == std::string::npos ? "uri" : "uriTemplate";
    }
    Json fields = detail::merged(Json::object(defaults), definition.fields_);
    detail::Handlers handlers{std::move(handler), nullptr};
    if (definition.visible_)
      handlers.second = detail::plain([test = definition.visible_](Context& context) {
        detail::respond(context, test, context.principal());
      });
    define(kind, detail::merged(fields, Json::object({{key, definition.name_}})), definition.flags_,
           std::move(handlers));
  }

  void define(Kind kind, const Json& definition, std::uint32_t flags, detail::Handlers handlers) {
    trunnion_handler visible = handlers.second ? second : nullptr;
    detail::attempt(trunnion_server_define, raw(), static_cast<trunnion_kind>(kind),
                    detail::str(detail::text_of(definition)), first, visible, flags,
                    Data::make(std::move(handlers)), Data::finalize);
  }

  void set(decltype(&trunnion_server_add_hook) setter, std::unique_ptr<detail::Handler> handler) {
    detail::attempt(setter, raw(), first, Data::make({std::move(handler), nullptr}), Data::finalize);
  }

  bool take_out(decltype(&trunnion_server_remove_tool) remover, std::string_view name) {
    detail::Out<trunnion_error> error;
    trunnion_status status = remover(raw(), detail::str(name), &error.value);
    return detail::found(status, error.value);
  }

  detail::Owned<trunnion_server> server_;
};

// Calls logger(Level, std::string_view) with the warnings and errors of every server in the process, on a
// thread of its own. With nullptr they go to standard error again.
template <class Logger>
void set_logger(Logger logger) {
  using Own = detail::Lent<Logger>;
  trunnion_log_callback enter = [](trunnion_level level, trunnion_str message, void* data) noexcept {
    detail::contain([&] {
      (*typename Own::Use(data))(static_cast<Level>(level), std::string_view(message.ptr, message.len));
    });
  };
  trunnion_set_logger(enter, Own::make(std::move(logger)), Own::finalize);
}

inline void set_logger(std::nullptr_t) noexcept { trunnion_set_logger(nullptr, nullptr, nullptr); }

}  // namespace trunnion
