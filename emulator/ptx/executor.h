// Runs PTX on the CPU as an H100 does, and reports what a GPU would refuse or leave undefined.
// A module runs one launch at a time. See docs/reference/ptx.md.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace lb::ptx {

// PTX that is malformed or too large, or that needs what the executor lacks. It is no verdict on the kernel.
struct [[gnu::visibility("default")]] Refusal : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Dim3 {
  std::uint32_t x = 1, y = 1, z = 1;

  std::uint64_t count() const { return std::uint64_t{x} * y * z; }
  bool operator==(const Dim3&) const = default;
};

struct Parameter {
  std::string name;
  std::string type;  // As declared, without the dot: "u64", "f32", or "b8" for a struct.
  std::size_t offset = 0;
  std::size_t bytes = 0;
};

struct Kernel {
  std::string name;  // Mangled, as in the PTX.
  std::vector<Parameter> parameters;
  std::size_t parameter_bytes = 0;
  std::uint32_t most_threads = 1024;  // From .maxntid or .reqntid.
  Dim3 required_block = {0, 0, 0};    // From .reqntid, or zeros.
  Dim3 required_cluster = {0, 0, 0};  // From .reqnctapercluster, or zeros.
};

// A __device__ or __constant__ variable. It has its initial value, and lives as long as its module.
struct Variable {
  std::string name;
  void* data = nullptr;
  std::size_t bytes = 0;
};

// Memory that is the device's.
struct Region {
  std::string name;
  const void* data = nullptr;
  std::size_t bytes = 0;
  std::uint64_t address = 0;  // As the kernel sees it, if that is not `data`.
};

struct Launch {
  Dim3 grid;
  Dim3 block;
  Dim3 cluster = {0, 0, 0};  // Zeros: what the kernel requires, or else none.
  std::size_t dynamic_shared_bytes = 0;
  bool is_cooperative = false;
  std::span<const std::byte> arguments;  // Laid out by Kernel::parameters.
  std::span<const Region> regions;       // With the module's variables, all that the kernel may touch.

  // 0 runs blocks and warps forwards, and 1 backwards; each later pair is a seeded order and its reverse.
  std::uint64_t schedule = 0;
  bool allow_races = false;
  bool allow_unwritten_reads = false;
  bool fuse = false;  // Fuses each multiplication and addition that ptxas may: see Outcome::could_fuse.
  std::uint64_t most_steps = std::uint64_t{1}
                             << 28;   // Warp instructions of a block that is said never to end.
  std::function<void()> on_progress;  // Called about every million warp instructions.
};

enum class Fault : std::uint8_t {
  none,
  launch_refused,
  out_of_bounds,
  host_pointer,
  misaligned,
  unwritten_read,
  race,
  divergence,
  barrier_misuse,
  deadlock,
  endless,
  trap,  // Also a failed assert().
  illegal_operand,
};

struct SourceLine {
  std::string_view file;  // The whole path. It lasts as long as its module.
  int line = 0;

  auto operator<=>(const SourceLine&) const = default;
};

struct Outcome {
  Fault fault = Fault::none;  // The first one ends the launch.
  std::string message;        // The whole finding, with its thread, line, block and kernel.

  bool tolerated_race = false;
  bool tolerated_unwritten_read = false;
  bool could_fuse = false;  // Fusing, which ptxas may do, changes a value: see Launch::fuse.
  SourceLine fusion;        // The first such addition.
  std::string printed;      // By printf().
  std::uint64_t steps = 0;  // Warp instructions.
};

// What has run of one kernel since its module was loaded, or since forget_coverage().
struct Coverage {
  // One byte for each branch and other predicated instruction, in a fixed order. Bit 0: a lane ran it.
  // Bit 1: a lane skipped it. Bit 2: both happened in one warp at once.
  std::vector<std::uint8_t> branches;
  std::vector<SourceLine> lines_run;  // Sorted, and without the lines of the toolkit's and Triton's files.
  std::vector<SourceLine> lines_not_run;  // Likewise. No instruction of these ran.
};

class [[gnu::visibility("default")]] Module {
 public:
  // Throws a Refusal. A kernel's instructions are decoded only when it is first needed.
  explicit Module(std::string text);
  ~Module();

  int target() const;  // 90 for sm_90 and sm_90a.
  const std::vector<Kernel>& kernels() const;
  const std::vector<Variable>& variables() const;
  const Kernel* find_kernel(std::string_view name) const;

  // These decode the kernel, and so may throw a Refusal.
  std::size_t static_shared_bytes(const Kernel& kernel);
  Outcome launch(const Kernel& kernel, const Launch& launch);
  Coverage coverage(const Kernel& kernel);

  void forget_coverage();

 private:
  struct [[gnu::visibility("hidden")]] State;
  std::unique_ptr<State> state_;
};

// The arguments of cuTensorMapEncodeTiled, with the values of CUDA's enums.
struct TiledTensor {
  int data_type = 0;
  std::uint32_t rank = 0;
  void* data = nullptr;
  std::uint64_t extents[5] = {};  // Innermost first.
  std::uint64_t strides[4] = {};  // In bytes, from the second dimension on.
  std::uint32_t box[5] = {};
  std::uint32_t element_strides[5] = {1, 1, 1, 1, 1};
  int interleave = 0;
  int swizzle = 0;
  int fills_with_nan = 0;
};

// Writes a CUtensorMap's 128 bytes, in a layout of our own. Returns why the driver would refuse, or "".
[[gnu::visibility("default")]] std::string encode_tensor_map(const TiledTensor& tensor, void* map);

}  // namespace lb::ptx
