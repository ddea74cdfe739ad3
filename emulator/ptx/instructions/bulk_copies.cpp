// cp.async.bulk and cp.reduce.async.bulk, of a run of bytes or of a tensor's box.
#include <algorithm>

#include "mbarriers.h"
#include "tensor_map.h"

namespace lb::ptx {
namespace {

constexpr u32 kChunkBytes = 16;
constexpr u32 kBoxAlignment = 128;
constexpr u32 kNanFill = 0x7FF77FF7;  // Whatever the type.

constexpr std::string_view kReductions[] = {"", "add", "min", "max", "and", "or", "xor", "inc", "dec"};

struct BulkForm {
  Space to;
  Space from;
  u8 reduction;
  Type type;  // Of a reduction of a run.
  u8 rank;    // 0 for a run.
  bool is_multicast;
};

// Each address is a pair. A tensor's address is that of its map.
enum BulkOperand : u8 { kTo = 0, kFrom = 2, kMbarrier = 4, kBlocks = 6, kSizeOrCoordinates = 7 };

u32 rounded_to_tf32(u32 bits) {
  return (bits & 0x7FFFFFFF) > 0x7F800000 ? 0x7FFFE000 : (bits + 0xFFF + (bits >> 13 & 1)) & ~0x1FFFU;
}

// One lane's copy to one block.
class BulkCopy {
 public:
  BulkCopy(Warp& warp, const Instruction& instruction, int lane, std::optional<u32> rank)
      : form_(instruction.mode_as<BulkForm>()),
        lane_(lane),
        reader_(warp, instruction, Use::read),
        writer_(reader_) {
    const auto address = [&](int index) {
      const u64 given = address_in_lane(warp, instruction, index, lane);
      return rank && index != kFrom ? given % (1U << kRankShift) + ((*rank + 1) << kRankShift) : given;
    };
    to_ = address(kTo);
    from_ = address(kFrom);
    writer_.use = form_.reduction == 0 ? Use::write : Use::atomic_update;
    if (form_.to == Space::global) {
      reader_.agent = agent_of(reader_.warp, Queue::bulk_copies);
    } else {
      mbarrier_ = &find_mbarrier(warp, instruction, lane, Space::cluster, address(kMbarrier));
      reader_.agent = writer_.agent = mbarrier_->agent;
    }
  }

  void run() {
    const u64 bytes = form_.rank == 0 ? copy_run() : copy_box();
    if (mbarrier_ != nullptr) complete_bytes(reader_.warp, *mbarrier_, bytes);
  }

 private:
  [[noreturn]] void fail(const std::string& what) const {
    reader_.warp.fail(Fault::illegal_operand, reader_.instruction, lane_, "illegal copy", what);
  }

  s32 number(int index) const {
    return reader_.warp.lanes(reader_.instruction[kSizeOrCoordinates + index])[lane_];
  }

  void choose_reduction(Type type, bool flushes) {
    if (form_.reduction == 0) return;
    combine_ = find_atomic(kReductions[form_.reduction], type);
    if (combine_ == nullptr) fail("reduces a type that has no such operation");
    element_bytes_ = bits_of(type) / 8;
    if (type == Type::f32 && !flushes) {  // An atomic keeps subnormals only in shared memory.
      combine_ = [](u64 old, u64 operand, bool) {
        return float_atomic("add", Type::f32)(old, operand, false);
      };
    }
  }

  // Only the first `used` bytes need have been written.
  void move(const Spot& to, const Spot& from, u32 bytes, u32 used) {
    const bool has_unwritten = note_read(reader_, lane_, from, bytes);
    if (combine_ == nullptr) write(writer_, lane_, to, from.data, bytes);
    for (u32 at = 0; combine_ != nullptr && at < bytes; at += element_bytes_) {
      u64 operand = 0;
      std::memcpy(&operand, from.data + at, element_bytes_);
      update_atomically(writer_, lane_, to.after(at), element_bytes_, combine_, operand);
    }
    for (u32 at = 0; has_unwritten && at < used; ++at) {
      if (is_unwritten(reader_, from, at)) mark_unwritten(writer_, to, at, 1);
    }
  }

  u64 copy_run() {
    const u32 bytes = number(0);
    if (bytes % kChunkBytes != 0)
      fail("copies " + std::to_string(bytes) + " bytes, which is no multiple of 16");
    if (bytes == 0) return 0;
    choose_reduction(form_.type, false);
    const Spot from = locate(reader_, lane_, form_.from, from_, bytes, kChunkBytes);
    move(locate(writer_, lane_, form_.to, to_, bytes, kChunkBytes), from, bytes, bytes);
    return bytes;
  }

  TensorMap read_map(u64 address) const {
    TensorMap map;
    std::memcpy(&map, locate(reader_, lane_, Space::global, address, kTensorMapBytes, 16).data, sizeof map);
    if (const std::string fault = map.fault(); !fault.empty())
      fail("uses a tensor map that is not valid: " + fault);
    if (map.last_axis + 1 != form_.rank) fail("gives a tensor map the wrong number of coordinates");
    if (const char* lack = map.lack())
      throw Refusal(std::string("the executor lacks tensor maps with ") + lack);
    if (s64{number(0)} * map.element_bytes() % kChunkBytes != 0)
      fail("starts a box's rows at no multiple of 16 bytes");
    return map;
  }

  // `inside` bytes of the chunk are in the tensor, and a load fills the rest. An H200 stores the whole of a
  // chunk that is partly inside, although PTX does not say so.
  void copy_chunk(const TensorMap& map, u64 shared, u64 global, u32 inside) {
    if (form_.to == Space::global) {
      if (inside == 0) return;
      const Spot from = locate(reader_, lane_, Space::shared, shared, kChunkBytes, 1);
      return move(locate(writer_, lane_, Space::global, global, kChunkBytes, 1), from, kChunkBytes, inside);
    }
    u32 chunk[kChunkBytes / 4];
    std::ranges::fill(chunk, map.fills_with_nan != 0 ? kNanFill : 0);
    if (inside > 0) std::memcpy(chunk, locate(reader_, lane_, Space::global, global, inside, 1).data, inside);
    if (map.type() == Type::tf32) std::transform(chunk, chunk + inside / 4, chunk, rounded_to_tf32);
    write(writer_, lane_, locate(writer_, lane_, Space::cluster, shared, kChunkBytes, 1),
          reinterpret_cast<u8*>(chunk), kChunkBytes);
  }

  u64 copy_box() {
    const bool stores = form_.to == Space::global;
    const TensorMap map = read_map(stores ? to_ : from_);
    const u32 shared = stores ? from_ : to_;
    locate(stores ? reader_ : writer_, lane_, Space::cluster, shared, 1, kBoxAlignment);
    choose_reduction(map.type(), map.flushes());
    const s64 width = map.element_bytes();
    u64 rows = 1;
    for (int axis = 0; axis < form_.rank; ++axis) {
      if (stores && number(axis) < 0) fail("stores a box at a negative coordinate");
      if (axis > 0) rows *= map.steps_along(axis);
    }
    u32 copied = 0;
    for (u64 row = 0; row < rows; ++row) {
      u64 address = map.address;
      bool is_inside = true;
      for (u64 axis = 1, rest = row; axis < form_.rank; rest /= map.steps_along(axis++)) {
        const s64 index =
            number(axis) + static_cast<s64>(rest % map.steps_along(axis)) * map.element_strides[axis];
        is_inside &= index >= 0 && index < map.extents[axis];
        address += index * map.strides[axis - 1];
      }
      for (s64 at = number(0) * width; at < (s64{number(0)} + map.box[0]) * width;
           at += kChunkBytes, copied += kChunkBytes) {
        const s64 inside =
            is_inside && at >= 0 ? std::clamp<s64>(map.extents[0] * width - at, 0, kChunkBytes) : 0;
        copy_chunk(map,
                   swizzled(shared + row * map.row_pitch() + (at - number(0) * width), map.swizzle_bytes()),
                   address + at, inside);
      }
    }
    return copied;
  }

  BulkForm form_;
  int lane_;
  Accessor reader_;
  Accessor writer_;
  u64 to_ = 0;
  u64 from_ = 0;
  Mbarrier* mbarrier_ = nullptr;
  Combine combine_ = nullptr;
  u32 element_bytes_ = 0;
};

void copy_in_bulk(Warp& warp, const Instruction& instruction, Lanes active) {
  for_each_lane(active, [&](int lane) {
    if (!instruction.mode_as<BulkForm>().is_multicast)
      return BulkCopy(warp, instruction, lane, std::nullopt).run();
    for_each_lane(warp.lanes(instruction[kBlocks])[lane] & 0xFFFF,
                  [&](u32 rank) { BulkCopy(warp, instruction, lane, rank).run(); });
  });
}

Handler decode_bulk_prefetch(Decoder& decoder, bool is_of_tensor) {
  decoder.need_one_of({"L2"});
  decoder.need_one_of({"global"});
  decoder.term(0);
  if (!is_of_tensor) decoder.term(1);
  take_cache_hints(decoder, is_of_tensor ? 1 : 2);
  return do_nothing;
}

}  // namespace

Handler decode_bulk_copy(Decoder& decoder) {
  BulkForm form{};
  if (decoder.take("tensor")) {
    form.rank = decoder.need_one_of({"1d", "2d", "3d", "4d", "5d"}) + 1;
    decoder.take("tile");
  }
  if (decoder.take("prefetch")) return decode_bulk_prefetch(decoder, form.rank > 0);
  form.to = decoder.take_space();
  form.from = decoder.take_space();
  const bool stores = form.to == Space::global;
  const bool is_legal =
      stores ? form.from == Space::shared
             : (form.to == Space::shared || form.to == Space::cluster) &&
                   (form.from == Space::global || (form.from == Space::shared && form.rank == 0));
  if (!is_legal) decoder.refuse("there is no copy between these spaces");
  decoder.need_one_of({stores ? "bulk_group" : "mbarrier::complete_tx::bytes"});
  if (decoder.take("reduce")) {
    form.reduction = std::ranges::find(kReductions, need_atomic_name(decoder)) - kReductions;
    if (form.reduction == std::size(kReductions) || (form.rank > 0 && !stores))
      decoder.refuse("there is no such reduction");
    if (form.rank == 0) {
      form.type = decoder.need_type();
      const std::string_view name = kReductions[form.reduction];
      if (is_float(form.type) && bits_of(form.type) == 16 && name == "add") decoder.need_one_of({"noftz"});
      if (name_of(form.type).ends_with("x2")) decoder.refuse("there is no such reduction");
      atomic_operation(decoder, name, form.type);
    }
  }
  form.is_multicast = !stores && decoder.take("multicast::cluster");
  decoder.set_mode(form);
  decoder.address_pair(decoder.term(0), form.to);
  decoder.address_pair(decoder.term(1), form.from);
  int index = form.rank == 0 ? 3 : 2;
  decoder.address_pair(decoder.term(stores ? 0 : index++), form.to);
  form.is_multicast ? decoder.source(index++, Type::b16) : decoder.append_constant(0, Type::b16);
  take_cache_hints(decoder, index);
  if (form.rank == 0) {
    decoder.source(2, Type::u32);
    return copy_in_bulk;
  }
  const std::vector<Term>& tensor = decoder.term(stores ? 0 : 1).parts;
  if (tensor.size() != 2 || tensor[1].parts.size() != form.rank)
    decoder.refuse("the tensor needs a coordinate for each dimension");
  for (const Term& coordinate : tensor[1].parts) decoder.source(coordinate, Type::s32);
  return copy_in_bulk;
}

}  // namespace lb::ptx
