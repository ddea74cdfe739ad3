// Tensors in safetensors and .npy files. Opening a file reads and checks its header only.
#pragma once

#include <memory>

#include "harness/files.h"
#include "harness/op.h"

namespace lastbit {

struct StoredTensor {
  std::shared_ptr<const InputFile> file;
  std::string name;
  std::string type;                // As the file spells it.
  const Format* format = nullptr;  // Null for a type that no op takes.
  std::vector<int64_t> dims = {};
  int64_t offset = 0;
  int64_t bytes = 0;
  bool big_endian = false;
  bool column_major = false;

  std::string label() const { return name.empty() ? file->path() : file->path() + ":" + name; }

  // The stored bytes, row-major and little-endian, as a tensor that has as many.
  Tensor read(const Format& as, const Shape& shape) const;
};

// In the order of their data. The kind of file is told by its contents, not its name.
std::vector<StoredTensor> open_tensor_file(const std::string& path);

// Writes the tensors that `specs` marks as outputs.
void write_safetensors(const std::string& path, const TensorSpecs& specs, const Tensors& tensors);

namespace detail {
std::vector<StoredTensor> read_safetensors_header(const std::shared_ptr<const InputFile>& file);
StoredTensor read_npy_header(const std::shared_ptr<const InputFile>& file);
// The bytes that `dims` take. Throws if that overflows.
int64_t stored_bytes(const std::vector<int64_t>& dims, int bits);
}  // namespace detail

}  // namespace lastbit
