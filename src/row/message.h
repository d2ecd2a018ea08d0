#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "row/table.h"

namespace tidemark {

// One encoded row. Its key, then its value, lie at `offset` in its batch.
struct Message {
  const TableVersion* table = nullptr;
  size_t offset = 0;
  size_t key_size = 0;
  size_t value_size = 0;  // Zero is a null value: no format has an empty one.
};

struct MessageBatch {
  Bytes bytes;
  std::vector<Message> messages;

  std::string_view Key(const Message& message) const {
    return bytes.view().substr(message.offset, message.key_size);
  }
  std::string_view Value(const Message& message) const {
    return bytes.view().substr(message.offset + message.key_size, message.value_size);
  }
};

}  // namespace tidemark
