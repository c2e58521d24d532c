// What a handler can return, besides text and whatever Json::of takes.
#pragma once

#include <initializer_list>
#include <variant>

#include "errors.hpp"

namespace trunnion {

// A resource's binary contents, copied from a string, vector, array or span of bytes.
struct Bytes {
  template <class Container, class = decltype(std::declval<const Container&>().data())>
  Bytes(const Container& bytes) : Bytes(bytes.data(), bytes.size()) {
    static_assert(sizeof(*bytes.data()) == 1,
                  "trunnion: these elements are not bytes. Use Bytes(pointer, size).");
  }
  Bytes(const void* first, std::size_t size) {
    if (size) data.assign(static_cast<const char*>(first), size);
  }
  std::string data;
};

// The bytes of an image's file.
struct Image {
  Image(Bytes file, std::string type) : data(std::move(file.data)), mime_type(std::move(type)) {}
  std::string data, mime_type;
};

// The bytes of a sound's file.
struct Audio {
  Audio(Bytes file, std::string type) : data(std::move(file.data)), mime_type(std::move(type)) {}
  std::string data, mime_type;
};

namespace detail {

// One block of content: text, an Image, Audio, or any of the protocol's blocks as Json.
struct Block {
  template <class T, std::enable_if_t<is_text<T>(), int> = 0>
  Block(const T& text) : data(std::string_view(text)) {}
  Block(Image image)
      : kind(Kind::image), data(std::move(image.data)), mime_type(std::move(image.mime_type)) {}
  Block(Audio audio)
      : kind(Kind::audio), data(std::move(audio.data)), mime_type(std::move(audio.mime_type)) {}
  Block(const Json& block) : kind(Kind::json), data(text_of(block)) {}

  trunnion_status add_to(trunnion_call* call) const noexcept {
    if (kind == Kind::image) return trunnion_call_add_image(call, data.data(), data.size(), str(mime_type));
    if (kind == Kind::audio) return trunnion_call_add_audio(call, data.data(), data.size(), str(mime_type));
    return kind == Kind::json ? trunnion_call_add_content(call, str(data))
                              : trunnion_call_add_text(call, str(data));
  }

  enum class Kind { text, image, audio, json } kind = Kind::text;
  std::string data, mime_type;
};

}  // namespace detail

// Several blocks of a tool's result, or user messages of a prompt: text, Image, Audio, or a block as Json.
class Content {
 public:
  Content() = default;
  Content(std::initializer_list<detail::Block> blocks) : blocks_(blocks) {}
  void add(detail::Block block) { blocks_.push_back(std::move(block)); }

 private:
  friend struct detail::Access;
  std::vector<detail::Block> blocks_;
};

// The protocol's whole result objects, which are sent as they are.
struct CallToolResult {
  explicit CallToolResult(Json whole) : json(std::move(whole)) {}
  Json json;
};

struct ReadResourceResult {
  explicit ReadResourceResult(Json whole) : json(std::move(whole)) {}
  Json json;
};

struct GetPromptResult {
  explicit GetPromptResult(Json whole) : json(std::move(whole)) {}
  Json json;
};

// A round built by hand, from an object of {method, params} by key. The handler starts again from the top,
// and finds the answers in Context::input_responses and the state in Context::request_state.
struct InputRequiredResult {
  explicit InputRequiredResult(Json requests, std::string state = {})
      : input_requests(std::move(requests)), request_state(std::move(state)) {}
  Json input_requests;
  std::string request_state;
};

}  // namespace trunnion
