// NumPy's .npy format: a magic string, a version, a Python dict as text, and the data.
#include <algorithm>
#include <charconv>

#include "harness/base/text.h"
#include "harness/files/tensor_file.h"

namespace lastbit {
namespace {

constexpr int64_t kMaxNpyHeaderBytes = 1 << 20;

const Format* format_of(std::string_view type) {
  // ml_dtypes saves bfloat16 as two untyped bytes, float8_e5m2 as f1, and its other types as one untyped
  // byte.
  static const std::map<std::string_view, const Format*> known{
      {"f4", &formats::f32},   {"f2", &formats::f16}, {"V2", &formats::bf16}, {"f1", &formats::e5m2},
      {"V1", &formats::u8},    {"b1", &formats::u8},  {"i1", &formats::int8}, {"i2", &formats::int16},
      {"i4", &formats::int32}, {"u1", &formats::u8},  {"u2", &formats::u16},  {"u4", &formats::u32},
      {"i8", &formats::int64}};
  const auto found = known.find(type);
  return found == known.end() ? nullptr : found->second;
}

// What follows the key in a header that has no spaces and only single quotes.
std::string_view after_key(std::string_view header, const std::string& key) {
  const std::size_t at = header.find("'" + key + "':");
  if (at == std::string_view::npos) fail("its .npy header has no '{}'", key);
  return header.substr(at + key.size() + 3);
}

std::string_view enclosed(std::string_view rest, char open, char close, std::string_view what) {
  const std::size_t end = rest.find(close, 1);
  if (!rest.starts_with(open) || end == std::string_view::npos)
    fail("its .npy header does not give {}", what);
  return rest.substr(1, end - 1);
}

}  // namespace

StoredTensor detail::read_npy_header(const std::shared_ptr<const InputFile>& file,
                                     const std::optional<ZipMember>& member) {
  const auto read = [&](int64_t offset, int64_t count) {
    const int64_t size = member ? member->size : file->size();
    if (offset + count > size) fail("it is cut short: it ends inside its header, at byte {}", size);
    std::vector<std::uint8_t> bytes(count);
    member ? read_zip_member(*file, *member, offset, bytes) : file->read(offset, bytes);
    return std::string(bytes.begin(), bytes.end());
  };
  const std::string start = read(0, 12);
  if (member && !start.starts_with("\x93NUMPY")) fail("{} is not a .npy file", member->name);
  const int version = static_cast<std::uint8_t>(start[6]);
  if (version < 1 || version > 3) fail("it is of .npy version {}. Legal versions: 1, 2, 3", version);
  const int64_t length_bytes = version == 1 ? 2 : 4;
  int64_t length = 0;
  std::memcpy(&length, &start[8], length_bytes);
  if (length > kMaxNpyHeaderBytes)
    fail("its header claims {} bytes, and the limit is {}", length, with_commas(kMaxNpyHeaderBytes));
  std::string header = read(8 + length_bytes, length);
  std::erase(header, ' ');
  std::ranges::replace(header, '"', '\'');

  StoredTensor tensor{
      .file = file, .name = "", .type = "", .offset = 8 + length_bytes + length, .member = member};
  const std::string_view type = after_key(header, "descr");
  tensor.type = type.starts_with('[') ? "a structure" : enclosed(type, '\'', '\'', "an element type");
  tensor.one_per_byte = tensor.type.ends_with("V1");
  tensor.big_endian = tensor.type.starts_with('>');
  tensor.format = format_of(std::string_view(tensor.type)
                                .substr(std::min(tensor.type.find_first_not_of("<>|="), tensor.type.size())));
  tensor.column_major = after_key(header, "fortran_order").starts_with("True");
  for (const std::string& word : split(enclosed(after_key(header, "shape"), '(', ')', "a shape"), ',')) {
    if (word.empty()) continue;
    int64_t extent = -1;
    const char* end = std::from_chars(word.data(), word.data() + word.size(), extent).ptr;
    // Python 2 wrote a long with an L.
    if (extent < 0 || (*end != '\0' && *end != 'L')) fail("'{}' in its shape is not an extent", word);
    tensor.dims.push_back(extent);
  }
  if (tensor.format != nullptr) tensor.bytes = stored_bytes(tensor.dims, tensor.format->storage_bits);
  return tensor;
}

}  // namespace lastbit
