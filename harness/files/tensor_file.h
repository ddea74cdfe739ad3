// Tensors in the files that people save (docs/reference/tensor-files.md). Opening a file reads and checks its
// header only.
#pragma once

#include <memory>

#include "harness/files/zip.h"
#include "harness/model/op.h"

namespace lastbit {

struct StoredTensor {
  std::shared_ptr<const InputFile> file;
  std::string name;
  std::string type;                // As the file spells it.
  const Format* format = nullptr;  // Null for a type that no op takes.
  std::vector<int64_t> dims = {};
  int64_t offset = 0;  // In the member, if there is one.
  int64_t bytes = 0;
  std::optional<ZipMember> member = {};
  bool big_endian = false;
  bool column_major = false;
  bool one_per_byte = false;  // Even if it turns out to be FP4, as ml_dtypes stores that.

  std::string label() const { return name.empty() ? file->path() : file->path() + ":" + name; }
  bool is_same_as(const StoredTensor& other) const;  // Under whichever path.
  // A sentence on how to convert a type that no op takes, after ". ". Empty if there is no obvious way.
  std::string advice() const;

  // The stored bytes, row-major and little-endian, as a tensor that has as many.
  Tensor read(const Format& as, const Shape& shape) const;
};

// A safetensors, .npy or .npz file, a sharded checkpoint's index, or its folder. The kind of file is told by
// its contents, not its name. Tensors come in the order of their data.
std::vector<StoredTensor> open_tensor_file(const std::string& path);

// A file of nothing but elements. Nothing unless `layout` has the form "bf16:37x100".
std::optional<StoredTensor> open_raw_file(const std::string& path, std::string_view layout);

// Writes those of `tensors` that `specs` names.
void write_safetensors(const std::string& path, const TensorSpecs& specs, const Tensors& tensors);

namespace detail {
std::vector<StoredTensor> read_safetensors_header(const std::shared_ptr<const InputFile>& file);
StoredTensor read_npy_header(const std::shared_ptr<const InputFile>& file,
                             const std::optional<ZipMember>& member);
std::vector<StoredTensor> open_shard_index(const InputFile& index);
std::vector<StoredTensor> open_shard_folder(const std::string& folder);
// As open_tensor_file, for a file that holds tensors itself.
std::vector<StoredTensor> open_container(const std::shared_ptr<const InputFile>& file);
// The bytes that `dims` take. Throws if that overflows.
int64_t stored_bytes(const std::vector<int64_t>& dims, int bits);
}  // namespace detail

}  // namespace lastbit
