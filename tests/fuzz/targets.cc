#include "fuzz/targets.h"

#include <fmt/format.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <thread>
#include <utility>

#include "base/checksum.h"
#include "base/text.h"
#include "base/utf8.h"
#include "encode/encoder.h"
#include "feed/stored_format.h"
#include "job/record.h"
#include "log/reader.h"
#include "pg/copy_text.h"
#include "row/literal.h"
#include "server/server.h"
#include "server/wire/connection.h"
#include "server/wire/login.h"
#include "sink/registry.h"
#include "sink/storage/file_reader.h"
#include "source/poller/watchlist.h"
#include "source/postgres/capture/fill.h"
#include "source/postgres/capture/records.h"
#include "source/postgres/state.h"
#include "source/postgres/stream/pgoutput.h"
#include "source/registry.h"
#include "spec/redaction.h"
#include "spec/script.h"
#include "spec/statement.h"
#include "sql/copy/records.h"
#include "sql/parser.h"
#include "sql/time_literal.h"
#include "sql/value/binary_form.h"
#include "sql/value/text_form.h"
#include "store/descriptor.h"
#include "verify/decoder.h"

namespace tidemark {

size_t TakeChoice(std::string_view& input, size_t ways) {
  const size_t choice = input.empty() ? 0 : static_cast<uint8_t>(input.front() - '0') % ways;
  input.remove_prefix(std::min<size_t>(input.size(), 1));
  return choice;
}

namespace {

bool Pgoutput(std::string_view input) {
  pg::PgoutputDecoder decoder;
  const auto message = decoder.Decode(input);
  if (const auto* change = message ? std::get_if<pg::Change>(&*message) : nullptr) {
    for (const Cell& cell : change->new_cells) Crc32(cell.text);
    for (const Cell& cell : change->old_cells) Crc32(cell.text);
  }
  return message.has_value();
}

bool CopyText(std::string_view input) {
  const size_t choice = TakeChoice(input, 6);
  sql::ast::CopyFormat format;
  if (choice % 2 == 1) format = {.csv = true, .delimiter = ',', .null = ""};
  const auto read = [&](size_t cut) {
    std::string fields;
    sql::RecordReader reader(format, [&](std::span<sql::Field> record) {
      for (const sql::Field& field : record) fields += field.is_null ? "\1" : field.text + "\2";
      return Status();
    });
    const bool is_whole =
        reader.Read(input.substr(0, cut)) && reader.Read(input.substr(cut)) && reader.Finish();
    return is_whole ? fields : "refused";
  };
  TM_CHECK(read(0) == read(input.size() / 2));

  Bytes line;
  Bytes scratch;
  std::vector<Cell> cells(1);
  pg::AppendCopyText(input, line);
  line.Append('\n');
  TM_CHECK(pg::SplitCopyLine(line.view(), cells, scratch) && cells[0] == Cell::Text(input));
  cells.resize(choice);
  return pg::SplitCopyLine(input, cells, scratch) || read(0) != "refused";
}

// A cell of any type, alone, in an array and in a composite, through each encoder.
bool Literals(std::string_view input) {
  const size_t choice = TakeChoice(input, static_cast<size_t>(TypeKind::kHstore) + 1);
  Type type{.kind = static_cast<TypeKind>(choice),
            .modifier = input.size() % 2 == 0 ? -1 : (12 << 16) + 8};
  if (type.kind == TypeKind::kArray) type.members = {{}};
  if (type.kind == TypeKind::kComposite) type = {TypeKind::kComposite, ',', {{}, {}}, {"a", "b"}};
  if (!IsUtf8(input)) return false;  // The server has checked that.
  for (const Type& column : {type, Type{TypeKind::kArray, ',', {type}},
                             Type{TypeKind::kComposite, ',', {type, {}}, {"a", "b"}}}) {
    const TableVersion table{.topic = "t", .columns = {{.name = "k", .type = column}}, .key = {0}};
    const std::array cells{Cell::Text(input)};
    for (const EncoderOptions& options : {EncoderOptions{}, EncoderOptions{.format = Format::kAvro},
                                          EncoderOptions{.envelope = Envelope::kDebezium}}) {
      const auto factory = OpenEncoding(options, {}, {}, {});
      MessageBatch batch;
      (void)(*factory)({})->Encode({Operation::kInsert, {1}, &table, cells}, batch);
    }
  }
  return true;
}

// The store's values, in text and in binary. What it takes, it writes so that it reads back.
bool Values(std::string_view input) {
  constexpr size_t kScalars = static_cast<size_t>(sql::Scalar::kJsonb);
  const size_t choice = TakeChoice(input, 4 * kScalars);
  const sql::DataType type{static_cast<sql::Scalar>(1 + choice % kScalars),
                           choice / kScalars % 2 == 1};
  const bool is_binary = choice >= 2 * kScalars;
  if (!is_binary && !sql::CheckEncoding(input)) return false;
  const auto value = is_binary ? sql::ParseBinary(input, type) : sql::ParseValue(input, type);
  if (!value) return false;
  const std::string text = sql::ToText(*value, type);
  const auto again = sql::ParseValue(text, type);
  TM_CHECK(again && sql::ToText(*again, type) == text);
  std::string binary;
  sql::AppendBinary(*value, type, binary);
  return true;
}

bool Statements(std::string_view input) {
  if (!sql::CheckEncoding(input)) return false;
  const auto feed = ParseCreateChangefeed(input);
  if (feed) {
    // A server keeps a job's statement in this form.
    const auto again = ParseCreateChangefeed(feed->ToString());
    TM_CHECK(again && again->targets == feed->targets && again->ToString() == feed->ToString());
    feed->Description();
    (void)ResolveOptions(feed->options, ChooseSink("kafka://host")->traits(), kStoreTraits,
                         feed->query_kind);
  }
  (void)ParseTargets(input);
  return ParseAlterChangefeed(input) || ParseClientScript(input) || feed;
}

bool Uris(std::string_view input) {
  RedactUri(input);
  (void)ChooseSink(std::string(input));
  (void)pg::CheckSourceSyntax(std::string(input));
  const auto uri = Uri::Parse(input);
  if (uri)
    TM_CHECK(Uri::Parse(uri->TextWithout(std::array<std::string_view, 1>{"mode"})).has_value());
  return uri || ParseDuration(input) || ParseBytes(input) || ParsePastTime(input);
}

// It has a store, and no way to a sink: its statements may not create jobs.
class ScratchServer {
 public:
  ScratchServer()
      : instance_(server::Instance::Open({.state = state_}, stop_.get_token()).value()) {}
  ~ScratchServer() {
    stop_.request_stop();
    instance_.reset();
    std::filesystem::remove_all(state_);
  }

  server::Instance& instance() { return *instance_; }

 private:
  const std::string state_ =
      std::filesystem::temp_directory_path() / ("tidemark-fuzz-" + RandomHex(16));
  std::stop_source stop_;
  std::unique_ptr<server::Instance> instance_;
};

// What a client sends before its login, or after it.
bool Protocol(std::string_view input) {
  const bool is_logged_in = TakeChoice(input, 2) == 1;
  if (Lowercase(input).find("changefeed") != std::string::npos) return false;
  static const server::LoginRules kRules{server::WatchPassword("password", "").value()};
  static ScratchServer scratch;
  std::array<int, 2> ends{};
  TM_CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()) == 0);
  const FileDescriptor client(ends[0]);
  TM_CHECK(write(client.get(), input.data(), input.size()) == std::ssize(input));
  shutdown(client.get(), SHUT_WR);
  server::Channel channel(FileDescriptor(ends[1]), std::chrono::milliseconds(20),
                          scratch.instance().sql_memory());
  if (!is_logged_in) {
    const auto login = server::LogIn(channel, kRules, {});
    TM_CHECK(!login || login->cancel_key);
    return true;
  }
  std::stop_source too_long;  // A statement may be endless.
  const std::jthread timer([&](const std::stop_token& done) {
    if (Sleep(std::chrono::seconds(2), done)) too_long.request_stop();
  });
  server::Canceler canceler;
  return server::Connection(scratch.instance(), channel, canceler, too_long.get_token())
      .Serve({}, 1)
      .has_value();
}

// Behind a right checksum too, as after a fault in what wrote it.
bool State(std::string_view input) {
  (void)ParseRecord(input);
  const std::string sealed = fmt::format("tidemark-feed 1 {:08x}\n{}", Crc32(input), input);
  const auto record = ParseRecord(sealed);
  if (record) TM_CHECK(ParseRecord(SerializeRecord(*record)) == record.value());
  const auto checkpoint = record ? record->checkpoint : ParseStored<Checkpoint>(sealed);
  if (checkpoint) {
    (void)pg::GetPosition(checkpoint->source_state);
    (void)pg::GetCatalog(checkpoint->source_state);
    (void)poller::Roster::Read(checkpoint->source_state);
  }
  const auto table = store::Descriptor::Parse(input);
  if (table) {
    std::vector<Cell> cells(table->columns.size());
    table->Decode(input, cells);
    table->DescribeKey(cells);
  }
  return checkpoint || table;
}

// A data file, as verify reads it.
bool Files(std::string_view input) {
  constexpr std::array kNames{".ndjson", ".avro", ".gz", ".zst"};
  const size_t choice = TakeChoice(input, kNames.size() * 3);
  const EncoderOptions options{
      .envelope = std::array{Envelope::kWrapped, Envelope::kBare,
                             Envelope::kDebezium}[choice / kNames.size()],
      .format = choice % kNames.size() == 1 ? Format::kAvro : Format::kJson};
  verify::Names names;
  verify::Decoder decoder(options, names);
  const auto read = [&] {
    const std::string_view chunk = input.substr(0, 100);
    input.remove_prefix(chunk.size());
    return chunk;
  };
  const auto decode = [&](std::string_view value) -> Status {
    TM_TRY(decoder.Decode("", value));
    return {};
  };
  return ReadRecords(kNames[choice % kNames.size()], read, decode).has_value();
}

// Decodes a record in each of the ways that a capture's readers may.
void DecodeRecord(const changelog::Record& record) {
  const std::string_view bytes = record.bytes;
  if (record.kind == changelog::Kind::kBegin) (void)pg::DecodeBegin(bytes);
  if (record.kind == changelog::Kind::kData) (void)pg::Fill().Decode(bytes);
  if (record.kind != changelog::Kind::kNote) return;
  const std::string_view note = bytes.substr(1);
  (void)pg::DecodeLook(note);
  (void)pg::DecodeCoverage(note);
  (void)pg::DecodeListing(note);
  (void)pg::DecodeFacts(note);
  if (const auto announced = pg::DecodeAnnouncement(note)) (void)pg::DecodeRelation(*announced);
}

// A change log of one segment. The input is either the file, or the records of a block that then
// gets sound checksums, and a head that claims the first byte's length for its transactions.
bool Segment(std::string_view input) {
  using changelog::Reader;
  Bytes file;
  if (TakeChoice(input, 2) == 0 || input.size() < 2) {
    file.Append(input);
  } else {
    const std::string_view records = input.substr(1);
    const changelog::Place last{
        1 + std::min<size_t>(static_cast<uint8_t>(input[0]), records.size()), {9}};
    changelog::SegmentEncoder encoder;
    encoder.AppendHead({1, changelog::kNoSegment, {1}}, {}, file);
    encoder.AppendBlock({1, records.size(), changelog::TableFilter::All(), true, last}, records,
                        file);
  }
  const auto directory =
      std::filesystem::temp_directory_path() / fmt::format("tidemark-fuzz-{}", getpid());
  std::filesystem::create_directory(directory);
  std::ofstream(directory / "0000000000000001.log", std::ios::binary) << file.view();
  const auto read = [&]() -> Status {
    changelog::Space space(kMiB);
    changelog::Log log(changelog::Log::Options{{directory, nullptr, &space}});
    TM_TRY(log.Load());
    (void)Reader::OpenAt(log, 5);
    TM_ASSIGN(const auto reader, Reader::OpenAt(log, 0));
    reader->Want(1);
    while (true) {
      TM_ASSIGN(const changelog::Record* record, reader->Next());
      if (record == nullptr) return {};
      DecodeRecord(*record);
    }
  };
  const bool is_sound = read().has_value();
  std::filesystem::remove_all(directory);
  return is_sound;
}

}  // namespace

const std::map<std::string, FuzzTarget>& FuzzTargets() {
  static const std::map<std::string, FuzzTarget> kTargets{
      {"change_log", Segment},  {"copy_text", CopyText},      {"files", Files},
      {"literals", Literals},   {"pgoutput", Pgoutput},       {"protocol", Protocol},
      {"state", State},         {"statements", Statements},   {"uris", Uris},
      {"values", Values},       {"connector", FuzzConnector}, {"iceberg", FuzzIceberg},
      {"records", FuzzRecords}, {"settings", FuzzSettings}};
  return kTargets;
}

}  // namespace tidemark
