// JSON text, and the conversions between it and C++ types.
#pragma once

#include <forward_list>
#include <limits>
#include <set>
#include <type_traits>
#include <vector>

#include "scan.hpp"

namespace trunnion {

class Json;

namespace detail {

template <class T, class... Any>
inline constexpr bool is_one_of = (std::is_same_v<T, Any> || ...);

// Characters are left out: nobody means a number by them.
template <class T>
inline constexpr bool is_integer = is_one_of<T, signed char, short, int, long, long long, unsigned char,
                                             unsigned short, unsigned, unsigned long, unsigned long long>;

template <class T, template <class...> class Template>
inline constexpr bool is_a = false;
template <template <class...> class Template, class... Arguments>
inline constexpr bool is_a<Template<Arguments...>, Template> = true;

template <class T, class = void>
inline constexpr bool has_dump = false;
template <class T>
inline constexpr bool has_dump<T, std::void_t<decltype(std::string(std::declval<const T&>().dump()))>> = true;

// Some JSON libraries' values convert to anything, so dump() comes first.
template <class T>
constexpr bool is_text() {
  if constexpr (has_dump<T> || std::is_null_pointer_v<T>) return false;
  else return std::is_convertible_v<const T&, std::string_view>;
}

template <class Text>
std::string_view view_of(const Text& text) {
  if constexpr (std::is_pointer_v<Text>) {
    if (!text)
      throw Error(TRUNNION_INVALID_ARGUMENT,
                  "a null pointer is no text. For text that may be absent, use std::optional<std::string>");
  }
  return text;
}

// Keeps the text behind each std::string_view that has been read.
using Texts = std::forward_list<std::string>;

template <class T>
T read(std::string_view json, const std::string& pointer, Texts* texts);
template <class T>
void write(std::string& out, const T& value);
inline Json trusted(std::string_view text);
inline std::string_view text_of(const Json& json) noexcept;

template <class T>
inline constexpr bool has_view = std::is_same_v<T, std::string_view>;
template <class T>
inline constexpr bool has_view<std::optional<T>> = has_view<T>;
template <class T>
inline constexpr bool has_view<std::vector<T>> = has_view<T>;

}  // namespace detail

// One JSON value, held as text that is always well formed.
class Json {
 public:
  struct Member;

  // Null.
  Json() = default;
  Json(std::nullptr_t) noexcept {}

  // From JSON text, which is checked. For a JSON string that holds some text, use `of`.
  Json(const char* json) : Json(detail::view_of(json)) {}
  explicit Json(std::string_view json) : text_(detail::trimmed(json)) {
    detail::Out<trunnion_string> ignored;
    if (trunnion_json_string(detail::str(json), {}, &ignored.value) == TRUNNION_INVALID_ARGUMENT)
      throw Error(TRUNNION_INVALID_ARGUMENT,
                  "the text is not JSON, or repeats a key. Json::of makes a string of any text");
  }

  // From a JSON library's value: anything whose dump() gives JSON text.
  template <class T, std::enable_if_t<std::conjunction_v<std::negation<std::is_same<T, Json>>,
                                                         std::bool_constant<detail::has_dump<T>>>,
                                      int> = 0>
  Json(const T& value) : Json(std::string_view(std::string(value.dump()))) {}

  // From a number, bool, text, nullptr, Json or anything with dump(), or a std::optional or std::vector of
  // them.
  template <class T>
  static Json of(const T& value) {
    Json json;
    detail::write(json.text_, value);
    return json;
  }

  // Json::object({{"name", name}, {"size", 3}}). Each value is converted as by `of`, so a literal is a
  // string here: wrap JSON text in Json(...). A repeated key is an Error.
  static Json object(const std::vector<Member>& members);

  std::string dump() const { return std::string(view()); }
  bool is_null() const noexcept { return view() == "null"; }

  // The value at a JSON Pointer such as "/points/0/x", or null if there is none.
  Json at(std::string_view pointer) const { return detail::trusted(detail::find(view(), pointer)); }

  // That value, as any type that a handler's parameter can have. Only a std::optional or Json can be absent.
  // The Error has TRUNNION_NOT_FOUND, TRUNNION_WRONG_TYPE or TRUNNION_OUT_OF_RANGE.
  template <class T>
  T get(std::string_view pointer = {}) const {
    static_assert(!detail::has_view<T>, "trunnion: this std::string_view would dangle. Use std::string.");
    return detail::read<T>(detail::find(view(), pointer), std::string(pointer), nullptr);
  }

  // An object's members, in order.
  std::vector<Member> members() const;

 private:
  friend Json detail::trusted(std::string_view);
  friend std::string_view detail::text_of(const Json&) noexcept;
  std::string_view view() const noexcept { return text_.empty() ? std::string_view("null") : text_; }
  std::string text_;
};

struct Json::Member {
  template <class T>
  Member(std::string name, const T& content) : key(std::move(name)), value(of(content)) {}
  std::string key;
  Json value;
};

// A parameter that takes whatever Json::of does, so that text is a string and never JSON text.
class Value {
 public:
  template <class T>
  Value(const T& value) : json_(Json::of(value)) {}
  std::string dump() const { return json_.dump(); }

 private:
  Json json_;
};

namespace detail {

// For text that the library gave or checked.
inline Json trusted(std::string_view text) {
  Json json;
  json.text_ = trimmed(text);
  return json;
}

inline Json trusted(trunnion_str text) { return trusted(std::string_view(text.ptr, text.len)); }
inline Json trusted(const Out<trunnion_string>& out) { return trusted(trunnion_string_view(out.value)); }
inline std::string_view text_of(const Json& json) noexcept { return json.view(); }

// Null is how a parameter is left out.
inline trunnion_str unless_null(const Json& json) noexcept {
  return json.is_null() ? trunnion_str{} : str(text_of(json));
}

struct Misread : Error {
  Misread(trunnion_status code, const std::string& place, const std::string& rule)
      : Error(code, "the JSON value " + (place.empty() ? "" : "at " + place + " ") + rule),
        pointer(place),
        message(rule) {}
  std::string pointer, message;
};

inline void expect(std::string_view json, std::string_view starts, const std::string& pointer,
                   const char* type) {
  if (starts.find(json[0]) != starts.npos) return;
  if (json == "null") throw Misread(TRUNNION_NOT_FOUND, pointer, "is absent or null");
  throw Misread(TRUNNION_WRONG_TYPE, pointer, std::string("must be ") + type);
}

inline std::string read_string(std::string_view json, const std::string& pointer) {
  expect(json, "\"", pointer, "a string");
  if (auto text = unquote(json)) return std::move(*text);
  throw Misread(TRUNNION_OUT_OF_RANGE, pointer, "must have no lone surrogate");
}

// Gives the integer modulo 2 to the 64th.
inline std::uint64_t read_integer(std::string_view json, const std::string& pointer, std::int64_t least,
                                  std::uint64_t most) {
  expect(json, "-0123456789", pointer, "a number");
  Decimal number(json);
  std::optional<std::uint64_t> magnitude = number.magnitude();
  if (magnitude && *magnitude <= (number.negative ? 0 - static_cast<std::uint64_t>(least) : most))
    return number.negative ? 0 - *magnitude : *magnitude;
  throw Misread(TRUNNION_OUT_OF_RANGE, pointer,
                "must be an integer from " + spell(least) + " to " + spell(most));
}

inline double read_real(std::string_view json, const std::string& pointer, bool is_float) {
  expect(json, "-0123456789", pointer, "a number");
  std::optional<double> value = to_double(json);
  // The greatest float is spelt as a number a little above it. From this one on, rounding gives infinity.
  if (value && (!is_float || std::fabs(*value) < 0x1.ffffffp127)) return *value;
  throw Misread(TRUNNION_OUT_OF_RANGE, pointer, "must be a number that floating point can hold");
}

template <class T>
T read(std::string_view json, [[maybe_unused]] const std::string& pointer, [[maybe_unused]] Texts* texts) {
  if constexpr (std::is_same_v<T, Json>) {
    return trusted(json);
  } else if constexpr (std::is_same_v<T, bool>) {
    expect(json, "tf", pointer, "a boolean");
    return json == "true";
  } else if constexpr (is_integer<T>) {
    using Limits = std::numeric_limits<T>;
    return static_cast<T>(read_integer(json, pointer, (Limits::min)(), (Limits::max)()));
  } else if constexpr (std::is_floating_point_v<T>) {
    return static_cast<T>(read_real(json, pointer, std::is_same_v<T, float>));
  } else if constexpr (std::is_same_v<T, std::string>) {
    return read_string(json, pointer);
  } else if constexpr (std::is_same_v<T, std::string_view>) {
    return texts->emplace_front(read_string(json, pointer));
  } else if constexpr (is_a<T, std::optional>) {
    if (json == "null") return T();
    return T(std::in_place, detail::read<typename T::value_type>(json, pointer, texts));
  } else if constexpr (is_a<T, std::vector>) {
    expect(json, "[", pointer, "an array");
    T items;
    for (Parts parts(json); !parts.done();)
      items.push_back(detail::read<typename T::value_type>(
          parts.next(), pointer + "/" + std::to_string(items.size()), texts));
    return items;
  } else {
    static_assert(
        never<T>,
        "trunnion: this type cannot be read from JSON. Use an integer, floating point, bool, std::string, "
        "std::string_view, Json, or a std::optional or std::vector of these.");
  }
}

template <class T>
void write(std::string& out, [[maybe_unused]] const T& value) {
  if constexpr (std::is_same_v<T, Json>) {
    out += text_of(value);
  } else if constexpr (has_dump<T>) {
    out += text_of(Json(value));
  } else if constexpr (is_one_of<T, std::nullptr_t, std::nullopt_t>) {
    out += "null";
  } else if constexpr (std::is_same_v<T, bool>) {
    out += value ? "true" : "false";
  } else if constexpr (is_integer<T>) {
    out += std::to_string(value);
  } else if constexpr (std::is_floating_point_v<T>) {
    if (!std::isfinite(value)) throw Error(TRUNNION_OUT_OF_RANGE, "JSON has no NaN or infinity");
    out += detail::spell(value);
  } else if constexpr (is_text<T>()) {
    out += detail::quote(detail::view_of(value));
  } else if constexpr (is_a<T, std::optional>) {
    if (value) detail::write(out, *value);
    else out += "null";
  } else if constexpr (is_a<T, std::vector>) {
    out += '[';
    for (const auto& item : value) {
      if (out.back() != '[') out += ',';
      detail::write<typename T::value_type>(out, item);
    }
    out += ']';
  } else {
    static_assert(
        never<T>,
        "trunnion: this type cannot be written as JSON. Use a number, bool, text, Json, or a std::optional "
        "or std::vector of these; or give it a dump() that returns JSON text.");
  }
}

// The members of both objects. Those of `over` win.
inline Json merged(const Json& under, const Json& over) {
  auto members_of = [](const Json& json) {
    return json.is_null() ? std::vector<Json::Member>() : json.members();
  };
  std::vector<Json::Member> members, winners = members_of(over);
  for (Json::Member& member : members_of(under)) {
    bool is_beaten = false;
    for (const Json::Member& winner : winners) is_beaten = is_beaten || winner.key == member.key;
    if (!is_beaten) members.push_back(std::move(member));
  }
  for (Json::Member& winner : winners) members.push_back(std::move(winner));
  return Json::object(members);
}

}  // namespace detail

inline Json Json::object(const std::vector<Member>& members) {
  Json json;
  json.text_ = "{";
  std::set<std::string_view> keys;
  for (const Member& member : members) {
    if (!keys.insert(member.key).second)
      throw Error(TRUNNION_INVALID_ARGUMENT, "the object repeats the key " + detail::quote(member.key));
    if (json.text_.size() > 1) json.text_ += ',';
    json.text_.append(detail::quote(member.key)).append(":").append(member.value.view());
  }
  json.text_ += '}';
  return json;
}

inline std::vector<Json::Member> Json::members() const {
  detail::expect(view(), "{", {}, "an object");
  std::vector<Member> all;
  for (detail::Parts parts(view()); !parts.done();) {
    std::string key = detail::read_string(parts.next(), {});
    all.emplace_back(std::move(key), detail::trusted(parts.next()));
  }
  return all;
}

}  // namespace trunnion
