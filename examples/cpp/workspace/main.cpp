// Lets a model list, read, search and write the text files below one folder: workspace ROOT
//
// The server keeps nothing for a client. open_workspace seals a folder's path into a handle, which the
// other tools take, and which only its caller can use and nobody can alter.
#include <algorithm>
#include <cstdio>
#include <trunnion.hpp>

#include "folder.hpp"

using trunnion::Context;
using trunnion::Json;
using trunnion::ToolError;

namespace {

constexpr std::size_t page_entries = 200;
constexpr std::size_t page_bytes = 64 << 10;
constexpr std::size_t most_matches = 100;
constexpr std::size_t excerpt_bytes = 200;
constexpr std::size_t searched_bytes = 1 << 20;
constexpr int searched_depth = 32;

bool is_text(std::string_view bytes) {
  try {
    Json::of(bytes);
    return bytes.find('\0') == bytes.npos;
  } catch (const trunnion::Error&) {
    return false;
  }
}

// Up to `most` bytes, ending between two characters.
std::string_view clipped(std::string_view text, std::size_t most) {
  if (text.size() <= most) return text;
  for (int back = 0; back < 3 && (text[most] & 0xC0) == 0x80; ++back) --most;
  return text.substr(0, most);
}

// A file's faults are for the model to read. Any other exception stays a hidden bug.
template <class Work>
auto showing_faults(Work work) {
  try {
    return work();
  } catch (const FileError& error) {
    throw ToolError(error.what());
  }
}

// Visits entries in order until `visit` gives false, holding one page at a time.
template <class Visit>
void each_entry(const Folder& folder, std::string after, Visit visit) {
  for (;;) {
    std::vector<Entry> page = folder.list(after, page_entries + 1);
    for (const Entry& entry : page)
      if (is_text(entry.name) && !visit(entry)) return;
    if (page.size() <= page_entries) return;
    after = page.back().name;
  }
}

Json list_files(const Folder& folder, const std::string& after) {
  std::vector<Json> entries;
  std::optional<std::string> next;
  each_entry(folder, after, [&](const Entry& entry) {
    if (entries.size() == page_entries) {
      next = entries.back().get<std::string>("/name");
      return false;
    }
    const char* type = entry.type == Entry::Type::file     ? "file"
                       : entry.type == Entry::Type::folder ? "folder"
                                                           : "other";
    entries.push_back(Json::object({{"name", entry.name}, {"type", type}, {"size", entry.size}}));
    return true;
  });
  return Json::object({{"entries", entries}, {"next", next}});
}

Json read_file(const Folder& folder, std::string_view path, std::int64_t offset) {
  std::string bytes = folder.read(path, offset, page_bytes + 1);
  std::string_view text = clipped(bytes, page_bytes);
  if (!is_text(text)) throw ToolError("That is not UTF-8 text, or the offset is inside a character.");
  std::optional<std::int64_t> next;
  if (text.size() < bytes.size()) next = offset + static_cast<std::int64_t>(text.size());
  return Json::object({{"text", text}, {"next", next}});
}

class Search {
 public:
  Search(std::string_view wanted, Context& ctx) : wanted_(wanted), ctx_(ctx) {}

  Json run(const Folder& folder) {
    walk(folder, "", 0);
    return Json::object({{"matches", matches_}, {"truncated", truncated_}, {"skipped", skipped_}});
  }

 private:
  void walk(const Folder& folder, const std::string& prefix, int depth) {
    each_entry(folder, "", [&](const Entry& entry) {
      try {
        if (entry.type == Entry::Type::folder && depth < searched_depth) {
          walk(folder.open(entry.name), prefix + entry.name + "/", depth + 1);
        } else if (entry.type == Entry::Type::file && entry.size <= searched_bytes) {
          scan(prefix + entry.name, folder.read(entry.name, 0, searched_bytes));
        } else {
          ++skipped_;
        }
      } catch (const FileError&) {
        ++skipped_;
      }
      ctx_.report_progress(++visited_, std::nullopt, prefix + entry.name);
      return !truncated_ && !ctx_.cancelled();
    });
  }

  void scan(const std::string& path, std::string_view rest) {
    if (!is_text(rest)) {
      ++skipped_;
      return;
    }
    for (int number = 1; !rest.empty() && !truncated_; ++number) {
      std::string_view line = rest.substr(0, rest.find('\n'));
      rest.remove_prefix(std::min(line.size() + 1, rest.size()));
      std::size_t at = line.find(wanted_);
      if (at == line.npos) continue;
      std::string_view excerpt = clipped(line.size() > excerpt_bytes ? line.substr(at) : line, excerpt_bytes);
      truncated_ = matches_.size() == most_matches;
      if (!truncated_)
        matches_.push_back(Json::object({{"path", path}, {"line", number}, {"text", excerpt}}));
    }
  }

  std::string_view wanted_;
  Context& ctx_;
  std::vector<Json> matches_;
  bool truncated_ = false;
  std::size_t skipped_ = 0;
  double visited_ = 0;
};

Json reads(const char* description) {
  return Json::object({{"description", description}, {"annotations", Json(R"({"readOnlyHint": true})")}});
}

void add_tools(trunnion::Server& server, const Folder& root) {
  const trunnion::Parameter workspace{"workspace", "A handle from open_workspace"};
  const trunnion::Parameter path{"path", "Relative to the workspace"};
  auto folder_of = [&root](std::string_view handle, Context& ctx) {
    return root.open(ctx.handles().open("workspace", handle).get<std::string>());
  };

  server.add_tool(
      {"open_workspace",
       reads("Opens a folder for eight hours, and gives the handle that the other tools take.")},
      {{"path", "Relative to the server's root, which is \".\""}}, [&root](std::string folder, Context& ctx) {
        showing_faults([&] { root.open(folder); });
        return Json::object({{"workspace", ctx.handles().seal("workspace", folder, std::chrono::hours(8))}});
      });

  server.add_tool({"list_files", reads("Lists a folder, a page at a time.")},
                  {workspace, path, {"after", "The `next` of the page before"}},
                  [=](std::string handle, std::optional<std::string> folder, std::optional<std::string> after,
                      Context& ctx) {
                    return showing_faults([&] {
                      return list_files(folder_of(handle, ctx).open(folder.value_or("")), after.value_or(""));
                    });
                  });

  server.add_tool(
      {"read_file", reads("Reads a text file, a page at a time.")},
      {workspace, path, {"offset", "In bytes: the `next` of the page before", R"({"minimum": 0})"}},
      [=](std::string handle, std::string file, std::optional<std::int64_t> offset, Context& ctx) {
        return showing_faults([&] { return read_file(folder_of(handle, ctx), file, offset.value_or(0)); });
      });

  server.add_tool(
      {"search",
       reads("Finds the lines that hold some text. Links, and files that are binary, unreadable, over 1 MiB "
             "or over 32 folders deep, are counted as skipped.")},
      {workspace, {"text", "Matched exactly", R"({"minLength": 1, "maxLength": 200})"}},
      [=](std::string handle, std::string text, Context& ctx) {
        return showing_faults([&] { return Search(text, ctx).run(folder_of(handle, ctx)); });
      });

  // Exclusive, so that a search sees the files either before a write or after it.
  server.add_tool({"write_file", R"({"description": "Makes or replaces a text file, in a folder that exists.",
                                     "exclusive": true, "annotations": {"idempotentHint": true}})"},
                  {workspace, path, {"text", "The whole content", R"({"maxLength": 1000000})"}},
                  [=](std::string handle, std::string file, std::string text, Context& ctx) {
                    showing_faults([&] { folder_of(handle, ctx).write(file, text); });
                    return Json::object({{"bytes", text.size()}});
                  });
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::fputs("usage: workspace ROOT\n", stderr);
    return 2;
  }
  const Folder root(argv[1]);
  // With workers, a long search does not hold up a read.
  trunnion::Server server("workspace", R"({"version": "1.0.0", "workers": 4})");
  add_tools(server, root);
  server.run_stdio();
} catch (const std::exception& error) {
  std::fprintf(stderr, "workspace: %s\n", error.what());
  return 1;
}
