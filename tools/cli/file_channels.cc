#include "tools/cli/file_channels.h"

#include <algorithm>
#include <set>

#include <absl/strings/match.h>
#include <absl/strings/str_join.h>

#include "runtime/io/print.h"
#include "runtime/io/tensor_file.h"
#include "tools/cli/process.h"

namespace ferry::cli {
namespace {

std::string ShortName(const Transfer& transfer) {
  return transfer.channel_name.empty() ? absl::StrCat(transfer.channel) : transfer.channel_name;
}

std::vector<Shape> ShapesOf(std::span<const Transfer* const> transfers) {
  std::vector<Shape> shapes;
  for (const Transfer* transfer : transfers) {
    for (const TensorSpec& value : transfer->values) shapes.push_back(value.shape);
  }
  return shapes;
}

bool AllAlike(std::span<const Shape> shapes) {
  return !shapes.empty() && std::ranges::count(shapes, shapes[0]) == std::ssize(shapes);
}

}  // namespace

absl::StatusOr<ChannelFile> ChannelFile::Parse(const std::string& text) {
  const size_t equals = text.find('=');
  if (equals == std::string::npos || equals == 0 || equals + 1 == text.size()) {
    return InvalidArgument("'", text, "' is not CHANNEL=FILE");
  }
  return ChannelFile{text.substr(0, equals), text.substr(equals + 1)};
}

absl::StatusOr<std::unique_ptr<FileChannels>> FileChannels::Create(const Signature& signature,
                                                                   std::span<const ChannelFile> feeds,
                                                                   std::span<const ChannelFile> collects, Texts texts) {
  std::unique_ptr<FileChannels> channels(new FileChannels(signature, texts));
  for (const ChannelFile& option : feeds) {
    const absl::Status status = channels->AddFeed(option);
    if (!status.ok()) return ErrorAt("--feed " + option.channel, status);
  }
  for (const ChannelFile& option : collects) {
    const absl::Status status = channels->AddCollection(option);
    if (!status.ok()) return ErrorAt("--collect " + option.channel, status);
  }
  return channels;
}

absl::Status FileChannels::Resolve(const ChannelFile& option, Direction direction, Channel& channel) {
  channel.path = option.path;
  std::set<std::string> labels;
  for (const Transfer& transfer : signature_.transfers) {
    if (transfer.direction != direction) continue;
    labels.insert(transfer.ChannelLabel());
    if (option.channel != transfer.channel_name && option.channel != absl::StrCat(transfer.channel)) continue;
    if (std::ranges::count(connected_, &transfer) != 0)
      return InvalidArgument(transfer.ChannelLabel(), " is given twice");
    connected_.push_back(&transfer);
    channel.transfers.push_back(&transfer);
  }
  if (!channel.transfers.empty()) return absl::OkStatus();
  return InvalidArgument("@", signature_.entry, direction == Direction::kToHost ? " sends" : " receives",
                         labels.empty() ? " on no channel" : " only on " + absl::StrJoin(labels, ", "));
}

// A .npy array that has one more axis than `shape` feeds its rows. Any other feed stays as it is.
void FileChannels::Unstack(Feed& feed, const Shape& shape) {
  if (feed.values.size() != 1 || !feed.values[0].array.name.empty()) return;
  Tensor& stack = feed.values[0].array.tensor;
  if (stack.shape().rank() != shape.rank() + 1 || shape.byte_size() == 0) return;
  const Shape row = *Shape::Create(stack.shape().type(), stack.shape().dims().subspan(1));
  feed.count = stack.shape().dims()[0];
  feed.stack = stack.buffer();
  if (feed.count > 0) stack = Tensor(row, feed.stack.Slice(0, row.byte_size()));
  feed.values[0].array.name = "each row";
}

// Likewise for an array of strings.
void FileChannels::UnstackStrings(Feed& feed) {
  const std::vector<Shape> shapes = ShapesOf(feed.transfers);
  if (feed.values.size() != 1 || !feed.values[0].array.name.empty() || !feed.values[0].array.strings ||
      shapes.size() < 2)
    return;
  const Input whole = feed.values[0];
  const Strings& stack = *whole.array.strings;
  if (stack.shape.rank() != shapes[1].rank() + 1 || stack.elements.empty()) return;
  const Shape row = *Shape::Create(ElementType::kI32, stack.shape.dims().subspan(1));
  feed.values.clear();
  for (auto next = stack.elements.begin(); next != stack.elements.end(); next += row.element_count())
    feed.values.emplace_back(whole).array.strings =
        std::make_shared<Strings>(row, std::vector(next, next + row.element_count()));
}

absl::Status FileChannels::AddFeed(const ChannelFile& option) {
  Feed& feed = feeds_.emplace_back();
  FERRY_RETURN_IF_ERROR(Resolve(option, Direction::kFromHost, feed));
  FERRY_ASSIGN_OR_RETURN(feed.values, ReadInputs({&option.path, 1}));
  UnstackStrings(feed);
  FERRY_ASSIGN_OR_RETURN(feed.values, SplitStrings(feed.values, Signature()));
  LeaveOutUnusable(feed.values);
  for (const Input& value : feed.values) {
    if (!value.IsPositional() && feed.values.size() > 1) {
      return InvalidArgument(value.Origin(), " has no place in the order; a feed's arrays are arr_0, arr_1 and so on");
    }
  }
  feed.count = feed.values.size();
  if (const std::vector<Shape> shapes = ShapesOf(feed.transfers); AllAlike(shapes)) Unstack(feed, shapes[0]);
  return absl::OkStatus();
}

absl::Status FileChannels::AddCollection(const ChannelFile& option) {
  Collection& collection = collections_.emplace_back();
  FERRY_RETURN_IF_ERROR(Resolve(option, Direction::kToHost, collection));
  const std::vector<Shape> shapes = texts_.ShapesOf(ShapesOf(collection.transfers));
  if (FormatForWriting(option.path) != TensorFormat::kNpy) {
    FERRY_RETURN_IF_ERROR(CheckFormatHolds(option.path, shapes));
  } else if (!AllAlike(shapes)) {
    return InvalidArgument(".npy holds a stack of values of one shape, which this channel does not send; use .npz");
  }
  collection.collector.emplace(option.path, shapes.empty() ? Shape() : shapes[0]);
  return absl::OkStatus();
}

void FileChannels::Connect(Rendezvous& rendezvous, Sends sends) {
  for (const Transfer& transfer : signature_.transfers) {
    if (transfer.direction == Direction::kFromHost) {
      rendezvous.OnRecv(transfer, [&transfer](std::span<const Tensor>) {
        return absl::FailedPreconditionError("nothing feeds it; pass --feed " + ShortName(transfer) + "=FILE");
      });
      continue;
    }
    rendezvous.OnSend(transfer, [this, &transfer, sends](std::span<const Tensor> sent) {
      if (sends != Sends::kCollectOrPrint) return absl::OkStatus();
      FERRY_ASSIGN_OR_RETURN(const std::vector<Tensor> values, texts_.Of(sent));
      const std::string label = transfer.channel_name.empty() ? transfer.ChannelLabel() : transfer.channel_name;
      std::string text = values.empty() ? label + "\n" : "";
      for (const Tensor& value : values) text += FormatTensor(label, value);
      return Print(text);
    });
  }
  for (Feed& feed : feeds_) {
    feed.next = 0;
    for (const Transfer* transfer : feed.transfers) {
      rendezvous.OnRecv(*transfer, [&feed](std::span<const Tensor> values) { return Receive(feed, values); });
    }
  }
  if (sends == Sends::kDrop) return;
  for (Collection& collection : collections_) {
    for (const Transfer* transfer : collection.transfers) {
      rendezvous.OnSend(*transfer, [&](std::span<const Tensor> sent) {
        if (!texts_.are_joined) return collection.collector->Append(sent);
        FERRY_ASSIGN_OR_RETURN(const std::vector<Tensor> values, JoinStrings(sent));
        return collection.collector->Append(values);
      });
    }
  }
}

absl::Status FileChannels::Receive(Feed& feed, std::span<const Tensor> values) {
  for (const Tensor& value : values) {
    if (feed.next == feed.count) {
      return absl::OutOfRangeError(absl::StrCat("the feed ran dry: ", feed.path, " has only ", feed.next,
                                                feed.next == 1 ? " value" : " values"));
    }
    const bool stacked = feed.count > feed.values.size();
    const Input& input = feed.values[stacked ? 0 : feed.next];
    const absl::StatusOr<Tensor> tensor = input.As(value.shape(), "the program receives");
    if (!tensor.ok()) return InvalidArgument("value ", feed.next, " ", tensor.status().message());
    const int64_t size = value.shape().byte_size();
    std::copy_n(stacked ? feed.stack.data() + feed.next * size : tensor->buffer().data(), size, value.buffer().data());
    ++feed.next;
  }
  return absl::OkStatus();
}

absl::Status FileChannels::Close() {
  absl::Status status;
  for (Collection& collection : collections_) status.Update(collection.collector->Close());
  return status;
}

std::string FormatTensor(const std::string& label, const Tensor& tensor) {
  const std::string elements = FormatElements(tensor);
  return absl::StrCat(label, ": ", tensor.shape().ToString(), absl::StrContains(elements, '\n') ? " =\n" : " = ",
                      elements, "\n");
}

}  // namespace ferry::cli
