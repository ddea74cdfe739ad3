// Making a tensor map, on the host or in a kernel.
#include "tensor_map.h"

#include <cstddef>

#include "semantics.h"

namespace lb::ptx {
namespace {

// By the numbers of PTX. 8 and 12 flush subnormals in a reduction.
constexpr Type kElementTypes[] = {Type::u8,   Type::u16,  Type::u32, Type::s32, Type::u64,
                                  Type::s64,  Type::f16,  Type::f32, Type::f32, Type::f64,
                                  Type::bf16, Type::tf32, Type::tf32};

struct Field {
  std::string_view name;
  u32 offset;
  u32 count = 1;
};

constexpr Field kFields[] = {{"global_address", offsetof(TensorMap, address)},
                             {"global_stride", offsetof(TensorMap, strides), kMostTensorRank - 1},
                             {"global_dim", offsetof(TensorMap, extents), kMostTensorRank},
                             {"box_dim", offsetof(TensorMap, box), kMostTensorRank},
                             {"element_stride", offsetof(TensorMap, element_strides), kMostTensorRank},
                             {"rank", offsetof(TensorMap, last_axis)},
                             {"elemtype", offsetof(TensorMap, element_type)},
                             {"interleave_layout", offsetof(TensorMap, interleave)},
                             {"swizzle_mode", offsetof(TensorMap, swizzle)},
                             {"fill_mode", offsetof(TensorMap, fills_with_nan)}};

// Operands: the map's address, and the value. The mode is the field's offset.
void replace_field(Warp& warp, const Instruction& instruction, Lanes active) {
  const Accessor by(warp, instruction, Use::write);
  const Addresses addresses = addresses_of(warp, instruction, 0, active);
  for_each_lane(active, [&](int lane) {
    const Spot spot =
        locate(by, lane, instruction.space, addresses.of[lane], kTensorMapBytes, 64).after(instruction.mode);
    const u64 value = value_in_lane(warp, instruction[1], lane);
    write(by, lane, spot, reinterpret_cast<const u8*>(&value), instruction[1].bits / 8);
  });
}

Handler decode_replacement(Decoder& decoder) {
  decoder.need_one_of({"tile"});
  decoder.need_one_of({"b1024"});
  decoder.take_space();
  for (const Field& field : kFields) {
    if (!decoder.take(field.name)) continue;
    const Type type =
        decoder.need_type({field.offset < offsetof(TensorMap, extents) ? Type::b64 : Type::b32});
    const u64 axis = field.count > 1 ? decoder.constant(1) : 0;
    if (axis >= field.count) decoder.refuse("there is no such dimension");
    decoder.set_mode(field.offset + axis * bits_of(type) / 8);
    decoder.address(0);
    decoder.source(field.count > 1 ? 2 : 1, type);
    return replace_field;
  }
  decoder.refuse("the executor lacks this field");
}

void publish_map(Warp& warp, const Instruction& instruction, Lanes active) {
  const int lane = std::countr_zero(active);
  const Accessor reader(warp, instruction, Use::read);
  const Accessor writer(warp, instruction, Use::write);
  const Spot from =
      locate(reader, lane, Space::shared, address_in_lane(warp, instruction, 2, lane), kTensorMapBytes, 64);
  const Spot to =
      locate(writer, lane, Space::global, address_in_lane(warp, instruction, 0, lane), kTensorMapBytes, 64);
  note_read(reader, lane, from, kTensorMapBytes);
  write(writer, lane, to, from.data, kTensorMapBytes);
}

}  // namespace

Type TensorMap::type() const { return kElementTypes[element_type]; }

std::string TensorMap::fault() const {
  if (last_axis >= kMostTensorRank) return "its rank must be 1 to 5";
  if (element_type >= std::size(kElementTypes)) return "its data type is unknown";
  if (interleave > 2 || swizzle > 3 || fills_with_nan > 1)
    return "its interleave, swizzle or fill is unknown";
  if (address % 16 != 0) return "its address must be a multiple of 16";
  if (fills_with_nan != 0 && !is_float(type())) return "only floats can be filled with NaN";
  for (u32 axis = 0; axis <= last_axis; ++axis) {
    if (box[axis] == 0 || box[axis] > 256) return "each extent of its box must be 1 to 256";
    if (element_strides[axis] == 0 || element_strides[axis] > 8) return "each element stride must be 1 to 8";
    if (axis > 0 && (strides[axis - 1] % 16 != 0 || strides[axis - 1] >> 40 != 0)) {
      return "each stride must be a multiple of 16 bytes, and under 2^40";
    }
  }
  if (interleave != 0) return "";
  if (box[0] * element_bytes() % 16 != 0) return "a row of its box must be a multiple of 16 bytes";
  if (swizzle != 0 && box[0] * element_bytes() > swizzle_bytes())
    return "a row of its box is wider than its swizzle";
  return "";
}

const char* TensorMap::lack() const {
  if (interleave != 0) return "an interleaved layout";
  return element_strides[0] != 1 ? "a stride between the elements of a row" : nullptr;
}

std::string encode_tensor_map(const TiledTensor& tensor, void* bytes) {
  // The driver puts f64, bf16 and the flushing f32 in another order.
  const int type = tensor.data_type;
  TensorMap map{.address = reinterpret_cast<u64>(tensor.data),
                .last_axis = tensor.rank - 1,
                .element_type = static_cast<u32>(type == 8 || type == 9 ? type + 1
                                                 : type == 10           ? 8
                                                                        : type),
                .interleave = static_cast<u32>(tensor.interleave),
                .swizzle = static_cast<u32>(tensor.swizzle),
                .fills_with_nan = static_cast<u32>(tensor.fills_with_nan)};
  for (u32 axis = 0; axis < std::min<u32>(tensor.rank, kMostTensorRank); ++axis) {
    if (tensor.extents[axis] == 0 || tensor.extents[axis] > UINT32_MAX)
      return "each of its extents must be 1 to 2^32 - 1";
    map.extents[axis] = tensor.extents[axis];
    map.box[axis] = tensor.box[axis];
    map.element_strides[axis] = tensor.element_strides[axis];
    if (axis > 0) map.strides[axis - 1] = tensor.strides[axis - 1];
  }
  std::memset(bytes, 0, kTensorMapBytes);
  std::memcpy(bytes, &map, sizeof map);
  return map.fault();
}

Handler decode_tensor_map_update(Decoder& decoder) {
  if (decoder.need_one_of({"replace", "cp_fenceproxy"}) == 0) return decode_replacement(decoder);
  for (const char* modifier : {"global", "shared::cta", "tensormap::generic", "sync", "aligned"})
    decoder.need_one_of({modifier});
  take_semantics(decoder, Semantics::release);
  decoder.address_pair(decoder.term(0), Space::global);
  decoder.address_pair(decoder.term(1), Space::shared);
  if (decoder.constant(2) != kTensorMapBytes) decoder.refuse("the size must be 128");
  decoder.set_meeting(Meeting::warp);
  return publish_map;
}

}  // namespace lb::ptx
