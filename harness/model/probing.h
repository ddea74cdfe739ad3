// For an op whose conventions are too many to list: it makes its own probes, and reads their answers.
#pragma once

#include "harness/model/op.h"

namespace lastbit {

struct Measurement {
  std::string name;
  std::string help;
  std::vector<std::string> values;  // Those that no probe tells apart. None if nothing fits.
};

struct Measurements {
  std::vector<Measurement> readings;
  // NAME=VALUE words that the readings suggest, strictest first. The first that drawn cases confirm is taken.
  std::vector<std::vector<std::string>> candidates;
};

struct Probing {
  // Calls the kernel. Throws if it gives no answer.
  using Ask = std::function<Tensors(const Tensors& inputs)>;

  // NAME=VALUE for each extent that is not given. Libraries choose kernels by shape, so all probes have one.
  std::vector<std::string> usual_shape;
  std::function<Measurements(const Params& call, const Ask&)> measure;
};

}  // namespace lastbit
