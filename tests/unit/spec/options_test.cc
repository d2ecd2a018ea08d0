#include "spec/options.h"

#include "spec/statement.h"
#include "support/results.h"
#include "support/temp_dir.h"

namespace tidemark {
namespace {

using namespace std::chrono_literals;
using Fixed = std::map<std::string, std::string>;

Result<Options> Resolve(const std::string& with, SinkClass sink = SinkClass::kKafka) {
  TM_ASSIGN(const auto statement, ParseCreateChangefeed("CREATE CHANGEFEED FOR t" +
                                                        (with.empty() ? "" : " WITH " + with)));
  return ResolveOptions(statement.options, sink);
}

TEST(Options, Defaults) {
  const Options options = Must(Resolve(""));
  EXPECT_EQ(options.envelope, Envelope::kWrapped);
  EXPECT_EQ(options.initial_scan, InitialScan::kYes);
  EXPECT_EQ(options.unchanged_values, UnchangedValues::kFetch);
  EXPECT_EQ(options.compression, Compression::kNone);
  EXPECT_FALSE(options.updated || options.diff || options.key_in_value || options.topic_in_value ||
               options.full_table_name || options.resolved || options.end_time);
}

TEST(Options, EachWordSelectsItsValue) {
  EXPECT_EQ(Must(Resolve("envelope='BARE'")).envelope, Envelope::kBare);
  EXPECT_EQ(Must(Resolve("envelope=row")).envelope, Envelope::kRow);
  EXPECT_EQ(Must(Resolve("envelope=key_only")).envelope, Envelope::kKeyOnly);
  EXPECT_EQ(Must(Resolve("initial_scan")).initial_scan, InitialScan::kYes);
  EXPECT_EQ(Must(Resolve("initial_scan=no")).initial_scan, InitialScan::kNo);
  EXPECT_EQ(Must(Resolve("initial_scan=only")).initial_scan, InitialScan::kOnly);
  EXPECT_EQ(Must(Resolve("no_initial_scan")).initial_scan, InitialScan::kNo);
  EXPECT_EQ(Must(Resolve("initial_scan_only")).initial_scan, InitialScan::kOnly);
  EXPECT_EQ(Must(Resolve("unchanged_values=omit")).unchanged_values, UnchangedValues::kOmit);
  EXPECT_EQ(Must(Resolve("unchanged_values=fail")).unchanged_values, UnchangedValues::kFail);
  EXPECT_EQ(Must(Resolve("compression=gzip", SinkClass::kStorage)).compression, Compression::kGzip);
  EXPECT_EQ(Must(Resolve("compression=zstd", SinkClass::kStorage)).compression, Compression::kZstd);
}

TEST(Options, TheCheckpointIntervalFollowsTheSinkAndResolved) {
  const auto interval = [](const char* with, SinkClass sink) {
    return Must(Resolve(with, sink)).checkpoint_interval;
  };
  EXPECT_EQ(interval("", SinkClass::kKafka), 1s);
  EXPECT_EQ(interval("", SinkClass::kStorage), 10s);
  EXPECT_EQ(interval("resolved", SinkClass::kKafka), 1s);
  EXPECT_EQ(interval("resolved='5s'", SinkClass::kKafka), 1s);
  EXPECT_EQ(interval("resolved='5s'", SinkClass::kStorage), 5s);
  EXPECT_EQ(interval("resolved='1s', min_checkpoint_frequency='30s'", SinkClass::kKafka), 30s);
  EXPECT_EQ(interval("min_checkpoint_frequency='0s'", SinkClass::kKafka), 10ms);
}

TEST(Options, SomeValuesAreImplied) {
  const Options files = Must(Resolve("", SinkClass::kStorage));
  EXPECT_TRUE(files.key_in_value);
  EXPECT_FALSE(files.topic_in_value);
  const Options terminal = Must(Resolve("", SinkClass::kStdout));
  EXPECT_TRUE(terminal.key_in_value && terminal.topic_in_value);
  EXPECT_EQ(Must(Resolve("slot=s, publication=p")).initial_scan, InitialScan::kNo);
  EXPECT_EQ(Must(Resolve("slot=s, publication=p, initial_scan")).initial_scan, InitialScan::kYes);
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
      {"cursor='1'", "keeps no history"},
      {"unordered", "does not have the option unordered"}};
  for (const auto& [with, said] : cases) EXPECT_THAT(Said(Resolve(with)), HasSubstr(said)) << with;
  EXPECT_THAT(Said(Resolve("envelope=row", SinkClass::kStorage)), HasSubstr("would lose keys"));
  EXPECT_THAT(Said(Resolve("kafka_sink_config='{}'", SinkClass::kStdout)),
              HasSubstr("Kafka sinks only"));
}

TEST(Options, RefusesAFormatThatMakesNoSenseForItsSink) {
  using enum SinkClass;
  const std::string avro = "format=avro, confluent_schema_registry='http://r'";
  const std::vector<std::tuple<std::string, SinkClass, std::string>> cases{
      {"format=avro", kKafka, "need a schema registry"},
      {avro, kStdout, "Avro is binary"},
      {avro, kStorage, "holds its own schema"},
      {avro + ", envelope=row", kKafka, "envelope=row cannot"},
      {avro + ", envelope=debezium", kKafka, "envelope=debezium cannot"},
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
  const std::string path = TIDEMARK_ROOT "/docs/reference.md";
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
