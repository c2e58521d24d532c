// A folder that paths cannot leave, on POSIX systems.
//
// Checking a path and then opening it would leave time to swap a part of it for a link. So each part is
// opened from the folder before it, and no symbolic link is ever followed.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

// Its message names nothing outside the folder, so it can be shown.
struct FileError : std::runtime_error {
  using runtime_error::runtime_error;
};

class Descriptor {
 public:
  // Throws for a negative number, with errno's reason.
  explicit Descriptor(int number);
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();
  int get() const { return number_; }

 private:
  int number_;
};

struct Entry {
  enum class Type { file, folder, other };
  std::string name;
  Type type;
  std::uint64_t size;
};

// Paths are relative, with slashes, and without "..".
class Folder {
 public:
  explicit Folder(const char* root);
  Folder open(std::string_view path) const;

  // The first `most` entries whose names come after `after`, in byte order.
  std::vector<Entry> list(const std::string& after, std::size_t most) const;

  std::string read(std::string_view path, std::int64_t offset, std::size_t most) const;

  // Makes or replaces a file in one step, so that no reader or crash sees half of it.
  void write(std::string_view path, std::string_view bytes) const;

 private:
  explicit Folder(Descriptor descriptor) : descriptor_(std::move(descriptor)) {}
  std::pair<Folder, std::string> parent_and_name(std::string_view path) const;
  Descriptor descriptor_;
};
