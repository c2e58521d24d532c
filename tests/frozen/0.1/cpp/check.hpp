// CASE(name) { ... } registers a case, and main.cpp runs them all.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <trunnion.hpp>

using namespace trunnion;
using namespace std::chrono_literals;

inline std::vector<std::pair<const char*, void (*)()>> cases;

#define CASE(name)                                                           \
  static void name();                                                        \
  static const bool name##_is_known = cases.emplace_back(#name, name).first; \
  static void name()

inline void verify(bool holds, const std::string& what, const char* file, int line) {
  if (holds) return;
  std::fprintf(stderr, "%s:%d: %s\n", file, line, what.c_str());
  std::_Exit(1);
}

inline void verify_same(const Json& json, const char* expected, const char* file, int line) {
  verify(json.dump() == expected, json.dump() + " is not " + expected, file, line);
}

inline void verify_has(const std::string& text, const char* part, const char* file, int line) {
  verify(text.find(part) != text.npos, text + " lacks " + part, file, line);
}

#define CHECK(...) verify(static_cast<bool>(__VA_ARGS__), #__VA_ARGS__, __FILE__, __LINE__)
#define SAME(...) verify_same(__VA_ARGS__, __FILE__, __LINE__)
#define HAS(...) verify_has(__VA_ARGS__, __FILE__, __LINE__)

// Runs the statement, which must throw a `Type error` of which the condition holds.
#define THROWS(Type, condition, ...)                         \
  try {                                                      \
    __VA_ARGS__;                                             \
    verify(false, "nothing was thrown", __FILE__, __LINE__); \
  } catch (const Type& error) {                              \
    verify(condition, error.what(), __FILE__, __LINE__);     \
  }
#define FAILS(code, ...) THROWS(Error, error.status() == TRUNNION_##code, __VA_ARGS__)
#define RPC_FAILS(number, ...) THROWS(MCPError, error.code() == number, __VA_ARGS__)

inline std::string text(const Json& result) { return result.get<std::string>("/content/0/text"); }

inline std::string failure(const Json& result) {
  SAME(result.at("/isError"), "true");
  return text(result);
}

// Stands for a JSON library's value.
struct Dumps {
  std::string json;
  std::string dump(int = -1) const { return json; }
};
