#include "pg/connection.h"
#include "sql/table_name.h"
#include "sql/value/text_form.h"
#include "support/results.h"

namespace tidemark {
namespace {

TEST(Quoting, SpellsEachPieceOfAPattern) {
  using namespace std::string_literals;
  EXPECT_EQ((TableName{{"\0"s, "\0a\0\0B c\0"s}}).ToString(), R"(*.*a**"B c"*)");
  EXPECT_EQ((TableName{{"a\0b"s}}).ToString(true), R"("a"*"b")");
}

TEST(Quoting, EscapesTheElementsOfAnArray) {
  constexpr sql::DataType kTexts{sql::Scalar::kText, true};
  constexpr std::string_view kLiteral = R"({a,"\"\\\"",NULL,"null",""})";
  EXPECT_EQ(sql::ToText(Must(sql::ParseValue(kLiteral, kTexts)), kTexts), kLiteral);
}

TEST(Quoting, WritesLiteralsForPostgres) {
  EXPECT_EQ(pg::QuoteText(R"(a'\b)"), R"(E'a''\\b')");
  EXPECT_EQ(pg::OidArray({}), "{}");
  EXPECT_EQ(pg::OidArray({1, 4294967295}), "{1,4294967295}");
}

}  // namespace
}  // namespace tidemark
