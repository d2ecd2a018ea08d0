#include <parquet/schema.h>
#include <parquet/statistics.h>

#include "parquet_module/module.h"

namespace tidemark::columnar {
namespace {

template <typename Physical>
void MergeAs(const parquet::Statistics& part, parquet::Statistics& all) {
  using Typed = parquet::TypedStatistics<Physical>;
  static_cast<Typed&>(all).Merge(static_cast<const Typed&>(part));
}

// Returns false for floats, whose bounds say nothing of NaN.
bool MergeBounds(const parquet::Statistics& part, parquet::Statistics& all) {
  switch (part.physical_type()) {
    case parquet::Type::BOOLEAN:
      MergeAs<parquet::BooleanType>(part, all);
      return true;
    case parquet::Type::INT32:
      MergeAs<parquet::Int32Type>(part, all);
      return true;
    case parquet::Type::INT64:
      MergeAs<parquet::Int64Type>(part, all);
      return true;
    case parquet::Type::BYTE_ARRAY:
      MergeAs<parquet::ByteArrayType>(part, all);
      return true;
    case parquet::Type::FIXED_LEN_BYTE_ARRAY:
      MergeAs<parquet::FLBAType>(part, all);
      return true;
    default:
      return false;
  }
}

// `plain` is in Parquet's plain encoding, which for numbers is this machine's.
std::string BoundAsValue(const parquet::ColumnDescriptor& column, const std::string& plain) {
  std::string value;
  const char* at = plain.data();
  if (column.logical_type()->is_decimal()) {
    const parquet::Type::type type = column.physical_type();
    AppendPresent(type == parquet::Type::INT32   ? Int128{TakeNumber<int32_t>(at)}
                  : type == parquet::Type::INT64 ? Int128{TakeNumber<int64_t>(at)}
                                                 : DecimalOf(plain),
                  value);
    return value;
  }
  if (column.physical_type() != parquet::Type::BYTE_ARRAY) return kPresent + plain;
  AppendPresent(static_cast<Size>(plain.size()), value);
  return value + plain;
}

}  // namespace

std::vector<FieldStatistics> StatisticsOf(const parquet::FileMetaData& file) {
  std::vector<FieldStatistics> fields;
  for (int place = 0; place < file.num_columns(); ++place) {
    const parquet::ColumnDescriptor& column = *file.schema()->Column(place);
    if (column.path()->ToDotVector().size() > 1) continue;
    FieldStatistics field{.id = column.schema_node()->field_id()};
    const auto all = parquet::Statistics::Make(&column, arrow::system_memory_pool());
    bool has_bounds = true;
    bool has_nulls = true;
    for (int group = 0; group < file.num_row_groups() && has_nulls; ++group) {
      const auto chunk = file.RowGroup(group)->ColumnChunk(place);
      const auto part = chunk->statistics();
      has_nulls = part != nullptr && part->HasNullCount();
      if (!has_nulls) break;
      field.bytes += chunk->total_compressed_size();
      field.nulls += part->null_count();
      // Arrow leaves out a bound that is very long.
      if (part->null_count() < chunk->num_values())
        has_bounds &= part->HasMinMax() && MergeBounds(*part, *all);
    }
    if (!has_nulls) continue;
    if (has_bounds && all->HasMinMax()) {
      field.min = BoundAsValue(column, all->EncodeMin());
      field.max = BoundAsValue(column, all->EncodeMax());
    }
    fields.push_back(std::move(field));
  }
  return fields;
}

}  // namespace tidemark::columnar
