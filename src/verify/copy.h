#pragma once

#include "verify/audit.h"
#include "verify/database.h"

namespace tidemark::verify {

// Reads a sink's copy, and the source's rows in a form that can be compared with the copy's.
class Copy {
 public:
  explicit Copy(std::string noun) : noun_(std::move(noun)) {}
  virtual ~Copy() = default;

  virtual Result<Timestamp> ReadResolved(const TableVersion& table) = 0;
  virtual Status ReadRows(const TableVersion& table, const OnCells& on_row) = 0;
  // Returns a function that passes a row of `source` on to `on_row`, as ReadRows would.
  virtual Result<OnCells> Converting(pg::Connection& source, const TableVersion& table,
                                     const OnCells& on_row) = 0;

  const std::string& noun() const { return noun_; }

 private:
  const std::string noun_;
};

Result<std::unique_ptr<Copy>> OpenCopy(const Subject& subject);

}  // namespace tidemark::verify
