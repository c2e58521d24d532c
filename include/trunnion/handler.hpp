// From a C callback to a lambda: its arguments, its result and its exceptions.
#pragma once

#include "context.hpp"
#include "definition.hpp"
#include "results.hpp"

namespace trunnion {
namespace detail {

struct Access {
  static Context context(trunnion_call* call) noexcept { return Context(call); }
  static trunnion_call* call(const Context& context) noexcept { return context.call_; }
  static bool is_deferred(const Context& context) noexcept {
    return context.deferred_.load(std::memory_order_relaxed);
  }
  static trunnion_status add(trunnion_call* call, const Content& content) noexcept {
    for (const ContentBlock& block : content.blocks_)
      if (trunnion_status status = block.add_to(call)) return status;
    return TRUNNION_OK;
  }
};

template <class T>
trunnion_status complete(trunnion_call* call, const T& result) {
  if constexpr (is_text<T>()) {
    return trunnion_call_complete_text(call, detail::str(detail::view_of(result)));
  } else if constexpr (std::is_same_v<T, Json>) {
    return trunnion_call_complete_json(call, str(text_of(result)));
  } else if constexpr (std::is_same_v<T, Bytes>) {
    return trunnion_call_complete_bytes(call, result.data.data(), result.data.size());
  } else if constexpr (is_one_of<T, Image, Audio>) {
    auto add = std::is_same_v<T, Image> ? trunnion_call_add_image : trunnion_call_add_audio;
    trunnion_status status = add(call, result.data.data(), result.data.size(), str(result.mime_type));
    return status ? status : trunnion_call_complete_content(call);
  } else if constexpr (std::is_same_v<T, Content>) {
    trunnion_status status = Access::add(call, result);
    return status ? status : trunnion_call_complete_content(call);
  } else if constexpr (std::is_same_v<T, ContentBlock>) {
    return detail::complete(call, Content{result});
  } else if constexpr (is_one_of<T, CallToolResult, ReadResourceResult, GetPromptResult>) {
    return trunnion_call_complete(call, str(text_of(result.json)));
  } else if constexpr (std::is_same_v<T, InputRequiredResult>) {
    return trunnion_call_input_required(call, unless_null(result.input_requests), str(result.request_state));
  } else if constexpr (is_one_of<T, std::monostate, std::nullopt_t>) {
    return trunnion_call_complete_empty(call);
  } else if constexpr (is_a<T, std::optional>) {
    return result ? detail::complete(call, *result) : trunnion_call_complete_empty(call);
  } else if constexpr (is_a<T, std::variant>) {
    return std::visit([call](const auto& one) { return detail::complete(call, one); }, result);
  } else {
    return detail::complete(call, Json::of(result));
  }
}

// Answers with what `function` returns.
template <class Function, class... Arguments>
void respond(Context& context, Function& function, Arguments&&... arguments) {
  trunnion_call* call = Access::call(context);
  if constexpr (std::is_void_v<decltype(function(std::forward<Arguments>(arguments)...))>) {
    function(std::forward<Arguments>(arguments)...);
    if (!Access::is_deferred(context)) trunnion_call_fail_with(call, trunnion_call_complete_empty(call));
  } else {
    trunnion_call_fail_with(call, detail::complete(call, function(std::forward<Arguments>(arguments)...)));
  }
}

template <class... Types>
struct List {};

// A list of parameters as the types that are read from arguments, and whether a Context follows.
template <class Read, class... Rest>
struct Split {
  using Values = Read;
  static constexpr bool takes_context = false;
};
template <class... Read, class Next, class... Rest>
struct Split<List<Read...>, Next, Rest...> : Split<List<Read..., std::decay_t<Next>>, Rest...> {
  static_assert(!std::is_same_v<std::decay_t<Next>, Context>,
                "trunnion: take the Context by reference, as the last parameter.");
  static_assert(!std::is_lvalue_reference_v<Next> || std::is_const_v<std::remove_reference_t<Next>> ||
                    std::is_same_v<Next, Context&>,
                "trunnion: an argument cannot be changed in place. Take it by value or by const reference.");
};
template <class... Read>
struct Split<List<Read...>, Context&> {
  using Values = List<Read...>;
  static constexpr bool takes_context = true;
};
template <class... Read>
struct Split<List<Read...>, const Context&> : Split<List<Read...>, Context&> {};

template <class Returned, class... Parameters>
struct Described : Split<List<>, Parameters...> {
  using Result = std::decay_t<Returned>;
};

// Deduction also takes those that are noexcept.
template <class Result, class... Parameters>
Described<Result, Parameters...> split(Result (*)(Parameters...));
template <class Result, class Class, class... Parameters>
Described<Result, Parameters...> split(Result (Class::*)(Parameters...));
template <class Result, class Class, class... Parameters>
Described<Result, Parameters...> split(Result (Class::*)(Parameters...) const);

template <class Function, class = void>
struct Signature : Described<void> {
  static_assert(never<Function>,
                "trunnion: the handler's parameter types cannot be told. Give a function, or a lambda with "
                "no `auto` parameter.");
};
template <class Function>
struct Signature<Function*, std::enable_if_t<std::is_function_v<Function>>>
    : decltype(detail::split(std::declval<Function*>())){};
template <class Function>
struct Signature<Function, std::void_t<decltype(detail::split(&Function::operator()))>>
    : decltype(detail::split(&Function::operator())){};

template <class T>
T argument(trunnion_call* call, const std::string& pointer, Texts& texts) {
  trunnion_str json{};
  if (!unless(TRUNNION_NOT_FOUND, call, trunnion_call_arg_json(call, str(pointer), &json)))
    json = str("null");
  try {
    return detail::read<T>(trimmed({json.ptr, json.len}), pointer, &texts);
  } catch (const Misread& error) {
    // Any other misfit is a bug in a schema that was written by hand.
    if (error.status() != TRUNNION_OUT_OF_RANGE) throw;
    throw BadArgument{error.pointer, error.message};
  }
}

struct Handler {
  virtual ~Handler() = default;
  virtual void run(Context& context) = 0;
  // Where each of its arguments is.
  std::vector<std::string> pointers;
};

template <class Function, class Values = typename Signature<Function>::Values>
class Typed;

template <class Function, class... Values>
class Typed<Function, List<Values...>> final : public Handler {
 public:
  static constexpr std::size_t count = sizeof...(Values);
  static constexpr bool takes_json = std::is_same_v<List<Values...>, List<Json>>;
  static constexpr bool takes_text = is_one_of<List<Values...>, List<std::string>, List<std::string_view>>;
  using Result = typename Signature<Function>::Result;
  static std::vector<Shape> shapes() { return {Shape{schema_of<Values>, !is_a<Values, std::optional>}...}; }

  explicit Typed(Function function) : function_(std::move(function)) {}
  void run(Context& context) override { enter(context, std::index_sequence_for<Values...>()); }

 private:
  template <std::size_t... Index>
  void enter(Context& context, std::index_sequence<Index...>) {
    [[maybe_unused]] Texts texts;
    // Braces read from left to right, so every compiler rejects the same argument.
    Invocation{*this, context, detail::argument<Values>(Access::call(context), pointers[Index], texts)...};
  }

  struct Invocation {
    Invocation(Typed& self, Context& context, Values&&... values) {
      if constexpr (Signature<Function>::takes_context)
        detail::respond(context, self.function_, std::move(values)..., context);
      else detail::respond(context, self.function_, std::move(values)...);
    }
  };

  Function function_;
};

// A function of the Context alone, which does its own answering, if any.
template <class Function>
class Plain final : public Handler {
 public:
  explicit Plain(Function function) : function_(std::move(function)) {}
  void run(Context& context) override { function_(context); }

 private:
  Function function_;
};

template <class Function>
std::unique_ptr<Handler> plain(Function function) {
  return std::unique_ptr<Handler>(new Plain<Function>(std::move(function)));
}

template <class Function>
std::unique_ptr<Handler> typed(Function function) {
  return std::unique_ptr<Handler>(new Typed<Function>(std::move(function)));
}

// A handler of the one string at `pointer`.
template <class Function>
std::unique_ptr<Handler> of_text(Function function, const char* pointer) {
  static_assert(
      Typed<Function>::takes_text,
      "trunnion: this callback takes one std::string or std::string_view, and then optionally a Context&.");
  std::unique_ptr<Handler> handler = detail::typed(std::move(function));
  handler->pointers.emplace_back(pointer);
  return handler;
}

// Void is for a verifier that defers.
template <class T>
inline constexpr bool is_verdict = std::is_void_v<T> || has_dump<T>;
template <class T>
inline constexpr bool is_verdict<std::optional<T>> = has_dump<T>;

// The ABI gives one `data` to as many as two callbacks.
struct Handlers {
  std::unique_ptr<Handler> first, second;
};

template <std::unique_ptr<Handler> Handlers::* Which>
trunnion_status enter(trunnion_call* call, void* data) noexcept {
  Lent<Handlers>::Use handlers(data);
  try {
    Context context = Access::context(call);
    ((*handlers).*Which)->run(context);
    return TRUNNION_OK;
  } catch (const Suspended&) {
    return TRUNNION_SUSPENDED;
  } catch (...) {
    fail(call);
    // The call has its answer, so this is ignored. But a hook that threw can never let a call pass.
    return TRUNNION_FAILED;
  }
}

}  // namespace detail

// A call that outlives its handler. Until it is finished or destroyed it counts against `limits.calls`, even
// after a cancellation. If it is destroyed unanswered, the client gets the error -32603.
class Deferred {
 public:
  // Not after `finish` or a move, which leave it empty.
  Context& context() const {
    if (!kept_) throw Error(TRUNNION_LATE, "this Deferred was finished or moved from");
    return kept_->context;
  }

  // Answers with anything that a handler can return, and lets go of the call. Given a function, which may
  // take the Context&, it runs that as a handler: it can throw errors and ask questions.
  template <class Result>
  void finish(Result&& result) {
    trunnion_call* call = context().call_;
    std::unique_ptr<Kept> kept = std::move(kept_);
    Context& current = kept->context;
    try {
      if constexpr (std::is_invocable_v<Result&, Context&>) detail::respond(current, result, current);
      else if constexpr (std::is_invocable_v<Result&>) detail::respond(current, result);
      else trunnion_call_fail_with(call, detail::complete(call, result));
    } catch (...) {
      detail::fail(call);
    }
  }

 private:
  friend class Context;
  struct Kept {
    explicit Kept(trunnion_call* lent) noexcept
        : call(trunnion_call_retain(lent)), context(detail::Access::context(lent)) {}
    detail::Owned<trunnion_call> call;
    Context context;
  };
  explicit Deferred(trunnion_call* call) : kept_(new Kept(call)) {}
  std::unique_ptr<Kept> kept_;
};

inline Deferred Context::defer() {
  auto deferred = Deferred(call_);
  deferred_.store(true, std::memory_order_relaxed);
  return deferred;
}

}  // namespace trunnion
