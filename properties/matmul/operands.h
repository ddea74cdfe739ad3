// What a call of matmul or grouped_matmul says of a and b, and where their scales lie.
#pragma once

#include "harness/model/op.h"
#include "reference/matmul/tensor_core.h"
#include "reference/mx_blocks.h"

namespace lastbit::matmul {

enum class Scaling { none, tensor, rows, block, mx, nvfp4 };

inline bool is_grouped(const Params& params) { return params.op().find("groups").has_value(); }

// The scales of blocks of `height` by `width` elements. An extent of 0 stands for the whole matrix's.
struct ScaleTensor {
  std::string name;
  const Format* format;
  int64_t height;
  int64_t width;
  ref::ScaleLayout layout = ref::ScaleLayout::plain;
};

// a, or b with all its groups. A line is a row of any of its matrices.
struct Operand {
  Operand(const Params& params, bool is_b);

  int64_t lines() const { return matrices * rows; }
  TensorSpec spec() const;
  TensorSpec spec_of(const ScaleTensor& scales) const;
  // The scale of the element at [line, col].
  Element scale_of(const ScaleTensor& scales, int64_t line, int64_t col) const;
  // Those that it has, the scales of blocks first.
  std::vector<ScaleTensor> scale_tensors() const;

  ref::Factors factors(const Tensors& inputs, int64_t line) const;

  std::string name;
  std::string extent;  // Of its rows.
  ref::ElementType type;
  bool has_groups;
  int64_t matrices;
  int64_t rows;
  int64_t terms;
  std::optional<ScaleTensor> block_scales;
  std::optional<ScaleTensor> row_scales;  // Each covers whole rows.
  int64_t block = 0;                      // The terms in which neither a nor b changes its scale.
};

// All that sets the elements of y.
struct Product {
  explicit Product(const Params& params);

  double bias(const Tensors& inputs, int64_t b_line) const {
    return has_bias ? inputs.at("bias").value(b_line / b.rows, b_line % b.rows) : 0;
  }
  // The matrix of b that a row of a meets. Nothing for padding.
  std::optional<int64_t> group_of(const Tensors& inputs, int64_t row) const;

  Operand a;
  Operand b;
  bool has_bias;
  ref::MatmulRecipe recipe;
  std::optional<ref::ExactKernel> exact;
};

ref::ElementType element_type(const Params& params, std::string_view dtype);
bool is_fp8(const Format& format);

}  // namespace lastbit::matmul
