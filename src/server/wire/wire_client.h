#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "server/client.h"
#include "server/wire/account.h"
#include "server/wire/channel.h"

namespace tidemark::server {

// Which of some values are in binary, as a Bind message says it.
struct Formats {
  std::vector<uint16_t> codes;  // None, one for all, or one for each.

  bool Fit(size_t count) const;
  bool IsBinary(size_t index) const {
    return !codes.empty() && codes[codes.size() == 1 ? 0 : index] != 0;
  }
};

void SendColumns(Channel& channel, const store::ResultColumns& columns, const Formats& formats);

// The rows that a client has not yet asked for, as the bodies of their messages.
struct HeldRows {
  std::deque<std::string> bodies;
  Charge memory;
};

// Sends one statement's results over the wire.
class WireClient final : public Client {
 public:
  // `stop` is the statement's, and `lasting_stop` the connection's.
  WireClient(Channel& channel, std::stop_token stop, std::stop_token lasting_stop)
      : channel_(channel), stop_(std::move(stop)), lasting_stop_(std::move(lasting_stop)) {}

  // For a portal, whose columns were described before. With `held`, it sends no row itself.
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
  const std::stop_token lasting_stop_;
  std::optional<Formats> formats_;
  HeldRows* held_ = nullptr;
  bool has_committed_ = false;
  store::ResultColumns columns_;
};

}  // namespace tidemark::server
