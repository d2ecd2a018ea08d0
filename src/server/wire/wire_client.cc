#include "server/wire/wire_client.h"

#include <poll.h>

#include <algorithm>

#include "base/text.h"
#include "base/wait.h"
#include "sql/value/binary_form.h"
#include "sql/value/text_form.h"

namespace tidemark::server {

bool Formats::Fit(size_t count) const {
  return (codes.size() <= 1 || codes.size() == count) &&
         std::ranges::all_of(codes, [](uint16_t code) { return code <= 1; });
}

void SendColumns(Channel& channel, const store::ResultColumns& columns, const Formats& formats) {
  channel.Send('T', [&](std::string& out) {
    AppendBigEndian(static_cast<uint16_t>(columns.size()), out);
    for (size_t index = 0; index < columns.size(); ++index) {
      AppendString(columns[index].name, out);
      out.append(6, '\0');  // No table OID and no column number.
      AppendBigEndian(columns[index].type.oid(), out);
      AppendBigEndian(columns[index].type.binary_size(), out);
      AppendBigEndian(columns[index].type.modifier, out);
      AppendBigEndian<uint16_t>(formats.IsBinary(index) ? 1 : 0, out);
    }
  });
}

void WireClient::SetPortal(const Formats& formats, HeldRows* held) {
  formats_ = formats;
  held_ = held;
}

Status WireClient::BeginRows(const store::ResultColumns& columns) {
  columns_ = columns;
  if (!formats_) SendColumns(channel_, columns, {});
  return {};
}

void WireClient::AppendRow(std::span<const sql::Value> row, std::string& out) const {
  AppendBigEndian(static_cast<uint16_t>(row.size()), out);
  for (size_t index = 0; index < row.size(); ++index) {
    if (row[index].is_null()) {
      AppendBigEndian<int32_t>(-1, out);
      continue;
    }
    const size_t length = OpenLength(out);
    const auto append = formats_ && formats_->IsBinary(index) ? sql::AppendBinary : sql::AppendText;
    append(row[index], columns_[index].type, out);
    CloseLength(length, out);
  }
}

Status WireClient::Row(std::span<const sql::Value> row) {
  if (held_ != nullptr) {
    std::string& body = held_->bodies.emplace_back();
    AppendRow(row, body);
    // A statement that has committed must not appear to fail, so it ignores the budget here. Its
    // rows already fitted in the budget as values.
    const Status charged = held_->memory.Add(sizeof(std::string) + body.size());
    return has_committed_ ? Status() : charged;
  }
  TM_TRY(channel_.SendRow('D', has_committed_, [&](std::string& out) { AppendRow(row, out); }));
  return channel_.FlushIfFull(stop_);
}

void WireClient::Notice(std::string_view text) {
  channel_.SendReport("NOTICE", SqlError("00000", std::string(text)));
}

void WireClient::Committed() {
  has_committed_ = true;
  stop_ = connection_stop_;
}

Result<std::jthread> WireClient::WatchForExit(const std::stop_source& gone) {
  if (held_ != nullptr) return NoStream();
  return std::jthread([fd = channel_.socket().fd(), gone](const std::stop_token& done) {
    if (WaitForFd(fd, POLLRDHUP, kForever, done)) gone.request_stop();
  });
}

void WireClient::SendCopyResponse(char type, size_t width) {
  channel_.Send(type, [&](std::string& out) {
    out += '\0';  // The overall format is text, as is each column's.
    AppendBigEndian(static_cast<uint16_t>(width), out);
    out.append(width * sizeof(uint16_t), '\0');
  });
}

Status WireClient::BeginCopyIn(size_t width) {
  SendCopyResponse('G', width);
  return Flush();
}

Result<std::optional<std::string_view>> WireClient::ReadCopy() {
  while (true) {
    TM_ASSIGN(const Packet packet, channel_.Read(false, stop_));
    if (packet.type == 'd') return std::optional(packet.body);
    if (packet.type == 'c') return std::optional<std::string_view>();
    if (packet.type == 'f') {
      return SqlError(sqlstate::kCanceled, "the client gave up the COPY: " +
                                               Abbreviate(WireReader(packet.body).String(), 200));
    }
    if (packet.type != 'H' && packet.type != 'S')
      return channel_.Malformed("another message during COPY");
  }
}

Status WireClient::BeginCopyOut(size_t width) {
  SendCopyResponse('H', width);
  return {};
}

Status WireClient::WriteCopy(std::string_view line) {
  TM_TRY(channel_.SendRow('d', has_committed_, [&](std::string& out) { out += line; }));
  return channel_.FlushIfFull(stop_);
}

}  // namespace tidemark::server
