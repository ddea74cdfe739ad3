#include "cli/op_tensors.h"

#include "harness/base/text.h"
#include "harness/files/optional_tensors.h"

namespace lastbit::cli {
namespace {

std::string describe_format(const TensorSpec& spec, Space space) {
  switch_on(space, {spec.name});
  std::string format(spec.format->name);
  for (const Change& change : single_changes(first_values(space))) {
    for (const TensorSpec& other : space.op->tensors(change.params)) {
      if (other.name == spec.name && other.format != spec.format)
        format = text("as `{}` says", change.param().name);
    }
  }
  return format;
}

}  // namespace

std::vector<ListedTensor> possible_tensors(const Op& op) {
  std::vector<ListedTensor> all;
  for (const auto& [spec, setting] : lastbit::possible_tensors(Params(op)))
    all.push_back({spec, describe_format(spec, Space(op)), setting});
  return all;
}

}  // namespace lastbit::cli
