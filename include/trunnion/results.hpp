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

// One block of content: text, an Image, Audio, or any of the protocol's blocks as Json.
class ContentBlock {
 public:
  template <class Text, std::enable_if_t<detail::is_text<Text>(), int> = 0>
  ContentBlock(const Text& text) : data_(detail::view_of(text)) {}
  ContentBlock(Image image)
      : form_(Form::image), data_(std::move(image.data)), mime_type_(std::move(image.mime_type)) {}
  ContentBlock(Audio audio)
      : form_(Form::audio), data_(std::move(audio.data)), mime_type_(std::move(audio.mime_type)) {}
  ContentBlock(const Json& block) : form_(Form::json), data_(detail::text_of(block)) {}

 private:
  friend struct detail::Access;

  trunnion_status add_to(trunnion_call* call) const noexcept {
    if (form_ == Form::text) return trunnion_call_add_text(call, detail::str(data_));
    if (form_ == Form::json) return trunnion_call_add_content(call, detail::str(data_));
    auto add = form_ == Form::image ? trunnion_call_add_image : trunnion_call_add_audio;
    return add(call, data_.data(), data_.size(), detail::str(mime_type_));
  }

  enum class Form { text, image, audio, json } form_ = Form::text;
  std::string data_, mime_type_;
};

// Several blocks of a tool's result, or user messages of a prompt.
class Content {
 public:
  Content() = default;
  Content(std::initializer_list<ContentBlock> blocks) : blocks_(blocks) {}
  void add(ContentBlock block) { blocks_.push_back(std::move(block)); }

 private:
  friend struct detail::Access;
  std::vector<ContentBlock> blocks_;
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
