#include "row/batch.h"
#include "row/literal.h"
#include "support/property.h"
#include "support/results.h"
#include "support/rows.h"

namespace tidemark {
namespace {

Texts DrawTexts(size_t count) {
  Texts texts(count);
  for (std::string& text : texts) text = DrawText({"NULL", "?", "é", "some text"}, 2);
  return texts;
}

TEST(RowBatch, GivesBackTheRowsThatItWasGiven) {
  struct Owned {
    Row row;
    Texts cells;
    Texts before;
  };
  const TableVersion tables[] = {MakeTable("t", {"a"}), MakeTable("t", {"a", "b", "c", "d"})};
  ForAll([&] {
    std::vector<Owned> rows(Draw(0, 8));
    RowBatch batch;
    for (auto& [row, cells, before] : rows) {
      row = {.operation = static_cast<Operation>(Draw(0, 3)),
             .timestamp = {int64_t{Draw(0, 9)} << 58, Draw(0, 9)},
             .table = &tables[Draw(0, 1)],
             .before_table = DrawBool() ? &tables[Draw(0, 1)] : nullptr};
      cells = DrawTexts(row.table->columns.size());
      if (row.before_table != nullptr) before = DrawTexts(row.before_table->columns.size());
      batch.Append({row.operation, row.timestamp, row.table, CellsOf(cells), row.before_table,
                    CellsOf(before)});
    }
    RowReader reader;
    size_t offset = 0;
    for (const auto& [row, cells, before] : rows) {
      const Row* read = reader.Next(batch, offset);
      ASSERT_NE(read, nullptr);
      EXPECT_EQ(read->operation, row.operation);
      EXPECT_EQ(read->timestamp, row.timestamp);
      EXPECT_EQ(read->table, row.table);
      EXPECT_EQ(read->before_table, row.before_table);
      EXPECT_EQ(TextsOf(read->cells), cells);
      EXPECT_EQ(TextsOf(read->before), before);
    }
    EXPECT_EQ(reader.Next(batch, offset), nullptr);
  });
}

// Brackets for each level, <text> for an element, - for a null, and ! where reading fails.
std::string ReadArray(std::string_view literal, char delimiter = ',') {
  using Token = ArrayReader::Token;
  Bytes scratch;
  ArrayReader reader(literal, delimiter, scratch);
  std::string seen;
  for (Token token = reader.Next(); token != Token::kEnd; token = reader.Next()) {
    if (token == Token::kMalformed) return seen + "!";
    if (token != Token::kElement) {
      seen += token == Token::kOpen ? "[" : "]";
    } else {
      seen += reader.element().is_null() ? "-" : "<" + std::string(reader.element().text) + ">";
    }
  }
  return seen;
}

TEST(ArrayReader, ReadsWhatPostgresPrints) {
  EXPECT_EQ(ReadArray("{}"), "[]");
  EXPECT_EQ(ReadArray(R"({1,NULL,"NULL","","a b"})"), "[<1>-<NULL><><a b>]");
  EXPECT_EQ(ReadArray(R"({"q\"b\\","{,}"})"), R"([<q"b\><{,}>])");
  EXPECT_EQ(ReadArray("{{1,2},{3,4}}"), "[[<1><2>][<3><4>]]");
  EXPECT_EQ(ReadArray("[0:1][-2:-2]={{1},{2}}"), "[[<1>][<2>]]");
  EXPECT_EQ(ReadArray("{(1,1),(0,0);(2,2),(1,1)}", ';'), "[<(1,1),(0,0)><(2,2),(1,1)>]");
}

TEST(ArrayReader, ReportsOtherText) {
  for (const char* literal : {"", "1 2", "{", "{1", "{{1}", "{1}}", "{1}x", R"({"a})", "[0:1]"}) {
    EXPECT_TRUE(ReadArray(literal).ends_with('!')) << literal;
  }
}

std::optional<Texts> ReadComposite(std::string_view literal, size_t count) {
  Bytes scratch;
  std::vector<Cell> fields(count);
  if (!SplitComposite(literal, fields, scratch)) return std::nullopt;
  return TextsOf(fields);
}

TEST(SplitComposite, ReadsWhatPostgresPrints) {
  EXPECT_EQ(ReadComposite(R"((1,,"","a b"))", 4), (Texts{"1", "NULL", "", "a b"}));
  EXPECT_EQ(ReadComposite("()", 1), Texts{"NULL"});
  EXPECT_EQ(ReadComposite("()", 0), Texts{});
}

TEST(SplitComposite, RefusesAnotherNumberOfFieldsOrOtherText) {
  for (const char* literal : {"(1)", "(1,2,3)", "", "1,2", "(1,2", "(1,2)x", R"((1,"2))"}) {
    EXPECT_EQ(ReadComposite(literal, 2), std::nullopt) << literal;
  }
}

TEST(Literals, AnyQuotedValuesComeBack) {
  ForAll([] {
    Texts values(Draw(1, 5));
    std::string array;
    std::string composite;
    std::string elements;
    for (std::string& value : values) {
      value = DrawText({"\"", "\\", ",", "{", "}", "(", ")", " ", "é", "twelve bytes"}, 12);
      elements += "<" + value + ">";
      array += ",\"";
      composite += ",\"";
      for (const char c : value) {
        if (c == '"' || c == '\\') {
          array += '\\';
          composite += c;
        }
        array += c;
        composite += c;
      }
      array += '"';
      composite += '"';
    }
    EXPECT_EQ(ReadArray("{" + array.substr(1) + "}"), "[" + elements + "]");
    EXPECT_EQ(ReadComposite("(" + composite.substr(1) + ")", values.size()), values);
  });
}

}  // namespace
}  // namespace tidemark
