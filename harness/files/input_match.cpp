#include "harness/files/input_match.h"

#include <algorithm>

#include "harness/base/text.h"
#include "harness/files/input_files.h"
#include "harness/files/optional_tensors.h"

namespace lastbit {
namespace {

bool has_type(const StoredTensor& stored, const TensorSpec& spec) {
  return stored.format != nullptr && can_hold(*stored.format, *spec.format);
}

bool has_shape(const StoredTensor& stored, const TensorSpec& spec) {
  const Shape shape = folded_shape(stored, *spec.format, spec.shape.rank);
  const auto width = [&](int64_t cols) { return stored.one_per_byte ? cols : row_bytes(*spec.format, cols); };
  if (shape.batch == spec.shape.batch && shape.rows == spec.shape.rows &&
      width(shape.cols) == width(spec.shape.cols))
    return true;
  if (spec.may_be_flat && stored.dims.size() == 1 && shape.cols == spec.shape.elements()) return true;
  // One value for each row is often saved without its last dimension.
  if (spec.shape.cols == 1 && spec.format->storage_bits >= 8 && shape.elements() == spec.shape.elements())
    return true;
  // A reduction with keepdim leaves one dimension more.
  if (stored.dims.size() < 2 || stored.dims.back() != 1 || spec.format->storage_bits < 8) return false;
  return fold({stored.dims.begin(), stored.dims.end() - 1}, spec.shape.rank, 1) == spec.shape;
}

std::string wrong_type(const StoredTensor& stored, const TensorSpec& spec) {
  return text("{} must be of type {} here, and {} is {}{}", spec.name, spec.format->name, stored.label(),
              stored.type, stored.advice());
}

std::string settings_that_fit(const StoredTensor& stored, const TensorSpec& spec, const Params& params) {
  std::vector<std::string> settings;
  for (const Change& change : single_changes(params)) {
    const TensorSpecs specs = params.op().tensors(change.params);
    const auto other = std::ranges::find(specs, spec.name, &TensorSpec::name);
    if (other != specs.end() && change.param().name != params.op().format_param && matches(stored, *other))
      settings.push_back(change.setting());
  }
  return settings.empty() ? "" : ". It would fit with " + join(settings, " or ");
}

// [3, 2, S, S] and [2, 3, S, S] fold to one shape, and pair the wrong matrices.
void require_same_order(const StoredTensor& stored, const TensorSpec& spec, const StoredTensor& main) {
  const int64_t folded = std::ssize(stored.dims) - spec.shape.rank + 1;
  if (folded < 2 || folded > std::ssize(main.dims)) return;
  const auto leading = [&](const StoredTensor& tensor) {
    std::vector<int64_t> dims(tensor.dims.begin(), tensor.dims.begin() + folded);
    std::erase(dims, 1);
    return dims;
  };
  if (leading(stored) == leading(main) || !std::ranges::is_permutation(leading(stored), leading(main)))
    return;
  const auto describe = [](const StoredTensor& tensor) {
    std::vector<std::string> words(tensor.dims.size());
    std::ranges::transform(tensor.dims, words.begin(), [](int64_t extent) { return std::to_string(extent); });
    return text("{} is {}", tensor.label(), join(words, "x"));
  };
  fail("{} must have its leading dimensions in the main input's order: {}, and {}", spec.name,
       describe(stored), describe(main));
}

}  // namespace

bool can_hold(const Format& stored, const Format& wanted) {
  // An int32 is more likely a number than the bits of an f32.
  const bool holds_bits = stored.kind == Format::Kind::unsigned_integer ||
                          (stored.kind == Format::Kind::signed_integer && stored.storage_bits <= 16);
  return stored == wanted || (holds_bits && unit_bytes(stored) == unit_bytes(wanted));
}

Shape folded_shape(const StoredTensor& stored, const Format& format, int rank) {
  return fold(stored.dims, rank, stored.one_per_byte ? 1 : stored.format->storage_bits / format.storage_bits);
}

bool matches(const StoredTensor& stored, const TensorSpec& spec) {
  return has_type(stored, spec) && has_shape(stored, spec);
}

bool broadcasts(const StoredTensor& stored, const TensorSpec& spec, const StoredTensor& main) {
  if (spec.is_written() || *spec.format != formats::u8 || !has_type(stored, spec)) return false;
  if (stored.dims.size() > main.dims.size() || has_shape(stored, spec)) return false;
  if (fold(main.dims, spec.shape.rank, 1) != spec.shape) return false;
  return std::equal(stored.dims.rbegin(), stored.dims.rend(), main.dims.rbegin(),
                    [](int64_t own, int64_t wanted) { return own == 1 || own == wanted; });
}

Tensor read_broadcast(const StoredTensor& stored, const TensorSpec& spec, const StoredTensor& main) {
  const Tensor flat = stored.read(*spec.format, fold(stored.dims, 1, 1));
  Tensor tensor(*spec.format, spec.shape);
  tensor.generate([&](int64_t line, int64_t col) {
    int64_t rest = line * spec.shape.cols + col;
    int64_t position = 0;
    int64_t stride = 1;
    auto wanted = main.dims.rbegin();
    for (auto own = stored.dims.rbegin(); own != stored.dims.rend(); ++own, ++wanted) {
      position += rest % *own * stride;
      stride *= *own;
      rest /= *wanted;
    }
    return flat.at(0, position);
  });
  return tensor;
}

void require_type(const StoredTensor& stored, const TensorSpec& spec) {
  if (!has_type(stored, spec)) throw Error(wrong_type(stored, spec));
}

void require_match(const StoredTensor& stored, const TensorSpec& spec, const Params& params,
                   const StoredTensor& main) {
  if (matches(stored, spec)) return require_same_order(stored, spec, main);
  const std::string advice = settings_that_fit(stored, spec, params);
  if (!has_type(stored, spec)) throw Error(wrong_type(stored, spec) + advice);
  fail("{} must be {} here, and {} is {}{}", spec.name, spec.shape.describe(), stored.label(),
       folded_shape(stored, *spec.format, spec.shape.rank).describe(), advice);
}

}  // namespace lastbit
