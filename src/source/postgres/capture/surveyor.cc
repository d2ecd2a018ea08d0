#include "source/postgres/capture/surveyor.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "base/log.h"
#include "pg/query_batch.h"
#include "source/postgres/capture/new_partition.h"
#include "source/postgres/catalog/sessions.h"

namespace tidemark::pg {
namespace {

// A look costs more than the probe of one relation, but it spares the probes of a whole backlog.
constexpr Duration kProbeTimeMax = std::chrono::milliseconds(200);

size_t HashOf(std::string_view note) { return std::hash<std::string_view>()(note); }

std::map<Oid, std::vector<Oid>> RootsByLeaf(const FactsByTable& tables) {
  std::map<Oid, std::vector<Oid>> roots;
  for (const auto& [root, facts] : tables) {
    for (const RelationInfo& leaf : facts->tree.leaves) roots[leaf.oid].push_back(root);
  }
  return roots;
}

bool IsAnnouncedAs(const Definition& definition, const Relation& relation) {
  return std::ranges::equal(definition.columns, relation.attributes,
                            [](const Attribute& column, const Relation::Attribute& sent) {
                              return column.name == sent.name && column.type_oid == sent.type_oid &&
                                     column.type_modifier == sent.type_modifier;
                            });
}

bool HasPartitioned(const FactsByTable& tables) {
  return std::ranges::any_of(
      tables, [](const auto& entry) { return entry.second->tree.root.is_partitioned(); });
}

Result<bool> IsDetached(Connection& catalog, const RelationInfo& leaf) {
  TM_ASSIGN(const Rows links, catalog.Query(R"(
      WITH RECURSIVE above(member, links) AS (
          SELECT $1::oid, ''
        UNION ALL SELECT inhparent, '/' || i.xmin || links FROM above JOIN pg_inherits i ON inhrelid = member)
      SELECT FROM above WHERE links = translate($2, 'd', ''))",
                                            {std::to_string(leaf.oid), leaf.attachment.text}));
  return links.size() == 0;
}

// Whether one of the columns has been altered or dropped, by `xid` or before it. ALTER COLUMN TYPE
// can rewrite a column's values and keep its type, which no Relation message shows.
Result<bool> HasAlteredColumn(Connection& catalog, Oid relation, const Definition& definition,
                              uint32_t xid) {
  std::vector<uint32_t> ids;
  std::vector<uint32_t> xmins;
  for (const Attribute& column : definition.columns) {
    ids.push_back(column.id);
    xmins.push_back(column.xmin);
  }
  const auto probe = [&]() -> Result<bool> {
    TM_ASSIGN(const Rows same,
              catalog.Query(R"(
        SELECT count(*) FROM pg_attribute JOIN unnest($2::int2[], $3::xid[]) known(id, xid)
          ON attnum = id AND xmin = xid WHERE attrelid = $1::oid)",
                            {std::to_string(relation), OidArray(ids), OidArray(xmins)}));
    return std::cmp_not_equal(same.Int(0, 0), ids.size());
  };
  Snapshot snapshot;
  bool is_altered = false;
  QueryBatch batch(catalog);
  batch.Add(snapshot, [&] { return ReadSnapshot(catalog); });
  batch.Add(is_altered, probe);
  TM_TRY(batch.Run());
  if (snapshot.Sees(xid)) return is_altered;
  TM_TRY(AwaitVisible(catalog, {xid}));
  return probe();
}

}  // namespace

Status Surveyor::Load(const changelog::Notes& notes) {
  const std::vector<Member::State> members = parts_.members.States();
  streams_only_known_ = std::ranges::all_of(members, &Member::State::streams_only_own);
  for (const auto& [key, note] : notes) {
    const auto [subject, id] = key;
    if (subject == kLookNote) {
      TM_ASSIGN(const Look look, DecodeLook(note));
      streams_only_known_ = look.streams_only_known;
      departures_ = look.departures;
    } else if (subject == kCoverageNote) {
      TM_TRY(coverage_.Load(id, note));
    } else if (subject == kRelationNote) {
      TM_TRY(parts_.writer.Note(subject, id, ""));  // A new stream announces each relation anew.
    } else if (subject == kSettledNote) {
      TM_ASSIGN(settled_[id], DecodeFacts(note));
      hashes_.try_emplace(id, HashOf(note));
    } else if (subject == kFoundNote) {
      Unsettled& found = unsettled_[id] = {parts_.heartbeat.next()};
      hashes_[id] = HashOf(note);
      if (note == kNoFacts) continue;
      TM_ASSIGN(found.facts, DecodeFacts(note));
    }
  }
  if (parts_.members.may_have_unseen_tables || departures_ != parts_.publication.departures())
    streams_only_known_ = false;
  FactsByTable latest = settled_;
  for (const auto& [root, found] : unsettled_) latest[root] = found.facts;
  std::erase_if(latest, [](const auto& entry) { return entry.second == nullptr; });
  latest_ = std::make_shared<FactsByTable>(std::move(latest));
  roots_ = RootsByLeaf(*latest_);
  return {};
}

Status Surveyor::TakeLook(Timestamp clock) {
  ticket_ = parts_.board.looks_wanted();
  TM_ASSIGN(CatalogReader::Reading reading, reader_.Read(*latest_));
  Look& look = reading.look;
  look.heartbeats = parts_.heartbeat.identity();
  look.marker = parts_.heartbeat.next();
  look.passed = passed_;
  TM_ASSIGN(const bool needs_marker, LogFindings(reading, look.marker, clock));
  snapshot_ = reading.snapshot;
  rest_ = reading.rest;
  probe_time_ = {};
  interests_ = std::move(reading.interests);

  TM_TRY(CheckExactness());
  look.departures = departures_;
  look.streams_only_known = streams_only_known_;
  TM_ASSIGN(const bool is_covering, coverage_.AfterLook(*latest_, snapshot_, parts_.heartbeat));
  if (needs_marker || is_covering) parts_.heartbeat.Hasten();

  // A feed that reads the look finds the survey at least as new.
  parts_.board.RemoveSeen(snapshot_);
  auto survey = std::make_shared<Survey>(Survey{{look, latest_}, snapshot_, coverage_.Awaited()});
  parts_.board.Post([&](Board::Facts& facts) {
    facts.survey = std::move(survey);
    facts.looked = ticket_;
  });
  return parts_.writer.Note(kLookNote, 0, Encode(look));
}

Status Surveyor::CheckExactness() {
  const uint64_t departures = parts_.publication.departures();
  if (!parts_.access.owns_publication || (streams_only_known_ && departures == departures_) ||
      exactness_ || MonotonicNow() < exactness_due_) {
    return {};
  }
  exactness_due_ = MonotonicNow() + std::chrono::milliseconds(100);
  std::vector<Oid> roots;
  for (const auto& [root, facts] : *latest_) roots.push_back(root);
  TM_ASSIGN(const auto others, FindOtherTables(parts_.catalog, parts_.access.publication, roots));
  if (others.empty()) exactness_ = {parts_.heartbeat.next(), departures};
  return {};
}

void Surveyor::LoseExactness() {
  streams_only_known_ = false;
  exactness_.reset();
}

Result<bool> Surveyor::LogFindings(CatalogReader::Reading& reading, uint64_t marker,
                                   Timestamp clock) {
  std::optional<FactsByTable> latest;
  const auto log = [&](Oid root, std::shared_ptr<const TableFacts> facts, std::string_view note) {
    if (!latest) latest = *latest_;
    if (facts == nullptr) {
      if (!settled_.contains(root)) LoseExactness();
      latest->erase(root);
      hashes_.erase(root);
    } else {
      (*latest)[root] = facts;
      hashes_[root] = HashOf(note);
    }
    unsettled_[root] = {marker, std::move(facts)};
    return parts_.writer.Note(kFoundNote, root, note);
  };
  for (TableFacts& facts : reading.facts) {
    const Oid root = facts.listed.oid;
    const std::string note = Encode(facts);
    if (latest_->contains(root) && hashes_[root] == HashOf(note)) continue;
    const auto matches = [&](const auto& interest) { return interest->Matches(facts.listed); };
    TM_TRY(coverage_.NoteFacts(facts, std::ranges::any_of(interests_, matches)));
    TM_TRY(log(root, std::make_shared<const TableFacts>(std::move(facts)), note));
  }
  for (const bool is_dropped : {true, false}) {
    for (const Oid root : is_dropped ? reading.dropped : reading.unwanted) {
      TM_TRY(coverage_.NoteLeft(root, is_dropped, clock));
      TM_TRY(log(root, nullptr, kNoFacts));
    }
  }
  if (!latest) return false;
  latest_ = std::make_shared<FactsByTable>(*std::move(latest));
  TM_TRY(NoteLeavers(std::exchange(roots_, RootsByLeaf(*latest_)), marker));
  if (const auto oldest = parts_.log.oldest()) TM_TRY(coverage_.ForgetDropped(oldest->mark.time));
  return true;
}

// Notes which of the leaves that have left the image were dropped. Their changes end at the marker.
Status Surveyor::NoteLeavers(const Roots& before, uint64_t marker) {
  std::vector<Oid> left;
  for (const auto& [leaf, roots] : before) {
    if (!roots_.contains(leaf)) left.push_back(leaf);
  }
  if (left.empty()) return {};
  TM_ASSIGN(const auto remaining, ReadStamps(parts_.catalog, left));
  for (const Oid leaf : left) {
    if (!remaining.contains(leaf))
      dropped_relations_[leaf] = std::max(marker, parts_.heartbeat.next());
  }
  return {};
}

// A table or a leaf that leaves, and is not dropped, may go on streaming until it is unpublished.
void Surveyor::Settle(Oid root, const std::shared_ptr<const TableFacts>& facts) {
  const auto lingers = [&](const RelationInfo& leaf) {
    return (facts == nullptr || facts->FindLeaf(leaf.oid) == nullptr) &&
           !dropped_relations_.contains(leaf.oid);
  };
  if (const auto before = settled_.extract(root)) {
    const TableTree& tree = before.mapped()->tree;
    if ((facts == nullptr && tree.root.is_partitioned()) ||
        std::ranges::any_of(tree.leaves, lingers))
      LoseExactness();
  }
  if (facts != nullptr) settled_[root] = facts;
}

Status Surveyor::AtHeartbeat(uint64_t number, Timestamp clock) {
  passed_ = number;
  if (exactness_ && number >= exactness_->marker) {
    streams_only_known_ = true;
    departures_ = std::exchange(exactness_, std::nullopt)->departures;
    parts_.members.may_have_unseen_tables = false;
  }
  for (const auto& [root, found] : unsettled_) {
    if (found.marker > number) continue;
    TM_TRY(parts_.writer.Note(kSettledNote, root, found.facts ? Encode(*found.facts) : ""));
    TM_TRY(parts_.writer.Note(kFoundNote, root, ""));
    Settle(root, found.facts);
  }
  std::erase_if(unsettled_, [&](const auto& entry) { return entry.second.marker <= number; });
  for (const auto& [relation, marker] : dropped_relations_) {
    if (marker <= number) TM_TRY(parts_.writer.Note(kRelationNote, relation, ""));
  }
  std::erase_if(dropped_relations_, [&](const auto& entry) { return entry.second <= number; });
  TM_TRY(coverage_.AtHeartbeat(*latest_, settled_, number, clock));
  if (auto reach = coverage_.TakeReach())
    parts_.board.Post([&](Board::Facts& facts) { facts.reach = std::move(reach); });
  return {};
}

// Whether the catalog has DDL that the changes of `xid` depend on, and that no look has seen. If
// so, the transaction is visible by now.
Result<bool> Surveyor::NeedsLook(const Relation& relation, uint32_t xid) {
  if (snapshot_.Sees(xid)) return false;
  const auto roots = roots_.find(relation.oid);
  const bool is_listed = roots != roots_.end();
  if (!is_listed && !HasPartitioned(*latest_)) return false;
  const TableFacts* facts = is_listed ? latest_->at(roots->second.front()).get() : nullptr;
  const bool is_news = !is_listed || !IsAnnouncedAs(facts->DefinitionOf(relation.oid), relation);
  const auto copies = [&](const auto& interest) {
    return interest->is_exact_copy &&
           (interest->roots.contains(facts->listed.oid) || interest->Matches(facts->listed));
  };
  const bool is_copied = is_listed && std::ranges::any_of(interests_, copies);
  if (is_news || (is_copied && probe_time_ >= kProbeTimeMax)) {
    parts_.writer.Flush();
    TM_TRY(AwaitVisible(parts_.catalog, {xid}));
    return true;
  }
  if (const RelationInfo* leaf = facts->FindLeaf(relation.oid); leaf->is_partition) {
    parts_.writer.Flush();
    TM_TRY(AwaitVisible(parts_.catalog, {xid}));
    TM_ASSIGN(const bool is_detached, IsDetached(parts_.catalog, *leaf));
    if (is_detached) return true;
  }
  if (!is_copied) return false;
  parts_.writer.Flush();
  const Instant start = MonotonicNow();
  Result<bool> is_altered =
      HasAlteredColumn(parts_.catalog, relation.oid, facts->DefinitionOf(relation.oid), xid);
  probe_time_ += MonotonicNow() - start;
  return is_altered;
}

Status Surveyor::Announce(std::string_view message, uint32_t xid, Timestamp clock) {
  TM_ASSIGN(const Relation relation, DecodeRelation({.message = message}));
  TM_ASSIGN(const bool needs_look, NeedsLook(relation, xid));
  if (needs_look) TM_TRY(TakeLook(clock));
  TM_ASSIGN(Announcement announcement, Identify(relation));
  announcement.message = message;
  return parts_.writer.Note(kRelationNote, relation.oid, Encode(announcement));
}

Result<Announcement> Surveyor::Identify(const Relation& relation) {
  const auto roots = roots_.find(relation.oid);
  if (roots == roots_.end()) return IdentifyUnlisted(relation);
  Announcement known;
  bool is_settled = true;
  for (const Oid root : roots->second) {
    if (root == relation.oid) continue;
    const RelationInfo* leaf = latest_->at(root)->FindLeaf(relation.oid);
    const auto settled = settled_.find(root);
    const RelationInfo* was =
        settled == settled_.end() ? nullptr : settled->second->FindLeaf(relation.oid);
    is_settled &= was != nullptr && was->attachment == leaf->attachment;
    known.owners.push_back(root);
  }
  if (is_settled) return known;
  return FindSureOwners(parts_.catalog, parts_.access, relation.oid, known.owners,
                        IsStranger(relation.oid));
}

Result<Announcement> Surveyor::IdentifyUnlisted(const Relation& relation) {
  using enum Announcement::Finding;
  if (!HasPartitioned(*latest_) && !HasPartitioned(settled_)) return Announcement();
  if (IsKnown(relation.oid)) return Announcement();
  std::vector<Oid> tables = FindFormerTables(relation, *latest_, settled_);
  if (streams_only_known_) {
    const auto finding = tables.size() == 1 ? kGone : kDoubtful;
    return Announcement{std::move(tables), finding};
  }

  // The relation may also have been a table of its own, whose rows are not to be sent.
  std::erase_if(tables, [&](Oid root) {
    const auto& facts = latest_->contains(root) ? latest_->at(root) : settled_.at(root);
    return !IsNamedAfter(relation.name, facts->tree.root);
  });
  if (tables.empty()) return Announcement();
  TM_ASSIGN(const auto remaining, ReadStamps(parts_.catalog, {relation.oid}));
  if (!remaining.empty()) return Announcement();
  if (parts_.access.owns_publication) return Announcement{std::move(tables), kDoubtful};
  LogWarning("the changes of {}.{} are skipped: it is gone, and may not have been a partition",
             relation.schema, relation.name);
  return Announcement();
}

// Whether the relation is or was a feed's table, or a settled partition of one.
bool Surveyor::IsKnown(Oid relation) const {
  const auto has_leaf = [&](const auto& entry) { return entry.second->FindLeaf(relation); };
  const auto is_claimed = [&](const Member::State& member) {
    return member.interest == nullptr || member.interest->roots.contains(relation);
  };
  return latest_->contains(relation) || parts_.publication.HasHadTable(relation) ||
         std::ranges::any_of(settled_, has_leaf) ||
         std::ranges::any_of(parts_.members.States(), is_claimed);
}

}  // namespace tidemark::pg
