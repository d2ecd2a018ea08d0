#include "spec/statement.h"

#include "base/uri.h"
#include "spec/option_table.h"
#include "spec/redaction.h"
#include "sql/lexer.h"
#include "support/property.h"
#include "support/results.h"

namespace tidemark {
namespace {

using Names = std::vector<TableName>;

Names NamesIn(const Targets& targets) {
  Names names;
  for (const Target& target : targets.items) names.push_back(target.name);
  return names;
}

std::string Refusal(const std::string& sql) { return Said(ParseCreateChangefeed(sql)); }

std::vector<std::string> SettingsOf(const std::string& sql) {
  std::vector<std::string> settings;
  for (const auto& [name, value] : Must(ParseCreateChangefeed(sql)).options) {
    settings.push_back(value ? name + "=" + *value : name);
  }
  return settings;
}

Result<std::vector<TableName>> DroppedNames(const std::string& names) {
  return ParseAlterChangefeed("ALTER CHANGEFEED 1 DROP " + names).map([](const auto& read) {
    return read.drop;
  });
}

TEST(Statement, ALongNameIsCutAsPostgresCutsItWithOrWithoutQuotes) {
  const std::string kept(62, 'a');
  for (const std::string& name : {kept + "\u00e9z", '"' + kept + "\u00e9z\""}) {
    EXPECT_THAT(Must(ParseTargets(name)).items.at(0).name.parts, ElementsAre(kept));
  }
}

TEST(Statement, IsDescribedAsCockroachDbDoesAndWithNoSecret) {
  const std::string description =
      Must(
          ParseCreateChangefeed(
              R"(CREATE CHANGEFEED FOR a, s."B" INTO 'kafka://h?topic_prefix=p&sasl_password=x&new=y' WITH resolved='1s', diff)"))
          .Description();
  EXPECT_EQ(description, R"(CREATE CHANGEFEED FOR TABLE a, TABLE s."B" INTO )"
                         "'kafka://h?topic_prefix=p&sasl_password=redacted&new=redacted' "
                         "WITH OPTIONS (diff, resolved = '1s')");
  EXPECT_EQ(Must(ParseCreateChangefeed(description)).Description(), description);
  EXPECT_EQ(RedactUri("x://u:a@b/c@h:1/d"), "x://u:redacted@h:1/d");
  EXPECT_EQ(RedactUri("file:///a:b@c"), "file:///a:b@c");
  EXPECT_EQ(RedactUri("u:secret@h"), "u:redacted@h");
  EXPECT_EQ(RedactUri("postgres:/u:secret@h"), "postgres:redacted@h");
  EXPECT_EQ(RedactUri("webhook-https//u:secret@h"), "webhook-https/redacted");
}

TEST(Statement, ReadsTheClausesOfAnAlteration) {
  const AlterChangefeed alter = Must(ParseAlterChangefeed(
      "ALTER CHANGEFEED 7 ADD a, TABLE s.b WITH initial_scan DROP c ADD d WITH initial_scan='NO' "
      "SET diff, sink = 'null://', resolved='1s' UNSET updated, diff ADD e"));
  std::string seen;
  for (const auto& [name, scans, is_stated] : alter.add)
    seen += name.ToString() + (scans ? "+ " : " ");
  for (const auto& [option, unsets] : alter.settings)
    seen += (unsets ? "-" : "") + option.name + " ";
  EXPECT_EQ(seen, "a+ s.b+ d e diff resolved -updated -diff ");
  EXPECT_EQ(alter.drop, Names{{{"c"}}});
  EXPECT_EQ(alter.sink_uri, "null://");
}

TEST(Statement, ReadsTargetsSinkAndOptions) {
  const std::string sql =
      "create changefeed for TABLE Orders, sales.items, TABLE shop.sales.x -- a comment\n"
      "INTO /* another */ 'kafka://h:9092' WITH diff, envelope = wrapped, resolved='10s';";
  const CreateChangefeed statement = Must(ParseCreateChangefeed(sql));
  EXPECT_EQ(NamesIn(statement.targets),
            (Names{{{"orders"}}, {{"sales", "items"}}, {{"shop", "sales", "x"}}}));
  EXPECT_EQ(statement.sink_uri, "kafka://h:9092");
  EXPECT_THAT(SettingsOf(sql), ElementsAre("diff", "envelope=wrapped", "resolved=10s"));
}

TEST(Statement, ReadsTheOtherSpellings) {
  EXPECT_EQ(Must(ParseCreateChangefeed("EXPERIMENTAL CHANGEFEED FOR t")).sink_uri, std::nullopt);
  EXPECT_THAT(SettingsOf("CREATE CHANGEFEED FOR t WITH OPTIONS (diff, end_time = 1780000000)"),
              ElementsAre("diff", "end_time=1780000000"));
  EXPECT_EQ(
      NamesIn(Must(ParseCreateChangefeed("CREATE CHANGEFEED FOR database INTO 'null://'")).targets),
      Names{{{"database"}}});
}

TEST(Statement, UnquotesByPostgresRules) {
  const std::pair<std::string, std::string> cases[] = {{"'it''s'", "it's"},
                                                       {R"('a\b')", R"(a\b)"},
                                                       {R"(E'a\tb\'')", "a\tb'"},
                                                       {"$x$a'b$x$", "a'b"},
                                                       {R"(U&'\00e9')", "é"},
                                                       {"'a'\n'b'", "ab"},
                                                       {"''", ""}};
  for (const auto& [quoted, value] : cases) {
    EXPECT_EQ(Must(ParseCreateChangefeed("CREATE CHANGEFEED FOR t INTO " + quoted)).sink_uri,
              value);
  }
  EXPECT_EQ(Must(DroppedNames(R"("My ""T"""."a.b", "into")")),
            (Names{{{R"(My "T")", "a.b"}}, {{"into"}}}));
}

TEST(Statement, AWrittenNameReadsBack) {
  EXPECT_EQ((TableName{{"sales", "Order 1"}}).ToString(), R"(sales."Order 1")");
  ForAll([] {
    TableName name{std::vector<std::string>(Draw(1, 3))};
    for (std::string& part : name.parts) {
      part = DrawText({"a", "B", "7", "_", " ", ".", "\"", "'", "é", "--"}, 3) + "z";
    }
    EXPECT_EQ(Must(DroppedNames(name.ToString())), Names{name});
  });
}

TEST(Statement, AnErrorPointsAtThePlace) {
  EXPECT_THAT(Refusal("CREATE CHANGEFEED FOR t WITH diff, updatd, resolved"),
              HasSubstr("\n  CREATE CHANGEFEED FOR t WITH diff, updatd"
                        "\n                                     ^^^^^^\n"));
  EXPECT_THAT(Refusal("CREATE CHANGEFEED\nFOR \"é€\" 42"), HasSubstr("\n  FOR \"é€\" 42"
                                                                     "\n           ^^\n"));
  EXPECT_THAT(Refusal("CREATE CHANGEFEED FOR"), HasSubstr("\n  CREATE CHANGEFEED FOR"
                                                          "\n                       ^\n"));
}

TEST(Statement, AnErrorSuggestsTheNearestWord) {
  const std::pair<const char*, std::string> cases[] = {
      {"CRAETE CHANGEFEED FOR t", "CREATE"},
      {"CREATE CHANGEFED FOR t", "CHANGEFEED"},
      {"CREATE CHANGEFEED FOR t INOT 'null://'", "INTO"},
      {"CREATE CHANGEFEED FOR t INTO 'null://' WTIH diff", "WITH"},
      {"CREATE CHANGEFEED FOR t WITH resovled", "resolved"},
      {"CREATE CHANGEFEED FOR t WITH envelope='wraped'", "wrapped"}};
  for (const auto& [sql, word] : cases) {
    EXPECT_THAT(Refusal(sql), HasSubstr("did you mean " + word + "?"));
  }
}

TEST(Statement, RefusesMalformedText) {
  for (const char* rest : {"",
                           "t ()",
                           "t (a, a)",
                           "t (a",
                           "t WHERE ()",
                           "t WHERE (a",
                           "t WHERE (a) (b)",
                           "t WHERE (a; b)",
                           "t WHERE (SELECT 1)",
                           "t,",
                           "a.b.c.d",
                           "t.",
                           "t INTO",
                           "t INTO x",
                           "t WITH",
                           "t WITH diff,",
                           "t WITH resolved=",
                           "t WITH OPTIONS (diff",
                           "t; SELECT 1",
                           "\"\"",
                           "\"t",
                           "t /* open",
                           "t\xFF",
                           "INTO 'null://'",
                           R"(t INTO U&'\zzzz')"}) {
    EXPECT_FALSE(ParseCreateChangefeed(std::string("CREATE CHANGEFEED FOR ") + rest)) << rest;
  }
  EXPECT_FALSE(ParseCreateChangefeed(""));
  EXPECT_FALSE(ParseCreateChangefeed(std::string("CREATE CHANGEFEED FOR t") + '\0' + ", u"));
  EXPECT_THAT(Refusal(std::string(kStatementBytesMax + 1, ' ')), HasSubstr("longer than"));
}

TEST(Statement, EachFormOfTargetIsDescribedAndSavedSoThatItReadsBack) {
  for (const std::string rest :
       {"FOR DATABASE shop EXCLUDE TABLES a, s.b_*",
        "FOR SCHEMA \"East\" INCLUDE TABLES a EXCLUDE TABLES b",
        "FOR TABLE order_*, TABLE *.*_log, TABLE \"a*\", TABLE s.\"B\"*\"2024\"*",
        "FOR TABLE t FAMILY f, TABLE t FAMILY \"G\"",
        "FOR TABLE t (k, \"V\") WHERE (k IN (1, 2) -- )\n AND v <> ')'), SCHEMA s WHERE (a)",
        "FOR DATABASE shop (k) WHERE (a) EXCLUDE TABLES a",
        "INTO 'null://' WITH OPTIONS (diff) AS SELECT a, (cdc_prev).b FROM t WHERE a > ';'"}) {
    const CreateChangefeed feed =
        Must(ParseCreateChangefeed("CREATE CHANGEFEED " + rest + " -- note"));
    EXPECT_EQ(feed.Description(), "CREATE CHANGEFEED " + rest);
    const CreateChangefeed saved = Must(ParseCreateChangefeed(feed.ToString()));
    EXPECT_EQ(saved.targets, feed.targets);
    EXPECT_EQ(saved.query, feed.query);
  }
}

TEST(Targets, PatternsMatchAndFiltersNarrowThem) {
  const std::tuple<const char*, const char*> cases[] = {
      {"DATABASE shop", "public.a public.a* public.abab public.order_1 sales.a sales.order_2024 "},
      {"FOR DATABASE other", ""},
      {"DATABASE shop EXCLUDE TABLES a *.order_*", "public.a* public.abab sales.a "},
      {"DATABASE shop INCLUDE TABLES a, sales.* EXCLUDE TABLES sales.a",
       "public.a sales.order_2024 "},
      {"SCHEMA sales EXCLUDE TABLES a", "sales.order_2024 "},
      {"order_* sales.a*", "public.order_1 sales.a "},
      {"*.*2024", "sales.order_2024 "},
      {"ab*ab, a*a*b*b", "public.abab "},
      {"aba*bab", ""},
      {"\"a*\"*", "public.a* "},
      {"a", ""}};
  for (const auto& [text, expected] : cases) {
    const Targets targets = Must(ParseTargets(text));
    std::string matches;
    for (const auto& [schema, name] : {std::pair("public", "a"),
                                       {"public", "a*"},
                                       {"public", "abab"},
                                       {"public", "order_1"},
                                       {"sales", "a"},
                                       {"sales", "order_2024"}}) {
      if (targets.MatchesPattern({"shop", schema, name}))
        matches += std::string(schema) + "." + name + " ";
    }
    EXPECT_EQ(matches, expected) << text;
  }
}

TEST(Statement, RefusesWhatATargetOrAQueryCannotHave) {
  const std::pair<const char*, const char*> cases[] = {
      {"FOR t EXCLUDE TABLES u", "can be narrowed"},
      {"FOR t* FAMILY f", "takes no FAMILY"},
      {"FOR t *", "expected"},
      {"FOR DATABASE d EXCLUDE u", "expected TABLES"},
      {"FOR t AS SELECT * FROM t", "expected"},
      {"AS SELECT * FROM t INTO 'null://'", "come before its AS"},
      {"AS SELECT 1", "one table"},
      {"AS SELECT * FROM t, u", "a changefeed query does not have"},
      {"AS SELECT count(*) FROM t", "aggregates"},
      {"AS SELECT now() FROM t", "statement_timestamp()"},
      {"AS SELECT $1 FROM t", "parameters"},
      {"AS SELECT * FROM t LIMIT 1", "clauses"},
      {"AS SELECT * FROM t WHERE a IN (SELECT 1)", "subqueries"},
      {"AS SELECT * FROM t; SELECT 1", "expected"}};
  for (const auto& [rest, said] : cases) {
    EXPECT_THAT(Refusal(std::string("CREATE CHANGEFEED ") + rest), HasSubstr(said)) << rest;
  }
  EXPECT_THAT(Said(ParseAlterChangefeed("ALTER CHANGEFEED 1 ADD t*")), HasSubstr("pattern"));
}

void ExpectRefusedWithoutSecret(std::initializer_list<const char*> endings) {
  for (const char* ending : endings) {
    const auto parsed = ParseCreateChangefeed(std::string("CREATE CHANGEFEED FOR t ") + ending);
    EXPECT_FALSE(parsed) << ending;
    EXPECT_THAT(Said(parsed), Not(HasSubstr("hunter2"))) << ending;
  }
}

TEST(StatementSecrets, AreHiddenWhenTheErrorIsElsewhere) {
  ExpectRefusedWithoutSecret(
      {"INTO 'kafka://h?sasl_password=hunter2' WITH dif", "INTO 'kafka://u:hunter2@h' WTIH diff",
       "INTO 'kafka://h?p=hunter2' WITH resolved='10s', envelope='x'",
       "INTO 'kafka://h?p=hunter2' WITH resolved='10s", "INTO 'kafka://h?p=hunter2' WITH",
       "INTO 'kafka://h?p='\n'hunter2' WITH dif", "INTO $$kafka://h?p=hunter2$$ WITH dif",
       "INOT 'kafka://h?p=hunter2'", "'kafka://h?p=hunter2'"});
}

TEST(StatementSecrets, AreHiddenInAnUnquotedOrUnterminatedUri) {
  ExpectRefusedWithoutSecret({"INTO kafka://u:hunter2@h", "INTO kafka://h?p=hunter2'",
                              "INTO kafka://h?p=1hunter2 WITH diff", "INTO \"kafka://h?p=hunter2",
                              "INTO 'kafka://h?p=hunter2", "INTO 'kafka://h?p=hunter2 WITH diff",
                              "INTO 'kafka://h?p=hunter2 WITH resolved='10s'",
                              R"(INTO E'kafka://h?p=hunter2\u12')",
                              R"(INTO E'kafka://h?p=hunter2\xff')"});
}

TEST(StatementSecrets, AreHiddenWhenThePasswordHoldsAQuote) {
  ExpectRefusedWithoutSecret({"INTO 'kafka://h?p=a'hunter2'", "INTO 'kafka://h?p=hunter2'a'",
                              "INTO 'kafka://h?p=a'hunter2'b'", "INTO 'kafka://h?p=a'!hunter2'"});
}

TEST(StatementSecrets, AreHiddenWhenThePasswordHoldsAQuoteAndASpace) {
  ExpectRefusedWithoutSecret({"INTO 'kafka://h?p=a' hunter2'", "INTO 'kafka://h?p=a' hunter2 'b'"});
}

TEST(StatementSecrets, AreHiddenWhenTheUriIsInAnOptionsPlace) {
  ExpectRefusedWithoutSecret({"WITH 'kafka://h?p=hunter2'", "WITH sink='kafka://h?p=hunter2'",
                              "WITH resolved='kafka://h?p=hunter2'",
                              "WITH envelope='kafka://h?p=hunter2'"});
}

TEST(StatementSecrets, AreHiddenInEachOptionThatIsOne) {
  for (const OptionSpec& option : OptionTable()) {
    if (option.secret != OptionSpec::Secret::kWhole) continue;
    for (const char* rest : {"='hunter2', dif", " = 'hunter2' diff", "='a'hunter2'", "='hunter2",
                             " 'hunter2'", "=\u2018hunter2\u2019", "=$$hunter2$$, dif"}) {
      ExpectRefusedWithoutSecret({("WITH " + std::string(option.name) + rest).c_str()});
    }
  }
  EXPECT_THAT(Said(ParseCreateChangefeed("CREATE CHANGEFEED FOR t WITH hash_key='k', dif")),
              HasSubstr("hash_key='...', dif"));
}

TEST(StatementSecrets, AreHiddenWhateverSurroundsThemInThePassword) {
  ForAll([] {
    const auto noise = [] {
      return DrawText({"'", "\"", "a", "1", "$$", "\\", "--", "/*", ";", ",", "&", "é"}, 3);
    };
    const std::string quote = DrawBool() ? "'" : "";
    const std::string sql = "CREATE CHANGEFEED FOR t INTO " + quote + "kafka://h?p=" + noise() +
                            "hunter2" + noise() + quote + (DrawBool() ? " WITH dif" : "");
    EXPECT_THAT(Refusal(sql), Not(HasSubstr("hunter2"))) << sql;
  });
}

}  // namespace
}  // namespace tidemark
