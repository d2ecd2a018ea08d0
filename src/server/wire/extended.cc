// The part of Connection that serves the extended protocol: prepared statements and portals.

#include <fmt/core.h>

#include "base/text.h"
#include "server/wire/connection.h"
#include "sql/value/binary_form.h"
#include "sql/value/text_form.h"

namespace tidemark::server {
namespace {

constexpr size_t kObjectsMax = 10'000;  // Statements and portals, on one connection.

template <typename Integer>
std::vector<Integer> ReadList(WireReader& in) {
  std::vector<Integer> list(in.Read<uint16_t>());
  for (Integer& item : list) item = in.Read<Integer>();
  return list;
}

Result<sql::Value> ReadParameter(std::optional<std::string_view> bytes, sql::DataType type,
                                 bool binary) {
  if (!bytes) return sql::Value();
  if (binary) return ParseBinary(*bytes, type);
  TM_TRY(sql::CheckEncoding(*bytes));
  return ParseValue(*bytes, type);
}

}  // namespace

Status Connection::CheckRoom() const {
  if (prepared_.size() + portals_.size() < kObjectsMax) return {};
  return SqlError(sqlstate::kLimitExceeded,
                  fmt::format("a connection keeps at most {} statements and portals", kObjectsMax),
                  "close those that are not needed");
}

Status Connection::Parse(WireReader& in) {
  const std::stop_token stop = canceler_.Next(stop_);
  const std::string name(in.String());
  const std::string_view text = in.String();
  Prepared prepared{.parameter_oids = ReadList<uint32_t>(in), .memory = Charge(account_)};
  TM_TRY(CheckWellFormed(in));
  if (name.empty()) prepared_.erase(name);
  if (prepared_.contains(name)) {
    return SqlError(sqlstate::kDuplicateStatement,
                    fmt::format("prepared statement \"{}\" already exists", Abbreviate(name, 63)));
  }
  TM_TRY(CheckRoom());
  TM_ASSIGN(prepared.script, scripts_.Parse(text, prepared.memory, stop));
  if (prepared.script->size() > 1) {
    return SqlError(sqlstate::kSyntaxError,
                    "cannot insert multiple commands into a prepared statement",
                    "send them one by one");
  }

  sql::Parameters parameters;
  for (const uint32_t oid : prepared.parameter_oids) {
    const auto type = sql::DataType::FromOid(oid);
    if (!type)
      return Lacks(fmt::format("the type with the OID {}", oid), "send the parameter as text");
    parameters.types.push_back(*type);
  }
  if (!prepared.script->empty()) {
    TM_ASSIGN(prepared.columns, session_.Describe(prepared.script->front(), parameters, stop));
  }
  TM_TRY(prepared.memory.Add(
      name.size() + parameters.types.size() * (sizeof(sql::DataType) + sizeof(uint32_t)) +
      (prepared.columns ? prepared.columns->size() : 0) * sizeof(store::ResultColumn)));
  prepared.parameter_oids.resize(parameters.types.size());
  for (size_t index = 0; index < parameters.types.size(); ++index) {
    sql::DataType& type = parameters.types[index];
    uint32_t& oid = prepared.parameter_oids[index];
    if (type.is_unknown()) type = {sql::Scalar::kText};
    if (sql::DataType::FromOid(oid)->is_unknown()) oid = type.oid();
  }
  prepared.parameter_types = std::move(parameters.types);
  prepared_.emplace(name, std::make_shared<Prepared>(std::move(prepared)));
  channel_.Send('1');
  return {};
}

Status Connection::Bind(WireReader& in) {
  const size_t message_bytes = in.rest().size();
  const std::string name(in.String());
  const std::string_view statement = in.String();
  const Formats formats{ReadList<uint16_t>(in)};
  std::vector<std::optional<std::string_view>> given(in.Read<uint16_t>());
  for (auto& bytes : given) {
    if (const auto length = in.Read<int32_t>(); length != -1) bytes = in.Take(length);
  }
  Portal portal{.formats = {ReadList<uint16_t>(in)}, .held = {{}, Charge(account_)}};
  TM_TRY(CheckWellFormed(in));
  TM_ASSIGN(portal.prepared, FindPrepared(statement));
  portals_.erase(name);
  TM_TRY(CheckRoom());
  TM_TRY(portal.held.memory.Add(message_bytes + given.size() * sizeof(sql::Value)));

  const Prepared& prepared = *portal.prepared;
  if (given.size() != prepared.parameter_types.size() || !formats.Fit(given.size()) ||
      (prepared.columns && !portal.formats.Fit(prepared.columns->size()))) {
    return SqlError(
        sqlstate::kProtocolViolation,
        fmt::format("the values or formats do not fit the statement, which has {} parameters",
                    prepared.parameter_types.size()));
  }
  for (size_t index = 0; index < given.size(); ++index) {
    auto value =
        ReadParameter(given[index], prepared.parameter_types[index], formats.IsBinary(index));
    if (!value) return value.error().In(fmt::format("parameter ${}", index + 1));
    portal.parameters.push_back(*std::move(value));
  }
  portals_.emplace(name, std::move(portal));
  channel_.Send('2');
  return {};
}

Status Connection::Describe(WireReader& in) {
  const auto kind = in.Read<char>();
  const std::string_view name = in.String();
  if (kind != 'S' && kind != 'P') in.Fail();
  TM_TRY(CheckWellFormed(in));
  std::shared_ptr<const Prepared> prepared;
  Formats formats;
  if (kind == 'P') {
    TM_ASSIGN(const Portal* portal, FindPortal(name));
    prepared = portal->prepared;
    formats = portal->formats;
  } else {
    TM_ASSIGN(prepared, FindPrepared(name));
    channel_.Send('t', [&](std::string& out) {
      AppendBigEndian(static_cast<uint16_t>(prepared->parameter_oids.size()), out);
      for (const uint32_t oid : prepared->parameter_oids) AppendBigEndian(oid, out);
    });
  }
  if (prepared->columns) {
    SendColumns(channel_, *prepared->columns, formats);
  } else {
    channel_.Send('n');
  }
  return {};
}

Status Connection::Execute(WireReader& in) {
  const std::string_view name = in.String();
  const auto rows_max = in.Read<int32_t>();
  TM_TRY(CheckWellFormed(in));
  TM_ASSIGN(Portal* const portal, FindPortal(name));
  const Prepared& prepared = *portal->prepared;
  if (prepared.script->empty()) {
    channel_.Send('I');
    return {};
  }
  // Sending the command tag again would tell the client that the statement had run twice.
  if (portal->tag && !prepared.columns) {
    return SqlError(sqlstate::kWrongState,
                    fmt::format("portal \"{}\" has already run", Abbreviate(name, 63)),
                    "bind the statement again");
  }
  if (!portal->tag) {
    // Waiting for the next message is safe: a client must send Sync or Flush to get an answer.
    TM_ASSIGN(const char next,
              session_.state() == Session::State::kIdle ? channel_.PeekType(stop_) : '\0');
    const std::stop_token stop = canceler_.Next(stop_);
    WireClient client(channel_, stop, stop_);
    portal->tag.emplace();  // Set now, so that the portal does not run again after an error.
    client.SetPortal(portal->formats, rows_max > 0 ? &portal->held : nullptr);
    TM_ASSIGN(portal->tag, Run({prepared.script->front(),
                                {prepared.parameter_types, std::move(portal->parameters)},
                                &prepared.columns,
                                next == 'S',
                                client,
                                stop}));
  }
  std::deque<std::string>& held = portal->held.bodies;
  for (int sent = 0; !held.empty() && (rows_max <= 0 || sent < rows_max);
       ++sent, held.pop_front()) {
    TM_TRY(channel_.SendRow('D', true, [&](std::string& out) { out += held.front(); }));
    TM_TRY(channel_.FlushIfFull(stop_));
  }
  if (held.empty()) {
    Complete(*portal->tag);
  } else {
    channel_.Send('s');
  }
  return {};
}

Status Connection::Close(WireReader& in) {
  const auto kind = in.Read<char>();
  const std::string name(in.String());
  if (kind != 'S' && kind != 'P') in.Fail();
  TM_TRY(CheckWellFormed(in));
  if (kind == 'S') prepared_.erase(name);
  if (kind == 'P') portals_.erase(name);
  channel_.Send('3');
  return {};
}

Status Connection::Deallocate(const sql::ast::Deallocate& deallocate) {
  if (deallocate.statement.empty()) {
    prepared_.clear();
  } else {
    TM_TRY(FindPrepared(deallocate.statement));
    prepared_.erase(deallocate.statement);
  }
  return {};
}

Result<std::shared_ptr<const Connection::Prepared>> Connection::FindPrepared(
    std::string_view name) const {
  if (const auto found = prepared_.find(name); found != prepared_.end()) return found->second;
  return SqlError(sqlstate::kUnknownStatement,
                  fmt::format("prepared statement \"{}\" does not exist", Abbreviate(name, 63)));
}

Result<Connection::Portal*> Connection::FindPortal(std::string_view name) {
  if (const auto found = portals_.find(name); found != portals_.end()) return &found->second;
  return SqlError(sqlstate::kUnknownPortal,
                  fmt::format("portal \"{}\" does not exist", Abbreviate(name, 63)));
}

}  // namespace tidemark::server
