#include "encode/encoder.h"
#include "encode/json/value.h"
#include "support/results.h"
#include "support/rows.h"

namespace tidemark {
namespace {

using enum Envelope;
using enum Operation;
using enum TypeKind;

#define TS R"("1780000000250000000.0000000003")"
constexpr Timestamp kWhen{1780000000250000000, 3};

const TableVersion kOrders = MakeTable("orders", {"id", "item"});

struct Change {
  Operation operation = kInsert;
  Texts cells;
  Texts before;
  const TableVersion* table = &kOrders;
  const TableVersion* before_table = table;
};

const Change kInserted{kInsert, {"7", "rope"}};
const Change kUpdated{kUpdate, {"7", "net"}, {"7", "rope"}};
const Change kDeleted{kDelete, {"7", "NULL"}, {"7", "net"}};

Result<MessageBatch> Encode(const EncoderOptions& options, const Change& change) {
  MessageBatch batch;
  TM_TRY(MakeJsonEncoder(options)->Encode(
      {change.operation, kWhen, change.table, CellsOf(change.cells),
       change.before.empty() ? nullptr : change.before_table, CellsOf(change.before)},
      batch));
  return batch;
}

std::string Key(const EncoderOptions& options, const Change& change) {
  const MessageBatch batch = Must(Encode(options, change));
  return std::string(batch.Key(batch.messages.at(0)));
}

// Empty for a null value.
std::string Value(const EncoderOptions& options, const Change& change) {
  const MessageBatch batch = Must(Encode(options, change));
  return std::string(batch.Value(batch.messages.at(0)));
}

TEST(JsonKey, IsAnArrayInKeyOrder) {
  for (const Envelope envelope : {kWrapped, kBare, kRow, kKeyOnly}) {
    EXPECT_EQ(Key({envelope}, kInserted), "[7]");
    EXPECT_EQ(Key({envelope}, kDeleted), "[7]");
  }
  TableVersion stores = MakeTable("stores", {"id", "name", "city"});
  stores.key = {2, 0};
  EXPECT_EQ(Key({}, {kInsert, {"7", "x", "oslo"}, {}, &stores}), R"(["oslo", 7])");
}

TEST(JsonEnvelope, Wrapped) {
  EXPECT_EQ(Value({}, kInserted), R"({"after": {"id": 7, "item": "rope"}})");
  EXPECT_EQ(Value({}, kUpdated), R"({"after": {"id": 7, "item": "net"}})");
  EXPECT_EQ(Value({}, kDeleted), R"({"after": null})");
}

TEST(JsonEnvelope, WrappedWithEachOption) {
  EXPECT_EQ(Value({.updated = true}, kDeleted), R"({"after": null, "updated": )" TS "}");
  EXPECT_EQ(Value({.key_in_value = true}, kDeleted), R"({"after": null, "key": [7]})");
  EXPECT_EQ(Value({.topic_in_value = true}, kDeleted), R"({"after": null, "topic": "orders"})");
  EXPECT_EQ(Value({.diff = true}, kDeleted),
            R"({"after": null, "before": {"id": 7, "item": "net"}})");
  EXPECT_EQ(Value({.diff = true}, kInserted),
            R"({"after": {"id": 7, "item": "rope"}, "before": null})");
  EXPECT_EQ(Value({.updated = true, .diff = true, .key_in_value = true, .topic_in_value = true},
                  kUpdated),
            R"({"after": {"id": 7, "item": "net"}, "before": {"id": 7, "item": "rope"}, )"
            R"("key": [7], "topic": "orders", "updated": )" TS "}");
}

TEST(JsonEnvelope, Bare) {
  EXPECT_EQ(Value({kBare}, kInserted), R"({"id": 7, "item": "rope"})");
  EXPECT_EQ(Value({kBare}, kDeleted), R"({"__crdb__": {"deleted": true}, "id": 7, "item": null})");
  EXPECT_EQ(
      Value({.envelope = kBare, .updated = true, .key_in_value = true, .topic_in_value = true},
            kUpdated),
      R"({"__crdb__": {"key": [7], "topic": "orders", "updated": )" TS
      R"(}, "id": 7, "item": "net"})");
}

TEST(JsonEnvelope, RowAndKeyOnly) {
  EXPECT_EQ(Value({kRow}, kInserted), R"({"id": 7, "item": "rope"})");
  EXPECT_EQ(Value({.envelope = kRow, .updated = true}, kInserted),
            R"({"__crdb__": {"updated": )" TS R"(}, "id": 7, "item": "rope"})");
  EXPECT_EQ(Value({.envelope = kRow, .updated = true}, kDeleted), "");
  EXPECT_EQ(Value({kKeyOnly}, kInserted), "");
  EXPECT_EQ(Value({kKeyOnly}, kDeleted), "");
}

TEST(JsonEnvelope, MembersAreEscapedAndSortedBytewise) {
  const TableVersion table = MakeTable("a\"b", {"id", "é", "Z", "q\"", "_a"});
  EXPECT_EQ(Value({.envelope = kBare, .topic_in_value = true},
                  {kInsert, {"1", "2", "3", "4", "5"}, {}, &table}),
            R"({"Z": "3", "__crdb__": {"topic": "a\"b"}, "_a": "5", "id": 1, "q\"": "4", )"
            R"("é": "2"})");
}

TEST(JsonEnvelope, BareRefusesAColumnWithItsMetadatasName) {
  const TableVersion table = MakeTable("t", {"id", "__crdb__"});
  const Change change{kInsert, {"1", "x"}, {}, &table};
  EXPECT_THAT(Said(Encode({kBare}, change)), HasSubstr("envelope=wrapped"));
  EXPECT_EQ(Value({}, change), R"({"after": {"__crdb__": "x", "id": 1}})");
}

TEST(JsonEnvelope, BeforeHasTheShapeOfItsOwnVersion) {
  const TableVersion narrowed = MakeTable("orders", {"id"}, 1, 2);
  EXPECT_EQ(Value({.diff = true}, {kUpdate, {"7"}, {"7", "rope"}, &narrowed, &kOrders}),
            R"({"after": {"id": 7}, "before": {"id": 7, "item": "rope"}})");
}

TEST(JsonEnvelope, UnavailableCellsAreLeftOutAndListed) {
  const TableVersion table = MakeTable("t", {"id", "note", "body", "gone"});
  const Change change{kUpdate, {"7", "?", "?", "NULL"}, {}, &table};
  EXPECT_EQ(Value({.updated = true}, change),
            R"({"after": {"gone": null, "id": 7}, "unavailable": ["body", "note"], "updated": )" TS
            "}");
  EXPECT_EQ(Value({kBare}, change),
            R"({"__crdb__": {"unavailable": ["body", "note"]}, "gone": null, "id": 7})");
}

TEST(JsonValue, AJsonNullCanBeToldFromNull) {
  JsonValueWriter writer({.kind = kArray, .members = {{kJsonb}}}, true);
  Bytes out;
  writer.Write(Cell::Text(R"({NULL,"null",[]})"), out);
  EXPECT_EQ(out.view(), R"([null, {"__crdb_json_null__": true}, []])");
}

TEST(JsonEnvelope, Resolved) {
  EXPECT_EQ(MakeJsonEncoder({})->EncodeResolved(kWhen, "").value(), R"({"resolved":)" TS "}");
  for (const Envelope envelope : {kBare, kRow, kKeyOnly}) {
    EXPECT_EQ(MakeJsonEncoder({envelope})->EncodeResolved(kWhen, "").value(),
              R"({"__crdb__":{"resolved":)" TS "}}");
  }
}

TEST(JsonEnvelope, MessagesStayApartInAGrowingBatch) {
  const auto encoder = MakeJsonEncoder({.updated = true, .key_in_value = true});
  MessageBatch batch;
  for (int id = 0; id < 2000; ++id) {
    Must(encoder->Encode({kDelete, {id / 2}, &kOrders, CellsOf({std::to_string(id), "NULL"})},
                         batch));
  }
  for (int id = 0; id < 2000; ++id) {
    const std::string key = "[" + std::to_string(id) + "]";
    ASSERT_EQ(batch.Key(batch.messages.at(id)), key);
    ASSERT_EQ(batch.Value(batch.messages.at(id)), R"({"after": null, "key": )" + key +
                                                      R"(, "updated": ")" + std::to_string(id / 2) +
                                                      R"(.0000000000"})");
  }
}

// The JSON for a value that PostgreSQL prints as `text`.
std::string Render(const Type& type, const std::string& text) {
  const TableVersion table{.columns = {{.name = "v", .type = type}}, .key = {0}};
  const std::string key = Key({}, {kInsert, {text}, {}, &table});
  return key.substr(1, key.size() - 2);
}

Type ArrayOf(const Type& element) { return {.kind = kArray, .members = {element}}; }

TEST(JsonValue, Scalars) {
  const std::tuple<TypeKind, const char*, const char*> cases[] = {
      {kInteger, "NULL", "null"},
      {kBool, "t", "true"},
      {kBool, "f", "false"},
      {kInteger, "9007199254740993", "9007199254740993"},
      {kNumeric, "-12.50", "-12.50"},
      {kNumeric, "NaN", R"("NaN")"},
      {kFloat, "1e-07", "1e-07"},
      {kFloat, "Infinity", R"("Infinity")"},
      {kFloat, "-Infinity", R"("-Infinity")"},
      {kText, "", R"("")"},
      {kText, "12", R"("12")"},
      {kText, R"(\x0aff)", R"("\\x0aff")"},
      {kTimestamp, "2026-05-28 20:26:40.25", R"("2026-05-28T20:26:40.25")"},
      {kTimestampTz, "2026-05-28 20:26:40+00", R"("2026-05-28T20:26:40Z")"},
      {kTimestampTz, "0044-03-15 12:00:00+00 BC", R"("0044-03-15T12:00:00Z BC")"},
      {kTimestampTz, "-infinity", R"("-infinity")"},
      {kJsonb, R"({"b": 1.0, "aa": [null]})", R"({"b": 1.0, "aa": [null]})"},
      {kJson, "{\n\"a\":\t\"é\\n\"\r}", R"({ "a": "é\n" })"}};
  for (const auto& [kind, text, json] : cases) EXPECT_EQ(Render({kind}, text), json);
}

TEST(JsonValue, Arrays) {
  EXPECT_EQ(Render(ArrayOf({kInteger}), "{}"), "[]");
  EXPECT_EQ(Render(ArrayOf({kInteger}), "[0:1][1:2]={{1,NULL},{3,4}}"), "[[1, null], [3, 4]]");
  EXPECT_EQ(Render(ArrayOf({kText}), R"({a,"NULL","q\"",""})"), R"(["a", "NULL", "q\"", ""])");
  EXPECT_EQ(Render(ArrayOf({kFloat}), "{1.5,NaN}"), R"([1.5, "NaN"])");
  EXPECT_EQ(Render(ArrayOf({kJsonb}), R"({"{\"a\": 1}",2})"), R"([{"a": 1}, 2])");
  EXPECT_EQ(Render({kArray, ';', {{kText}}}, "{(1,1),(0,0);(2,2),(1,1)}"),
            R"x(["(1,1),(0,0)", "(2,2),(1,1)"])x");
}

const Type kTagged{kComposite, ',', {ArrayOf({kText}), {kBool}}, {"tags", "ok"}};

TEST(JsonValue, CompositesNestWithArrays) {
  EXPECT_EQ(Render(kTagged, "(,)"), R"({"ok": null, "tags": null})");
  EXPECT_EQ(Render(kTagged, R"(("{""a b"",c}",t))"), R"({"ok": true, "tags": ["a b", "c"]})");
  EXPECT_EQ(Render(ArrayOf(kTagged), R"x({"(\"{\"\"a b\"\"}\",t)",NULL,"({},f)"})x"),
            R"([{"ok": true, "tags": ["a b"]}, null, {"ok": false, "tags": []}])");
  EXPECT_EQ(Render({kComposite, ',', {kTagged, {kInteger}}, {"z", "a"}}, R"x(("({x},f)",5))x"),
            R"({"a": 5, "z": {"ok": false, "tags": ["x"]}})");
}

TEST(JsonValue, ATextThatDoesNotFitItsTypeIsAString) {
  EXPECT_EQ(Render(kTagged, "({},t,added)"), R"x("({},t,added)")x");
  EXPECT_EQ(Render(ArrayOf({kInteger}), "{1,2"), R"("{1,2")");
}

}  // namespace
}  // namespace tidemark
