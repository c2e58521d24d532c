// What is said of a tool, resource, prompt or method when it is added, and the schema of its parameters.
#pragma once

#include <functional>

#include "json.hpp"

namespace trunnion {

// A name or URI, or {name, fields}. The fields are the protocol's, such as `description`, and the options
// that trunnion.h lists, such as `timeout`, `scopes` and `task`. An `inputSchema` replaces the derived one.
class Definition {
 public:
  template <class Text, std::enable_if_t<detail::is_text<Text>(), int> = 0>
  Definition(const Text& name, Json fields = {})
      : name_(detail::view_of(name)), fields_(std::move(fields)) {}

  // Hides it from callers whose principal fails the test, or makes it throw. An anonymous one is null.
  Definition& visible(std::function<bool(const Json& principal)> test) {
    if (!test) throw Error(TRUNNION_INVALID_ARGUMENT, "the test of who can see a definition is empty");
    visible_ = std::move(test);
    return *this;
  }

  // Lets it take the place of one with the same name or URI. Nothing of that one is kept, not even its
  // scopes.
  Definition& replace() noexcept {
    flags_ |= TRUNNION_DEFINE_REPLACE;
    return *this;
  }

 private:
  friend class Server;
  std::string name_;
  Json fields_;
  std::function<bool(const Json&)> visible_;
  std::uint32_t flags_ = 0;
};

// A name, or {name, description}, or {name, description, keywords} with more of JSON Schema: {"minimum": 1}.
class Parameter {
 public:
  template <class Text, std::enable_if_t<detail::is_text<Text>(), int> = 0>
  Parameter(const Text& name, std::string_view description = {}, Json keywords = {})
      : name_(detail::view_of(name)), keywords_(std::move(keywords)) {
    if (!description.empty())
      keywords_ = detail::merged(Json::object({{"description", description}}), keywords_);
  }

 private:
  friend class Server;
  std::string name_;
  Json keywords_;
};

namespace detail {

// Any other type is refused where it would be read.
template <class T>
std::string schema_of() {
  if constexpr (std::is_same_v<T, bool>) {
    return R"({"type":"boolean"})";
  } else if constexpr (is_integer<T>) {
    // Many clients would round the bounds of 64 bits, so those are only checked on reading.
    std::string schema = R"({"type":"integer")";
    if constexpr (sizeof(T) < 8 || std::is_unsigned_v<T>)
      schema += R"(,"minimum":)" + std::to_string((std::numeric_limits<T>::min)());
    if constexpr (sizeof(T) < 8) schema += R"(,"maximum":)" + std::to_string((std::numeric_limits<T>::max)());
    return schema + "}";
  } else if constexpr (std::is_floating_point_v<T>) {
    return R"({"type":"number"})";
  } else if constexpr (is_one_of<T, std::string, std::string_view>) {
    return R"({"type":"string"})";
  } else if constexpr (is_a<T, std::optional>) {
    return R"({"anyOf":[)" + schema_of<typename T::value_type>() + R"(,{"type":"null"}]})";
  } else if constexpr (is_a<T, std::vector>) {
    return R"({"type":"array","items":)" + schema_of<typename T::value_type>() + "}";
  } else {
    return "{}";
  }
}

struct Shape {
  std::string (*schema)();
  bool required;
};

}  // namespace detail
}  // namespace trunnion
