#include "columnar/parquet.h"

#include <random>

#include "columnar/schema.h"
#include "columnar/value_text.h"
#include "columnar/value_writer.h"
#include "support/property.h"
#include "support/results.h"

namespace tidemark::columnar {
namespace {

Field DrawField(int depth, int32_t& last_id) {
  Field field{.id = ++last_id};
  field.name = "f" + std::to_string(field.id);
  field.kind = static_cast<Kind>(Draw(0, depth < 3 ? 18 : 12));
  if (field.kind > Kind::kStruct) field.kind = DrawBool() ? Kind::kList : Kind::kStruct;
  if (field.kind == Kind::kDecimal) field.precision = Draw(1, 38);
  const int children = field.kind == Kind::kStruct ? Draw(1, 3) : field.kind == Kind::kList ? 1 : 0;
  for (int child = 0; child < children; ++child)
    field.children.push_back(DrawField(depth + 1, last_id));
  return field;
}

void AppendRandom(const Field& field, std::minstd_rand& dice, Bytes& out) {
  if (dice() % 4 == 0) return out.Append(kNull);
  if (field.kind == Kind::kBoolean) return AppendPresent(dice() % 2 == 0, out);
  if (field.kind == Kind::kDecimal) {
    Int128 number = 0;
    for (int digit = 0; digit < field.precision; ++digit) number = number * 10 + dice() % 10;
    return AppendPresent(dice() % 2 == 0 ? number : -number, out);
  }
  const auto count = static_cast<Size>(dice() % 4);
  if (field.kind == Kind::kString || field.kind == Kind::kBinary)
    return AppendString(std::string(count, static_cast<char>('a' + dice() % 3)), out);
  if (field.kind == Kind::kList) {
    AppendPresent(count, out);
    for (Size index = 0; index < count; ++index) AppendRandom(field.children[0], dice, out);
    return;
  }
  out.Append(kPresent);
  for (const Field& child : field.children) AppendRandom(child, dice, out);
  for (size_t byte = 0; byte < FixedBytes(field.kind); ++byte)
    out.Append(static_cast<char>(dice() % 100));
}

ParquetReader ReaderOf(const std::string& file) {
  return Must(ParquetReader::Open(
      file.size(), [&file](uint64_t offset, size_t size) { return file.substr(offset, size); }));
}

std::string FileOf(const Fields& fields, const std::vector<std::string>& records,
                   size_t group_rows = SIZE_MAX) {
  std::string file;
  const auto writer =
      Must(ParquetWriter::Open(fields, {.row_group_bytes = SIZE_MAX}, [&](std::string_view bytes) {
        file += bytes;
        return Status();
      }));
  for (size_t row = 0; row < records.size(); ++row) {
    Must(writer->Add(records[row], 1));
    if ((row + 1) % group_rows == 0) Must(writer->EndRowGroup());
  }
  Must(writer->Finish());
  return file;
}

TEST(Parquet, AnyRowsOfAnySchemaComeBack) {
  ForAll([] {
    Fields fields;
    int32_t last_id = 0;
    for (int count = Draw(1, 3); count > 0; --count) fields.push_back(DrawField(0, last_id));
    std::minstd_rand dice(Draw(1, 1000));
    std::vector<std::string> records(Draw(0, 9) == 9 ? 700 : Draw(0, 30));
    for (std::string& record : records) {
      Bytes out;
      for (const Field& field : fields) AppendRandom(field, dice, out);
      record = out.view();
    }
    const std::string file = FileOf(fields, records, records.size() / Draw(1, 3) + 1);
    ParquetReader reader = ReaderOf(file);
    ASSERT_EQ(reader.rows(), std::ssize(records));
    Must(reader.Select(fields));
    for (size_t row = dice() % 2; row < records.size(); row += 1 + dice() % 3)
      ASSERT_EQ(Must(reader.Read(static_cast<int64_t>(row))), records[row]) << row;
  });
}

TEST(Parquet, FieldsAreFoundByIdAndPromoted) {
  std::string record;
  AppendPresent(int32_t{-7}, record);
  const std::string file = FileOf({{"old", Kind::kInt, 5}}, {record});
  ParquetReader reader = ReaderOf(file);
  Must(reader.Select({{"old", Kind::kString, 6}, {"new", Kind::kLong, 5}}));
  std::string wanted(1, kNull);
  AppendPresent(int64_t{-7}, wanted);
  EXPECT_EQ(Must(reader.Read(0)), wanted);
  EXPECT_THAT(Said(reader.Select({{"old", Kind::kString, 5}})), HasSubstr("has another type"));
}

TEST(Parquet, DamageIsAnErrorAndNoOtherValue) {
  std::string record;
  AppendPresent(int64_t{123456789}, record);
  const Fields fields{{"n", Kind::kLong, 1}};
  const std::string whole = FileOf(fields, {record});
  for (size_t at = 0; at < whole.size(); ++at) {
    std::string file = whole;
    file[at] = static_cast<char>(~file[at]);
    auto reader = ParquetReader::Open(
        file.size(), [&](uint64_t offset, size_t size) { return file.substr(offset, size); });
    if (!reader || !reader->Select(fields)) continue;
    const auto read = reader->Read(0);
    EXPECT_TRUE(!read || *read == record || IsNull(*read)) << at;
  }
}

std::string Stored(int precision, int scale, std::string_view text) {
  const Column column{
      .type = {.kind = TypeKind::kNumeric, .modifier = (precision << 16 | (scale & 0x7FF)) + 4}};
  const Field field = FieldOf(column);
  Bytes value;
  if (!ValueWriter(column, field, "t").Append(Cell::Text(text), value)) return "unfit";
  return ValueAsText(field, value.view());
}

TEST(ValueWriter, ADecimalIsExactOrUnfit) {
  EXPECT_EQ(Stored(5, 2, "-0.05"), "-0.05");
  EXPECT_EQ(Stored(5, 2, "999.9"), "999.90");
  EXPECT_EQ(Stored(5, 2, "1.2300"), "1.23");
  EXPECT_EQ(Stored(3, -2, "99900"), "99900");
  EXPECT_EQ(Stored(38, 0, std::string(38, '9')), std::string(38, '9'));
  for (const char* text : {"1000", "0.001", "NaN", "-Infinity"})
    EXPECT_EQ(Stored(5, 2, text), "unfit");
}

}  // namespace
}  // namespace tidemark::columnar
