#include "source/postgres/capture/surveyor.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <utility>

#include "source/postgres/capture/new_partition.h"

namespace tidemark::pg {
namespace {

size_t HashOf(std::string_view note) { return std::hash<std::string_view>()(note); }

std::set<Oid> LeavesOf(const FactsByTable& tables) {
  std::set<Oid> leaves;
  for (const auto& [root, facts] : tables) {
    for (const RelationInfo& leaf : facts->tree.leaves) leaves.insert(leaf.oid);
  }
  return leaves;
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

}  // namespace

Status Surveyor::Load(const changelog::Notes& notes) {
  const std::vector<Member::State> members = parts_.members.States();
  streams_only_known_ = std::ranges::all_of(members, &Member::State::streams_only_own);
  for (const auto& [key, note] : notes) {
    const auto [subject, id] = key;
    if (subject == kLookNote) {
      TM_ASSIGN(const Look look, DecodeLook(note));
      streams_only_known_ = look.streams_only_known;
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
  if (parts_.members.may_have_unseen_tables) streams_only_known_ = false;
  FactsByTable latest = settled_;
  for (const auto& [root, found] : unsettled_) latest[root] = found.facts;
  std::erase_if(latest, [](const auto& entry) { return entry.second == nullptr; });
  latest_ = std::make_shared<FactsByTable>(std::move(latest));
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
  interests_ = std::move(reading.interests);

  if (parts_.access.owns_publication && !streams_only_known_ && !exact_at_ &&
      MonotonicNow() >= exactness_due_) {
    exactness_due_ = MonotonicNow() + std::chrono::milliseconds(100);
    std::vector<Oid> roots;
    for (const auto& [root, facts] : *latest_) roots.push_back(root);
    TM_ASSIGN(const auto others, FindOtherTables(parts_.catalog, parts_.access.publication, roots));
    if (others.empty()) exact_at_ = parts_.heartbeat.next();
  }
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

Result<bool> Surveyor::LogFindings(CatalogReader::Reading& reading, uint64_t marker,
                                   Timestamp clock) {
  std::optional<FactsByTable> latest;
  const auto log = [&](Oid root, std::shared_ptr<const TableFacts> facts, std::string_view note) {
    if (!latest) latest = *latest_;
    if (facts == nullptr) {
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
  const auto before = std::exchange(latest_, std::make_shared<FactsByTable>(*std::move(latest)));
  TM_TRY(NoteLeavers(*before, marker));
  if (const auto oldest = parts_.log.oldest()) TM_TRY(coverage_.ForgetDropped(oldest->mark.time));
  return true;
}

// The stream may still hold changes of the leaves that have left the image.
Status Surveyor::NoteLeavers(const FactsByTable& before, uint64_t marker) {
  std::vector<Oid> left;
  std::ranges::set_difference(LeavesOf(before), LeavesOf(*latest_), std::back_inserter(left));
  if (left.empty()) return {};
  streams_only_known_ = false;
  exact_at_.reset();
  TM_ASSIGN(const auto remaining, ReadStamps(parts_.catalog, left));
  for (const Oid leaf : left) {
    if (!remaining.contains(leaf))
      dropped_relations_[leaf] = std::max(marker, parts_.heartbeat.next());
  }
  return {};
}

Status Surveyor::AtHeartbeat(uint64_t number, Timestamp clock) {
  passed_ = number;
  if (exact_at_ && number >= *exact_at_) {
    streams_only_known_ = true;
    parts_.members.may_have_unseen_tables = false;
  }
  for (const auto& [root, found] : unsettled_) {
    if (found.marker > number) continue;
    TM_TRY(parts_.writer.Note(kSettledNote, root, found.facts ? Encode(*found.facts) : ""));
    TM_TRY(parts_.writer.Note(kFoundNote, root, ""));
    if (found.facts == nullptr) {
      settled_.erase(root);
    } else {
      settled_[root] = found.facts;
    }
  }
  std::erase_if(unsettled_, [&](const auto& entry) { return entry.second.marker <= number; });
  for (const auto& [relation, marker] : dropped_relations_) {
    if (marker <= number) TM_TRY(parts_.writer.Note(kRelationNote, relation, ""));
  }
  std::erase_if(dropped_relations_, [&](const auto& entry) { return entry.second <= number; });
  return coverage_.AtHeartbeat(*latest_, settled_, number, clock);
}

Status Surveyor::Announce(std::string_view message, uint32_t xid, Timestamp clock) {
  TM_ASSIGN(const Relation relation, DecodeRelation({.message = message}));
  if (!snapshot_.Sees(xid)) {
    const auto holder = std::ranges::find_if(
        *latest_, [&](const auto& entry) { return entry.second->FindLeaf(relation.oid); });
    if (holder == latest_->end()
            ? HasPartitioned(*latest_)
            : !IsAnnouncedAs(holder->second->DefinitionOf(relation.oid), relation)) {
      parts_.writer.Flush();
      TM_TRY(AwaitVisible(parts_.catalog, {xid}));
      TM_TRY(TakeLook(clock));
    }
  }
  TM_ASSIGN(Announcement announcement, Identify(relation));
  announcement.message = message;
  return parts_.writer.Note(kRelationNote, relation.oid, Encode(announcement));
}

Result<Announcement> Surveyor::Identify(const Relation& relation) {
  if (!HasPartitioned(*latest_) && !HasPartitioned(settled_)) return Announcement();
  Announcement known;
  bool is_settled = true;
  for (const auto& [root, facts] : *latest_) {
    const RelationInfo* leaf = facts->FindLeaf(relation.oid);
    if (leaf == nullptr || root == relation.oid) continue;
    const auto settled = settled_.find(root);
    const RelationInfo* was =
        settled == settled_.end() ? nullptr : settled->second->FindLeaf(relation.oid);
    is_settled &= was != nullptr && was->attachment == leaf->attachment;
    known.owners.push_back(root);
  }
  if (known.owners.empty()) {
    if (latest_->contains(relation.oid) || !IsStranger(relation.oid)) return known;
    return FindFormerTable(relation, *latest_, settled_);
  }
  if (is_settled) return known;
  return FindSureOwners(parts_.catalog, parts_.access, relation.oid, known.owners,
                        IsStranger(relation.oid));
}

// Whether the relation can have been published only as a partition of one of the image's tables.
bool Surveyor::IsStranger(Oid relation) const {
  const auto has_leaf = [&](const auto& entry) { return entry.second->FindLeaf(relation); };
  const auto is_claimed = [&](const Member::State& member) {
    return member.interest == nullptr || member.interest->roots.contains(relation);
  };
  return streams_only_known_ && !latest_->contains(relation) &&
         !parts_.publication.HasHadTable(relation) && std::ranges::none_of(settled_, has_leaf) &&
         std::ranges::none_of(parts_.members.States(), is_claimed);
}

}  // namespace tidemark::pg
