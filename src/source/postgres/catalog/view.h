#pragma once

#include <memory>
#include <string_view>

#include "log/format.h"
#include "source/postgres/capture/board.h"
#include "source/postgres/catalog/table_set.h"
#include "source/postgres/config.h"

namespace tidemark::pg {

// Gives a feed the image of the catalog to judge its tables by. That is the image at the feed's
// place in the log, so a feed that is behind does what a feed did that ran at that time.
//
// The capture's latest image takes its place in two cases. A feed that was described from the
// catalog itself knows more than older looks do. And an exact copy keeps no history, but has to
// hold back the rows that it could refuse, which come before the look that explains them.
//
// For one thread. The constructor's references must outlive the view.
class CatalogView {
 public:
  CatalogView(const Config& config, const TableSet& tables, const Board& board)
      : config_(config), tables_(tables), board_(board) {
    logged_.tables = facts_;
  }

  // Takes the notes that stand at the feed's place.
  Status Load(const changelog::Notes& notes);
  // Takes each later note.
  Status Take(char subject, Oid id, std::string_view note);

  // The last look that the feed has read.
  const Look& last_look() const { return logged_.look; }
  const CatalogImage& logged() const { return logged_; }
  // Null if there is no image that is as new as what the feed knows. Valid until the next call.
  const CatalogImage* Current();
  // Like Current, but settles for the newest image that there is.
  const CatalogImage& Best();
  // Whether the last image that Current has returned is the capture's latest.
  bool is_ahead() const { return present_ != nullptr; }

 private:
  Status TakeFacts(Oid root, std::string_view note);

  const Config& config_;
  const TableSet& tables_;
  const Board& board_;
  // Only of the tables that the feed has, may want, or excludes.
  const std::shared_ptr<FactsByTable> facts_ = std::make_shared<FactsByTable>();
  CatalogImage logged_;
  std::shared_ptr<const Survey> present_;
};

}  // namespace tidemark::pg
