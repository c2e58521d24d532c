// Takes apart JSON text that the library has found to be well formed. No locale has a say.
#pragma once

#include <charconv>
#include <cmath>
#include <cstdlib>

#include "boundary.hpp"

namespace trunnion::detail {

inline std::string_view trimmed(std::string_view text) noexcept {
  std::size_t first = text.find_first_not_of(" \t\r\n");
  if (first == text.npos) return {};
  return text.substr(first, text.find_last_not_of(" \t\r\n") - first + 1);
}

// Gives an array's items, or an object's keys and values in turn.
class Parts {
 public:
  explicit Parts(std::string_view container) : rest_(trimmed(container.substr(1, container.size() - 2))) {}

  bool done() const noexcept { return rest_.empty(); }

  std::string_view next() noexcept {
    std::size_t end = 0, depth = 0;
    for (bool quoted = false; end < rest_.size(); ++end) {
      char c = rest_[end];
      if (c == '"') quoted = !quoted;
      else if (quoted) end += c == '\\';
      else if (c == '[' || c == '{') ++depth;
      else if (c == ']' || c == '}') --depth;
      else if (depth == 0 && (c == ',' || c == ':')) break;
    }
    std::string_view part = trimmed(rest_.substr(0, end));
    rest_.remove_prefix(end < rest_.size() ? end + 1 : rest_.size());
    return part;
  }

 private:
  std::string_view rest_;
};

inline std::string quote(std::string_view text) {
  Out<trunnion_string> out;
  if (trunnion_status status = trunnion_json_quote(str(text), &out.value))
    throw Error(status, "the text is not UTF-8");
  return copy(out);
}

// Nothing if the string has a lone surrogate.
inline std::optional<std::string> unquote(std::string_view quoted) {
  if (quoted.find('\\') == quoted.npos) return std::string(quoted.substr(1, quoted.size() - 2));
  Out<trunnion_string> out;
  if (trunnion_json_string(str(quoted), {}, &out.value) != TRUNNION_OK) return std::nullopt;
  return copy(out);
}

// A key as one step of a JSON Pointer.
inline std::string step_to(std::string_view key) {
  std::string step = "/";
  for (char c : key) step += c == '~' ? "~0" : c == '/' ? "~1" : std::string(1, c);
  return step;
}

inline std::string_view child(std::string_view json, std::string_view step) {
  if (json[0] != '{' && json[0] != '[') return "null";
  Parts parts(json);
  for (std::size_t index = 0; !parts.done(); ++index) {
    std::optional<std::string> key = json[0] == '{' ? unquote(parts.next()) : std::to_string(index);
    std::string_view value = parts.next();
    if (key && step_to(*key) == step) return value;
  }
  return "null";
}

// The value at a JSON Pointer, or null.
inline std::string_view find(std::string_view json, std::string_view pointer) {
  if (!pointer.empty() && pointer[0] != '/')
    throw Error(TRUNNION_INVALID_ARGUMENT, "a JSON Pointer begins with a slash");
  while (!pointer.empty()) {
    std::string_view step = pointer.substr(0, pointer.find('/', 1));
    json = child(json, step);
    pointer.remove_prefix(step.size());
  }
  return json;
}

// A number as digits times a power of ten. The digits neither begin nor end with 0, so zero has none.
struct Decimal {
  bool negative;
  std::string digits;
  std::int64_t exponent = 0;

  explicit Decimal(std::string_view number) : negative(number[0] == '-') {
    std::size_t mark = number.find_first_of("eE");
    if (mark != number.npos) {
      for (char c : number.substr(mark + 1))
        if (c >= '0' && exponent < INT64_MAX / 100) exponent = exponent * 10 + (c - '0');
      if (number[mark + 1] == '-') exponent = -exponent;
    }
    bool in_fraction = false;
    for (char c : number.substr(0, mark)) {
      if (c == '.') in_fraction = true;
      if (c < '0') continue;
      if (c != '0' || !digits.empty()) digits += c;
      if (in_fraction) --exponent;
    }
    for (; !digits.empty() && digits.back() == '0'; ++exponent) digits.pop_back();
    if (digits.empty()) exponent = 0;
  }

  // Nothing for a fraction, or beyond 64 bits.
  std::optional<std::uint64_t> magnitude() const {
    if (exponent < 0 || exponent > 20) return std::nullopt;
    std::string whole = "0" + digits + std::string(static_cast<std::size_t>(exponent), '0');
    std::uint64_t value = 0;
    if (std::from_chars(whole.data(), whole.data() + whole.size(), value).ec != std::errc())
      return std::nullopt;
    return value;
  }

  // strtod would take its decimal point from the locale, so it is given none.
  double nearest() const {
    return std::strtod(((negative ? "-0" : "0") + digits + "e" + std::to_string(exponent)).c_str(), nullptr);
  }
};

template <class Number, class... Format>
std::string spell(Number value, Format... format) {
  char text[320];
  return std::string(text, std::to_chars(text, text + sizeof text, value, format...).ptr);
}

// As trunnion_call_arg_double: nothing beyond the range, or for a plain integer that would become another.
inline std::optional<double> to_double(std::string_view number) {
  Decimal exact(number);
  double value = exact.nearest();
  if (!std::isfinite(value)) return std::nullopt;
  if (number.size() <= 15 || number.find_first_of(".eE") != number.npos) return value;
  bool is_shortest = Decimal(spell(value, std::chars_format::scientific)).digits == exact.digits;
  if (is_shortest || spell(value, std::chars_format::fixed, 0) == number) return value;
  return std::nullopt;
}

}  // namespace trunnion::detail
