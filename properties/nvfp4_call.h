// What the two NVFP4 ops share, and a call of nvfp4_quantize block by block.
#pragma once

#include "harness/model/op.h"
#include "reference/mx_blocks.h"
#include "reference/nvfp4.h"

namespace lastbit {

Param tensor_scale_is_param();
Param bad_scale_param();

ref::Nvfp4Recipe nvfp4_recipe(const Params& params);
ref::TensorScale nvfp4_tensor_scale(const Params& params, double given);

// Whether these settings say anything of the values under this tensor scale.
bool nvfp4_is_defined(const Params& params, double tensor_scale);

// Where the scales lie: as those of an MX tensor with as many blocks to a row.
ref::MxBlocks nvfp4_layout(const Params& params);
Shape nvfp4_scales_shape(const Params& params);
Axes nvfp4_axes(const Params& params);

struct Nvfp4Block {
  Nvfp4Block(const Tensor& x, ref::BlockId id);

  std::span<const double> values() const { return std::span(room).first(length); }
  bool has_nonfinite() const;

  int64_t row;
  int64_t first;
  int64_t length;
  std::array<double, ref::kNvfp4BlockLength> room{};
};

// The block that an element of q or of the scales belongs to. Nothing for padding.
std::optional<Nvfp4Block> nvfp4_block_of(const Call& call, const Element& element);

void expect_nvfp4_quantize(const Call& call, Expectations& want);

}  // namespace lastbit
