#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "server/client.h"
#include "server/wire/account.h"
#include "server/wire/channel.h"

namespace tidemark::server {

// Says which parameters or result columns are in binary, by the format codes of a Bind message.
struct Formats {
  std::vector<uint16_t> codes;  // Empty, or one code for all values, or one for each value.

  bool Fit(size_t count) const;
  bool IsBinary(size_t index) const {
    return !codes.empty() && codes[codes.size() == 1 ? 0 : index] != 0;
  }
};

void SendColumns(Channel& channel, const store::ResultColumns& columns, const Formats& formats);

// Holds the rows of a portal that the client has not yet fetched, as bodies of DataRow messages.
struct HeldRows {
  std::deque<std::string> bodies;
  Charge memory;
};

// Sends one statement's results over the wire.
class WireClient final : public Client {
 public:
  // `stop` is the statement's token. Once the statement has committed, only `connection_stop` ends
  // a wait.
  WireClient(Channel& channel, std::stop_token stop, std::stop_token connection_stop)
      : channel_(channel), stop_(std::move(stop)), connection_stop_(std::move(connection_stop)) {}

  // Makes this the client of a portal, whose columns have already been described. If `held` is not
  // null, rows are added to `held` instead of being sent.
  void SetPortal(const Formats& formats, HeldRows* held);

  Status BeginRows(const store::ResultColumns& columns) override;
  Status Row(std::span<const sql::Value> row) override;
  void Notice(std::string_view text) override;
  void Committed() override;
  Result<std::jthread> WatchForExit(const std::stop_source& gone) override;
  Status Flush() override { return channel_.Flush(stop_); }
  Status BeginCopyIn(size_t width) override;
  Result<std::optional<std::string_view>> ReadCopy() override;
  Status BeginCopyOut(size_t width) override;
  Status WriteCopy(std::string_view line) override;
  void EndCopyOut() override { channel_.Send('c'); }

 private:
  void AppendRow(std::span<const sql::Value> row, std::string& out) const;
  void SendCopyResponse(char type, size_t width);

  Channel& channel_;
  std::stop_token stop_;
  const std::stop_token connection_stop_;
  std::optional<Formats> formats_;
  HeldRows* held_ = nullptr;
  bool has_committed_ = false;
  store::ResultColumns columns_;
};

}  // namespace tidemark::server
