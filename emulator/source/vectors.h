// CUDA's vector types, with their alignments, and make_TYPE for each.
#pragma once

#include "emulator.h"

#define LB_EMULATOR_VECTORS_BUT_3(name, T)                                      \
  struct name##1 { T x; };                                                      \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };                            \
  struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; }; \
  inline name##1 make_##name##1(T x) { return {x}; }                            \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; }                    \
  inline name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }            \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }

#define LB_EMULATOR_VECTORS(name, T) \
  struct name##3 { T x, y, z; };     \
  LB_EMULATOR_VECTORS_BUT_3(name, T)

LB_EMULATOR_VECTORS(char, signed char)
LB_EMULATOR_VECTORS(uchar, unsigned char)
LB_EMULATOR_VECTORS(short, short)
LB_EMULATOR_VECTORS(ushort, unsigned short)
LB_EMULATOR_VECTORS(int, int)
LB_EMULATOR_VECTORS_BUT_3(uint, unsigned)
LB_EMULATOR_VECTORS(long, long)
LB_EMULATOR_VECTORS(ulong, unsigned long)
LB_EMULATOR_VECTORS(longlong, long long)
LB_EMULATOR_VECTORS(ulonglong, unsigned long long)
LB_EMULATOR_VECTORS(float, float)
LB_EMULATOR_VECTORS(double, double)

#undef LB_EMULATOR_VECTORS
#undef LB_EMULATOR_VECTORS_BUT_3
