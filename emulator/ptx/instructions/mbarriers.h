// An mbarrier's state is kept beside the block. Its 8 bytes hold only where.
#pragma once

#include "semantics.h"

namespace lb::ptx {

// A finding if none was initialized there.
Mbarrier& find_mbarrier(Warp& warp, const Instruction& instruction, int lane, Space space, u64 address);

// Asynchronous writes by the mbarrier's agent are done. Only those who wait for the phase may rely on that.
void complete_bytes(WarpState& warp, Mbarrier& mbarrier, u64 bytes);

Handler decode_copy_arrival(Decoder& decoder);  // cp.async.mbarrier.arrive

}  // namespace lb::ptx
