#include <arrow/io/interfaces.h>
#include <arrow/result.h>
#include <arrow/util/key_value_metadata.h>
#include <parquet/column_writer.h>
#include <parquet/file_writer.h>

#include <algorithm>
#include <deque>
#include <utility>

#include "parquet_module/module.h"

namespace tidemark::columnar {
namespace {

using parquet::LogicalType;
using parquet::Repetition;
using Physical = parquet::Type;

constexpr int64_t kRowGroupRowsMax = 1 << 20;
constexpr int64_t kPageBytes = 256 << 10;

// Arrow's writer ends its file when it is destroyed. An abandoned file takes no more bytes.
class CallbackOutput final : public arrow::io::OutputStream {
 public:
  explicit CallbackOutput(std::function<void(std::string_view)> write) : write_(std::move(write)) {}

  void Abandon() { write_ = nullptr; }

  using arrow::io::OutputStream::Write;
  arrow::Status Write(const void* data, int64_t size) override {
    if (write_) write_({static_cast<const char*>(data), static_cast<size_t>(size)});
    size_ += size;
    return arrow::Status::OK();
  }
  arrow::Status Close() override { return arrow::Status::OK(); }
  arrow::Result<int64_t> Tell() const override { return size_; }
  bool closed() const override { return false; }

 private:
  std::function<void(std::string_view)> write_;
  int64_t size_ = 0;
};

// Arrow's own pool on malloc copies a buffer each time it grows, to keep an alignment that the
// writer does not need.
class ReallocPool final : public arrow::ProxyMemoryPool {
 public:
  ReallocPool() : ProxyMemoryPool(arrow::system_memory_pool()) {}

  arrow::Status Allocate(int64_t size, int64_t alignment, uint8_t** bytes) override {
    *bytes = nullptr;
    return Reallocate(0, size, alignment, bytes);
  }
  arrow::Status Reallocate(int64_t /*old_size*/, int64_t size, int64_t /*alignment*/,
                           uint8_t** bytes) override {
    void* moved = std::realloc(*bytes, size + 1);
    if (moved == nullptr) throw std::bad_alloc();
    *bytes = static_cast<uint8_t*>(moved);
    return arrow::Status::OK();
  }
  void Free(uint8_t* bytes, int64_t /*size*/, int64_t /*alignment*/) override { std::free(bytes); }
};

arrow::MemoryPool& WriterPool() {
  static auto* const pool = new ReallocPool;  // A thread may still write while the process exits.
  return *pool;
}

// The fewest bytes that hold every decimal of this precision.
int DecimalBytes(int precision) {
  Int128 limit = 1;
  for (int digit = 0; digit < precision; ++digit) limit *= 10;
  int bytes = 1;
  while (bytes < 16 && (Int128{1} << (8 * bytes - 1)) < limit) ++bytes;
  return bytes;
}

struct StoredType {
  std::shared_ptr<const LogicalType> logical;
  Physical::type physical;
  int length = -1;
};

// As Iceberg's specification has it.
StoredType StoredTypeOf(const Field& field) {
  constexpr auto kMicros = LogicalType::TimeUnit::MICROS;
  switch (field.kind) {
    case Kind::kBoolean:
      return {LogicalType::None(), Physical::BOOLEAN};
    case Kind::kInt:
      return {LogicalType::None(), Physical::INT32};
    case Kind::kLong:
      return {LogicalType::None(), Physical::INT64};
    case Kind::kFloat:
      return {LogicalType::None(), Physical::FLOAT};
    case Kind::kDouble:
      return {LogicalType::None(), Physical::DOUBLE};
    case Kind::kDecimal: {
      const auto logical = LogicalType::Decimal(field.precision, field.scale);
      if (field.precision <= 9) return {logical, Physical::INT32};
      if (field.precision <= 18) return {logical, Physical::INT64};
      return {logical, Physical::FIXED_LEN_BYTE_ARRAY, DecimalBytes(field.precision)};
    }
    case Kind::kDate:
      return {LogicalType::Date(), Physical::INT32};
    case Kind::kTime:
      return {LogicalType::Time(false, kMicros), Physical::INT64};
    case Kind::kTimestamp:
    case Kind::kTimestampTz:
      return {LogicalType::Timestamp(field.kind == Kind::kTimestampTz, kMicros), Physical::INT64};
    case Kind::kUuid:
      return {LogicalType::UUID(), Physical::FIXED_LEN_BYTE_ARRAY, 16};
    case Kind::kString:
      return {LogicalType::String(), Physical::BYTE_ARRAY};
    default:
      return {LogicalType::None(), Physical::BYTE_ARRAY};
  }
}

parquet::schema::NodePtr NodeOf(const Field& field) {
  using parquet::schema::GroupNode;
  const auto repetition = field.is_required ? Repetition::REQUIRED : Repetition::OPTIONAL;
  const int id = field.id == 0 ? -1 : field.id;
  if (!field.is_nested()) {
    const auto [logical, physical, length] = StoredTypeOf(field);
    return parquet::schema::PrimitiveNode::Make(field.name, repetition, logical, physical, length,
                                                id);
  }
  parquet::schema::NodeVector children;
  for (const Field& child : field.children) children.push_back(NodeOf(child));
  if (field.kind == Kind::kStruct)
    return GroupNode::Make(field.name, repetition, children, nullptr, id);
  return GroupNode::Make(field.name, repetition,
                         {GroupNode::Make("list", Repetition::REPEATED, children)},
                         LogicalType::List(), id);
}

// One Parquet column's part of the records at hand. The vectors only grow.
struct Leaf {
  StoredType type;
  size_t levels = 0;
  std::vector<int16_t> definitions;
  std::vector<int16_t> repetitions;
  size_t count = 0;
  std::vector<const char*> values;  // Each points past a value's first byte.

  void MakeRoom(size_t more) {
    if (levels + more <= definitions.size()) return;
    definitions.resize(2 * levels + more);
    repetitions.resize(definitions.size());
    values.resize(definitions.size());
  }

  void AddLevel(int16_t definition, int16_t repetition) {
    MakeRoom(1);
    definitions[levels] = definition;
    repetitions[levels++] = repetition;
  }
};

// A field, with its levels in Parquet's sense and the leaves below it.
struct Shredder {
  Kind kind;
  size_t fixed_bytes;
  int16_t if_null;
  int16_t if_present;
  int16_t repetition;  // That of a list's later elements.
  std::vector<Shredder> children;
  std::vector<Leaf*> leaves;

  Shredder(const Field& field, int16_t parent, int16_t lists, std::deque<Leaf>& all)
      : kind(field.kind),
        fixed_bytes(FixedBytes(kind)),
        if_null(parent),
        if_present(static_cast<int16_t>(parent + (field.is_required ? 0 : 1))),
        repetition(static_cast<int16_t>(lists + (kind == Kind::kList ? 1 : 0))) {
    const size_t first = all.size();
    if (!field.is_nested()) all.push_back({StoredTypeOf(field)});
    const auto inside = static_cast<int16_t>(if_present + (kind == Kind::kList ? 1 : 0));
    for (const Field& child : field.children) children.emplace_back(child, inside, repetition, all);
    for (size_t place = first; place < all.size(); ++place) leaves.push_back(&all[place]);
  }

  // A shorter way, for the value at `row` of a top-level field. Its leaf must have room.
  [[gnu::always_inline]] const char* ShredTop(const char* at, size_t row) const {
    if (kind >= Kind::kList || *at == kNull) {
      const char* rest = at;
      Shred(rest, 0);
      return rest;
    }
    Leaf& leaf = *leaves.front();
    leaf.definitions[row] = if_present;
    leaf.levels = row + 1;
    leaf.values[leaf.count++] = ++at;
    const size_t size = fixed_bytes != 0 ? fixed_bytes : TakeNumber<Size>(at);
    return at + size;
  }

  void Shred(const char*& at, int16_t repeats) const {
    if (*at++ == kNull) {
      if (if_null == if_present) throw std::runtime_error("a required column has a null");
      for (Leaf* leaf : leaves) leaf->AddLevel(if_null, repeats);
    } else if (kind < Kind::kList) {
      Leaf& leaf = *leaves.front();
      leaf.AddLevel(if_present, repeats);
      leaf.values[leaf.count++] = at;
      const size_t size = fixed_bytes != 0 ? fixed_bytes : TakeNumber<Size>(at);
      at += size;
    } else {
      ShredNested(at, repeats);
    }
  }

  void ShredNested(const char*& at, int16_t repeats) const {
    if (kind == Kind::kStruct) {
      for (const Shredder& child : children) child.Shred(at, repeats);
      return;
    }
    const auto count = TakeNumber<Size>(at);
    for (Size index = 0; index < count; ++index)
      children.front().Shred(at, index == 0 ? repeats : repetition);
    if (count > 0) return;
    for (Leaf* leaf : leaves) leaf->AddLevel(if_present, repeats);
  }
};

// A dictionary of values that seldom repeat costs much time, and is given up in the end.
bool ValuesRepeat(const Leaf& leaf) {
  constexpr size_t kSample = 512;
  std::vector<std::string_view> sample;
  const Physical::type type = leaf.type.physical;
  const size_t fixed = leaf.type.logical->is_decimal() || type == Physical::FIXED_LEN_BYTE_ARRAY
                           ? 16
                       : type == Physical::INT64 || type == Physical::DOUBLE ? 8
                                                                             : 4;
  if (type == Physical::BOOLEAN) return false;
  for (size_t index = 0; index < std::min(leaf.count, kSample); ++index) {
    const char* at = leaf.values[index];
    const size_t size = type == Physical::BYTE_ARRAY ? TakeNumber<Size>(at) : fixed;
    sample.emplace_back(at, size);
  }
  std::ranges::sort(sample);
  return std::ranges::unique(sample).size() >= sample.size() / 4;
}

class ArrowWriter final : public ParquetModule::Writer {
 public:
  ArrowWriter(const Fields& fields, Codec codec, const std::map<std::string, std::string>& metadata,
              std::function<void(std::string_view)> write)
      : codec_(codec), output_(std::make_shared<CallbackOutput>(std::move(write))) {
    parquet::schema::NodeVector nodes;
    for (const Field& field : fields) {
      nodes.push_back(NodeOf(field));
      shredders_.emplace_back(field, 0, 0, leaves_);
    }
    root_ = std::static_pointer_cast<parquet::schema::GroupNode>(
        parquet::schema::GroupNode::Make("table", Repetition::REQUIRED, nodes));
    for (const auto& [name, value] : metadata) metadata_->Append(name, value);
  }
  ArrowWriter(const ArrowWriter&) = delete;
  ~ArrowWriter() override { output_->Abandon(); }

  void Add(std::string_view records, size_t count) override {
    if (count == 0) return;
    for (Leaf& leaf : leaves_) {
      leaf.levels = leaf.count = 0;
      leaf.MakeRoom(count);
    }
    const char* at = records.data();
    for (size_t row = 0; row < count; ++row) {
      for (const Shredder& shredder : shredders_) at = shredder.ShredTop(at, row);
    }
    if (file_ == nullptr) Open();
    if (group_ == nullptr) group_ = file_->AppendBufferedRowGroup();
    for (int place = 0; const Leaf& leaf : leaves_) WriteLeaf(leaf, *group_->column(place++));
    if (group_->num_rows() >= kRowGroupRowsMax) EndRowGroup();
  }

  size_t buffered_bytes() const override {
    if (group_ == nullptr) return 0;
    int64_t bytes = group_->total_compressed_bytes() + group_->total_compressed_bytes_written();
    for (int place = 0; place < group_->num_columns(); ++place)
      bytes += group_->column(place)->estimated_buffered_value_bytes();
    return bytes;
  }

  void EndRowGroup() override {
    if (group_ != nullptr) std::exchange(group_, nullptr)->Close();
    for (Leaf& leaf : leaves_) leaf = {leaf.type};
    scratch_ = {};
  }

  std::vector<FieldStatistics> Finish() override {
    if (file_ == nullptr) Open();
    EndRowGroup();
    file_->Close();
    return StatisticsOf(*file_->metadata());
  }

 private:
  void Open() {
    parquet::WriterProperties::Builder properties;
    properties.memory_pool(&WriterPool())
        ->compression(codec_ == Codec::kGzip ? parquet::Compression::GZIP
                                             : parquet::Compression::ZSTD)
        ->data_pagesize(kPageBytes)
        ->dictionary_pagesize_limit(kPageBytes)
        ->enable_page_checksum();
    parquet::SchemaDescriptor schema;
    schema.Init(root_);
    for (int place = 0; const Leaf& leaf : leaves_) {
      if (!ValuesRepeat(leaf)) properties.disable_dictionary(schema.Column(place)->path());
      // Iceberg's Java library compares UUIDs as signed, and would skip rows by their bounds.
      const parquet::ColumnDescriptor& column = *schema.Column(place++);
      if (column.logical_type()->is_UUID() && column.schema_node()->field_id() > 0)
        properties.disable_statistics(column.path());
    }
    file_ = parquet::ParquetFileWriter::Open(output_, root_, properties.build(), metadata_);
  }

  // `convert` makes a Parquet value of each of the leaf's values.
  template <typename Type, typename Convert>
  void WriteAs(const Leaf& leaf, parquet::ColumnWriter& column, Convert convert) {
    using Value = Type::c_type;
    scratch_.resize(std::max(scratch_.size(), leaf.count + 1));
    auto* values = reinterpret_cast<Value*>(scratch_.data());
    for (size_t index = 0; index < leaf.count; ++index)
      std::construct_at(values + index, convert(leaf.values[index]));
    static_cast<parquet::TypedColumnWriter<Type>&>(column).WriteBatch(
        static_cast<int64_t>(leaf.levels), leaf.definitions.data(), leaf.repetitions.data(),
        values);
  }

  // A decimal that fits is in the first bytes of its Int128.
  template <typename Type>
  void WriteNumbers(const Leaf& leaf, parquet::ColumnWriter& column) {
    WriteAs<Type>(leaf, column,
                  [](const char* at) { return TakeNumber<typename Type::c_type>(at); });
  }

  void WriteLeaf(const Leaf& leaf, parquet::ColumnWriter& column) {
    const auto bytes_at = [](const char* at) { return reinterpret_cast<const uint8_t*>(at); };
    switch (leaf.type.physical) {
      case Physical::BOOLEAN:
        return WriteNumbers<parquet::BooleanType>(leaf, column);
      case Physical::INT32:
        return WriteNumbers<parquet::Int32Type>(leaf, column);
      case Physical::INT64:
        return WriteNumbers<parquet::Int64Type>(leaf, column);
      case Physical::FLOAT:
        return WriteNumbers<parquet::FloatType>(leaf, column);
      case Physical::DOUBLE:
        return WriteNumbers<parquet::DoubleType>(leaf, column);
      case Physical::BYTE_ARRAY:
        return WriteAs<parquet::ByteArrayType>(leaf, column, [&](const char* at) {
          const auto size = TakeNumber<Size>(at);
          return parquet::ByteArray(size, bytes_at(at));
        });
      default:
        break;
    }
    const bool is_decimal = leaf.type.logical->is_decimal();
    std::string reversed(is_decimal ? leaf.count * leaf.type.length : 0, '\0');
    WriteAs<parquet::FLBAType>(leaf, column, [&, to = reversed.data()](const char* at) mutable {
      if (is_decimal) at = std::exchange(to, std::reverse_copy(at, at + leaf.type.length, to));
      return parquet::FLBA(bytes_at(at));
    });
  }

  const Codec codec_;
  const std::shared_ptr<CallbackOutput> output_;
  const std::shared_ptr<arrow::KeyValueMetadata> metadata_ =
      std::make_shared<arrow::KeyValueMetadata>();
  std::shared_ptr<parquet::schema::GroupNode> root_;
  std::deque<Leaf> leaves_;
  std::vector<Shredder> shredders_;
  std::vector<Int128> scratch_;  // Room for values of any type.
  std::unique_ptr<parquet::ParquetFileWriter> file_;
  parquet::RowGroupWriter* group_ = nullptr;
};

}  // namespace

std::unique_ptr<ParquetModule::Writer> MakeWriter(
    const Fields& fields, Codec codec, const std::map<std::string, std::string>& metadata,
    std::function<void(std::string_view)> write) {
  return std::make_unique<ArrowWriter>(fields, codec, metadata, std::move(write));
}

}  // namespace tidemark::columnar
