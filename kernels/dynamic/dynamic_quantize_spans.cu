// Groups of any width along a row. Threads move pieces with no regard to groups, and a block takes whole
// spans, which are runs of whole groups. A group's maxima meet in a slot of shared memory, where one thread
// replaces them by its scale.
#include <numeric>
#include <utility>

#include "kernels/dynamic/dynamic_quantize_groups.h"

namespace lb::ops::dynamic_quantize {

constexpr int kSpanThreads = Tuning::kGroupThreads;

// Whole pieces too if that stays short, or the whole row if few spans would divide it badly.
int span_of(int64_t cols, int group) {
  constexpr int kLongest = kSpanThreads * kGroupPiece / 4;
  const int aligned = std::lcm(group, kGroupPiece);
  const int span = aligned <= kLongest ? aligned : kLongest / group * group;
  return cols < 4 * span ? static_cast<int>(cols) : span;
}

struct Spans {
  int64_t rows;
  int64_t cols;
  uint32_t group;
  uint32_t width;
  uint32_t pieces = ceil_div(width, kGroupPiece);
  uint32_t groups = ceil_div(width, group);
  uint32_t pitch =
      groups | 1;  // From one span's slots to the next's. An odd one spreads them over the banks.
  uint32_t to_a_block = kSpanThreads / pieces;
  int64_t to_a_row = ceil_div(cols, width);
  uint32_t starts = 0;  // Bit i is set if a group starts i elements after one does.
  Divider by_group{group};
  Divider by_pieces{pieces};
  Divider by_groups{groups};
  Divider by_row{static_cast<uint64_t>(to_a_row)};
  Lookahead lookahead;

  LaunchShape shape() const {
    constexpr int kWidestWarp = 64;
    return {ceil_div(rows * to_a_row, to_a_block),
            static_cast<int>(ceil_div(to_a_block * pieces, kWidestWarp) * kWidestWarp),
            static_cast<int>(to_a_block * pitch * sizeof(GroupScale))};
  }
};

// The groups that a piece has elements of. They start only on multiples of Stride.
template <int Stride>
struct GroupsOfPiece {
  GroupScale* first;
  uint32_t starts;  // Bit i is set if element i starts one that is not the first.

  LB_DEVICE bool starts_at(int i) const { return i % Stride == 0 && i > 0 && (starts >> i & 1) != 0; }

  LB_DEVICE void raise_maxima(Floats (&values)[2]) const {
    GroupScale* slot = first;
    float amax = 0;
    const auto finish_group = [&] { atomicMax(reinterpret_cast<uint32_t*>(slot++), bits_of(amax)); };
    each_value(values, [&](float value, int i) {
      if (starts_at(i)) finish_group();
      amax = max_magnitude(starts_at(i) ? 0 : amax, value);
    });
    finish_group();
  }

  LB_DEVICE void read_scales(GroupScale (&scales)[kGroupPiece]) const {
    const GroupScale* slot = first;
#pragma unroll
    for (int i = 0; i < kGroupPiece; ++i) {
      if (starts_at(i)) ++slot;
      scales[i] = i % Stride == 0 ? *slot : scales[i / Stride * Stride];
    }
  }
};

template <class Source, bool Whole, int Stride>
__global__ void __launch_bounds__(kSpanThreads)
    in_spans(Source source, DynamicQuantizer quantizer, Spans spans) {
  await_earlier_kernels();
  extern __shared__ GroupScale slots[];
  __shared__ ChunkPlace scales_of_span[kSpanThreads];

  const uint32_t span = spans.by_pieces.small_quotient(threadIdx.x);
  const uint32_t in_span = (threadIdx.x - span * spans.pieces) * kGroupPiece;
  const int64_t in_matrix = int64_t{blockIdx.x} * spans.to_a_block + span;
  const int64_t row = spans.by_row.quotient(in_matrix);
  const int64_t in_row = in_matrix - row * spans.to_a_row;
  const int64_t left = row < spans.rows && span < spans.to_a_block ? spans.cols - in_row * spans.width : 0;
  const auto width = static_cast<uint32_t>(lesser<int64_t>(left, spans.width));
  const ChunkPlace place{row, in_row * spans.width + in_span,
                         static_cast<int>(lesser<uint32_t>(width - lesser(in_span, width), kGroupPiece))};
  const auto fetched = source.template fetch<kGroupPiece, Whole>(place);

  if (in_span == 0)
    scales_of_span[span] = {row, in_row * spans.groups,
                            static_cast<int>(spans.by_group.small_quotient(width + spans.group - 1))};
#pragma unroll 1
  for (uint32_t slot = threadIdx.x; slot < spans.to_a_block * spans.pitch; slot += blockDim.x)
    slots[slot] = {};
  const uint32_t group = spans.by_group.small_quotient(in_span);
  const uint32_t to_next = lesser<uint32_t>((group + 1) * spans.group - in_span, kGroupPiece);
  const GroupsOfPiece<Stride> own{slots + (place.count == 0 ? 0 : span * spans.pitch + group),
                                  spans.starts << to_next & low_bits(place.count)};
  spans.lookahead.ask();
  __syncthreads();

  const auto piece = source.values(fetched);
  Floats values[2];
  unpack_chunks(typename Source::Value{}, piece.chunk, values);
  if (quantizer.skips_nan())
    each_value(values, [](float& value, int) { value = value == value ? value : 0; });
  own.raise_maxima(values);
  __syncthreads();

#pragma unroll 1
  for (uint32_t index = threadIdx.x; index < spans.to_a_block * spans.groups; index += blockDim.x) {
    const uint32_t its_span = spans.by_groups.small_quotient(index);
    const uint32_t its_group = index - its_span * spans.groups;
    const ChunkPlace at = scales_of_span[its_span];
    GroupScale& slot = slots[its_span * spans.pitch + its_group];
    slot = quantizer.scale(bits_of(slot.scale), at.row, at.col + its_group,
                           static_cast<int>(its_group) < at.count);
  }
  __syncthreads();

  GroupScale scales[kGroupPiece];
  own.read_scales(scales);
  store_codes<typename Source::Value, Whole, RUN>(quantizer, piece, place, [&](int i) { return scales[i]; });
}

// Rows of whole groups with no gaps are one long row, whose pieces stay aligned whatever the width.
void join_rows(GroupCall& call) {
  const DynamicQuantizer& out = call.quantizer;
  if (call.smooth.data != nullptr || call.cols % call.group != 0 ||
      call.x.pitch != row_bytes(call.cols, storage_bits(call.dtype)) ||
      8 * out.q.pitch != call.cols * out.code_bits() ||
      out.scales.pitch != call.cols / call.group * out.scaler.scale_bytes())
    return;
  call.cols *= std::exchange(call.rows, 1);
}

lb_status launch_spans(GroupCall call, lb_stream stream) {
  join_rows(call);
  Spans spans{call.rows, call.cols, static_cast<uint32_t>(call.group),
              static_cast<uint32_t>(span_of(call.cols, call.group))};
  for (int col = 0; col < kGroupPiece; col += call.group) spans.starts |= 1U << col;
  if (KNOB("AHEAD", 0))
    spans.lookahead =
        Lookahead(call.x, call.rows, call.x.pitch, spans.shape().blocks, KNOB("AHEAD", 0) << 20);
  return call.with_source([&]<class Source>(const Source& source) {
    const bool whole = KNOB("WHOLE", 1) && call.group % kChunk == 0 && spans.width % kGroupPiece == 0 &&
                       source.is_whole(call.cols, kGroupPiece) &&
                       is_whole(call.quantizer.q, call.quantizer.code_bits(), call.cols, kGroupPiece);
    if (whole)
      return launch<in_spans<Source, true, kChunk>>(spans.shape(), stream, source, call.quantizer, spans);
    return launch<in_spans<Source, false, 1>>(spans.shape(), stream, source, call.quantizer, spans);
  });
}

}  // namespace lb::ops::dynamic_quantize
