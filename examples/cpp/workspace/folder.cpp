#include "folder.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <memory>
#include <random>
#include <set>
#include <system_error>

namespace {

constexpr int folder_flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC;

[[noreturn]] void fail() {
  throw FileError(errno == ELOOP ? "Symbolic links are not followed."
                                 : std::generic_category().message(errno) + ".");
}

std::vector<std::string> parts_of(std::string_view path) {
  if (path.size() > 4096 || path.find('\0') != path.npos) throw FileError("That is no path.");
  if (path.substr(0, 1) == "/") throw FileError("A path must be relative.");
  std::vector<std::string> parts;
  while (!path.empty()) {
    std::string_view part = path.substr(0, path.find('/'));
    if (part == "..") throw FileError("A path cannot contain \"..\".");
    if (!part.empty() && part != ".") parts.emplace_back(part);
    path.remove_prefix(part.size() + (part.size() < path.size()));
  }
  return parts;
}

Descriptor descend(const Descriptor& from, const std::vector<std::string>& parts) {
  Descriptor at(openat(from.get(), ".", folder_flags));
  for (const std::string& part : parts)
    at = Descriptor(openat(at.get(), part.c_str(), folder_flags | O_NOFOLLOW));
  return at;
}

struct CloseListing {
  void operator()(DIR* listing) const { closedir(listing); }
};

}  // namespace

Descriptor::Descriptor(int number) : number_(number) {
  if (number < 0) fail();
}

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

Folder::Folder(const char* root) : descriptor_(::open(root, folder_flags)) {}

Folder Folder::open(std::string_view path) const { return Folder(descend(descriptor_, parts_of(path))); }

std::pair<Folder, std::string> Folder::parent_and_name(std::string_view path) const {
  std::vector<std::string> parts = parts_of(path);
  if (parts.empty()) throw FileError("That is not a file.");
  std::string name = std::move(parts.back());
  parts.pop_back();
  return {Folder(descend(descriptor_, parts)), std::move(name)};
}

std::vector<Entry> Folder::list(const std::string& after, std::size_t most) const {
  // A listing takes over its descriptor and moves its position, so it gets one of its own.
  int own = openat(descriptor_.get(), ".", folder_flags);
  if (own < 0) fail();
  std::unique_ptr<DIR, CloseListing> listing(fdopendir(own));
  if (!listing) {
    Descriptor closes(own);
    fail();
  }
  std::set<std::string> names;
  for (;;) {
    errno = 0;
    const dirent* found = readdir(listing.get());
    if (!found && errno) fail();
    if (!found) break;
    std::string name = found->d_name;
    if (name > after && name != "." && name != "..") names.insert(std::move(name));
    if (names.size() > most) names.erase(std::prev(names.end()));
  }
  std::vector<Entry> entries;
  for (const std::string& name : names) {
    struct stat status{};
    bool is_known = fstatat(own, name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0;
    if (is_known && S_ISREG(status.st_mode))
      entries.push_back({name, Entry::Type::file, static_cast<std::uint64_t>(status.st_size)});
    else
      entries.push_back(
          {name, is_known && S_ISDIR(status.st_mode) ? Entry::Type::folder : Entry::Type::other, 0});
  }
  return entries;
}

std::string Folder::read(std::string_view path, std::int64_t offset, std::size_t most) const {
  auto [parent, name] = parent_and_name(path);
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  Descriptor file(openat(parent.descriptor_.get(), name.c_str(),
                         O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  struct stat status{};
  if (fstat(file.get(), &status) != 0) fail();
  if (!S_ISREG(status.st_mode)) throw FileError("That is not a file.");
  if (offset >= status.st_size) return {};
  auto rest = static_cast<std::uint64_t>(status.st_size - offset);
  std::string bytes(rest < most ? static_cast<std::size_t>(rest) : most, '\0');
  std::size_t filled = 0;
  while (filled < bytes.size()) {
    ssize_t count =
        pread(file.get(), &bytes[filled], bytes.size() - filled, offset + static_cast<off_t>(filled));
    if (count < 0) fail();
    if (count == 0) break;
    filled += static_cast<std::size_t>(count);
  }
  bytes.resize(filled);
  return bytes;
}

void Folder::write(std::string_view path, std::string_view bytes) const {
  auto [parent, name] = parent_and_name(path);
  int folder = parent.descriptor_.get();
  struct stat old{};
  bool exists = fstatat(folder, name.c_str(), &old, AT_SYMLINK_NOFOLLOW) == 0;
  if (exists && !S_ISREG(old.st_mode)) throw FileError("That is not a file.");

  std::string draft = ".draft-" + std::to_string(std::random_device()());
  Descriptor file(
      openat(folder, draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, exists ? 0600 : 0666));
  try {
    if (exists && fchmod(file.get(), old.st_mode & 0777) != 0) fail();
    while (!bytes.empty()) {
      ssize_t count = ::write(file.get(), bytes.data(), bytes.size());
      if (count < 0) fail();
      bytes.remove_prefix(static_cast<std::size_t>(count));
    }
    // Renaming replaces the name, so it cannot write through a link of either kind.
    if (fsync(file.get()) != 0 || renameat(folder, draft.c_str(), folder, name.c_str()) != 0) fail();
  } catch (...) {
    unlinkat(folder, draft.c_str(), 0);
    throw;
  }
}
