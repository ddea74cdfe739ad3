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

// What [NAME=]FILE[:TENSOR] or [NAME=]FILE:TYPE:SHAPE stands for.
struct TensorArgument {
  std::string name;  // Empty if it was left out.
  std::string path;
  std::vector<StoredTensor> tensors;

  const StoredTensor& only() const;  // Throws, listing them, if there are several.
};

TensorArgument open_argument(std::string words);

struct GivenFiles {
  std::vector<StoredTensor> mains;  // Each is the main input of some cases.
  std::map<std::string, StoredTensor> others;
};

// The main input may be several tensors only if `each_tensor` is set.
GivenFiles open_inputs(const Op& op, const std::vector<std::string>& arguments, bool each_tensor);

// Formats and extents come from the files. There is a case for each combination of the values in `space` and
// each main input that fits the op. Throws if there is none.
GivenCases given_cases(const Space& space, const GivenFiles& files);

// Missing leading dimensions are 1, and extra ones fold into the first. The last of `dims` counts units of
// storage, each of which holds `elements_each`.
Shape fold(std::vector<int64_t> dims, int rank, int64_t elements_each);

// From the shapes of the inputs, by name.
void set_extents(Params& params, const std::map<std::string, Shape>& shapes, const Op::ReadInput& read);

// Unsigned integers are how files hold a format that they have no name for.
bool can_hold(const Format& stored, const Format& wanted);

// Throws unless `stored` can be read as this tensor.
void require_match(const StoredTensor& stored, const TensorSpec& spec);

}  // namespace lastbit
