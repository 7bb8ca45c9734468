// --feed and --collect: a program's channels, connected to files.

#ifndef FERRY_TOOLS_CLI_FILE_CHANNELS_H_
#define FERRY_TOOLS_CLI_FILE_CHANNELS_H_

#include <list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "device_context/rendezvous.h"
#include "runtime/io/collector.h"
#include "tools/cli/inputs.h"

namespace ferry::cli {

struct ChannelFile {
  // From "CHANNEL=FILE".
  static absl::StatusOr<ChannelFile> Parse(const std::string& text);

  std::string channel;  // A name or a number
  std::string path;
};

// What becomes of the values that a program sends.
enum class Sends {
  kCollectOrPrint,  // Those of a channel without a file are printed as they come.
  kCollectOrDrop,
  kDrop,
};

// --strings: what is printed or saved of some arrays.
struct Texts {
  absl::StatusOr<std::vector<Tensor>> Of(std::span<const Tensor> tensors) const {
    return are_joined ? JoinStrings(tensors) : std::vector(tensors.begin(), tensors.end());
  }
  std::vector<Shape> ShapesOf(std::vector<Shape> shapes) const {
    if (!are_joined) return shapes;
    for (const Joined& joined : JoinStrings(std::exchange(shapes, {}))) shapes.push_back(joined.shape);
    return shapes;
  }

  bool are_joined = false;
};

class FileChannels {
 public:
  // Reads the feeds, and writes nothing yet. Fails on a channel that the program lacks. `signature` outlives the
  // result.
  static absl::StatusOr<std::unique_ptr<FileChannels>> Create(const Signature& signature,
                                                              std::span<const ChannelFile> feeds,
                                                              std::span<const ChannelFile> collects, Texts texts);

  // Prepares one run, whose feeds start from their beginning.
  void Connect(Rendezvous& rendezvous, Sends sends);

  // Finishes the collections, which then take no more. Another thread may call it during a run.
  absl::Status Close();

 private:
  // All the sends, or all the recvs, that one option names.
  struct Channel {
    std::vector<const Transfer*> transfers;
    std::string path;
  };
  struct Feed : Channel {
    std::vector<Input> values;  // Of a stack, only the first row
    Buffer stack;
    size_t count = 0;
    size_t next = 0;
  };
  struct Collection : Channel {
    std::optional<Collector> collector;
  };

  FileChannels(const Signature& signature, Texts texts) : signature_(signature), texts_(texts) {}

  absl::Status Resolve(const ChannelFile& option, Direction direction, Channel& channel);
  absl::Status AddFeed(const ChannelFile& option);
  static void Unstack(Feed& feed, const Shape& shape);
  static void UnstackStrings(Feed& feed);
  absl::Status AddCollection(const ChannelFile& option);
  static absl::Status Receive(Feed& feed, std::span<const Tensor> values);

  const Signature& signature_;
  const Texts texts_;
  std::vector<const Transfer*> connected_;
  std::list<Feed> feeds_;
  std::list<Collection> collections_;
};

// As in "loss: f32[] = 0.25", or with the elements on the lines below.
std::string FormatTensor(const std::string& label, const Tensor& tensor);

}  // namespace ferry::cli

#endif  // FERRY_TOOLS_CLI_FILE_CHANNELS_H_
