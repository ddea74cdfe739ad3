// The .approx instructions on f32, bit for bit: the special function unit, and the scalings that ptxas puts
// around it. tests/ptx/confirm_approximations.py compares these with a GPU on every input.
#pragma once

#include "vectors.h"

namespace lb::ptx::approximate {

Words rcp(Words x, bool ftz);
Words sqrt(Words x, bool ftz);
Words rsqrt(Words x, bool ftz);
Words ex2(Words x, bool ftz);
Words lg2(Words x, bool ftz);
Words sin(Words x, bool ftz);
Words cos(Words x, bool ftz);
Words tanh(Words x, bool ftz);

// rcp.approx.ftz.f64 and rsqrt.approx.ftz.f64, which read and write only the upper word.
Words rcp_upper(Words x, bool ftz);
Words rsqrt_upper(Words x, bool ftz);

}  // namespace lb::ptx::approximate
