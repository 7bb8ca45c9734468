// An open file or socket, with one owner.

#ifndef FERRY_RUNTIME_IO_DESCRIPTOR_H_
#define FERRY_RUNTIME_IO_DESCRIPTOR_H_

#include <unistd.h>

#include <cerrno>
#include <utility>

namespace ferry {

class Descriptor {
 public:
  // A negative number, as from a failed `open`, is none.
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() { Close(); }

  explicit operator bool() const { return number_ >= 0; }
  int get() const { return number_; }

  // Returns zero or an errno. A network file system may report a failed write only here.
  int Close() { return number_ >= 0 && close(std::exchange(number_, -1)) != 0 ? errno : 0; }

 private:
  int number_;
};

}  // namespace ferry

#endif  // FERRY_RUNTIME_IO_DESCRIPTOR_H_
