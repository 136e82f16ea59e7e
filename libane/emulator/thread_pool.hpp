// SPDX-License-Identifier: MIT
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

namespace ane::emulator {

// Runs loops on the caller and a few more threads, which start with the first long loop.
class ThreadPool {
 public:
  explicit ThreadPool(unsigned threads);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  unsigned size() const { return size_; }

  // Calls body(item, worker) for each item below `count`, and rethrows what a call throws.
  // `item_cost` is roughly in nanoseconds: short loops are not worth waking a thread for.
  template <typename Body>
  void for_each(std::size_t count, std::size_t item_cost, const Body& body) {
    run(count, item_cost, &body, [](const void* context, std::size_t item, unsigned worker) {
      (*static_cast<const Body*>(context))(item, worker);
    });
  }

 private:
  using Call = void (*)(const void*, std::size_t, unsigned);

  void run(std::size_t count, std::size_t item_cost, const void* context, Call call);
  void start_threads();
  void serve(unsigned worker);
  void work(unsigned worker);

  unsigned size_;
  std::vector<std::thread> threads_;
  std::mutex mutex_;
  std::condition_variable wake_, idle_;
  bool stopping_ = false;
  bool open_ = false;  // whether a thread that wakes may still join the loop
  unsigned busy_ = 0;
  std::size_t loop_ = 0;
  std::exception_ptr error_;

  const void* context_ = nullptr;
  Call call_ = nullptr;
  std::size_t count_ = 0, batch_ = 1;
  std::atomic<std::size_t> next_ = 0;
};

}  // namespace ane::emulator
