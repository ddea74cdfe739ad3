#include "harness/files/tensor_file.h"

#include <algorithm>
#include <filesystem>

#include "harness/base/parallel.h"
#include "harness/base/text.h"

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

void read_in_parallel(const InputFile& file, int64_t offset, std::span<std::uint8_t> data) {
  constexpr int64_t kPartBytes = 4 << 20;
  parallel_for(ceil_div(std::ssize(data), kPartBytes), kPartBytes, [&](int64_t part) {
    const int64_t start = part * kPartBytes;
    file.read(offset + start, data.subspan(start, std::min(kPartBytes, std::ssize(data) - start)));
  });
}

void require_data(const StoredTensor& tensor) {
  const int64_t size = tensor.member ? tensor.member->size : tensor.file->size();
  if (tensor.bytes <= size - tensor.offset) return;
  fail("it is cut short: it has {} bytes, and {} needs {} from byte {}", with_commas(size),
       tensor.name.empty() ? "its array" : tensor.name, with_commas(tensor.bytes),
       with_commas(tensor.offset));
}

void require_codes(const Tensor& tensor, const std::string& label) {
  tensor.for_each([&](int64_t line, int64_t col) {
    if (const auto value = tensor.stray_value(line, col)) {
      fail("{}{} is {}, and lastbit's {} holds {}", label, tensor.shape().describe_index(line, col), *value,
           tensor.format().name, tensor.format() == formats::boolean ? "0 or 1" : "the values of an int32");
    }
  });
}

[[noreturn]] void fail_pickled() {
  // safetensors refuses views and tensors that share memory, so each is copied.
  throw Error(
      "it is a pickle, as torch.save writes, and loading one can run code. In Python, give what torch.load "
      "returns to lastbit.judge or lastbit.run (docs/reference/python.md). Or convert the FILE:\n"
      "  import torch, safetensors.torch\n"
      "  saved = torch.load(FILE, 'cpu', weights_only=True)\n"
      "  saved = {'x': saved} if torch.is_tensor(saved) else saved\n"
      "  named = saved.items() if isinstance(saved, dict) else enumerate(saved)\n"
      "  dense = {str(k): v.clone(memory_format=torch.contiguous_format) for k, v in named if "
      "torch.is_tensor(v)}\n"
      "  safetensors.torch.save_file(dense, 'out.safetensors')");
}

std::vector<StoredTensor> read_npz_headers(const std::shared_ptr<const InputFile>& file) {
  std::vector<StoredTensor> tensors;
  for (const ZipMember& member : list_zip(*file)) {
    if (member.name.ends_with("/data.pkl")) fail_pickled();
    if (!member.name.ends_with(".npy")) continue;
    tensors.push_back(detail::read_npy_header(file, member));
    tensors.back().name = member.name.substr(0, member.name.size() - 4);
  }
  return tensors;
}

std::vector<StoredTensor> read_headers(const std::shared_ptr<const InputFile>& file) {
  const std::string start = file->read_text(0, std::min<int64_t>(file->size(), 64));
  if (start.starts_with("\x93NUMPY")) return {detail::read_npy_header(file, std::nullopt)};
  // A safetensors file starts with a length, which may look like any of the short signatures below.
  // Its library lets the header start with white space.
  const std::size_t brace = start.find_first_not_of(" \t\r\n", 8);
  if (brace != std::string::npos && start[brace] == '{' && !start.starts_with("PK\3\4"))
    return detail::read_safetensors_header(file);
  if (start.starts_with("PK")) return read_npz_headers(file);
  if (start.size() > 1 && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5) fail_pickled();
  if (start.starts_with("version https://git-lfs"))
    fail("it is a Git LFS pointer. Fetch the file with git lfs pull");
  if (start.empty()) fail("it is empty");
  fail(
      "it is not a safetensors, .npy or .npz file{}. Give raw bytes a type and a shape, as in {}:bf16:37x100",
      start.size() < 9 ? ", or is cut short" : "", file->path());
}

bool is_json(const InputFile& file) {
  const std::string start = file.read_text(0, std::min<int64_t>(file.size(), 8));
  const std::size_t first = start.find_first_not_of(" \t\r\n\xEF\xBB\xBF");
  return first != std::string::npos && start[first] == '{' && start.find('\0') == std::string::npos;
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

bool StoredTensor::is_same_as(const StoredTensor& other) const {
  std::error_code ignored;
  return file != nullptr && other.file != nullptr && name == other.name &&
         std::filesystem::equivalent(file->path(), other.file->path(), ignored);
}

std::string StoredTensor::advice() const {
  const auto is = [&](std::string_view safetensors, std::string_view npy) {
    return type == safetensors || type.ends_with(npy);
  };
  if (is("F64", "f8")) return ". Convert it first, with x.astype(numpy.float32) or x.float()";
  if (is("I64", "i8") || is("U64", "u8")) return ". Convert it first, with x.astype(numpy.int32) or x.int()";
  if (type.starts_with("F6_")) return ". Save it as U8, one element to a byte, and name its format";
  return "";
}

Tensor StoredTensor::read(const Format& as, const Shape& shape) const {
  Tensor tensor(as, shape);
  if (one_per_byte && as.storage_bits < 8) {
    const Tensor spread = read(formats::u8, shape);
    tensor.generate([&](int64_t line, int64_t col) { return spread.at(line, col) & as.storage_mask(); });
    return tensor;
  }
  // safetensors's F4 starts a row in mid-byte, if the one before it is odd.
  if (type == "F4" && tensor.has_spare_nibble() && shape.lines() > 1 && shape.cols == dims.back()) {
    const Tensor flat = read(as, Shape::of(shape.elements()));
    tensor.generate([&](int64_t line, int64_t col) { return flat.at(0, line * shape.cols + col); });
    return tensor;
  }
  const std::span<std::uint8_t> data = tensor.bytes();
  if (std::ssize(data) != bytes) {
    fail("{} has {} bytes, and {} of {} take {}", label(), bytes, shape.describe(), as.name, data.size());
  }
  member ? read_zip_member(*file, *member, offset, data) : read_in_parallel(*file, offset, data);
  const int64_t unit = unit_bytes(as);
  for (auto at = data.begin(); big_endian && at != data.end(); at += unit) std::reverse(at, at + unit);
  if (column_major) to_row_major(data, dims, unit);
  if (as == formats::int64 || as == formats::boolean) require_codes(tensor, label());
  return tensor;
}

std::vector<StoredTensor> detail::open_container(const std::shared_ptr<const InputFile>& file) try {
  std::vector<StoredTensor> tensors = read_headers(file);
  std::ranges::for_each(tensors, require_data);
  return tensors;
} catch (const ReadError&) {
  throw;
} catch (const Error& error) {
  throw ReadError(file->path(), error.what());
}

std::vector<StoredTensor> open_tensor_file(const std::string& path) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) return detail::open_shard_folder(path);
  const auto file = std::make_shared<const InputFile>(path);
  return is_json(*file) ? detail::open_shard_index(*file) : detail::open_container(file);
}

std::optional<StoredTensor> open_raw_file(const std::string& path, std::string_view layout) {
  const std::vector<std::string> words = split(layout, ':');
  Param type = choice("the type", {}, "");
  for (const Format* format : all_formats()) type.choices.emplace_back(format->name);
  const std::optional<Value> position = words.size() == 2 ? type.try_parse(words[0]) : std::nullopt;
  if (!position) return std::nullopt;

  StoredTensor tensor{std::make_shared<const InputFile>(path), "", words[0], all_formats()[*position]};
  const Param length = extent(text("an extent of {}", path), {}, "");
  for (const std::string& word : split(words[1], 'x')) tensor.dims.push_back(length.parse(word));
  std::vector<int64_t> in_bytes = tensor.dims;
  in_bytes.back() = row_bytes(*tensor.format, in_bytes.back());
  tensor.bytes = detail::stored_bytes(in_bytes, 8);
  if (tensor.bytes != tensor.file->size()) {
    fail("{} has {} bytes, and {} of {} take {}", path, with_commas(tensor.file->size()), words[1], words[0],
         with_commas(tensor.bytes));
  }
  return tensor;
}

}  // namespace lastbit
