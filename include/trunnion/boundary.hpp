// What crosses the C ABI: text, statuses, owned objects and callbacks.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

#include "../trunnion.h"

namespace trunnion {

// A failure of the library, such as a bad option or a port in use. Out of a handler it is a bug.
class Error : public std::runtime_error {
 public:
  Error(trunnion_status status, const std::string& message) : runtime_error(message), status_(status) {}
  trunnion_status status() const noexcept { return status_; }

 private:
  trunnion_status status_;
};

namespace detail {

// Reaches private members for the other parts of the header.
struct Access;

template <class>
inline constexpr bool never = false;

inline trunnion_str str(std::string_view text) noexcept { return {text.data(), text.size()}; }
inline std::string copy(trunnion_str text) {
  return text.len ? std::string(text.ptr, text.len) : std::string();
}

struct Free {
  void operator()(trunnion_call* call) const noexcept { trunnion_call_free(call); }
  void operator()(trunnion_client* client) const noexcept { trunnion_client_free(client); }
  void operator()(trunnion_error* error) const noexcept { trunnion_error_free(error); }
  void operator()(trunnion_server* server) const noexcept { trunnion_server_free(server); }
  void operator()(trunnion_string* string) const noexcept { trunnion_string_free(string); }
};

template <class T>
using Owned = std::unique_ptr<T, Free>;

// An output parameter, which frees what it is given.
template <class T>
struct Out {
  Out() = default;
  Out(const Out&) = delete;
  Out& operator=(const Out&) = delete;
  ~Out() { Free()(value); }
  T* value = nullptr;
};

inline std::string copy(const Out<trunnion_string>& out) { return copy(trunnion_string_view(out.value)); }

inline void check(trunnion_status status, const trunnion_error* error = nullptr) {
  if (status != TRUNNION_OK)
    throw Error(status, copy(error ? trunnion_error_message(error) : trunnion_status_name(status)));
}

// False for TRUNNION_NOT_FOUND.
inline bool found(trunnion_status status, const trunnion_error* error = nullptr) {
  if (status != TRUNNION_NOT_FOUND) check(status, error);
  return status == TRUNNION_OK;
}

// Calls a function whose last parameter receives an error.
template <class Function, class... Arguments>
void attempt(Function function, Arguments... arguments) {
  Out<trunnion_error> error;
  trunnion_status status = function(arguments..., &error.value);
  check(status, error.value);
}

// In the ABI a negative wait has no limit. Here it is a deadline that has passed.
inline std::int32_t wait_of(std::optional<std::chrono::milliseconds> timeout) noexcept {
  if (!timeout) return -1;
  auto count = timeout->count();
  return count < 0 ? 0 : count > INT32_MAX ? INT32_MAX : static_cast<std::int32_t>(count);
}

// The `data` of a callback, which the library owns until it calls `finalize`.
//
// The library puts the making before each use, and each use before the end, with locks that a thread
// sanitizer cannot see. The atomics repeat just those two orders. Uses stay unordered among themselves, so
// a race between handlers is still reported.
template <class T>
class Lent {
 public:
  static void* make(T value) {
    auto* lent = new Lent(std::move(value));
    lent->made_.store(true, std::memory_order_release);
    return lent;
  }

  static void finalize(void* data) noexcept {
    auto* lent = static_cast<Lent*>(data);
    (void)lent->made_.load(std::memory_order_acquire);
    (void)lent->uses_.load(std::memory_order_acquire);
    delete lent;
  }

  class Use {
   public:
    explicit Use(void* data) noexcept : lent_(static_cast<Lent*>(data)) {
      (void)lent_->made_.load(std::memory_order_acquire);
    }
    Use(const Use&) = delete;
    Use& operator=(const Use&) = delete;
    ~Use() { lent_->uses_.fetch_add(1, std::memory_order_release); }
    T& operator*() const noexcept { return lent_->value_; }

   private:
    Lent* lent_;
  };

 private:
  explicit Lent(T value) : value_(std::move(value)) {}
  T value_;
  std::atomic<bool> made_{false};
  std::atomic<unsigned> uses_{0};
};

// Runs a callback that has nobody to fail to. Not even the log will do, since the logger is one of them.
template <class Work>
void contain(Work work) noexcept {
  try {
    work();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "trunnion: a callback threw: %s\n", error.what());
  } catch (...) {
    std::fputs("trunnion: a callback threw\n", stderr);
  }
}

}  // namespace detail
}  // namespace trunnion
