// 16-bit and 128-bit floating-point types, with the same behavior on every CPU.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

#include "base/host_device.hpp"

namespace dunlin {

// Whether long double is x87's 80 bits in 16 bytes, or else IEEE's 128.
constexpr bool has_x87_long_double = std::numeric_limits<long double>::digits == 64;

#if defined(__x86_64__)
using Quad = __float128;
#else
using Quad = long double;
#endif

// 16-bit floats. Arithmetic happens in float, and is rounded to nearest even.
class Half {
 public:
  Half() = default;
  DUNLIN_HOST_DEVICE Half(float value) {
#ifdef __CUDA_ARCH__
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits_) : "f"(value));
#else
    const float absolute_value = std::fabs(value);
    if (std::isnan(value)) {
      bits_ = infinity_bits | 0x200;
    } else if (absolute_value >= 65520.0F) {
      bits_ = infinity_bits;
    } else {
      // Without libm, which every rank would have to load. Adding 2^23 rounds to an integer.
      const int exponent =
          absolute_value < 0x1p-14F ? -14 : (std::bit_cast<int>(absolute_value) >> 23) - 127;
      const float scaled = absolute_value * std::bit_cast<float>((127 + 10 - exponent) << 23);
      bits_ = ((exponent + 14) << 10) + static_cast<int>(scaled + 0x1p23F) - (1 << 23);
    }
    if (std::signbit(value)) bits_ |= sign_bit;
#endif
  }
  DUNLIN_HOST_DEVICE operator float() const {
    const std::uint32_t magnitude = bits_ & ~sign_bit;
    const float absolute_value = magnitude >= infinity_bits
                                     ? std::bit_cast<float>(magnitude << 13 | 0x7f800000)
                                     : std::bit_cast<float>(magnitude << 13) * 0x1p112F;
    return bits_ & sign_bit ? -absolute_value : absolute_value;
  }

 private:
  static constexpr std::uint16_t sign_bit = 0x8000;
  static constexpr std::uint16_t infinity_bits = 0x7c00;
  std::uint16_t bits_;
};

class BFloat16 {
 public:
  BFloat16() = default;
  DUNLIN_HOST_DEVICE BFloat16(float value) {
    const auto bits = std::bit_cast<std::uint32_t>(value);
    bits_ = std::isnan(value) ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  }
  DUNLIN_HOST_DEVICE operator float() const {
    return std::bit_cast<float>(std::uint32_t{bits_} << 16);
  }

 private:
  std::uint16_t bits_;
};

}  // namespace dunlin
