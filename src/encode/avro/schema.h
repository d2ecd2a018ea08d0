#pragma once

#include <string>
#include <string_view>

#include "row/table.h"
#include "spec/options.h"

// The texts of a feed's Avro schemas. AvroEncoder writes their fields in the same order.
namespace tidemark {

// Of a row's record: its columns' positions.
std::vector<size_t> AvroColumns(const TableVersion& table, const Options& options);

std::string AvroKeySchema(const TableVersion& table, const Options& options);
// With `names_unavailable`, its last field lists the columns whose null means "not known".
std::string AvroValueSchema(const TableVersion& table, const TableVersion& before,
                            const Options& options, bool names_unavailable);
std::string AvroNoticeSchema(const TableVersion& table, const Options& options);

std::string AvroResolvedSchema(std::string_view topic, const Options& options);

}  // namespace tidemark
