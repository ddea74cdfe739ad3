#include "harness/worker/sanitizers.h"

#include <elf.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "harness/base/files.h"
#include "harness/base/install.h"
#include "harness/base/text.h"
#include "harness/worker/worker.h"

namespace lastbit {
namespace {

namespace fs = std::filesystem;

template <class Record>
Record read_record(const InputFile& file, std::uint64_t table, std::uint64_t index = 0) {
  Record record{};
  file.read(static_cast<int64_t>(table + index * sizeof record),
            {reinterpret_cast<std::uint8_t*>(&record), sizeof record});
  return record;
}

// The libraries that a library needs, and the folders that it names for them.
struct Needs {
  std::vector<std::string> libraries;
  std::vector<std::string> folders;
};

Needs needs_of(const InputFile& file) {
  constexpr int64_t kLongestName = 4096;
  Needs needs;
  const auto header = read_record<Elf64_Ehdr>(file, 0);
  if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) return needs;
  for (int i = 0; i < header.e_shnum; ++i) {
    const auto section = read_record<Elf64_Shdr>(file, header.e_shoff, i);
    if (section.sh_type != SHT_DYNAMIC) continue;
    const std::uint64_t names = read_record<Elf64_Shdr>(file, header.e_shoff, section.sh_link).sh_offset;
    for (std::uint64_t j = 0; j < section.sh_size / sizeof(Elf64_Dyn); ++j) {
      const auto entry = read_record<Elf64_Dyn>(file, section.sh_offset, j);
      if (entry.d_tag != DT_NEEDED && entry.d_tag != DT_RUNPATH && entry.d_tag != DT_RPATH) continue;
      const int64_t at = std::clamp<int64_t>(static_cast<int64_t>(names + entry.d_un.d_val), 0, file.size());
      const std::string name =
          split(file.read_text(at, std::min(kLongestName, file.size() - at)), '\0').front();
      if (entry.d_tag == DT_NEEDED) {
        needs.libraries.push_back(name);
      } else {
        needs.folders = split(name, ':');
      }
    }
  }
  return needs;
}

std::optional<std::string> asan_runtime_of(const std::string& library) {
  Needs needs;
  try {
    needs = needs_of(InputFile(library));
  } catch (const Error&) {
    return std::nullopt;  // The loader will say what is wrong with it.
  }
  for (const std::string& name : needs.libraries) {
    if (!name.starts_with("libasan.") && !name.starts_with("libclang_rt.asan")) continue;
    for (const fs::path folder : needs.folders) {
      if (fs::exists(folder / name)) return folder / name;
    }
    return name;
  }
  return std::nullopt;
}

// The user's own value goes last, where it wins.
std::string extended(const char* variable, const std::string& ours) {
  const char* theirs = std::getenv(variable);
  return text("{}={}{}{}", variable, ours, theirs != nullptr ? ":" : "", theirs != nullptr ? theirs : "");
}

std::string after(const std::string& line, std::string_view mark) {
  const std::size_t at = line.find(mark);
  return at == std::string::npos ? "" : line.substr(at + mark.size());
}

// Addresses differ from run to run, and tell a reader nothing.
std::string before_address(const std::string& message) {
  return message.substr(0, std::min({message.find(" at 0x"), message.find(" on address"),
                                     message.find(" on unknown address"), message.find(" 0x")}));
}

// "use-after-poison in a.cu: READ of size 4", and the innermost frames.
void explain_by_sanitizer(const std::string& printed, Outcome& outcome) {
  constexpr std::size_t kFrames = 5;
  std::string kind;
  std::string detail;
  std::vector<std::string> frames;
  for (const std::string& line : split(printed, '\n')) {
    if (kind.empty()) {
      detail = before_address(after(line, "runtime error: "));
      kind =
          detail.empty() ? before_address(after(line, "ERROR: AddressSanitizer: ")) : "undefined behaviour";
    } else if (line.starts_with("READ of") || line.starts_with("WRITE of")) {
      detail = before_address(line);
    } else if (line.starts_with("  at ")) {
      const bool in_runtime =
          line.find("sanitizer_common") != std::string::npos || line.find("/asan/") != std::string::npos;
      if (!in_runtime && frames.size() < kFrames) frames.push_back(line.substr(2));
    } else if (!frames.empty()) {
      break;
    }
  }
  if (kind.empty()) return;
  if (!frames.empty()) kind += " in " + split(fs::path(frames.front()).filename().string(), ':').front();
  frames.insert(frames.begin(), kind + ": " + (detail.empty() ? "reported by AddressSanitizer" : detail));
  outcome.message = printable(join(frames, "\n"));
  outcome.cause = printable(split(kind, ':').front());  // ASan adds addresses to some kinds, after a colon.
}

}  // namespace

WorkerCommand with_sanitizers_of(const std::string& library, WorkerCommand command) {
  const std::optional<std::string> runtime = asan_runtime_of(library);
  if (!runtime) return command;
  command.environment = {
      extended("LD_PRELOAD", *runtime),
      extended("ASAN_OPTIONS",
               "detect_leaks=0:color=never:malloc_context_size=0:quarantine_size_mb=16:stack_trace_format='  "
               "at %S'"),
      extended("UBSAN_OPTIONS",
               "halt_on_error=1:color=never:print_stacktrace=1:stack_trace_format='  at %S'")};
  command.slowdown = 5;
  command.explain_death = explain_by_sanitizer;
  return command;
}

std::unique_ptr<Subject> open_sanitized(const std::string& name) {
  const std::string plain = name.substr(0, name.size() - kSanitizedSuffix.size());
  return std::make_unique<WorkerSubject>(plugin_worker(backend_library("sanitized"), plain), "", name);
}

}  // namespace lastbit
