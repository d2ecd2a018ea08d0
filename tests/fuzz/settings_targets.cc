#include <fmt/core.h>
#include <unistd.h>
#include <nlohmann/json.hpp>

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "aws/settings.h"
#include "base/checksum.h"
#include "base/utf8.h"
#include "cli/connector/translation.h"
#include "columnar/feed_file.h"
#include "fuzz/targets.h"
#include "job/connections.h"
#include "pg/address.h"
#include "rules/stored.h"
#include "sink/iceberg/manifest.h"
#include "sink/iceberg/metadata.h"
#include "sink/iceberg/state.h"
#include "source/postgres/capture/roll.h"
#include "source/postgres/catalog/bounds.h"
#include "source/postgres/catalog/defaults.h"
#include "spec/debezium_options.h"
#include "spec/feed_query.h"
#include "spec/statement.h"
#include "sql/condition.h"

namespace tidemark {
namespace {

// For the parsers that take a path.
class InputFile {
 public:
  explicit InputFile(std::string_view contents) {
    std::ofstream(path_, std::ios::binary) << contents;
  }
  ~InputFile() { std::filesystem::remove(path_); }

  const std::string& path() const { return path_; }

 private:
  const std::string path_ =
      std::filesystem::temp_directory_path() / fmt::format("tidemark-fuzz-input-{}", getpid());
};

std::string Framed(std::string_view format, std::string_view body) {
  return fmt::format("{} 1 {:08x}\n{}", format, Crc32(body), body);
}

bool Profile(std::string_view input) {
  const InputFile file(input);
  for (const char* variable : {"AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE"})
    setenv(variable, file.path().c_str(), 1);  // NOLINT(concurrency-mt-unsafe): one thread.
  return aws::Profile::Read("feed").has_value();
}

bool PartitionBound(std::string_view input) {
  pg::RelationInfo root{.oid = 1, .key = {"k"}};
  root.partition_column = "k";
  pg::RelationInfo leaf{.oid = 2};
  leaf.parent = root.oid;
  leaf.partition_bound = input;
  return !pg::ReadBounds(leaf, root, {{root.oid, root}}).empty();
}

}  // namespace

// What import prints must be a statement that says the same.
bool FuzzConnector(std::string_view input) {
  auto settings = cli::ConnectorSettings::Parse(input);
  const auto feed = settings ? cli::TranslateConnector(*settings) : settings.error();
  if (!feed || !settings->unequal().empty()) return false;
  const auto again = ParseCreateChangefeed(feed->ToReadable());
  TM_CHECK(!again || again->targets.items.size() == feed->targets.items.size());
  return again.has_value();
}

bool FuzzIceberg(std::string_view input) {
  switch (TakeChoice(input, 3)) {
    case 0:
      return iceberg::ParseMetadata(iceberg::Json::parse(input, nullptr, false)).has_value();
    case 1:
      return iceberg::ReadManifestList(input).has_value();
    default:
      iceberg::Manifest manifest;
      return iceberg::ReadEntries(input, manifest).has_value();
  }
}

// Option values, files of settings, and what the catalog prints.
bool FuzzSettings(std::string_view input) {
  const size_t choice = TakeChoice(input, 8);
  if (choice == 0) return Profile(input);
  if (!IsUtf8(input) || input.find('\0') != std::string_view::npos) return false;
  switch (choice) {
    case 1:
      return AddedFields::Parse(input).has_value();
    case 2:
      return OutboxConfig::Parse(input).has_value();
    case 3:
      return ParseColumnNames(input).has_value();
    case 4:
      (void)sql::ParseFeedFilter(input);
      return sql::ParseCondition(input).has_value();
    case 5:
      return pg::ParseConnectionString(std::string(input)).has_value();
    case 6:
      return PartitionBound(input);
    default:
      pg::ParseDefault(input);
      return true;
  }
}

// The stored forms of connections, captures, rules and Parquet files, behind a right checksum.
bool FuzzRecords(std::string_view input) {
  switch (TakeChoice(input, 5)) {
    case 0:
      return ParseConnections(Framed("tidemark-connections", input)).has_value();
    case 1:
      return pg::ReadRoll(InputFile(Framed("tidemark-captures", input)).path()).has_value();
    case 2:
      return ParseBoundRules(input).has_value();
    case 3:
      return columnar::FeedFileSchema::Parse(input).has_value();
    default:
      iceberg::Claim::Parse(input);
      return true;
  }
}

}  // namespace tidemark
