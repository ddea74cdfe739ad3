// The safetensors format: a 64-bit length, a JSON header of that length, and the data.
#include <algorithm>
#include <numeric>

#include "harness/base/json.h"
#include "harness/base/text.h"
#include "harness/files/tensor_file.h"

namespace lastbit {
namespace {

constexpr int64_t kMaxHeaderBytes = 100'000'000;  // The safetensors library's own limit.

struct TypeName {
  std::string_view name;
  const Format* format;
};

constexpr TypeName kTypes[] = {
    {"F32", &formats::f32},
    {"BF16", &formats::bf16},
    {"F16", &formats::f16},
    {"F8_E4M3", &formats::e4m3},
    {"F8_E4M3FNUZ", &formats::e4m3fnuz},
    {"F8_E5M2", &formats::e5m2},
    {"F8_E8M0", &formats::e8m0},
    {"F8_E5M2FNUZ", &formats::e5m2fnuz},
    {"I8", &formats::int8},
    {"I16", &formats::int16},
    {"I32", &formats::int32},
    {"I64", &formats::int64},
    {"U8", &formats::u8},
    {"U16", &formats::u16},
    {"U32", &formats::u32},
    {"BOOL", &formats::u8},
    {"F4", &formats::e2m1},
};

// Of the types that no op takes. A type from a later release of the format has no entry.
constexpr std::pair<std::string_view, int> kOtherBits[] = {
    {"F64", 64}, {"U64", 64}, {"C64", 64}, {"F6_E2M3", 6}, {"F6_E3M2", 6}};

void require_size(const StoredTensor& tensor) {
  int bits = tensor.format != nullptr ? tensor.format->storage_bits : 0;
  for (const auto& [type, width] : kOtherBits) bits = type == tensor.type ? width : bits;
  if (bits == 0) return;
  const int64_t needed = detail::stored_bytes(tensor.dims, bits);
  if (tensor.bytes != needed)
    fail("{} has {} bytes of data, and its shape and type need {}", tensor.name, tensor.bytes, needed);
  if (std::accumulate(tensor.dims.begin(), tensor.dims.end(), int64_t{bits}, std::multiplies()) % 8 != 0)
    fail("{} ends in the middle of a byte", tensor.name);
}

// The format has each byte of the data in exactly one tensor. A file that breaks this was written wrongly.
void require_tiling(const std::vector<StoredTensor>& in_order, int64_t data_start, int64_t file_size) {
  const auto fail_unused = [&](int64_t from, int64_t to) {
    fail("no tensor covers {} of its data, from offset {}", counted(to - from, "byte"), from - data_start);
  };
  int64_t end = data_start;
  for (std::size_t i = 0; i < in_order.size(); ++i) {
    const StoredTensor& tensor = in_order[i];
    if (tensor.offset < end) fail("the data of {} and {} overlap", in_order[i - 1].name, tensor.name);
    if (tensor.offset > end) fail_unused(end, tensor.offset);
    end += tensor.bytes;
  }
  if (end < file_size) fail_unused(end, file_size);
}

}  // namespace

std::vector<StoredTensor> detail::read_safetensors_header(const std::shared_ptr<const InputFile>& file) {
  std::uint64_t length = 0;
  file->read(0, {reinterpret_cast<std::uint8_t*>(&length), sizeof length});
  if (length > kMaxHeaderBytes)
    fail("its header claims {} bytes, and the limit is {}", length, with_commas(kMaxHeaderBytes));
  const auto data_start = static_cast<int64_t>(8 + length);
  if (data_start > file->size()) {
    fail("it is cut short: it has {} bytes, and its header alone needs {}", with_commas(file->size()),
         with_commas(data_start));
  }
  const Json header = parse_json(file->read_text(8, data_start - 8));

  std::vector<StoredTensor> tensors;
  for (const auto& [name, entry] : JsonView(header, "").members()) {
    if (name == "__metadata__") {
      if (entry.raw().is_null()) continue;
      for (const auto& [key, value] : entry.members()) value.string();  // Throws if it is none.
      continue;
    }
    StoredTensor tensor{.file = file, .name = name, .type = entry["dtype"].string()};
    const auto* type = std::ranges::find(kTypes, tensor.type, &TypeName::name);
    if (type != std::end(kTypes)) tensor.format = type->format;
    for (const JsonView& extent : entry["shape"].elements()) tensor.dims.push_back(extent.count());
    const std::vector<JsonView> range = entry["data_offsets"].elements();
    constexpr int64_t kMaxOffset = int64_t{1} << 62;
    if (range.size() != 2 || range[0].count(kMaxOffset) > range[1].count(kMaxOffset)) {
      fail("{}.data_offsets must be a start and an end", name);
    }
    tensor.offset = data_start + range[0].count();
    tensor.bytes = range[1].count() - range[0].count();
    require_size(tensor);
    tensors.push_back(std::move(tensor));
  }
  std::ranges::stable_sort(tensors, {},
                           [](const StoredTensor& tensor) { return std::pair(tensor.offset, tensor.bytes); });
  require_tiling(tensors, data_start, file->size());
  return tensors;
}

void write_safetensors(const std::string& path, const TensorSpecs& specs, const Tensors& tensors) {
  // The widest elements go first, so that each tensor is aligned for a reader that maps the file.
  TensorSpecs stored = specs;
  std::erase_if(stored, [&](const TensorSpec& spec) { return !tensors.contains(spec.name); });
  std::ranges::stable_sort(stored, std::greater(),
                           [](const TensorSpec& spec) { return unit_bytes(*spec.format); });

  Json header = Json::object();
  std::vector<std::span<const std::uint8_t>> parts(2);
  std::size_t offset = 0;
  for (const TensorSpec& spec : stored) {
    // safetensors packs FP4 and FP6 without regard to rows, so ours are stored as bytes.
    const auto* type = std::ranges::find(kTypes, spec.format, &TypeName::format);
    const bool as_bytes = type == std::end(kTypes) || spec.format->storage_bits < 8;
    std::vector<int64_t> dims = spec.shape.dims();
    if (as_bytes) dims.back() = row_bytes(*spec.format, dims.back());
    parts.push_back(tensors.at(spec.name).bytes());
    header[spec.name] = {{"dtype", as_bytes ? "U8" : type->name},
                         {"shape", dims},
                         {"data_offsets", {offset, offset + parts.back().size()}}};
    offset += parts.back().size();
  }
  std::string json = header.dump();
  json.resize(round_up(std::ssize(json), 8), ' ');
  const std::uint64_t length = json.size();
  parts[0] = {reinterpret_cast<const std::uint8_t*>(&length), sizeof length};
  parts[1] = bytes_of(json);
  write_file(path, parts);
}

}  // namespace lastbit
