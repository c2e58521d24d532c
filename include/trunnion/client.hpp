// A client of a server in this process, at a URL, or behind a command.
#pragma once

#include "server.hpp"

namespace trunnion {

// Requests give the protocol's result, or throw MCPError. A tool's own failure is a result with `isError`.
// While one waits, it runs the handlers of a server in this process. Threads can share a client.
class Client {
 public:
  // Connects to a server that need not be serving. `options` are those of trunnion_client_new, such as
  // `protocolVersion`, `principal` and `capabilities`.
  explicit Client(Server& server, const Json& options = {}) {
    trunnion_client* client = nullptr;
    detail::attempt(trunnion_client_new, server.raw(), detail::unless_null(options), &client);
    client_.reset(client);
  }

  // Connects to a server elsewhere. `options` are those of trunnion_client_dial, with `url` or `command`.
  static Client dial(const Json& options) {
    trunnion_client* client = nullptr;
    detail::attempt(trunnion_client_dial, detail::unless_null(options), &client);
    return Client(client);
  }

  std::string protocol_version() const { return detail::copy(trunnion_client_protocol_version(raw())); }

  // The result of `server/discover` or `initialize`.
  Json introduction() const { return detail::trusted(trunnion_client_introduction(raw())); }

  Json request(std::string_view method, const Json& params = {}) {
    detail::Out<trunnion_string> out;
    exchange(trunnion_client_request, detail::str(method), detail::unless_null(params), &out.value);
    return detail::trusted(out);
  }

  Json list_tools() { return request("tools/list"); }
  Json call_tool(std::string_view name, const Json& arguments = {}) {
    return request("tools/call", named(name, arguments));
  }
  Json get_prompt(std::string_view name, const Json& arguments = {}) {
    return request("prompts/get", named(name, arguments));
  }
  Json read_resource(std::string_view uri) { return request("resources/read", Json::object({{"uri", uri}})); }

  // Sends a request without waiting, and gives its id. The answer is kept until `wait` or `discard`.
  [[nodiscard]] std::uint64_t send(std::string_view method, const Json& params = {}) {
    std::uint64_t id = 0;
    exchange(trunnion_client_send, detail::str(method), detail::unless_null(params), &id);
    return id;
  }

  // Gives the result, or null if the time runs out, after which you can wait again.
  Json wait(std::uint64_t id, std::optional<std::chrono::milliseconds> timeout = {}) {
    detail::Out<trunnion_string> out;
    detail::Out<trunnion_error> error;
    trunnion_status status =
        trunnion_client_wait(raw(), id, detail::wait_of(timeout), &out.value, &error.value);
    if (status == TRUNNION_TIMEOUT) return {};
    check(status, error.value);
    return detail::trusted(out);
  }

  // Unless the request was answered before, its answer is now an error.
  void cancel(std::uint64_t id) noexcept { trunnion_client_cancel(raw(), id); }

  // Cancels the request and forgets it.
  void discard(std::uint64_t id) noexcept { trunnion_client_discard(raw(), id); }

  // Has the server tell of changes to its lists and to these resources, in place of earlier ones.
  void watch(const std::vector<std::string>& uris = {}) {
    exchange(trunnion_client_watch, detail::str(detail::text_of(Json::of(uris))));
  }

  // The oldest notification that has arrived, as the whole message, or null at once.
  Json next_notification() {
    detail::Out<trunnion_string> out;
    return detail::found(trunnion_client_next_notification(raw(), &out.value)) ? detail::trusted(out)
                                                                               : Json();
  }

  // callback(std::string_view method, const Json& params) gives the protocol's result as Json, or throws
  // MCPError. It runs while a thread waits. The server asks only what the option `capabilities` declares.
  template <class Callback>
  void set_question_callback(Callback callback) {
    using Own = detail::Lent<Callback>;
    trunnion_question_callback enter = [](trunnion_question* question, void* data) noexcept {
      trunnion_status status = TRUNNION_FAILED;
      detail::contain([&] {
        try {
          trunnion_str method = trunnion_question_method(question);
          Json params = detail::trusted(trunnion_question_params(question));
          Json result = (*typename Own::Use(data))(std::string_view(method.ptr, method.len), params);
          status = trunnion_question_answer(question, detail::str(detail::text_of(result)));
        } catch (const MCPError& error) {
          status = trunnion_question_reject(question, error.code(), detail::str(error.what()),
                                            detail::unless_null(error.data()));
        }
      });
      return status;
    };
    detail::attempt(trunnion_client_set_question_callback, raw(), enter, Own::make(std::move(callback)),
                    Own::finalize);
  }

 private:
  explicit Client(trunnion_client* client) noexcept : client_(client) {}
  trunnion_client* raw() const noexcept { return client_.get(); }

  static Json named(std::string_view name, const Json& arguments) {
    return Json::object({{"name", name}, {"arguments", arguments.is_null() ? Json::object({}) : arguments}});
  }

  static void check(trunnion_status status, const trunnion_error* error) {
    if (status != TRUNNION_RPC_ERROR) return detail::check(status, error);
    throw MCPError(trunnion_error_code(error), detail::copy(trunnion_error_message(error)),
                   detail::trusted(trunnion_error_data(error)));
  }

  template <class Function, class... Arguments>
  void exchange(Function function, Arguments... arguments) {
    detail::Out<trunnion_error> error;
    trunnion_status status = function(raw(), arguments..., &error.value);
    check(status, error.value);
  }

  detail::Owned<trunnion_client> client_;
};

}  // namespace trunnion
