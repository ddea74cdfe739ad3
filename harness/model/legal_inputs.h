// Keeps a case to what its op is defined on, where elements go together: indexes, offsets, a user's own
// fills.
#pragma once

#include "harness/model/case.h"

namespace lastbit {

// `next` is `from`, cropped or edited with no regard to TensorSpec::own_draw. An edit that such an input
// cannot take is undone. One that has a new shape is mended, or drawn again.
Case kept_legal(const Case& from, Case next);

// Why a case that was saved under one definition of a user's op is no call of `op`. If it is one, this is
// empty, and the case now belongs to `op`.
std::string adopt(const Op& op, Case& test);

}  // namespace lastbit
