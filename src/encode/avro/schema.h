#pragma once

#include <string>
#include <string_view>

#include "row/table.h"
#include "spec/encoder_options.h"

// The texts of a feed's Avro schemas. AvroEncoder writes their fields in the same order.
namespace tidemark {

// Returns the positions of the columns that a row's record holds.
std::vector<size_t> AvroColumns(const TableVersion& table, const EncoderOptions& options);

std::string AvroKeySchema(const TableVersion& table, const EncoderOptions& options);
// With `names_unavailable`, the schema's last field lists the columns whose null means "not known".
std::string AvroValueSchema(const TableVersion& table, const TableVersion& before,
                            const EncoderOptions& options, bool names_unavailable);
std::string AvroNoticeSchema(const TableVersion& table, const EncoderOptions& options,
                             bool has_bounds);

std::string AvroResolvedSchema(std::string_view topic, const EncoderOptions& options);

}  // namespace tidemark
