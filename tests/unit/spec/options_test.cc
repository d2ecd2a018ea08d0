#include "spec/options.h"

#include <set>

#include "base/text.h"
#include "sink/registry.h"
#include "source/registry.h"
#include "spec/option_table.h"
#include "spec/statement.h"
#include "support/results.h"
#include "support/temp_dir.h"

namespace tidemark {
namespace {

using namespace std::chrono_literals;
using Fixed = std::map<std::string, std::string>;

using SinkUri = std::optional<std::string>;

const SinkUri kStdout;
const SinkUri kKafka = "kafka://host";
const SinkUri kStorage = "file:///dir";
const SinkUri kWebhook = "webhook-https://host";
const SinkUri kSqlLog = "postgres://host?mode=log";
const SinkUri kMirror = "postgres://host";

Result<Options> Resolve(const std::string& with, const SinkUri& sink = kKafka) {
  TM_ASSIGN(const auto statement, ParseCreateChangefeed("CREATE CHANGEFEED FOR t" +
                                                        (with.empty() ? "" : " WITH " + with)));
  return ResolveOptions(statement.options, Must(ChooseSink(sink)).traits(), kPostgresTraits);
}

TEST(Options, Defaults) {
  const Options options = Must(Resolve(""));
  EXPECT_EQ(options.encoder.envelope, Envelope::kWrapped);
  EXPECT_EQ(options.source.initial_scan, InitialScan::kYes);
  EXPECT_EQ(options.source.unchanged_values, UnchangedValues::kFetch);
  EXPECT_EQ(options.sink.compression, Compression::kNone);
  EXPECT_FALSE(options.encoder.updated || options.encoder.diff || options.encoder.key_in_value ||
               options.encoder.topic_in_value || options.source.topics.is_full ||
               options.feed.resolved || options.source.end_time);
}

TEST(Options, EachWordSelectsItsValue) {
  EXPECT_EQ(Must(Resolve("envelope='BARE'")).encoder.envelope, Envelope::kBare);
  EXPECT_EQ(Must(Resolve("envelope=row")).encoder.envelope, Envelope::kRow);
  EXPECT_EQ(Must(Resolve("envelope=key_only")).encoder.envelope, Envelope::kKeyOnly);
  EXPECT_EQ(Must(Resolve("initial_scan")).source.initial_scan, InitialScan::kYes);
  EXPECT_EQ(Must(Resolve("initial_scan=no")).source.initial_scan, InitialScan::kNo);
  EXPECT_EQ(Must(Resolve("initial_scan=only")).source.initial_scan, InitialScan::kOnly);
  EXPECT_EQ(Must(Resolve("no_initial_scan")).source.initial_scan, InitialScan::kNo);
  EXPECT_EQ(Must(Resolve("initial_scan_only")).source.initial_scan, InitialScan::kOnly);
  EXPECT_EQ(Must(Resolve("unchanged_values=omit")).source.unchanged_values, UnchangedValues::kOmit);
  EXPECT_EQ(Must(Resolve("unchanged_values=fail")).source.unchanged_values, UnchangedValues::kFail);
  EXPECT_EQ(Must(Resolve("compression=gzip", kStorage)).sink.compression, Compression::kGzip);
  EXPECT_EQ(Must(Resolve("compression=zstd", kStorage)).sink.compression, Compression::kZstd);
}

TEST(Options, TheCheckpointIntervalFollowsTheSinkAndResolved) {
  const auto interval = [](const char* with, const SinkUri& sink) {
    return Must(Resolve(with, sink)).feed.checkpoint_interval;
  };
  EXPECT_EQ(interval("", kKafka), 1s);
  EXPECT_EQ(interval("", kStorage), 10s);
  EXPECT_EQ(interval("resolved", kKafka), 1s);
  EXPECT_EQ(interval("resolved='5s'", kKafka), 1s);
  EXPECT_EQ(interval("resolved='5s'", kStorage), 5s);
  EXPECT_EQ(interval("resolved='1s', min_checkpoint_frequency='30s'", kKafka), 30s);
  EXPECT_EQ(interval("min_checkpoint_frequency='0s'", kKafka), 10ms);
}

TEST(Options, SomeValuesAreImplied) {
  const Options files = Must(Resolve("", kStorage));
  EXPECT_TRUE(files.encoder.key_in_value);
  EXPECT_FALSE(files.encoder.topic_in_value);
  const Options terminal = Must(Resolve("", kStdout));
  EXPECT_TRUE(terminal.encoder.key_in_value && terminal.encoder.topic_in_value);
  EXPECT_EQ(Must(Resolve("slot=s, publication=p")).source.initial_scan, InitialScan::kNo);
  EXPECT_EQ(Must(Resolve("slot=s, publication=p, initial_scan")).source.initial_scan,
            InitialScan::kYes);
}

TEST(Options, AFeedTellsItsSourceWhatItNeeds) {
  const auto needs = [](const char* with, const SinkUri& sink) {
    return Must(Resolve(with, sink)).source.needs;
  };
  const SourceNeeds plain = needs("", kKafka);
  EXPECT_EQ(plain.old_rows, OldRows::kNone);
  EXPECT_FALSE(plain.log_positions || plain.partial_commits || plain.atomic_delivery ||
               plain.exact_copy);
  EXPECT_EQ(needs("diff", kKafka).old_rows, OldRows::kWhole);
  const SourceNeeds debezium = needs("envelope=debezium", kKafka);
  EXPECT_TRUE(debezium.log_positions && debezium.old_rows == OldRows::kWhereLogged);
  const SourceNeeds once = needs("delivery=exactly_once", kKafka);
  EXPECT_TRUE(once.partial_commits && once.atomic_delivery && !once.exact_copy);
  const SourceNeeds mirror = needs("", kMirror);
  EXPECT_TRUE(mirror.exact_copy && mirror.atomic_delivery && !mirror.partial_commits);
}

// A misspelt name in a row would refuse its option, and nothing else would say why.
TEST(Options, TheRegistriesNameExactlyTheOptionsThatAreSpecific) {
  std::set<std::string_view> of_sinks;
  std::set<std::string_view> of_sources;
  for (const SinkKind& kind : SinkRegistry()) {
    for (const std::string_view name : Split(kind.traits.options, ' ')) of_sinks.insert(name);
  }
  for (const SourceTraits& source : {kPostgresTraits, kStoreTraits}) {
    for (const std::string_view name : Split(source.options, ' ')) of_sources.insert(name);
  }
  for (const OptionSpec& spec : OptionTable()) {
    EXPECT_EQ(of_sinks.erase(spec.name) == 0, spec.only_for.empty()) << spec.name;
    EXPECT_EQ(of_sources.erase(spec.name) == 0, spec.only_from.empty()) << spec.name;
  }
  EXPECT_THAT(of_sinks, IsEmpty());
  EXPECT_THAT(of_sources, IsEmpty());
}

TEST(Options, RefusesConflictsAndBadValues) {
  const std::pair<const char*, const char*> cases[] = {
      {"diff, envelope=bare", "diff cannot be used"},
      {"diff, envelope=row", "diff cannot be used"},
      {"updated, envelope=key_only", "updated cannot be used"},
      {"key_in_value, envelope=row", "key_in_value cannot be used"},
      {"topic_in_value, envelope=key_only", "topic_in_value cannot be used"},
      {"end_time='2031-01-01', initial_scan=only", "end_time cannot be used"},
      {"publication=p, initial_scan_only", "publication cannot be used"},
      {"slot=s", "slot needs publication"},
      {"diff, diff", "given twice"},
      {"initial_scan, no_initial_scan", "given twice"},
      {"compression=gzip", "webhook sinks only"},
      {"diff=false", "takes no value"},
      {"envelope", "needs a value"},
      {"resolved='soon'", "not a duration"},
      {"end_time='tomorrow'", "not a timestamp"},
      {"pubsub_sink_config", "does not have the option pubsub_sink_config"}};
  for (const auto& [with, said] : cases) EXPECT_THAT(Said(Resolve(with)), HasSubstr(said)) << with;
  EXPECT_THAT(Said(Resolve("envelope=row", kStorage)), HasSubstr("would lose keys"));
  EXPECT_THAT(Said(Resolve("kafka_sink_config='{}'", kStdout)), HasSubstr("Kafka sinks only"));
}

TEST(Options, RefusesAFormatThatMakesNoSenseForItsSink) {
  const std::string avro = "format=avro, confluent_schema_registry='http://r'";
  const std::vector<std::tuple<std::string, SinkUri, std::string>> cases{
      {"format=avro", kKafka, "need a schema registry"},
      {avro, kStdout, "Avro is binary"},
      {avro, kStorage, "holds its own schema"},
      {avro + ", envelope=row", kKafka, "envelope=row cannot"},
      {avro + ", key_in_value", kKafka, "key_in_value cannot"},
      {avro + ", envelope=enriched, enriched_properties=schema", kKafka, "=schema cannot"},
      {"avro_schema_prefix=p", kKafka, "other than avro"},
      {"format=csv", kStorage, "scans alone"},
      {"format=csv, initial_scan_only, resolved", kStorage, "resolved cannot"},
      {"format=csv, initial_scan_only, updated", kStorage, "updated cannot"},
      {"envelope=enriched", kStorage, "files do not take"},
      {"envelope=enriched, updated", kKafka, "enriched_properties='source'"},
      {"envelope=enriched, enriched_properties=sauce", kKafka, "no property 'sauce'"},
      {"enriched_properties=source", kKafka, "other than enriched"},
      {"envelope=debezium, full_table_name", kKafka, "full_table_name cannot"},
      {"envelope=key_only", kWebhook, "would lose keys"},
      {"partition_alg=murmur2", kSqlLog, "Kafka sinks only"},
      {"webhook_auth_header='x'", kKafka, "webhook sinks only"},
      {"updated", kMirror, "with a mirror"}};
  for (const auto& [with, sink, said] : cases) {
    EXPECT_THAT(Said(Resolve(with, sink)), HasSubstr(said)) << with;
  }
}

TEST(Options, ARedactedStatementHasNoSecretsAndStillResolves) {
  const CreateChangefeed shown =
      Must(ParseCreateChangefeed(
               "CREATE CHANGEFEED FOR t WITH webhook_auth_header='s3cret', extra_headers='s3cret', "
               "dead_letter='postgres://u:s3cret@h/d?mode=log', "
               "confluent_schema_registry='u:s3cret@h'"))
          .Redacted();
  EXPECT_THAT(shown.ToString(), Not(HasSubstr("s3cret")));
  EXPECT_THAT(shown.ToString(), HasSubstr("u:redacted@h/d?mode=log"));
  EXPECT_EQ(RedactOption({"dead_letter", "webhook-https://s3cret@h/x"}).value,
            "webhook-https://redacted@h/redacted");
  EXPECT_TRUE(ParseCreateChangefeed(shown.ToString()));
}

TEST(Options, AClusterOnlyOptionIsAcceptedWithANotice) {
  testing::internal::CaptureStderr();
  EXPECT_TRUE(Resolve("execution_locality='region=x'"));
  EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr("execution_locality"));
}

TEST(FixedOptions, LeavesOutDefaultsAndTuning) {
  EXPECT_THAT(FixedOptions(Must(Resolve("envelope=wrapped, format=json, initial_scan, resolved, "
                                        "min_checkpoint_frequency='5s', kafka_sink_config='{}'"))),
              IsEmpty());
}

TEST(FixedOptions, HasOneFormForEachSpelling) {
  const Fixed expected{{"end_time", "1780000000250000000.0000000000"},
                       {"envelope", "bare"},
                       {"initial_scan", "no"},
                       {"updated", "on"}};
  for (const char* with :
       {"updated, envelope=bare, initial_scan='no', end_time='1780000000250000000'",
        "end_time='2026-05-28 22:26:40.25+02', no_initial_scan, envelope='Bare', updated"}) {
    EXPECT_EQ(FixedOptions(Must(Resolve(with))), expected);
  }
}

TEST(Options, TheReferencePageListsThem) {
  const std::string path = TIDEMARK_ROOT "/docs/reference/statement.md";
  const std::string opening = "<!-- options -->\n";
  std::string page = Contents(path);
  ASSERT_NE(page.find(opening), std::string::npos) << path << " lacks " << opening;
  const size_t start = page.find(opening) + opening.size();
  const size_t end = page.find("<!-- /options -->", start);
  ASSERT_NE(end, std::string::npos) << path << " lacks <!-- /options -->";

  const char* update = std::getenv("TIDEMARK_UPDATE_DOCS");
  if (update != nullptr && std::string_view(update) == "1") {
    page.replace(start, end - start, OptionsMarkdown());
    ASSERT_TRUE(std::ofstream(path) << page << std::flush);
    return;
  }
  EXPECT_EQ(page.substr(start, end - start), OptionsMarkdown())
      << "Run this test with TIDEMARK_UPDATE_DOCS=1 to rewrite the page.";
}

}  // namespace
}  // namespace tidemark
