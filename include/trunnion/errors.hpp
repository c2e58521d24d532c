// The exceptions whose messages reach the client. Any other is a bug, and only the server's log sees it.
#pragma once

#include "json.hpp"

namespace trunnion {

// A failure that the model should read. Outside a tool it is the JSON-RPC error -32603.
class ToolError : public std::runtime_error {
 public:
  explicit ToolError(const std::string& message, Json structured_content = {})
      : runtime_error(message), structured_content_(std::move(structured_content)) {}
  const Json& structured_content() const noexcept { return structured_content_; }

 private:
  Json structured_content_;
};

// A JSON-RPC error. A handler throws it to send one, and the client when it gets one.
class MCPError : public std::runtime_error {
 public:
  MCPError(std::int64_t code, const std::string& message, Json data = {})
      : runtime_error(message), code_(code), data_(std::move(data)) {}
  std::int64_t code() const noexcept { return code_; }
  const Json& data() const noexcept { return data_; }

 private:
  std::int64_t code_;
  Json data_;
};

// This caller may not make this call. It is the JSON-RPC error -33003, with this message.
class RefusedError : public std::runtime_error {
 public:
  explicit RefusedError(const std::string& message) : runtime_error(message) {}
};

// The resource that is being read does not exist.
class ResourceNotFoundError : public std::runtime_error {
 public:
  ResourceNotFoundError() : runtime_error("Resource not found") {}
};

namespace detail {

// Unwinds a handler that must wait for an answer, go on as a task, or leave a task that it has lost. It is
// no std::exception, so that handlers' own catches let it pass. Catching it changes none of that.
struct Suspended {};

// An argument that passed the schema, but that its C++ type cannot hold.
struct BadArgument {
  std::string pointer, message;
};

inline void check(trunnion_call* call, trunnion_status status) {
  if (status == TRUNNION_OK) return;
  if (status == TRUNNION_SUSPENDED) throw Suspended();
  std::string message = copy(trunnion_call_error_message(call));
  if (status == TRUNNION_HANDLE_REFUSED) throw ToolError(message);
  throw Error(status, message.empty() ? copy(trunnion_status_name(status)) : message);
}

// False for the status that is no failure.
inline bool unless(trunnion_status harmless, trunnion_call* call, trunnion_status status) {
  if (status != harmless) check(call, status);
  return status == TRUNNION_OK;
}

// Answers with the exception that is being handled.
inline void fail(trunnion_call* call) noexcept {
  trunnion_status status = TRUNNION_SUSPENDED;
  try {
    throw;
  } catch (const Suspended&) {
  } catch (const BadArgument& error) {
    status = trunnion_call_reject_argument(call, str(error.pointer), str(error.message));
  } catch (const ToolError& error) {
    status = trunnion_call_tool_error(call, str(error.what()), unless_null(error.structured_content()));
  } catch (const MCPError& error) {
    status = trunnion_call_rpc_error(call, error.code(), str(error.what()), unless_null(error.data()));
  } catch (const RefusedError& error) {
    status = trunnion_call_refuse(call, str(error.what()));
  } catch (const ResourceNotFoundError&) {
    status = trunnion_call_resource_not_found(call);
  } catch (const std::exception& error) {
    status = trunnion_call_fail(call, str(error.what()));
  } catch (...) {
    status = trunnion_call_fail(call, str("it threw something that is no std::exception"));
  }
  // A message that is not UTF-8 has left the call open.
  trunnion_call_fail_with(call, status);
}

}  // namespace detail
}  // namespace trunnion
