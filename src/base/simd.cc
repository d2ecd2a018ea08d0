#include "base/simd.h"

#include <cstdint>

// Highway compiles this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "base/simd.cc"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tidemark::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// Finds the first byte that is below `kBelow`, or equals `kA`, `kB` or `kC`.
template <uint8_t kBelow, uint8_t kA, uint8_t kB, uint8_t kC>
HWY_INLINE size_t FindFirst(std::string_view text) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(text.data());
  // Most cells are short, so a wider vector would seldom fill.
  const hn::CappedTag<uint8_t, 16> tag;
  const size_t lanes = hn::Lanes(tag);
  if (text.size() < lanes) {
    for (size_t at = 0; at < text.size(); ++at) {
      const int c = bytes[at];
      if (c < kBelow || c == kA || c == kB || c == kC) return at;
    }
    return text.size();
  }
  const size_t last = text.size() - lanes;
  // The last load overlaps the one before it.
  for (size_t at = 0;; at = HWY_MIN(at + lanes, last)) {
    const auto chunk = hn::LoadU(tag, bytes + at);
    const auto matches =
        hn::Or(hn::Or(hn::Lt(chunk, hn::Set(tag, kBelow)), hn::Eq(chunk, hn::Set(tag, kA))),
               hn::Or(hn::Eq(chunk, hn::Set(tag, kB)), hn::Eq(chunk, hn::Set(tag, kC))));
    const intptr_t lane = hn::FindFirstTrue(tag, matches);
    if (lane >= 0) return at + lane;
    if (at == last) return text.size();
  }
}

size_t JsonEscapeAt(std::string_view text) { return FindFirst<0x20, '"', '\\', '\\'>(text); }
size_t CopySpecialAt(std::string_view text) { return FindFirst<0, '\t', '\n', '\\'>(text); }

}  // namespace tidemark::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tidemark {

HWY_EXPORT(JsonEscapeAt);
HWY_EXPORT(CopySpecialAt);

size_t FindJsonEscape(std::string_view text) { return HWY_DYNAMIC_DISPATCH(JsonEscapeAt)(text); }
size_t FindCopySpecial(std::string_view text) { return HWY_DYNAMIC_DISPATCH(CopySpecialAt)(text); }

}  // namespace tidemark
#endif
