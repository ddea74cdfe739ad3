// Cases whose inputs come from the user's files.
#pragma once

#include "harness/files/tensor_file.h"
#include "harness/model/case.h"
#include "harness/model/space.h"

namespace lastbit {

using StoredTensors = std::map<std::string, StoredTensor>;

// A case whose data is still on disk.
struct GivenCase {
  Params params;
  StoredTensors inputs;
  std::string label;
  std::vector<std::string> switched_on = {};  // "mask=1", because the files hold a mask.

  const StoredTensor& main() const { return inputs.at(params.op().tensors(params).front().name); }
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
  std::vector<StoredTensor> whole_file = {};  // With those that :TENSOR leaves out.

  const StoredTensor& only() const;  // Throws, listing them, if there are several.
};

TensorArgument open_argument(std::string words);

// "a, b, and 3 more"
std::string some_names(const std::vector<StoredTensor>& tensors);

// The main input of some cases.
struct MainInput {
  StoredTensor tensor;
  StoredTensors nearby;  // Those in its file, or else in another that was given, with another input's name.
};

struct GivenFiles {
  std::vector<MainInput> mains;
  StoredTensors others;                    // The inputs that were named.
  std::vector<StoredTensor> outputs = {};  // Tensors in these files with the name of an output.

  // Makes the op's other inputs among `tensors` nearby ones, where there is none of that name.
  void add_nearby(const Op& op, const std::vector<StoredTensor>& tensors);
};

// The main input may be several tensors only if `each_tensor` is set.
GivenFiles open_inputs(const Op& op, const std::vector<std::string>& arguments, bool each_tensor);

// Narrows the space to the format of the main input's file. Throws if the op takes no such format.
void take_format(Space& space, const StoredTensor& main);

// Formats, extents and the switches of optional inputs come from the files. There is a case for each
// combination of the values in `space` and each main input that fits the op. Throws if there is none.
GivenCases given_cases(const Space& space, const GivenFiles& files);

// Missing leading dimensions are 1, and extra ones fold into the first. The last of `dims` counts units of
// storage, each of which holds `elements_each`.
Shape fold(std::vector<int64_t> dims, int rank, int64_t elements_each);

// From the shapes of the inputs, by name.
void set_extents(Params& params, const std::map<std::string, Shape>& shapes, const Op::ReadInput& read);

}  // namespace lastbit
