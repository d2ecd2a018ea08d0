#pragma once

#include <cstddef>
#include <string>

#include "row/table.h"

// The beginning and the end of a transaction travel as the rows of a table that no source has.
namespace tidemark {

enum TransactionMarkColumn : uint8_t {
  kMarkId,
  kMarkCount,   // The number of the transaction's rows. Null in a beginning.
  kMarkTables,  // Each table's name and count, each followed by a zero byte. Null in a beginning.
};

inline TableVersion TransactionMarkTable(std::string topic, std::string database) {
  return {.topic = std::move(topic),
          .columns = {{.name = "id"}, {.name = "event_count"}, {.name = "data_collections"}},
          .key = {kMarkId},
          .path = {std::move(database), "", "transaction"},
          .marks_transactions = true};
}

}  // namespace tidemark
