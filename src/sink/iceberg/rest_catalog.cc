#include <algorithm>
#include <set>

#include "base/dump_json.h"
#include "sink/iceberg/catalog.h"
#include "sink/iceberg/rest_client.h"

namespace tidemark::iceberg {
namespace {

void AddStrings(const Json& object, const char* name, Properties& properties) {
  if (!object.contains(name)) return;
  for (const auto& [key, value] : object.at(name).items()) {
    if (value.is_string()) properties[key] = value;
  }
}

// Of the credentials that a catalog vends, those with the longest matching prefix count.
void AddCredentials(const Json& answer, const std::string& location, Properties& access) {
  if (!answer.contains("storage-credentials")) return;
  std::map<std::string, const Json*> matching;
  for (const Json& credential : answer.at("storage-credentials")) {
    const std::string prefix = credential.at("prefix");
    if ((location + "/").starts_with(prefix)) matching[prefix] = &credential;
  }
  if (!matching.empty()) AddStrings(*matching.rbegin()->second, "config", access);
}

Json CommitBody(const Change& change) {
  return {{"identifier",
           {{"namespace", Json::array({change.table.space})}, {"name", change.table.name}}},
          {"requirements", change.requirements},
          {"updates", change.updates}};
}

class RestCatalog final : public Catalog {
 public:
  RestCatalog(const Config& config, std::unique_ptr<RestClient> client)
      : config_(config), client_(std::move(client)) {}

  Status Configure() {
    const auto warehouse = config_.uri.Find("warehouse");
    TM_ASSIGN(const HttpResponse response,
              client_->Send(
                  "GET", "config" + (warehouse ? "?warehouse=" + PercentEncode(*warehouse) : "")));
    if (!response.is_ok())
      return client_->ErrorOf(response, "read " + config_.location + "/v1/config");
    const Json answer = Json::parse(response.body, nullptr, false);
    if (!answer.is_object()) return NoCatalog();
    AddStrings(answer, "defaults", settings_);
    AddStrings(answer, "overrides", settings_);
    // The catalog has escaped its prefix already.
    if (const auto prefix = settings_.find("prefix");
        prefix != settings_.end() && !prefix->second.empty())
      prefix_ = PercentEncode(prefix->second, "/%:") + "/";
    has_transactions_ = answer.contains("endpoints") &&
                        std::ranges::count(answer.at("endpoints"),
                                           Json("POST /v1/{prefix}/transactions/commit")) != 0;
    return {};
  }

  Result<std::optional<LoadedTable>> Load(const TableName& table) override {
    TM_ASSIGN(const HttpResponse response, client_->Send("GET", RouteOf(table)));
    if (response.status == 404) return std::nullopt;
    if (!response.is_ok()) return client_->ErrorOf(response, "load it");
    try {
      const Json answer = Json::parse(response.body);
      TM_ASSIGN(LoadedTable loaded, ParseMetadata(answer.at("metadata")));
      loaded.access = settings_;
      AddStrings(answer, "config", loaded.access);
      AddCredentials(answer, loaded.metadata.location, loaded.access);
      return loaded;
    } catch (const Json::exception&) {
      return NoCatalog();
    }
  }

  Status Create(const TableName& table, const Fields& schema, int format_version,
                const Properties& properties) override {
    if (!spaces_.contains(table.space)) TM_TRY(CreateNamespace(table.space));
    Json body{{"name", table.name},
              {"schema", SchemaAsJson(schema, 0)},
              {"stage-create", false},
              {"properties", properties}};
    body["properties"]["format-version"] = std::to_string(format_version);
    return CreateAt(SpaceRoute(table.space) + "/tables", body, "create " + table.ToString());
  }

  bool has_transactions() const override { return has_transactions_; }

  Status Commit(std::span<const Change> changes) override {
    const bool is_alone = changes.size() == 1;
    Json bodies = Json::array();
    for (const Change& change : changes) bodies.push_back(CommitBody(change));
    TM_ASSIGN(const HttpResponse response,
              is_alone ? client_->Send("POST", RouteOf(changes[0].table), DumpJson(bodies[0]))
                       : client_->Send("POST", prefix_ + "transactions/commit",
                                       DumpJson({{"table-changes", std::move(bodies)}})));
    if (response.is_ok()) return {};
    return client_->ErrorOf(response,
                            "commit to " + (is_alone ? changes[0].table.ToString() : "the tables"));
  }

 private:
  Error NoCatalog() const {
    return {config_.location + " does not answer as an Iceberg REST catalog",
            "give the address up to, and without, /v1"};
  }

  std::string SpaceRoute(const std::string& space) const {
    return prefix_ + "namespaces/" + PercentEncode(space);
  }
  std::string RouteOf(const TableName& table) const {
    return SpaceRoute(table.space) + "/tables/" + PercentEncode(table.name);
  }

  // Looks first, since the credentials may lack the right to create one.
  Status CreateNamespace(const std::string& space) {
    TM_ASSIGN(const HttpResponse found, client_->Send("GET", SpaceRoute(space)));
    if (!found.is_ok()) {
      TM_TRY(CreateAt(prefix_ + "namespaces",
                      {{"namespace", Json::array({space})}, {"properties", Json::object()}},
                      "create the namespace " + space));
    }
    spaces_.insert(space);
    return {};
  }

  Status CreateAt(const std::string& route, const Json& body, const std::string& action) {
    TM_ASSIGN(const HttpResponse response, client_->Send("POST", route, DumpJson(body)));
    if (response.is_ok() || response.status == 409) return {};
    return client_->ErrorOf(response, action);
  }

  const Config& config_;
  const std::unique_ptr<RestClient> client_;
  Properties settings_;
  std::string prefix_;
  bool has_transactions_ = false;
  std::set<std::string> spaces_;  // The namespaces that are known to exist.
};

}  // namespace

Result<std::unique_ptr<Catalog>> OpenRestCatalog(const Config& config,
                                                 const std::stop_token& stop) {
  TM_ASSIGN(auto client, RestClient::Open(config, stop));
  auto catalog = std::make_unique<RestCatalog>(config, std::move(client));
  TM_TRY(catalog->Configure());
  return catalog;
}

}  // namespace tidemark::iceberg
