#include "harness/files/layout_json.h"

#include <algorithm>

#include "harness/judge/large_tensor.h"

namespace lastbit {
namespace {

constexpr int64_t kMaxOffset = 1 << 20;
constexpr int64_t kMaxStride = int64_t{1} << 48;

Layout strides_from_json(const JsonView& json, const TensorSpec& spec) {
  const int64_t unit = unit_bytes(*spec.format);
  std::vector<int64_t> strides;
  for (const JsonView& stride : json.elements()) strides.push_back(stride.count(kMaxStride));
  if (std::ssize(strides) != spec.shape.rank ||
      std::ranges::any_of(strides, [&](int64_t stride) { return stride % unit != 0; })) {
    fail("{} must have {} of bytes, each a multiple of {}", json.place(), counted(spec.shape.rank, "number"),
         unit);
  }
  const std::optional<Layout> layout = Layout::with_strides(*spec.format, spec.shape, strides);
  if (!layout)
    fail("{} make the dimensions of a {} tensor overlap or interleave", json.place(), spec.shape.describe());
  if (layout->nesting.repeated != 0 && spec.is_written())
    fail("{} has a 0, and the tensor is written", json.place());
  return *layout;
}

}  // namespace

Json layout_to_json(const Layout& layout, const TensorSpec& spec) {
  if (!layout.in_place_of.empty()) return {{"in_place_of", layout.in_place_of}};
  const Format& format = *spec.format;
  const View view = layout.view(format, spec.shape);
  Json json = Json::object();
  if (layout.offset != 0) json["offset"] = layout.offset_bytes(format);
  if (!view.is_rows()) {
    json["strides"] = view.stride_list();
  } else if (const int64_t pitch = layout.pitch_of(format, spec.shape);
             pitch != row_bytes(format, spec.shape.cols)) {
    json["pitch"] = pitch;
  }
  return json;
}

Layout layout_from_json(const JsonView& json, const TensorSpec& spec) {
  if (json.has("in_place_of")) {
    if (json.has("offset") || json.has("pitch") || json.has("strides"))
      fail("{} is in place, so its input's offset, pitch and strides are its own. Leave them out",
           json.place());
    if (json["in_place_of"].string().empty()) fail("{} names no input", json["in_place_of"].place());
    return {.in_place_of = json["in_place_of"].string()};
  }
  const int64_t unit = unit_bytes(*spec.format);
  const int64_t width = row_bytes(*spec.format, spec.shape.cols);
  const int64_t offset = json.has("offset") ? json["offset"].count(kMaxOffset) : 0;
  const int64_t pitch = json.has("pitch") ? json["pitch"].count(kMaxStride) : width;
  if (offset % unit != 0 || pitch % unit != 0 || pitch < width) {
    fail("{}: offset and pitch are bytes, and must be multiples of {}, with a pitch of at least {}",
         json.place(), unit, width);
  }
  if (json.has("strides")) {
    if (json.has("pitch")) fail("{} has both pitch and strides. Give one", json.place());
    Layout layout = strides_from_json(json["strides"], spec);
    layout.offset = offset / unit;
    return layout;
  }
  const bool padded = pitch % 16 == 0 && pitch > width;
  return {offset / unit, padded, (pitch - round_up(width, padded ? 16 : 1)) / unit};
}

void require_possible_layouts(const Case& test) {
  InPlace in_place;
  for (const auto& [name, layout] : test.layouts) {
    if (!layout.in_place_of.empty()) in_place[name] = layout.in_place_of;
  }
  if (const std::string conflict = in_place_conflict(in_place, test.specs()); !conflict.empty())
    throw Error(conflict);
  const bool has_large_tensors = is_large(test);
  for (const auto& [name, layout] : test.layouts) {
    if (layout.nesting == Nesting{}) continue;
    if (has_large_tensors) fail("{} has strides, which cannot go with a stretch or a huge pitch", name);
    if (test.layout(name) != layout) fail("{} has a stride of 0 along which its data does not repeat", name);
  }
  for (const auto& [output, input] : in_place) {
    if (test.layout(input).nesting.repeated != 0)
      fail("{} cannot be in place of {}, which has a stride of 0", output, input);
  }
}

}  // namespace lastbit
