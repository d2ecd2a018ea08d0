#pragma once

#include <memory>
#include <string>

#include "base/error.h"
#include "row/message.h"
#include "row/row.h"
#include "sql/options.h"

namespace tidemark {

// Turns rows into messages. Used by one thread, and not after the rows' source is gone.
class Encoder {
 public:
  virtual ~Encoder() = default;

  // Appends one message to `batch`. The same row always gives the same bytes.
  virtual Status Encode(const Row& row, MessageBatch& batch) = 0;
  virtual std::string EncodeResolved(Timestamp resolved) = 0;
};

std::unique_ptr<Encoder> MakeEncoder(const Options& options);

}  // namespace tidemark
