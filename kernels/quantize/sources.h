// Where a quantizing kernel gets its values. A source has:
//
//   Value                           the codec of its values, which wait packed for their scale
//   kBits, kLoadedBits              of an element of x, and of all that is loaded for it
//   fetch<Width, Whole>(place)      starts the loads of a piece
//   values(fetched)                 waits for them, and gives a Piece of Value, with zeros past the count
//   is_whole(cols, width)           whether it may be fetched with Whole set
//   lookahead(rows, cols, blocks)   what the blocks of a launch should prefetch
#pragma once

#include "kernels/common/formats.h"
#include "kernels/common/load_tile.h"
#include "kernels/common/lookahead.h"
#include "lastbit/device/activation.h"
#include "lastbit/device/chunk_arrays.h"

namespace lb {

template <class Input>
struct Plain {
  using Value = Input;
  static constexpr int kBits = Input::kBits;
  static constexpr int kLoadedBits = kBits;
  InputTensor x;

  bool is_whole(int64_t cols, int width) const { return lb::is_whole(x, kBits, cols, width); }

  Lookahead lookahead(int64_t rows, int64_t cols, int64_t blocks) const {
    return Lookahead(x, rows, row_bytes(cols, kBits), blocks);
  }

  template <int Width, bool Whole>
  LB_DEVICE Fetch<kBits, Width, Whole> fetch(const ChunkPlace& place) const {
    return {x, place};
  }

  template <int Width, bool Whole>
  LB_DEVICE Piece<kBits, Width> values(const Fetch<kBits, Width, Whole>& fetched) const {
    return fetched.piece();
  }
};

// x times a factor for each column, in f32.
template <class Input>
struct Smoothed {
  using Value = F32;
  static constexpr int kBits = Input::kBits;
  static constexpr int kLoadedBits = Input::kBits + 16;
  InputTensor x;
  InputTensor factors;  // One row.
  lb_format factor_type;

  template <int Width, bool Whole>
  struct Fetched {
    Fetch<Input::kBits, Width, Whole> x;
    ChunkPlace in_factors;
  };

  bool is_whole(int64_t cols, int width) const {
    return lb::is_whole(x, Input::kBits, cols, width) &&
           lb::is_whole(factors, storage_bits(factor_type), cols, width);
  }

  Lookahead lookahead(int64_t rows, int64_t cols, int64_t blocks) const {
    return Plain<Input>{x}.lookahead(rows, cols, blocks);
  }

  template <int Width, bool Whole>
  LB_DEVICE Fetched<Width, Whole> fetch(const ChunkPlace& place) const {
    return {{x, place}, {0, place.col, place.count}};
  }

  // Lanes that are 64 bytes apart meet in two banks of the L1 cache, so every other pair takes its second
  // chunk first.
  template <int Width, bool Whole>
  LB_DEVICE Piece<32, Width> load_wide_factors(const ChunkPlace& place) const {
    if constexpr (Whole && Width == 2 * kChunk) {
      const bool swaps = (threadIdx.x & 2) != 0;
      const auto load = [&](bool second) {
        return load_piece<32, kChunk, true>(factors, {0, place.col + (second ? kChunk : 0), place.count});
      };
      const Piece<32> loaded[] = {load(swaps), load(!swaps)};
      Piece<32, Width> piece;
#pragma unroll
      for (int i = 0; i < Width; ++i)
        piece.word(i) =
            either(swaps, loaded[1 - i / kChunk].word(i % kChunk), loaded[i / kChunk].word(i % kChunk));
      return piece;
    } else {
      return load_piece<32, Width, Whole>(factors, place);
    }
  }

  // The factors come from a cache, and so arrive before x does.
  template <int Width, bool Whole>
  LB_DEVICE Piece<32, Width> values(const Fetched<Width, Whole>& fetched) const {
    Floats products[Width / kChunk];
    if (factor_type == LB_F32) {
      unpack_chunks(F32{}, load_wide_factors<Width, Whole>(fetched.in_factors).chunk, products);
    } else {
      const Piece<16, Width> halves = load_piece<16, Width, Whole>(factors, fetched.in_factors);
      factor_type == LB_BF16 ? unpack_chunks(Bf16{}, halves.chunk, products)
                             : unpack_chunks(F16{}, halves.chunk, products);
    }
    multiply_by(Input{}, fetched.x.piece().chunk, products);
    Piece<32, Width> piece;
    pack_chunks(F32{}, products, piece.chunk);
    return piece;
  }
};

// function(x), rounded to x's format. function(values) replaces each of an array of floats, and keeps a zero.
template <class Input, class Function>
struct Mapped : Plain<Input> {
  Function function;

  template <int Width, bool Whole>
  LB_DEVICE Piece<Input::kBits, Width> values(const Fetch<Input::kBits, Width, Whole>& fetched) const {
    Piece<Input::kBits, Width> piece = fetched.piece();
    Floats results[Width / kChunk];
    unpack_chunks(Input{}, piece.chunk, results);
    function(results);
    pack_chunks(Input{}, results, piece.chunk);
    return piece;
  }
};

// function(x) * factor, rounded to their format: a gated linear unit, or the gradient of an activation.
template <class Input, class Function>
struct Gated {
  using Value = Input;
  static constexpr int kBits = Input::kBits;
  static constexpr int kLoadedBits = 2 * kBits;
  InputTensor x;
  InputTensor factor;
  Function function;

  template <int Width, bool Whole>
  struct Fetched {
    Fetch<kBits, Width, Whole> x;
    Fetch<kBits, Width, Whole> factor;
  };

  bool is_whole(int64_t cols, int width) const {
    return lb::is_whole(x, kBits, cols, width) && lb::is_whole(factor, kBits, cols, width);
  }

  // Only x, unless the two are the halves of one matrix: prefetching the other too gains nothing.
  Lookahead lookahead(int64_t rows, int64_t cols, int64_t blocks) const {
    const int64_t width = row_bytes(cols, kBits);
    const bool halves =
        x.pitch == factor.pitch && (x.data + width == factor.data || factor.data + width == x.data);
    return Lookahead(x, rows, halves ? 2 * width : width, blocks);
  }

  template <int Width, bool Whole>
  LB_DEVICE Fetched<Width, Whole> fetch(const ChunkPlace& place) const {
    return {{x, place}, {factor, place}};
  }

  template <int Width, bool Whole>
  LB_DEVICE Piece<kBits, Width> values(const Fetched<Width, Whole>& fetched) const {
    Floats products[Width / kChunk];
    unpack_chunks(Input{}, fetched.x.piece().chunk, products);
    Piece<kBits, Width> piece = fetched.factor.piece();
    function(products);
    multiply_by(Input{}, piece.chunk, products);
    pack_chunks(Input{}, products, piece.chunk);
    return piece;
  }
};

// The functions of those two.
template <class Kind>
struct Forward {
  Kind activation;

  template <class Array>
  LB_DEVICE void operator()(Array& values) const {
    activation.forward(values);
  }
};

struct Derivative {
  Activation activation;

  // More than a chunk at once runs AMD's GPUs out of scalar registers.
  template <int Chunks>
  LB_DEVICE void operator()(Floats (&values)[Chunks]) const {
#pragma unroll
    for (Floats& chunk : values) activation.derivative(chunk);
  }
};

}  // namespace lb
