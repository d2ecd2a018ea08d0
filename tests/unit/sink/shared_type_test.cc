#include "sink/sql/shared_type.h"

#include <gtest/gtest.h>

#include <array>
#include <vector>

namespace tidemark::mirror {
namespace {

TEST(SharedType, HoldsTheValuesOfBoth) {
  const std::vector<std::array<const char*, 3>> cases{
      {"integer", "bigint", "bigint"},
      {"smallint", "numeric", "numeric"},
      {"real", "double precision", "double precision"},
      {"bigint", "double precision", "text"},
      {"numeric(10,4)", "numeric(8,2)", "numeric(10,4)"},
      {"numeric(10,4)", "numeric(10,2)", "text"},
      {"numeric(10,4)", "numeric", "numeric"},
      {"character varying(10)[]", "character varying(100)[]", "character varying(100)[]"},
      {"character(1)", "character(2)", "text"},
      {"timestamp(3) with time zone", "timestamp with time zone", "timestamp with time zone"},
      {"timestamp without time zone", "timestamp with time zone", "text"},
      {"uuid", "uuid", "uuid"}};
  for (const auto& [one, other, common] : cases) {
    EXPECT_EQ(CommonType(one, other), common);
    EXPECT_EQ(CommonType(other, one), common);
  }
}

}  // namespace
}  // namespace tidemark::mirror
