#pragma once

#include <cstddef>
#include <utility>

#include "store/memory_account.h"

namespace tidemark::server {

// Counts the memory of one connection's statements and portals against the SQL budget. They share
// one MemoryAccount, because the first step of each is free and many small objects would
// escape the budget. An account must outlive its charges. Used by one thread.
class Account {
 public:
  explicit Account(Monitor& budget) : memory_(budget) {}

 private:
  friend class Charge;

  store::MemoryAccount memory_;
  size_t bytes_ = 0;
};

// Holds bytes on an account, and gives them back when it is destroyed.
class Charge {
 public:
  explicit Charge(Account& account) : account_(account) {}
  Charge(Charge&& other) noexcept
      : account_(other.account_), bytes_(std::exchange(other.bytes_, 0)) {}
  ~Charge() { (void)account_.memory_.Set(account_.bytes_ -= bytes_); }

  Status Add(size_t bytes) {
    TM_TRY(account_.memory_.Set(account_.bytes_ + bytes));
    account_.bytes_ += bytes;
    bytes_ += bytes;
    return {};
  }

 private:
  Account& account_;
  size_t bytes_ = 0;
};

}  // namespace tidemark::server
