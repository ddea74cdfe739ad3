#pragma once

#include "cuda_fp16.h"

using __nv_bfloat16 = lb::emu::Float16<lb::emu::kBfloat16>;
using __nv_bfloat162 = lb::emu::Float16x2<lb::emu::kBfloat16>;
using __nv_bfloat16_raw = lb::emu::Raw16<lb::emu::kBfloat16>;
using __nv_bfloat162_raw = lb::emu::Raw16x2<lb::emu::kBfloat16>;
using nv_bfloat16 = __nv_bfloat16;
using nv_bfloat162 = __nv_bfloat162;

LB_EMULATOR_SIXTEEN_BITS(__nv_bfloat16, bfloat16)
