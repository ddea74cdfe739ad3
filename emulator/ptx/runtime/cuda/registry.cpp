// The functions by which nvcc's code makes its kernels and variables known, when a library is loaded.
#include <deque>
#include <map>

#include "api.h"

namespace lb::ptx {
namespace {

struct Source {
  const void* fatbin = nullptr;
  std::shared_ptr<Module> module;

  // Throws a Refusal.
  Module& load() {
    if (!module) module = std::make_shared<Module>(ptx_in_fatbin(fatbin));
    return *module;
  }
};

struct Symbol {
  Source* source = nullptr;
  std::string name;
  Function function;
};

// nvcc's static initializers fill these two.
std::deque<Source>& sources() {
  static std::deque<Source> all;
  return all;
}

std::map<const void*, Symbol>& symbols() {
  static std::map<const void*, Symbol> by_host_address;
  return by_host_address;
}

void add_symbol(void** source, const void* on_host, const char* name) {
  symbols().emplace(on_host, Symbol{reinterpret_cast<Source*>(source), name, {}});
}

template <class Load>
auto load_symbol(const void* on_host, const Load& load) -> decltype(load(symbols().at(on_host))) {
  const auto found = symbols().find(on_host);
  if (found == symbols().end()) return nullptr;
  try {
    return load(found->second);
  } catch (const Refusal& refusal) {
    refuse(refusal.what());
    return nullptr;
  }
}

}  // namespace

bool has_kernels() { return !symbols().empty(); }

Function* find_function(const void* stub) {
  return load_symbol(stub, [](Symbol& symbol) -> Function* {
    if (symbol.function.kernel != nullptr) return &symbol.function;
    Module& module = symbol.source->load();
    const Kernel* kernel = module.find_kernel(symbol.name);
    if (kernel == nullptr) return nullptr;
    const auto static_bytes = static_cast<int>(module.static_shared_bytes(*kernel));
    symbol.function = {symbol.source->module, kernel, static_bytes, kDefaultSharedBytes - static_bytes};
    return &symbol.function;
  });
}

const Variable* find_variable(const void* symbol) {
  return load_symbol(symbol, [](const Symbol& known) -> const Variable* {
    for (const Variable& variable : known.source->load().variables()) {
      if (variable.name != known.name) continue;
      share({variable.name, variable.data, variable.bytes});
      return &variable;
    }
    return nullptr;
  });
}

}  // namespace lb::ptx

using namespace lb::ptx;

extern "C" {

void** __cudaRegisterFatBinary(void* fatbin) {
  return reinterpret_cast<void**>(&sources().emplace_back(Source{fatbin, nullptr}));
}

void __cudaRegisterFatBinaryEnd(void** /*source*/) {}
void __cudaUnregisterFatBinary(void** /*source*/) {}
char __cudaInitModule(void** /*source*/) { return 1; }

// These three have further arguments, which say nothing that the PTX does not.
void __cudaRegisterFunction(void** source, const char* stub, char* /*unused*/, const char* name) {
  add_symbol(source, stub, name);
}

void __cudaRegisterVar(void** source, char* on_host, char* /*unused*/, const char* name) {
  add_symbol(source, on_host, name);
}

void __cudaRegisterManagedVar(void** source, void** pointer, char* /*unused*/, const char* name) {
  add_symbol(source, static_cast<const void*>(pointer), name);
  if (const Variable* variable = find_variable(static_cast<const void*>(pointer))) *pointer = variable->data;
}

}  // extern "C"
