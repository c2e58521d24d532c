// The questions of Context::ask. `approvers` are the subjects who answer in place of the caller, in a task.
#pragma once

#include "json.hpp"

namespace trunnion {
namespace detail {

class Question {
 public:
  std::string dump() const { return json_.dump(); }

 protected:
  Question(const char* method, const Json& params, const std::vector<std::string>& approvers)
      : json_(Json::object({{"method", method}, {"params", params}})) {
    if (!approvers.empty()) json_ = merged(json_, Json::object({{"approvers", approvers}}));
  }

 private:
  Json json_;
};

inline Json as_messages(const Value& value) {
  Json messages = trusted(value.dump());
  if (text_of(messages)[0] != '"') return messages;
  Json content = Json::object({{"type", "text"}, {"text", messages}});
  return Json::of(std::vector<Json>(1, Json::object({{"role", "user"}, {"content", content}})));
}

}  // namespace detail

// A form for the user to fill in, as a JSON Schema without nesting.
struct Elicit : private detail::Question {
  using Question::dump;
  Elicit(std::string_view message, const Json& schema, const std::vector<std::string>& approvers = {})
      : Question("elicitation/create", Json::object({{"message", message}, {"requestedSchema", schema}}),
                 approvers) {}
};

// A page for the user to open. Accepting shows consent, and not that anything was done there.
struct ElicitUrl : private detail::Question {
  using Question::dump;
  ElicitUrl(std::string_view message, std::string_view url, const std::vector<std::string>& approvers = {})
      : Question("elicitation/create", Json::object({{"mode", "url"}, {"message", message}, {"url", url}}),
                 approvers) {}
};

// A request to the client's model: text from the user, or the protocol's messages as Json. `options` are
// further parameters, such as {"systemPrompt": "..."}.
struct Sample : private detail::Question {
  using Question::dump;
  Sample(const Value& messages, std::int64_t max_tokens, const Json& options = {},
         const std::vector<std::string>& approvers = {})
      : Question("sampling/createMessage",
                 detail::merged(options, Json::object({{"messages", detail::as_messages(messages)},
                                                       {"maxTokens", max_tokens}})),
                 approvers) {}
};

// A request for the client's roots.
struct ListRoots : private detail::Question {
  using Question::dump;
  explicit ListRoots(const std::vector<std::string>& approvers = {})
      : Question("roots/list", Json::object({}), approvers) {}
};

struct ElicitationResult {
  // "accept", "decline" or "cancel".
  std::string action;
  // The form's fields, or null.
  Json data;
};

}  // namespace trunnion
