#include "shared_memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <new>
#include <vector>

#include "asan.h"
#include "block.h"
#include "races.h"
#include "shared_limit.h"

namespace lb::emu {
namespace {

// A variable owns whole stripes, and leaves one empty on either side. So an overrun names the right one.
constexpr std::size_t kStripeBytes = std::size_t{32} << 10;
constexpr std::uintptr_t kUnmapped = -kSharedMappingBytes;

// A variable at namespace scope is placed by a static initializer, so these must need none.
constinit std::vector<std::unique_ptr<SharedVariable>> variables;
constinit std::vector<SharedVariable*> stripe_owners;
constinit std::vector<SharedVariable*> used;  // Those of every launch, and then those of this one.
std::size_t used_by_every_launch = 0;
std::uint8_t* mapping = nullptr;

SharedVariable& place(const SharedDeclaration& declaration) {
  if (mapping == nullptr) {
    void* memory = mmap(nullptr, kSharedMappingBytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) throw std::bad_alloc();
    mapping = static_cast<std::uint8_t*>(memory);
    shared_mapping = reinterpret_cast<std::uintptr_t>(memory);
  }
  const std::size_t stripes = declaration.bytes / kStripeBytes + 3;
  if ((stripe_owners.size() + stripes) * kStripeBytes > kSharedMappingBytes) throw std::bad_alloc();
  std::uint8_t* const begin = mapping + stripe_owners.size() * kStripeBytes;
  // No better aligned than it was declared, so that a vector access which relies on luck is caught.
  std::uint8_t* const data = begin + kStripeBytes + (declaration.alignment < 16 ? declaration.alignment : 0);
  LB_IF_ASAN(__asan_poison_memory_region(begin, stripes * kStripeBytes));
  variables.push_back(
      std::make_unique<SharedVariable>(SharedVariable{declaration, data, variables.size(), false}));
  stripe_owners.resize(stripe_owners.size() + stripes, variables.back().get());
  return *variables.back();
}

SharedVariable& dynamic_variable() {
  static SharedVariable& variable = place({"dynamic shared memory", {}, kMostSharedBytes, 0, 16});
  return variable;
}

SharedVariable* owner_of(const volatile void* address) {
  const std::size_t stripe = (reinterpret_cast<std::uintptr_t>(address) - shared_mapping) / kStripeBytes;
  return stripe < stripe_owners.size() ? stripe_owners[stripe] : nullptr;
}

void use(SharedVariable& variable) {
  variable.in_use = true;
  used.push_back(&variable);
  LB_IF_ASAN(__asan_unpoison_memory_region(variable.data, variable.bytes));
  std::memset(variable.data, junk_byte(), variable.bytes);
  if (!in_launch()) used_by_every_launch = used.size();
}

std::string describe_place(const SharedVariable* variable, const volatile void* address, std::size_t bytes) {
  if (variable == nullptr || !variable->in_use) return "far outside every shared variable";
  const std::ptrdiff_t offset = static_cast<const volatile std::uint8_t*>(address) - variable->data;
  const std::size_t count = variable->bytes / std::max<std::size_t>(variable->element_bytes, 1);
  return variable->describe(offset < 0 ? offset : offset + static_cast<std::ptrdiff_t>(bytes) - 1) +
         ", which has " + std::to_string(count);
}

}  // namespace

std::uintptr_t shared_mapping = kUnmapped;

std::string SharedVariable::describe(std::ptrdiff_t byte) const {
  const auto unit = static_cast<std::ptrdiff_t>(std::max<std::size_t>(element_bytes, 1));
  const std::ptrdiff_t index = (byte < 0 ? byte - unit + 1 : byte) / unit;
  std::string text = (element_bytes == 0 ? "byte " : "element ") + std::to_string(index) + " of " + name;
  if (site.file == nullptr) return text;
  return text + " (declared at " + describe_site(site) + ")";
}

void* place_shared(const SharedDeclaration& declaration) { return place(declaration).data; }

void* dynamic_shared() { return dynamic_variable().data; }

bool use_shared(const volatile void* variable) {
  if (SharedVariable& owner = *owner_of(variable); !owner.in_use) {
    use(owner);
    if (in_launch()) count_static_shared(owner.bytes);
  }
  return true;
}

void begin_shared_memory(std::size_t dynamic_bytes) {
  dynamic_variable().bytes = dynamic_bytes;
  use(dynamic_variable());
}

bool launch_has_shared_memory() { return used.size() > 1 || dynamic_variable().bytes > 0; }

void refill_shared_memory() {
  for (const SharedVariable* variable : used) std::memset(variable->data, junk_byte(), variable->bytes);
}

void end_shared_memory() {
  for (; used.size() > used_by_every_launch; used.pop_back()) {
    used.back()->in_use = false;
    LB_IF_ASAN(__asan_poison_memory_region(used.back()->data, used.back()->bytes));
  }
}

void access_shared(const volatile void* address, std::size_t bytes, Use use, const void* instruction) {
  if (running_thread < 0 || bytes == 0) return;
  if (runs_in_lockstep(*running_path)) keep_in_step(use == Use::read ? Action::read : Action::write);
  const SharedVariable* variable = owner_of(address);
  if (variable != nullptr && variable->in_use) {
    const std::size_t offset = static_cast<const volatile std::uint8_t*>(address) - variable->data;
    if (offset < variable->bytes && bytes <= variable->bytes - offset) {
      record_access(*variable, offset, bytes, use, instruction);
      return;
    }
  }
  raise_finding(describe_overrun("shared", describe_thread(running_thread, instruction), use,
                                 describe_place(variable, address, bytes)));
}

void note_atomic(const volatile void* address, std::size_t bytes, Use use, const void* instruction) {
  if (running_thread >= 0) order_after_fences();
  if (is_shared(address)) access_shared(address, bytes, use, instruction);
}

}  // namespace lb::emu
