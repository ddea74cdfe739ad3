#include "harness/tensor_file.h"

#include <algorithm>

#include "harness/text.h"

namespace lastbit {
namespace {

void to_row_major(std::span<std::uint8_t> bytes, const std::vector<int64_t>& dims, int64_t unit) {
  const std::vector<std::uint8_t> stored(bytes.begin(), bytes.end());
  for (int64_t element = 0; element < std::ssize(stored) / unit; ++element) {
    int64_t rest = element;
    int64_t position = 0;
    for (const int64_t extent : dims) {
      position = position * extent + rest % extent;
      rest /= extent;
    }
    std::memcpy(&bytes[position * unit], &stored[element * unit], unit);
  }
}

}  // namespace

int64_t detail::stored_bytes(const std::vector<int64_t>& dims, int bits) {
  constexpr std::size_t kMaxRank = 64;
  if (dims.size() > kMaxRank) fail("a tensor has {} dimensions, and the limit is {}", dims.size(), kMaxRank);
  // Zeros are left out of the product, so that an empty tensor's other extents are safe to fold too.
  int64_t total = bits;
  for (const int64_t extent : dims) {
    if (__builtin_mul_overflow(total, std::max<int64_t>(extent, 1), &total))
      fail("a tensor's shape is impossibly large");
  }
  return std::ranges::count(dims, 0) > 0 ? 0 : total / 8 + (total % 8 != 0 ? 1 : 0);
}

Tensor StoredTensor::read(const Format& as, const Shape& shape) const {
  Tensor tensor(as, shape);
  const std::span<std::uint8_t> data = tensor.bytes();
  if (std::ssize(data) != bytes) {
    fail("{} has {} bytes, and {} of {} take {}", label(), bytes, shape.describe(), as.name, data.size());
  }
  file->read(offset, data);
  const int64_t unit = unit_bytes(as);
  for (auto at = data.begin(); big_endian && at != data.end(); at += unit) std::reverse(at, at + unit);
  if (column_major) to_row_major(data, dims, unit);
  return tensor;
}

std::vector<StoredTensor> open_tensor_file(const std::string& path) {
  const auto file = std::make_shared<const InputFile>(path);
  const std::string start = file->read_text(0, std::min<int64_t>(file->size(), 9));
  if (start.empty()) fail("{} is empty. Tensors are read from safetensors and .npy files", path);
  const bool is_npy = start.starts_with("\x93NUMPY");
  if (!is_npy && (start.size() < 9 || start[8] != '{')) {
    const bool pickled = start.starts_with("PK") || start.starts_with("\x80");
    fail("{} is not a safetensors or .npy file{}", path,
         pickled
             ? ". It looks like a .pt or .npz file: save it with safetensors.torch.save_file or numpy.save"
         : start.size() < 9 ? ", or is cut short"
                            : "");
  }
  try {
    std::vector<StoredTensor> tensors =
        is_npy ? std::vector{detail::read_npy_header(file)} : detail::read_safetensors_header(file);
    std::ranges::stable_sort(tensors, {}, &StoredTensor::offset);
    for (const StoredTensor& tensor : tensors) {
      if (tensor.bytes <= file->size() - tensor.offset) continue;
      fail("it is cut short: it has {} bytes, and {} needs {} from byte {}", with_commas(file->size()),
           tensor.name.empty() ? "its array" : tensor.name, with_commas(tensor.bytes),
           with_commas(tensor.offset));
    }
    return tensors;
  } catch (const Error& error) {
    fail("cannot read {}: {}", path, error.what());
  }
}

}  // namespace lastbit
