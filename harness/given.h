// Cases whose inputs come from the user's files.
#pragma once

#include "harness/case.h"
#include "harness/space.h"
#include "harness/tensor_file.h"

namespace lastbit {

// A case whose data is still on disk.
struct GivenCase {
  Params params;
  std::map<std::string, StoredTensor> inputs;
  std::string label;

  Case load() const;
};

struct GivenCases {
  std::vector<GivenCase> cases;
  std::vector<std::string> unfit;  // "model.safetensors:steps: its type is I64, ..."
};

// `arguments` are [NAME=]FILE[:TENSOR]. Formats and extents come from the files. There is a case for each
// combination of the values in `space`, and, if `each_tensor` is set, for each tensor of the main input's
// file that fits the op. Throws if there is none.
GivenCases given_cases(const Space& space, const std::vector<std::string>& arguments, bool each_tensor);

}  // namespace lastbit
