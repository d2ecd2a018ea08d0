#pragma once

#include <string>
#include <vector>

#include "server/client.h"

namespace tidemark::server {

// Passes a statement's rows on to another client, as the lines of a COPY TO STDOUT. That client and
// the format must outlive this object.
class CopyOut final : public Client {
 public:
  CopyOut(Client& client, const sql::ast::CopyFormat& format) : client_(client), format_(format) {}

  Status BeginRows(const store::ResultColumns& columns) override;
  Status Row(std::span<const sql::Value> row) override;
  void Notice(std::string_view text) override { client_.Notice(text); }
  void Committed() override { client_.Committed(); }
  Result<std::jthread> WatchForExit(const std::stop_source& gone) override {
    return client_.WatchForExit(gone);
  }
  Status Flush() override { return client_.Flush(); }

  // Returns the command tag.
  std::string End();

 private:
  Status Write(std::span<const sql::Value> row);

  Client& client_;
  const sql::ast::CopyFormat& format_;
  std::vector<sql::DataType> types_;
  std::string line_;
  size_t count_ = 0;
};

}  // namespace tidemark::server
