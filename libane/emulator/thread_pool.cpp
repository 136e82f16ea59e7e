// SPDX-License-Identifier: MIT
#include "libane/emulator/thread_pool.hpp"

#include <sched.h>

#include <algorithm>
#include <system_error>
#include <utility>

namespace ane::emulator {
namespace {

constexpr unsigned kDefaultMostThreads = 16;
constexpr unsigned kMostThreads = 256;
constexpr std::size_t kLeastSharedCost = 100'000;
constexpr std::size_t kBatchCost = 10'000;

unsigned usable_cpus() {
  cpu_set_t cpus;
  return sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : 1;
}

}  // namespace

ThreadPool::ThreadPool(unsigned threads)
    : size_(threads != 0 ? std::min(threads, kMostThreads)
                         : std::min(usable_cpus(), kDefaultMostThreads)) {}

ThreadPool::~ThreadPool() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void ThreadPool::start_threads() {
  try {
    for (unsigned worker = threads_.size() + 1; worker < size_; ++worker) {
      threads_.emplace_back(&ThreadPool::serve, this, worker);
    }
  } catch (const std::system_error&) {
    // Fewer threads give the same result.
    size_ = threads_.size() + 1;
  }
}

void ThreadPool::run(std::size_t count, std::size_t item_cost, const void* context, Call call) {
  if (size_ == 1 || count == 1 || count * item_cost < kLeastSharedCost) {
    for (std::size_t item = 0; item < count; ++item) call(context, item, 0);
    return;
  }
  start_threads();
  std::unique_lock lock(mutex_);
  context_ = context;
  call_ = call;
  count_ = count;
  batch_ = kBatchCost / item_cost + 1;
  next_ = 0;
  open_ = true;
  ++loop_;
  lock.unlock();
  wake_.notify_all();
  work(0);
  lock.lock();
  open_ = false;
  idle_.wait(lock, [&] { return busy_ == 0; });
  if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
}

void ThreadPool::serve(unsigned worker) {
  std::unique_lock lock(mutex_);
  for (std::size_t served = 0;;) {
    wake_.wait(lock, [&] { return stopping_ || (open_ && loop_ != served); });
    if (stopping_) return;
    served = loop_;
    ++busy_;
    lock.unlock();
    work(worker);
    lock.lock();
    if (--busy_ == 0) idle_.notify_one();
  }
}

void ThreadPool::work(unsigned worker) {
  try {
    for (std::size_t first = 0; (first = next_.fetch_add(batch_)) < count_;) {
      for (std::size_t item = first; item < std::min(first + batch_, count_); ++item) {
        call_(context_, item, worker);
      }
    }
  } catch (...) {
    next_ = count_;
    const std::lock_guard lock(mutex_);
    if (!error_) error_ = std::current_exception();
  }
}

}  // namespace ane::emulator
