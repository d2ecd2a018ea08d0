#pragma once

#include <string>

#include "encode/encoder.h"

// The schemas that enriched_properties=schema adds, in the style of Kafka Connect.
namespace tidemark {

std::string ConnectKeySchema(const TableVersion& table);
std::string ConnectValueSchema(const TableVersion& table, const TableVersion& before,
                               const EncoderOptions& options);

}  // namespace tidemark
