#pragma once

#include <cstddef>
#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>

// RapidCheck behind a few functions, so that only one file pays to compile it.
namespace tidemark {

// Runs `property` on many draws, and reports the smallest that fails one of its expectations. The
// seed is fixed; RC_PARAMS="seed=7 max_success=10000" overrides it.
void ForAll(const std::function<void()>& property);

// Inside ForAll: a number in [low, high], which shrinks towards `low`.
int Draw(int low, int high);
inline bool DrawBool() { return Draw(0, 1) == 1; }
// Up to `count_max` of `pieces`, joined.
std::string DrawText(std::initializer_list<std::string_view> pieces, int count_max);

}  // namespace tidemark
