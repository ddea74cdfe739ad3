#pragma once

#include "../sixteen_bits.h"

using __half = lb::emu::Float16<lb::emu::kHalf>;
using __half2 = lb::emu::Float16x2<lb::emu::kHalf>;
using __half_raw = lb::emu::Raw16<lb::emu::kHalf>;
using __half2_raw = lb::emu::Raw16x2<lb::emu::kHalf>;
using half = __half;
using half2 = __half2;
using __nv_half = __half;
using nv_half = __half;

LB_EMULATOR_SIXTEEN_BITS(__half, half)
