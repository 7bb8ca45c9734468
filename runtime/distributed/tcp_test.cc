// Jobs whose processes are threads of this one. Nothing here leaves loopback.

#include <condition_variable>
#include <future>
#include <map>
#include <mutex>
#include <numeric>

#include <absl/strings/str_split.h>

#include "runtime/distributed/address.h"
#include "runtime/distributed/tcp_transport.h"
#include "runtime/io/descriptor.h"
#include "tests/support/expect.h"

namespace ferry {
namespace {

using Strings = std::vector<std::string>;
using Block = Transport::Block;

class Job {
 public:
  explicit Job(int processes, std::chrono::milliseconds timeout = std::chrono::seconds(50)) {
    for (int process = 0; process < processes; ++process) {
      Cluster& cluster = clusters_.emplace_back(Cluster{process, processes, std::vector<int>(processes)});
      std::iota(cluster.process_of_device.begin(), cluster.process_of_device.end(), 0);
      cluster.timeout = timeout;
      cluster.get = [this](const std::string& key) { return Get(key); };
      cluster.put = [this](const std::string& key, const std::string& value) {
        const std::lock_guard lock(mutex_);
        store_[key] = value;
        changed_.notify_all();
        return absl::OkStatus();
      };
    }
  }

  const Cluster& cluster(int process) const { return clusters_[process]; }

  std::string Get(const std::string& key) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return store_.contains(key); });
    return store_[key];
  }

  std::future<std::unique_ptr<Transport>> Connect(int process) const {
    return std::async(std::launch::async, [=, this] { return ConnectTcp(cluster(process), "127.0.0.1").value(); });
  }

  std::vector<std::unique_ptr<Transport>> ConnectAll() const {
    std::vector<std::future<std::unique_ptr<Transport>>> started(clusters_.size());
    for (int i = 0; i < std::ssize(started); ++i) started[i] = Connect(i);
    std::vector<std::unique_ptr<Transport>> transports(started.size());
    for (int i = 0; i < std::ssize(started); ++i) transports[i] = started[i].get();
    return transports;
  }

 private:
  std::vector<Cluster> clusters_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::string, std::string> store_;
};

Block BlockOf(int peer, std::string& bytes, uint64_t tag = 0) { return {peer, bytes.data(), std::ssize(bytes), tag}; }

std::unique_ptr<Transport::Pending> Start(Transport& transport, int self, const std::vector<Block>& sends,
                                          const std::vector<Block>& receives) {
  return transport.Start(self, sends, receives).value();
}

void ExpectMessage(Transport& from, int sender, Transport& to, int receiver) {
  std::string sent = "hello", received = ".....";
  const auto send = Start(from, sender, {BlockOf(receiver, sent)}, {});
  EXPECT_OK(Start(to, receiver, {}, {BlockOf(sender, received)})->Await());
  EXPECT_OK(send->Await());
  EXPECT_EQ(received, sent);
}

// On the table of routes, a peer's number gives the address that would reach it.
Strings Choose(std::vector<Site> sites, const std::vector<std::map<std::string, std::string>>& routes) {
  const Job job(static_cast<int>(sites.size()));
  std::vector<std::future<absl::StatusOr<std::string>>> choices;
  for (int i = 0; Site& site : sites) {
    site.source_towards = [&table = routes[i]](const SocketAddress& peer) {
      return table.contains(peer.host()) ? std::optional(table.at(peer.host())) : std::nullopt;
    };
    choices.push_back(std::async(std::launch::async, ChooseAddress, job.cluster(i++), site));
  }
  Strings chosen;
  for (auto& choice : choices) {
    const absl::StatusOr<std::string> address = choice.get();
    chosen.push_back(address.value_or(std::string(address.status().message())));
  }
  return chosen;
}

TEST(Address, IsLoopbackOnOneMachineWhateverTheCoordinator) {
  Site here = Site::Here("192.0.2.1:1");
  here.bind_address = "";
  EXPECT_EQ(Choose({here, here}, {{{"192.0.2.1", "192.0.2.1"}}, {}}), (Strings{"127.0.0.1", "127.0.0.1"}));
  EXPECT_EQ(InterfaceOf("127.0.0.1"), "lo");
  EXPECT_EQ(here.source_towards(SocketAddress::Resolve("127.0.0.1", "9")->at(0)), "127.0.0.1");
}

TEST(Address, ReachesTheCoordinatorHoweverItsOwnMachineNamesIt) {
  const std::map<std::string, std::string> first = {{"192.0.2.1", "192.0.2.1"}, {"192.0.2.2", "192.0.2.1"}};
  for (const char* name : {"192.0.2.1:1", "", ":1", "0.0.0.0:1", "[::]:1", "127.0.1.1:1", "[::1]:1"}) {
    EXPECT_EQ(Choose({{"a", "", name}, {"a", "", name}, {"b", "", "192.0.2.1:1"}},
                     {first, first, {{"192.0.2.1", "192.0.2.2"}}}),
              (Strings{"192.0.2.1", "192.0.2.1", "192.0.2.2"}))
        << name;
  }
}

TEST(Address, IsTheBindAddressOrAnErrorThatAsksForOne) {
  EXPECT_EQ(Choose({{"a", "127.0.0.2"}, {"a"}}, {{}, {}}), (Strings{"127.0.0.2", "127.0.0.1"}));
  for (const std::string& message : Choose({{""}, {""}}, {{}, {}})) {
    EXPECT_NE(message.find("set FERRY_BIND_ADDRESS"), std::string::npos) << message;
  }
}

// The result is empty if nothing listens.
Descriptor Dial(const Strings& invitation, const std::string& words = "") {
  const SocketAddress address = SocketAddress::Resolve(invitation[0], invitation[1])->at(0);
  Descriptor line(socket(AF_INET, SOCK_STREAM, 0));
  if (connect(line.get(), address.get(), address.size) != 0) return Descriptor();
  send(line.get(), words.data(), words.size(), MSG_NOSIGNAL);
  return line;
}

bool IsHungUpOnWithoutAWord(const Descriptor& line) {
  char byte;
  return recv(line.get(), &byte, 1, 0) <= 0;
}

TEST(Tcp, AStrayConnectionNeitherJoinsNorHoldsUpAJob) {
  Job job(2);
  auto connecting = job.Connect(0);
  const Strings invitation = absl::StrSplit(job.Get("invitation/0"), ' ');
  std::vector<Descriptor> silent(200);
  for (Descriptor& line : silent) ASSERT_TRUE(line = Dial(invitation));
  silent.push_back(Dial(invitation, "half a greeting"));
  Dial(invitation).Close();
  const std::string& password = invitation[2];
  for (const std::string& words : {std::string(5000, '\xff'), std::string(password.size(), '0') + "0000000001",
                                   password + "0000000000", password + "0000000002", password + "-000000001"}) {
    EXPECT_TRUE(IsHungUpOnWithoutAWord(Dial(invitation, words)));
  }

  const std::unique_ptr<Transport> second = job.Connect(1).get(), first = connecting.get();
  for (const Descriptor& line : silent) EXPECT_TRUE(IsHungUpOnWithoutAWord(line));
  EXPECT_FALSE(Dial(invitation));
  ExpectMessage(*first, 0, *second, 1);
}

TEST(Tcp, RefusesAListenerThatLacksTheReply) {
  Job job(2), other(2);
  auto connecting = other.Connect(0);
  std::string invitation = other.Get("invitation/0");
  invitation.back() = 'x';
  ASSERT_OK(job.cluster(0).put("invitation/0", invitation));
  EXPECT_TRUE(FailsWith(ConnectTcp(job.cluster(1), "127.0.0.1"), "not of this job"));
  connecting.wait();
}

TEST(Tcp, NamesAProcessThatNeverConnects) {
  const Job job(2, std::chrono::milliseconds(10));
  EXPECT_TRUE(FailsWith(ConnectTcp(job.cluster(0), "127.0.0.1"), "process 1 has not connected"));
}

TEST(Tcp, MatchesBlocksByTagAndKeepsThoseAlikeInOrder) {
  const auto transports = Job(2).ConnectAll();
  Strings sent = {"a", "b", "c", std::string(20 << 20, 'd')}, received = {".", ".", ".", std::string(20 << 20, '.')};
  for (size_t i = 0; i < sent[3].size(); i += 1001) sent[3][i] = static_cast<char>(i);
  std::string returned = received[3];
  const auto sends = Start(
      *transports[0], 0, {BlockOf(1, sent[0], 7), BlockOf(1, sent[1], 7), BlockOf(1, sent[2], 8), BlockOf(1, sent[3])},
      {BlockOf(1, returned)});
  EXPECT_OK(
      Start(*transports[1], 1, {BlockOf(0, sent[3])}, {BlockOf(0, received[3]), BlockOf(0, received[2], 8)})->Await());
  EXPECT_OK(Start(*transports[1], 1, {}, {BlockOf(0, received[0], 7), BlockOf(0, received[1], 7)})->Await());
  EXPECT_OK(sends->Await());
  EXPECT_TRUE(received == sent && returned == sent[3]);
}

TEST(Tcp, AProcessThatLeavesFailsOnlyWhatNeedsIt) {
  auto transports = Job(4).ConnectAll();
  transports[1].reset();
  ExpectMessage(*transports[3], 3, *transports[0], 0);
  std::string byte = ".";
  const Block block = BlockOf(1, byte);
  const auto pending = transports[2]->Start(2, {}, {&block, 1});
  EXPECT_TRUE(FailsWith(pending.ok() ? (*pending)->Await() : pending.status(), "process 1 has ended"));
}

TEST(Tcp, ClosingFailsWhatWaitsAtBothEnds) {
  const auto transports = Job(2).ConnectAll();
  Strings bytes = {".", "."};
  const auto here = Start(*transports[0], 0, {}, {BlockOf(1, bytes[0])});
  const auto there = Start(*transports[1], 1, {}, {BlockOf(0, bytes[1])});
  transports[0]->Close(absl::InternalError("a bad batch"));
  EXPECT_TRUE(FailsWith(here->Await(), "a bad batch"));
  EXPECT_TRUE(FailsWith(there->Await(), "another process has failed"));
  EXPECT_TRUE(FailsWith(transports[0]->Start(0, {}, {}), "a bad batch"));
}

}  // namespace
}  // namespace ferry
