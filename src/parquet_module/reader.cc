#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>
#include <arrow/result.h>
#include <arrow/util/key_value_metadata.h>
#include <parquet/column_reader.h>
#include <parquet/file_reader.h>

#include <algorithm>
#include <array>
#include <deque>
#include <utility>

#include "parquet_module/module.h"

namespace tidemark::columnar {
namespace {

using parquet::schema::GroupNode;
using parquet::schema::Node;

class CallbackInput final : public arrow::io::RandomAccessFile {
 public:
  CallbackInput(uint64_t size, ReadBytes read)
      : size_(static_cast<int64_t>(size)), read_(std::move(read)) {}

  arrow::Result<int64_t> GetSize() override { return size_; }
  arrow::Status Seek(int64_t position) override {
    position_ = position;
    return arrow::Status::OK();
  }
  arrow::Result<int64_t> Read(int64_t size, void* into) override {
    size = std::clamp<int64_t>(size_ - position_, 0, size);
    if (size > 0) read_(position_, size, static_cast<char*>(into));
    position_ += size;
    return size;
  }
  arrow::Result<std::shared_ptr<arrow::Buffer>> Read(int64_t size) override {
    size = std::clamp<int64_t>(size_ - position_, 0, size);
    ARROW_ASSIGN_OR_RAISE(std::shared_ptr<arrow::Buffer> buffer,
                          arrow::AllocateBuffer(size, arrow::system_memory_pool()));
    ARROW_RETURN_NOT_OK(Read(size, buffer->mutable_data()));
    return buffer;
  }
  arrow::Status Close() override { return arrow::Status::OK(); }
  arrow::Result<int64_t> Tell() const override { return position_; }
  bool closed() const override { return false; }

 private:
  const int64_t size_;
  const ReadBytes read_;
  int64_t position_ = 0;
};

// Whether a column of this type may hold the values of `field`, as Iceberg's promotions allow. A
// shard may also read its own values from a column that another shard has widened.
bool CanHold(const parquet::ColumnDescriptor& column, const Field& field) {
  using enum parquet::Type::type;
  const parquet::Type::type type = column.physical_type();
  const parquet::LogicalType& logical = *column.logical_type();
  if (logical.is_decimal() != (field.kind == Kind::kDecimal)) return false;
  constexpr auto kMicros = parquet::LogicalType::TimeUnit::MICROS;
  switch (field.kind) {
    case Kind::kBoolean:
      return type == BOOLEAN;
    case Kind::kInt:
    case Kind::kLong:
      return type == INT32 || type == INT64;
    case Kind::kFloat:
    case Kind::kDouble:
      return type == FLOAT || type == DOUBLE;
    case Kind::kDecimal:
      return column.type_scale() == field.scale;
    case Kind::kDate:
      return type == INT32;
    case Kind::kTime:
      return logical.is_time() &&
             static_cast<const parquet::TimeLogicalType&>(logical).time_unit() == kMicros;
    case Kind::kTimestamp:
    case Kind::kTimestampTz:
      return logical.is_timestamp() &&
             static_cast<const parquet::TimestampLogicalType&>(logical).time_unit() == kMicros;
    case Kind::kUuid:
      return type == FIXED_LEN_BYTE_ARRAY && column.type_length() == 16;
    default:
      return type == BYTE_ARRAY;
  }
}

// Steps through the levels and the values of one column in one row group.
class Cursor {
 public:
  Cursor(int place, const parquet::ColumnDescriptor& column, Kind kind)
      : place_(place), column_(column), kind_(kind) {}

  void Open(parquet::RowGroupReader& group) {
    reader_ = group.Column(place_);
    level_ = levels_ = 0;
  }

  int16_t definition() {
    if (!Fill()) throw std::runtime_error("a column has too few values");
    return definitions_[level_];
  }
  // Zero at the end of the row group.
  int16_t repetition() { return Fill() ? repetitions_[level_] : int16_t{0}; }

  // Passes a level that has no value.
  void Pass() {
    if (definition() == column_.max_definition_level())
      throw std::runtime_error("the columns of a nested value disagree");
    ++level_;
  }

  void SkipRows(int64_t rows) {
    while (rows > 0) {
      if (definition() == column_.max_definition_level()) ++value_;
      ++level_;
      if (column_.max_repetition_level() == 0 || repetition() == 0) --rows;
    }
  }

  // Call this at a level that has a value.
  void AppendValue(std::string& record) {
    ++level_;
    const size_t index = value_++;
    switch (column_.physical_type()) {
      case parquet::Type::BOOLEAN:
        return AppendPresent(At<bool>(index), record);
      case parquet::Type::INT32:
        return AppendInteger(At<int32_t>(index), record);
      case parquet::Type::INT64:
        return AppendInteger(At<int64_t>(index), record);
      case parquet::Type::FLOAT:
        return AppendReal(At<float>(index), record);
      case parquet::Type::DOUBLE:
        return AppendReal(At<double>(index), record);
      case parquet::Type::BYTE_ARRAY:
        return AppendBytes(At<parquet::ByteArray>(index).ptr, At<parquet::ByteArray>(index).len,
                           record);
      default:
        return AppendBytes(At<parquet::FLBA>(index).ptr, column_.type_length(), record);
    }
  }

 private:
  static constexpr int64_t kBatchLevels = 512;

  template <typename Value>
  Value At(size_t index) const {
    return reinterpret_cast<const Value*>(values_.data())[index];
  }

  void AppendInteger(int64_t number, std::string& record) const {
    if (kind_ == Kind::kDecimal) return AppendPresent(Int128{number}, record);
    if (FixedBytes(kind_) == sizeof number) return AppendPresent(number, record);
    if (!std::in_range<int32_t>(number)) throw std::runtime_error("an integer is too large");
    AppendPresent(static_cast<int32_t>(number), record);
  }

  template <typename Real>
  void AppendReal(Real number, std::string& record) const {
    if (kind_ == Kind::kFloat) return AppendPresent(static_cast<float>(number), record);
    AppendPresent(static_cast<double>(number), record);
  }

  void AppendBytes(const uint8_t* data, size_t size, std::string& record) const {
    const std::string_view bytes(reinterpret_cast<const char*>(data), size);
    if (kind_ == Kind::kDecimal) return AppendPresent(DecimalOf(bytes), record);
    if (kind_ == Kind::kUuid) {
      record += kPresent;
    } else {
      AppendPresent(static_cast<Size>(size), record);
    }
    record += bytes;
  }

  template <typename Type>
  int64_t ReadAs() {
    int64_t count = 0;
    return static_cast<parquet::TypedColumnReader<Type>&>(*reader_).ReadBatch(
        kBatchLevels, definitions_.data(), repetitions_.data(),
        reinterpret_cast<Type::c_type*>(values_.data()), &count);
  }

  int64_t ReadBatch() {
    switch (column_.physical_type()) {
      case parquet::Type::BOOLEAN:
        return ReadAs<parquet::BooleanType>();
      case parquet::Type::INT32:
        return ReadAs<parquet::Int32Type>();
      case parquet::Type::INT64:
        return ReadAs<parquet::Int64Type>();
      case parquet::Type::FLOAT:
        return ReadAs<parquet::FloatType>();
      case parquet::Type::DOUBLE:
        return ReadAs<parquet::DoubleType>();
      case parquet::Type::BYTE_ARRAY:
        return ReadAs<parquet::ByteArrayType>();
      default:
        return ReadAs<parquet::FLBAType>();
    }
  }

  // A batch's values point into one page, which lasts until the next batch.
  bool Fill() {
    while (level_ == levels_) {
      if (!reader_->HasNext()) return false;
      level_ = value_ = 0;
      levels_ = ReadBatch();
      if (levels_ == 0) throw std::runtime_error("a page has no values");
    }
    return true;
  }

  const int place_;
  const parquet::ColumnDescriptor& column_;
  const Kind kind_;
  std::shared_ptr<parquet::ColumnReader> reader_;
  std::array<int16_t, kBatchLevels> definitions_{};
  std::array<int16_t, kBatchLevels> repetitions_{};
  alignas(16) std::array<char, kBatchLevels * sizeof(parquet::ByteArray)> values_{};
  size_t level_ = 0;
  size_t levels_ = 0;
  size_t value_ = 0;
};

// Puts one field's values together from the columns below it.
struct Assembler {
  Kind kind = Kind::kString;
  int16_t if_present = 0;
  int16_t repetition = 0;
  std::vector<Assembler> children;
  std::vector<Cursor*> cursors;  // Empty if the file lacks the field.

  void Append(std::string& record) const {
    const int definition = cursors.empty() ? -1 : cursors.front()->definition();
    if (definition < if_present) {
      record += kNull;
      for (Cursor* cursor : cursors) cursor->Pass();
    } else if (kind == Kind::kStruct) {
      record += kPresent;
      for (const Assembler& child : children) child.Append(record);
    } else if (kind == Kind::kList) {
      AppendList(definition == if_present, record);
    } else {
      cursors.front()->AppendValue(record);
    }
  }

  void AppendList(bool is_empty, std::string& record) const {
    Size count = 0;
    AppendPresent(count, record);
    if (is_empty) {
      for (Cursor* cursor : cursors) cursor->Pass();
      return;
    }
    const size_t count_at = record.size() - sizeof count;
    do {
      children.front().Append(record);
      ++count;
    } while (cursors.front()->repetition() == repetition);
    std::memcpy(record.data() + count_at, &count, sizeof count);
  }
};

const Node* FindChild(const GroupNode& group, const Field& field) {
  for (int place = 0; place < group.field_count(); ++place) {
    const Node& node = *group.field(place);
    if (field.id != 0 ? node.field_id() == field.id : node.name() == field.name) return &node;
  }
  return nullptr;
}

class ArrowReader final : public ParquetModule::Reader {
 public:
  ArrowReader(uint64_t size, ReadBytes read) {
    // Another engine's column chunks may be too large to hold.
    parquet::ReaderProperties properties(arrow::system_memory_pool());
    properties.enable_buffered_stream();
    properties.set_buffer_size(1 << 20);
    properties.set_page_checksum_verification(true);
    file_ = parquet::ParquetFileReader::Open(std::make_shared<CallbackInput>(size, std::move(read)),
                                             properties);
    metadata_ = file_->metadata();
  }

  int64_t rows() const override { return metadata_->num_rows(); }

  std::optional<std::string> FindMetadata(const std::string& name) const override {
    const auto& pairs = metadata_->key_value_metadata();
    const int place = pairs == nullptr ? -1 : pairs->FindKey(name);
    return place < 0 ? std::nullopt : std::optional(pairs->value(place));
  }

  std::vector<FieldStatistics> Statistics() const override { return StatisticsOf(*metadata_); }

  void Select(const Fields& fields) override {
    assemblers_.clear();
    cursors_.clear();
    next_group_ = 0;
    row_ = group_end_ = 0;
    const GroupNode& root = *metadata_->schema()->group_node();
    bool has_ids = fields.empty() || fields.front().id == 0;
    for (int place = 0; place < root.field_count(); ++place)
      has_ids |= root.field(place)->field_id() > 0;
    if (!has_ids) throw std::runtime_error("its columns have no field ids");
    for (const Field& field : fields)
      assemblers_.push_back(Bind(field, FindChild(root, field), 0, 0));
  }

  void Read(int64_t row, std::string& record) override {
    if (row >= group_end_) OpenGroupOf(row);
    if (row > row_) {
      for (Cursor& cursor : cursors_) cursor.SkipRows(row - row_);
    }
    row_ = row + 1;
    for (const Assembler& assembler : assemblers_) assembler.Append(record);
  }

 private:
  Assembler Bind(const Field& field, const Node* node, int definition, int repetition) {
    if (node == nullptr) return {};
    const auto check = [&](bool fits) {
      if (!fits) throw std::runtime_error("its column " + node->name() + " has another type");
    };
    check(node->is_group() == field.is_nested() && !node->is_repeated());
    definition += node->is_optional() ? 1 : 0;
    Assembler assembler{field.kind, static_cast<int16_t>(definition)};
    const size_t first = cursors_.size();
    if (field.kind == Kind::kStruct) {
      for (const Field& child : field.children) {
        assembler.children.push_back(Bind(
            child, FindChild(static_cast<const GroupNode&>(*node), child), definition, repetition));
      }
    } else if (field.kind == Kind::kList) {
      const Node* element = node;
      for (int depth = 0; depth < 2; ++depth) {
        check(element->is_group() && static_cast<const GroupNode*>(element)->field_count() == 1 &&
              element->is_repeated() == (depth == 1));
        element = static_cast<const GroupNode*>(element)->field(0).get();
      }
      assembler.repetition = static_cast<int16_t>(repetition + 1);
      assembler.children.push_back(
          Bind(field.children.front(), element, definition + 1, repetition + 1));
    } else {
      const int place = PlaceOf(*node);
      const parquet::ColumnDescriptor& column = *metadata_->schema()->Column(place);
      check(CanHold(column, field));
      cursors_.emplace_back(place, column, field.kind);
    }
    for (size_t place = first; place < cursors_.size(); ++place)
      assembler.cursors.push_back(&cursors_[place]);
    return assembler;
  }

  // Arrow finds a column by its path, which is ambiguous if a name has a dot.
  int PlaceOf(const Node& leaf) const {
    int place = 0;
    while (metadata_->schema()->Column(place)->schema_node().get() != &leaf) ++place;
    return place;
  }

  void OpenGroupOf(int64_t row) {
    while (row >= group_end_) {
      if (next_group_ == metadata_->num_row_groups()) throw std::runtime_error("it lacks a row");
      row_ = group_end_;
      group_end_ += metadata_->RowGroup(next_group_++)->num_rows();
    }
    group_ = file_->RowGroup(next_group_ - 1);
    for (Cursor& cursor : cursors_) cursor.Open(*group_);
  }

  std::unique_ptr<parquet::ParquetFileReader> file_;
  std::shared_ptr<parquet::FileMetaData> metadata_;
  std::shared_ptr<parquet::RowGroupReader> group_;
  std::deque<Cursor> cursors_;
  std::vector<Assembler> assemblers_;
  int next_group_ = 0;
  int64_t row_ = 0;  // The row at which the cursors stand.
  int64_t group_end_ = 0;
};

}  // namespace

std::unique_ptr<ParquetModule::Reader> MakeReader(uint64_t size, ReadBytes read) {
  return std::make_unique<ArrowReader>(size, std::move(read));
}

}  // namespace tidemark::columnar
