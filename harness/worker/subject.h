// A subject computes the outputs of a call. It sees only an arena: one run of bytes that holds every tensor
// and the guards around them.
#pragma once

#include <functional>
#include <set>

#include "harness/model/config.h"
#include "harness/model/definition.h"
#include "harness/model/layout.h"
#include "harness/worker/kernel_trace.h"

namespace lastbit {

struct Argument {
  std::string name;
  std::string text;
  int64_t integer = 0;
  std::uint32_t real_bits = 0;
};

// `count` runs of bytes that the arena and a large tensor have in common.
struct Pieces {
  int64_t in_arena = 0;
  int64_t in_tensor = 0;  // From the tensor's first element. Negative for the guard before it.
  int64_t bytes = 0;
  int64_t count = 1;
  int64_t arena_step = 0;
  int64_t tensor_step = 0;
};

// A tensor that is larger in the call than in the arena, which holds only pieces of it.
struct LargeTensor {
  std::size_t tensor = 0;  // Its place among the invocation's.
  int64_t batch = 0;
  int64_t rows = 0;
  int64_t cols = 0;
  int64_t pitch = 0;
  int64_t bytes = 0;               // From its first element to the end of the last piece.
  bool has_more_elements = false;  // Than its pieces. If it is read, they are zero bits.
  bool is_read = false;
  std::vector<Pieces> pieces = {};
  View view = {};
};

// How the work is put on a device's stream.
enum class Launch {
  plain,        // On an idle device.
  late_inputs,  // Behind a delayed copy of the inputs.
  graph         // Captured while the inputs are zeros, and replayed on the real ones.
};

// Positions are bytes from the start of the arena.
struct Placement {
  std::string name;
  std::string format;
  int64_t batch = 0;
  int64_t rows = 0;
  int64_t cols = 0;
  int64_t pitch = 0;
  View view = {};
  int64_t guard_begin = 0;  // A multiple of 256, as is guard_end.
  int64_t begin = 0;        // The first element.
  int64_t end = 0;          // Just past the last element.
  int64_t guard_end = 0;
  std::optional<std::size_t> in_place_of = {};  // The input that has the same place.
};

struct Invocation {
  std::string op;
  std::vector<Argument> arguments;
  std::vector<Placement> tensors;
  int64_t arena_bytes = 0;
  std::uint64_t schedule = 0;
  std::uint8_t scratch_poison = 0;
  // Each tensor gets an allocation that ends where it does, so that a memory checker sees an overrun.
  bool exact_allocations = false;
  // These two are used only as the subject's Abilities allow.
  std::vector<LargeTensor> large_tensors;
  Launch launch = Launch::plain;
  Config config;
  Definition definition = {};  // Of a user's own op. Otherwise it has no name.

  // The tensor whose memory this one has: itself, unless it is in place.
  std::size_t owner_of(std::size_t tensor) const { return tensors[tensor].in_place_of.value_or(tensor); }
};

// The refusal of a call that does not fit in the subject's memory. A run that has one did not run.
inline constexpr const char* kTooLittleMemory = "too little memory";

struct Outcome {
  enum class Status { ok, unsupported, error, fault, crash, timeout };

  Status status = Status::ok;
  std::string message;
  std::string cause;  // Of a failure, in a few words that tell it from others. Findings store it.
  std::set<std::string> variants;
  std::uint64_t most_blocks = 0;  // Of any one launch. 0 if the subject does not say.
  double seconds = 0;
  std::set<std::string> omitted;         // Outputs that the subject does not compute.
  std::vector<std::uint32_t> coverage;   // Features of the path taken, if the kernel is instrumented.
  std::set<std::string> caveats;         // What the subject knows that a pass does not show.
  bool was_killed = false;               // Of a crash: by SIGKILL, which a kernel seldom causes itself.
  bool capture_failed = false;           // Of a graph. Its replay never began.
  std::set<std::string> other_variants;  // Those that the call shows there to be, if the subject lists none.
  NamedConfigs configs;                  // That its autotuners took.
  std::map<std::string, std::string> stray_writes;  // Where, by the tensor that the subject allocated itself.
  std::set<std::string> remarks;                    // As a verdict's.
  KernelTrace trace = {};

  bool ruins_process() const { return status >= Status::fault; }

  void explain(const std::string& its_cause, const std::string& detail) {
    cause = its_cause;
    message = its_cause + ": " + detail;
  }
};

// What a subject can be put through, and what it promises, beyond right values from a plain call.
struct Abilities {
  bool large_tensors = false;
  bool late_inputs = false;
  bool graphs = false;
  bool repeatable = false;
  bool batch_invariant = false;
  bool strides = false;  // It takes tensors that do not lie in rows.
};

struct SubjectInfo {
  std::string name;
  std::string device;                                           // Empty for host memory.
  std::map<std::string, std::set<std::string>> variants_by_op;  // Has a key for each op that it implements.
  bool all_parameters = false;
  bool added_parameters = false;
  std::string plugin;  // The path that the user gave. Empty for our own backends.
  Abilities abilities;
  bool is_reference = false;

  bool implements(const std::string& op) const { return variants_by_op.contains(op); }
  std::string label() const { return plugin.empty() ? name : name + " of " + plugin; }
};

using Arena = std::span<std::uint8_t>;

// May be called from several threads at once.
class Subject {
 public:
  virtual ~Subject() = default;

  virtual const SubjectInfo& info() const = 0;

  // Calls `prepare` on an arena, computes, and if that went well calls `collect` on it.
  virtual Outcome run(const Invocation& invocation, double timeout_seconds,
                      const std::function<void(Arena)>& prepare,
                      const std::function<void(Arena)>& collect) = 0;

  // The next call runs in a new process, which has none of the state that earlier calls left.
  virtual void restart() {}
};

}  // namespace lastbit
