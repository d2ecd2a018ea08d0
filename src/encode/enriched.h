#pragma once

#include <map>
#include <string>

#include "encode/encoder.h"

// What the enriched envelope holds, in JSON and in Avro.
namespace tidemark {

// Returns, by name, the members of `source` that are strings and are the same for each row of a
// table.
std::map<std::string, std::string> SourceTexts(const TableVersion& table,
                                               const EncoderOptions& options,
                                               const FeedIdentity& identity);

inline char EnrichedOperation(Operation operation) {
  if (operation == Operation::kDelete) return 'd';
  return operation == Operation::kUpdate ? 'u' : 'c';
}

}  // namespace tidemark
