// A module's kernels and variables, and what surrounds a launch.
#include <algorithm>
#include <cfenv>
#include <cstdlib>
#include <utility>

#include "emulator/checks/wording.h"
#include "emulator/ptx/decode/builder.h"
#include "emulator/ptx/machine/state.h"
#include "executor.h"
#include "variables.h"

namespace lb::ptx {
namespace {

constexpr std::size_t kMostParameterBytes = 32764;
constexpr int kLatestTarget = 90;

Kernel describe_kernel(const Function& function) {
  Kernel kernel{.name = std::string(function.name),
                .most_threads = static_cast<u32>(std::min<u64>(function.most_threads, 1024)),
                .required_block = function.required_block,
                .required_cluster = function.required_cluster};
  for (const Declaration& declared : function.parameters) {
    const std::size_t offset = (kernel.parameter_bytes + declared.alignment - 1) & -declared.alignment;
    kernel.parameters.push_back(
        {std::string(declared.name), std::string(name_of(declared.type)), offset, declared.bytes});
    kernel.parameter_bytes = offset + declared.bytes;
    if (kernel.parameter_bytes > kMostParameterBytes)
      refuse_line(declared.line, "a kernel has over 32 KB of parameters");
  }
  return kernel;
}

Dim3 cluster_shape_of(const Kernel& kernel, const Launch& launch) {
  return launch.cluster.count() > 0            ? launch.cluster
         : kernel.required_cluster.count() > 0 ? kernel.required_cluster
                                               : Dim3{};
}

std::string spelled(const Dim3& shape) {
  return "(" + std::to_string(shape.x) + ", " + std::to_string(shape.y) + ", " + std::to_string(shape.z) +
         ")";
}

// Why a GPU would refuse the launch, or nothing.
std::string refusal_of(const Program& program, const Kernel& kernel, const Launch& launch) {
  const int target = program.syntax->target;
  const u64 most_shared = (target >= 90 ? 227 : 163) << 10;
  const Dim3 cluster = cluster_shape_of(kernel, launch);
  emu::LaunchLimits limits(launch.grid, launch.block);
  limits.check("dynamic shared memory, in bytes,", launch.dynamic_shared_bytes, 0,
               most_shared - program.static_shared_bytes);
  for (const u64 blocks : {u64{cluster.x}, u64{cluster.y}, u64{cluster.z}, cluster.count()}) {
    limits.check("the number of blocks in a cluster", blocks, 1, 16);
  }
  if (!limits.refusal.empty()) return limits.refusal;
  if (kernel.required_block.count() > 0 && launch.block != kernel.required_block) {
    return "launch refused: the block is " + spelled(launch.block) + ", and the kernel requires " +
           spelled(kernel.required_block);
  }
  if (launch.block.count() > kernel.most_threads)
    return emu::describe_launch_bounds(launch.block.count(), kernel.most_threads);
  if (kernel.required_cluster.count() > 0 && cluster != kernel.required_cluster) {
    return "launch refused: the cluster is " + spelled(cluster) + ", and the kernel requires " +
           spelled(kernel.required_cluster);
  }
  if (launch.grid.x % cluster.x != 0 || launch.grid.y % cluster.y != 0 || launch.grid.z % cluster.z != 0) {
    return "launch refused: the grid " + spelled(launch.grid) + " is no multiple of the cluster " +
           spelled(cluster);
  }
  if (launch.arguments.size() < kernel.parameter_bytes) {
    return "launch refused: the kernel takes " + std::to_string(kernel.parameter_bytes) +
           " bytes of arguments, and got " + std::to_string(launch.arguments.size());
  }
  return "";
}

GlobalRegion host_region(std::string_view name, const void* data, u64 bytes, u64 address, bool is_read_only) {
  return {address != 0 ? address : reinterpret_cast<u64>(data), bytes,
          static_cast<u8*>(const_cast<void*>(data)), name, is_read_only};
}

// Regions that overlap become one, with the name of the first.
void map_memory(Grid& grid, const Variables& variables) {
  const Launch& launch = grid.launch;
  std::vector<GlobalRegion> all = {host_region("the kernel's parameters", launch.arguments.data(),
                                               grid.kernel.parameter_bytes, kParameterWindow, true)};
  if (launch.is_cooperative)
    all.push_back(host_region("the grid's barrier", grid.workspace, sizeof grid.workspace, 0, false));
  for (const Region& region : launch.regions)
    all.push_back(host_region(region.name, region.data, region.bytes, region.address, false));
  for (const Variable& variable : variables.all) {
    const bool is_constant = grid.program.syntax->variables.at(variable.name).space == Space::constant;
    all.push_back(host_region(variable.name, variable.data, variable.bytes, 0, is_constant));
  }
  std::ranges::stable_sort(all, {}, &GlobalRegion::address);
  for (const GlobalRegion& region : all) {
    GlobalRegion* last = grid.memory.empty() ? nullptr : &grid.memory.back();
    if (last != nullptr && region.address - last->address < last->bytes) {
      last->bytes = std::max(last->bytes, region.address - last->address + region.bytes);
    } else {
      grid.memory.push_back(region);
    }
  }
}

// PyTorch, for one, may have told the CPU to flush subnormals.
class DefaultArithmetic {
 public:
  DefaultArithmetic() {
    std::fegetenv(&callers_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultArithmetic() { std::fesetenv(&callers_); }
  DefaultArithmetic(const DefaultArithmetic&) = delete;
  DefaultArithmetic& operator=(const DefaultArithmetic&) = delete;

 private:
  std::fenv_t callers_;
};

}  // namespace

struct Module::State {
  explicit State(std::string ptx) : text(std::move(ptx)), syntax(parse_module(text)), variables(syntax) {}

  Program& program_of(const Kernel& kernel) {
    auto known = programs.find(kernel.name);
    if (known == programs.end())
      known = programs.emplace(kernel.name, decode_kernel(syntax, variables.addresses, kernel)).first;
    return known->second;
  }

  std::string text;
  Syntax syntax;
  Variables variables;
  std::vector<Kernel> kernels;
  std::map<std::string, Program> programs;
};

Module::Module(std::string text) {
#ifdef __AVX2__
  if (!__builtin_cpu_supports("avx2")) throw Refusal("the PTX executor needs a CPU with AVX2");
#endif
  state_ = std::make_unique<State>(std::move(text));
  if (target() > kLatestTarget) {
    throw Refusal("the PTX is for sm_" + std::to_string(target()) +
                  ", and the executor is an H100: compile for sm_90 or earlier");
  }
  for (const std::string_view name : state_->syntax.kernels)
    state_->kernels.push_back(describe_kernel(state_->syntax.functions.at(name)));
}

Module::~Module() = default;

int Module::target() const { return state_->syntax.target; }

const std::vector<Kernel>& Module::kernels() const { return state_->kernels; }

const std::vector<Variable>& Module::variables() const { return state_->variables.all; }

const Kernel* Module::find_kernel(std::string_view name) const {
  const auto found = std::ranges::find(state_->kernels, name, &Kernel::name);
  return found == state_->kernels.end() ? nullptr : &*found;
}

std::size_t Module::static_shared_bytes(const Kernel& kernel) {
  return state_->program_of(kernel).static_shared_bytes;
}

Outcome Module::launch(const Kernel& kernel, const Launch& launch) {
  const DefaultArithmetic arithmetic;
  Program& program = state_->program_of(kernel);
  if (std::string refusal = refusal_of(program, kernel, launch); !refusal.empty())
    return {Fault::launch_refused, refusal};
  Grid grid{program, kernel, launch, cluster_shape_of(kernel, launch)};
  map_memory(grid, state_->variables);
  program.has_run = true;
  try {
    run_grid(grid);
  } catch (const Finding& found) {
    grid.outcome.fault = found.fault;
    grid.outcome.message = found.what();
  }
  return std::move(grid.outcome);
}

Coverage Module::coverage(const Kernel& kernel) { return coverage_of(state_->program_of(kernel)); }

void Module::forget_coverage() {
  for (auto& [name, program] : state_->programs) {
    if (!std::exchange(program.has_run, false)) continue;
    for (Instruction& instruction : program.code) instruction.seen = 0;
  }
}

}  // namespace lb::ptx
