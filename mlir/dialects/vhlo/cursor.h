// Reads the primitives of MLIR's bytecode, and never past the end.

#ifndef FERRY_MLIR_DIALECTS_VHLO_CURSOR_H_
#define FERRY_MLIR_DIALECTS_VHLO_CURSOR_H_

#include <cstdint>
#include <string>

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringRef.h>
#include <llvm/ADT/Twine.h>
#include <llvm/ADT/bit.h>

namespace ferry::vhlo {

// The first thing that went wrong in a file, shared by all its cursors. After it they yield zeros, so that a reader
// needs to look only where it would loop or use a null.
class ReadError {
 public:
  explicit operator bool() const { return !message_.empty(); }
  const std::string& message() const { return message_; }
  // Whether a newer release could have written the file.
  bool is_unknown_feature() const { return is_unknown_feature_; }

  void Corrupt(const llvm::Twine& what) { Set("the file is damaged: " + what, false); }
  void Unknown(const llvm::Twine& what) { Set("unknown " + what, true); }
  void Set(const llvm::Twine& message, bool is_unknown_feature = false) {
    if (*this) return;
    message_ = message.str();
    is_unknown_feature_ = is_unknown_feature;
  }

 private:
  std::string message_;
  bool is_unknown_feature_ = false;
};

class Cursor {
 public:
  Cursor(llvm::StringRef bytes, ReadError& error) : rest_(bytes), error_(&error) {}

  bool AtEnd() const { return rest_.empty() || *error_; }
  llvm::StringRef rest() const { return rest_; }

  llvm::StringRef Bytes(uint64_t count) {
    if (count > rest_.size()) error_->Corrupt("it ends too early");
    if (*error_) return {};
    const llvm::StringRef bytes = rest_.take_front(count);
    rest_ = rest_.drop_front(count);
    return bytes;
  }

  uint8_t Byte() {
    const llvm::StringRef byte = Bytes(1);
    return byte.empty() ? 0 : byte.front();
  }

  // The trailing zeros of the first byte count the bytes that follow.
  uint64_t Unsigned() {
    const uint8_t first = Byte();
    if (first & 1) return first >> 1;
    const int more = llvm::countr_zero(first);
    uint64_t value = 0;
    for (const char byte : llvm::reverse(Bytes(more))) value = value << 8 | static_cast<uint8_t>(byte);
    return more == 8 ? value : value << (7 - more) | first >> (more + 1);
  }

  int64_t Signed() {
    const uint64_t zigzag = Unsigned();
    return static_cast<int64_t>((zigzag >> 1) ^ -(zigzag & 1));
  }

  uint64_t UnsignedWithFlag(bool& flag) {
    const uint64_t value = Unsigned();
    flag = value & 1;
    return value >> 1;
  }

  // A number of things that follow. Each takes a byte at least, which bounds what a damaged file can allocate.
  uint64_t Count() { return Bounded(Unsigned()); }
  uint64_t Bounded(uint64_t count) {
    if (count > rest_.size()) error_->Corrupt("a list is longer than the file");
    return *error_ ? 0 : count;
  }

  // `table[index]`, or null after an error.
  template <typename Table>
  auto* At(Table& table, uint64_t index) {
    if (index >= table.size()) error_->Corrupt("an index is out of range");
    return *error_ ? nullptr : &table[index];
  }

 private:
  llvm::StringRef rest_;
  ReadError* error_;
};

}  // namespace ferry::vhlo

#endif  // FERRY_MLIR_DIALECTS_VHLO_CURSOR_H_
