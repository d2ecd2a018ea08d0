#pragma once

#include <cstddef>
#include <utility>

#include "store/allowance.h"

namespace tidemark::server {

// The memory of one connection's statements and portals. They share one allowance, since each
// allowance has a first step that is free. It outlives its charges. For one thread.
class Account {
 public:
  explicit Account(Monitor& budget) : allowance_(budget) {}

 private:
  friend class Charge;

  store::Allowance allowance_;
  size_t bytes_ = 0;
};

// Bytes on an account, until this is destroyed.
class Charge {
 public:
  explicit Charge(Account& account) : account_(account) {}
  Charge(Charge&& other) noexcept
      : account_(other.account_), bytes_(std::exchange(other.bytes_, 0)) {}
  ~Charge() { (void)account_.allowance_.Set(account_.bytes_ -= bytes_); }

  Status Add(size_t bytes) {
    TM_TRY(account_.allowance_.Set(account_.bytes_ + bytes));
    account_.bytes_ += bytes;
    bytes_ += bytes;
    return {};
  }

 private:
  Account& account_;
  size_t bytes_ = 0;
};

}  // namespace tidemark::server
