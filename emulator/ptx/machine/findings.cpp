#include "findings.h"

#include <cxxabi.h>

#include <algorithm>

#include "emulator/checks/wording.h"
#include "state.h"

namespace lb::ptx {
namespace {

constexpr u32 kFarthestLine = 64;  // How far back an instruction with no line looks for one.
constexpr s64 kNearBytes = 32 << 10;
constexpr std::size_t kLongestName = 120;

constexpr std::string_view kLibraryFolders[] = {"/triton/language/", "/torch/_inductor/runtime/",
                                                "/torch/include/",   "/usr/include/",
                                                "/include/c++/",     "-linux/include/",
                                                "/cuda/include/",    "/nvidia/cu",
                                                "/include/cccl/",    "/include/crt/"};

std::string short_variable_name(std::string_view name) {
  const std::string whole = demangled(name);
  const std::size_t colon = whole.rfind("::");
  return colon == whole.npos ? whole : whole.substr(colon + 2);
}

std::string short_kernel_name(std::string_view name) {
  std::string whole = demangled(name);
  if (whole.starts_with("void ")) whole.erase(0, 5);
  for (std::size_t at = 0; (at = whole.find("(anonymous namespace)::")) != whole.npos;) whole.erase(at, 23);
  return whole.size() > kLongestName ? whole.substr(0, whole.find('<')) : whole;
}

}  // namespace

std::string demangled(std::string_view name) {
  std::string text(name);
  int status = 0;
  char* plain =
      name.starts_with("_Z") ? abi::__cxa_demangle(text.c_str(), nullptr, nullptr, &status) : nullptr;
  if (plain == nullptr) return text;
  text = plain;
  std::free(plain);
  if (!text.ends_with(')')) return text;
  for (int depth = 0; !text.empty();) {
    depth += (text.back() == ')') - (text.back() == '(');
    text.pop_back();
    if (depth == 0) break;
  }
  return text;
}

bool is_library_file(std::string_view path) {
  return std::ranges::any_of(kLibraryFolders,
                             [&](std::string_view folder) { return path.find(folder) != path.npos; });
}

SourceLine user_line(const Program& program, u32 instruction) {
  for (u32 back = 0; back <= std::min(instruction, kFarthestLine); ++back) {
    SourceLine innermost;
    for (u32 at = program.origins[instruction - back].location; at != Location::kNone;) {
      const Location& location = program.locations[at];
      at = location.inlined_at;
      const auto file = program.syntax->files.find(location.file);
      if (location.line == 0 || file == program.syntax->files.end()) continue;
      const SourceLine line{file->second, static_cast<int>(location.line)};
      if (!is_library_file(line.file)) return line;
      if (innermost.line == 0) innermost = line;
    }
    if (innermost.line != 0) return innermost;
  }
  return {};
}

std::string describe_line(const Program& program, u32 instruction) {
  const SourceLine line = user_line(program, instruction);
  if (line.line == 0) return "line " + std::to_string(program.origins[instruction].line) + " of the PTX";
  return std::string(line.file.substr(line.file.rfind('/') + 1)) + ":" + std::to_string(line.line);
}

std::string describe_thread(const WarpState& warp, int lane, u32 instruction) {
  return "thread " + emu::describe_index(warp.number * kLanes + lane, warp.grid->launch.block) + " at " +
         describe_line(warp.grid->program, instruction);
}

std::string describe_thread(const WarpState& warp, int lane, const Instruction& instruction) {
  return describe_thread(warp, lane, warp.grid->program.number_of(instruction));
}

std::string describe_byte(const WarpState& warp, Space space, s64 address, bool with_size) {
  const Program& program = warp.grid->program;
  std::vector<Placed> variables = space == Space::local ? program.locals : program.shared;
  if (const u32 bytes = warp.grid->launch.dynamic_shared_bytes;
      space != Space::local && (bytes > 0 || program.has_dynamic_shared)) {
    variables.push_back({"dynamic shared memory", program.dynamic_shared_address, bytes});
  }
  const auto distance = [&](const Placed& variable) {
    return std::max<s64>({0, variable.address - address, address + 1 - variable.address - variable.bytes});
  };
  const auto nearest = std::ranges::min_element(variables, {}, distance);
  if (nearest == variables.end() || distance(*nearest) > kNearBytes) {
    return space == Space::local ? "far outside every local variable" : "far outside every shared variable";
  }
  const bool is_frame = nearest->name.starts_with("__local_depot");
  return "byte " + std::to_string(address - nearest->address) + " of " +
         (is_frame ? "its local arrays" : short_variable_name(nearest->name)) +
         (with_size ? (is_frame ? ", which have " : ", which has ") + std::to_string(nearest->bytes) : "");
}

Finding finding(const WarpState& warp, Fault fault, const std::string& message, const std::string& advice) {
  const Grid& grid = *warp.grid;
  const Dim3& shape = grid.launch.grid;
  const Dim3& index = warp.block->index;
  const std::string block =
      emu::describe_index((u64{index.z} * shape.y + index.y) * shape.x + index.x, shape);
  return {fault, message + emu::describe_launch(block, short_kernel_name(grid.kernel.name)) + advice};
}

void Warp::fail(Fault fault, const Instruction& instruction, int lane, const std::string& heading,
                const std::string& what) const {
  const WarpState& warp = state_of(*this);
  throw finding(warp, fault, heading + ": " + describe_thread(warp, lane, instruction) + " " + what);
}

}  // namespace lb::ptx
