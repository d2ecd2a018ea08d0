#include "sink/sql/shared_type.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "base/text.h"

namespace tidemark::mirror {
namespace {

// How much a type can hold. For a number, `size` and `scale` are its digits before and after the
// point.
struct Capacity {
  std::string family;
  int size = INT32_MAX;
  int scale = INT32_MAX;
};

Capacity CapacityOf(const std::string& type) {
  const size_t open = type.find('(');
  const size_t close = type.find(')', open);
  if (type.find('"') != std::string::npos || close == std::string::npos) return {type};
  const auto numbers = Split(std::string_view(type).substr(open + 1, close - open - 1), ',');
  if (numbers.empty()) return {type};
  const auto size = ParseNumber<int>(numbers.front());
  const auto scale = numbers.size() > 1 ? ParseNumber<int>(numbers.back()) : 0;
  const std::string family = type.substr(0, open) + type.substr(close + 1);
  const bool is_known = family.starts_with("numeric") || family.starts_with("character varying") ||
                        family.starts_with("time");
  return size && scale && is_known ? Capacity{family, *size - *scale, *scale} : Capacity{type};
}

bool Holds(const std::string& wide, const std::string& narrow) {
  constexpr std::array<std::string_view, 4> kWholeNumbers{"smallint", "integer", "bigint",
                                                          "numeric"};
  const auto* rank = std::ranges::find(kWholeNumbers, wide);
  if (rank != kWholeNumbers.end() && std::ranges::find(kWholeNumbers, narrow) < rank) return true;
  if (wide == "double precision" && narrow == "real") return true;
  const Capacity room = CapacityOf(wide);
  const Capacity need = CapacityOf(narrow);
  return room.family == need.family && room.size >= need.size && room.scale >= need.scale;
}

}  // namespace

std::string CommonType(const std::string& one, const std::string& other) {
  if (Holds(one, other)) return one;
  return Holds(other, one) ? other : "text";
}

}  // namespace tidemark::mirror
