// The first steps of mx_quantize, from the inputs to the values that get quantized.
#pragma once

#include "harness/model/op.h"
#include "reference/activation.h"
#include "reference/mx.h"
#include "reference/mx_blocks.h"

namespace lastbit {

class MxValues {
 public:
  explicit MxValues(const Call& call);

  const Shape& shape() const { return x_.shape(); }

  // Whether v is a range, and not one value.
  bool is_approximate() const { return fast_ && ref::uses_sigmoid(act_); }

  // v, by the exact recipe.
  float v(ref::Cell at) const;
  ref::Interval v_bounds(ref::Cell at) const;

  // w is v rounded to the input type.
  double w(ref::Cell at) const { return w_ ? w_->value(at.row, at.col) : x_.value(at.row, at.col); }
  ref::Interval w_bounds(ref::Cell at) const;

  // The w of one block.
  std::span<const double> block(const ref::MxBlocks& blocks, ref::BlockId id,
                                std::array<double, ref::kMxBlockLength>& room) const;

 private:
  const Tensor& x_;
  const Tensor* grad_;
  ref::Activation act_;
  bool fast_;
  std::optional<Tensor> v_;  // Nothing where v and w are x itself.
  std::optional<Tensor> w_;
};

// The block that an element of q or of the scales belongs to.
struct MxSite {
  ref::Cell first;
  ref::Cell last;
  ref::Cell decisive;  // The element itself, or for a scale the one that decides it.
  double w;            // Of `decisive`.
  double amax;
  Code scale;
};

// Nothing for padding, and for the other outputs.
std::optional<MxSite> mx_site_of(const Call& call, const Element& element);

Strip strip_of(const ref::MxBlocks& blocks, ref::BlockId id);

ref::MxRecipe mx_recipe(const Params& params);
ref::MxBlocks mx_blocks(const Params& params, bool along_rows);
Shape mx_scales_shape(const Params& params, bool along_rows);
std::vector<std::string> mx_scales_dims(const Params& params, bool along_rows);
Axes mx_axes(const Params& params);

std::vector<Preset> mx_quantize_presets();

// The expectations of mx_quantize.
void expect_mx_quantize(const Call& call, Expectations& want);

}  // namespace lastbit
