// A record is a key, as an unsigned integer that ascends in the wanted order, and then its position. No two are equal,
// so any correct network is stable.

#include "compiler/cuda/schedule/argsort.h"

#include "compiler/cuda/schedule/team.h"
#include "compiler/cuda/target/tuning.h"

namespace ferry::cuda {
namespace {

using kernel::Expr;
using kernel::Op;
using kernel::Type;

// One i64 for a key of 32 bits; else an i64 and an i32.
using Record = llvm::SmallVector<Expr, 2>;
// An array of records: a buffer for each part.
using Records = llvm::SmallVector<int, 2>;

constexpr Type kPartTypes[] = {Type::kI64, Type::kI32};

Expr Precedes(const Record& a, const Record& b) {
  const Expr less = Apply(Op::kLtU, {a[0], b[0]});
  return a.size() == 1 ? less : less | (Apply(Op::kEq, {a[0], b[0]}) & Apply(Op::kLtU, {a[1], b[1]}));
}

Record Choose(Expr condition, const Record& a, const Record& b) {
  Record chosen;
  for (auto [x, y] : llvm::zip(a, b)) chosen.push_back(Select(condition, x, y));
  return chosen;
}

// Where `inside` is false, a record that follows all real ones.
Record OrPadding(Expr inside, const Record& record) {
  return Choose(inside, record, llvm::map_to_vector<2>(record, [](Expr part) { return ConstantLike(part, -1); }));
}

Record Read(const Records& records, Expr index, Expr inside) {
  Record record;
  for (auto [buffer, type] : llvm::zip(records, kPartTypes))
    record.push_back(index->builder->Load(buffer, type, index, inside));
  return OrPadding(inside, record);
}

void AppendWrite(const Records& records, Expr index, const Record& record, kernel::Stores& stores) {
  for (auto [buffer, part] : llvm::zip(records, record)) stores.push_back(StoreOf(buffer, index, part));
}

// Each row is `runs` sorted runs of `run` records; or at first, one unsorted run of keys.
struct Stage {
  Records records;  // none at first
  int64_t runs, run;

  int64_t length() const { return runs * run; }
};

class Sorter {
 public:
  Sorter(const Argsort& sort, kernel::Kernel& kernel)
      : sort_(sort), kernel_(kernel), builder_(kernel.builder), parts_(BitsOf(sort.type) / 32) {}

  void Schedule() {
    const int64_t record_bytes = parts_ == 1 ? 8 : 12;
    const int64_t tile = static_cast<int64_t>(llvm::bit_floor<uint64_t>(kSortTileBytes / record_bytes));
    Stage stage{{}, 1, sort_.length};
    do {
      stage = SortTiles(stage, std::min<int64_t>(tile, llvm::PowerOf2Ceil(stage.length())));
    } while (stage.runs > 1 && kMinTopKShrink * sort_.k <= tile);
    while (stage.runs > 1) stage = MergePairs(stage);
  }

 private:
  // Two arrays take turns, and grow to what is asked of them. The last stage is the result.
  Stage NewStage(int64_t runs, int64_t run) {
    if (runs == 1) return {{}, 1, run};
    std::swap(spare_, current_);
    while (std::ssize(current_) < parts_) current_.push_back(kernel_.AddBuffer(kernel::Buffer::Kind::kWorkspace, 0));
    for (auto [buffer, type] : llvm::zip(current_, kPartTypes)) {
      int64_t& bytes = kernel_.buffers[buffer].bytes;
      bytes = std::max(bytes, sort_.rows * runs * run * BytesOf(type));
    }
    return {current_, runs, run};
  }

  Record ReadKey(Expr row, Expr position, Expr inside) {
    const int bits = BitsOf(sort_.type);
    Expr key =
        builder_.Cast(Op::kBitcast, builder_.Load(sort_.keys, sort_.type, Times(row, sort_.length) + position, inside),
                      kernel::IntegerOfBits(bits));
    const Expr sign = builder_.Int(key->type, static_cast<int64_t>(uint64_t{1} << (bits - 1)));
    if (IsFloat(sort_.type)) {
      key = key ^ (Apply(Op::kShrS, {key, builder_.Int(key->type, bits - 1)}) | sign);
    } else if (!sort_.is_unsigned) {
      key = key ^ sign;
    }
    if (sort_.descending) key = ~key;
    const Expr place = builder_.Cast(Op::kConvertS, position, Type::kI32);
    if (parts_ == 2) return OrPadding(inside, {key, place});
    const auto widen = [&](Expr half) { return builder_.Cast(Op::kConvertU, half, Type::kI64); };
    return OrPadding(inside, {Apply(Op::kShl, {widen(key), builder_.Int(Type::kI64, 32)}) | widen(place)});
  }

  Record ReadStage(const Stage& stage, Expr row, Expr position, Expr inside) {
    inside = inside & IsBelow(position, stage.length());
    return stage.records.empty() ? ReadKey(row, position, inside)
                                 : Read(stage.records, Times(row, stage.length()) + position, inside);
  }

  // Of the run that is number `run` among all the rows'.
  void WriteStage(Writer& writer, const Stage& stage, Expr run, Expr position, const Record& record) {
    const Expr index = Times(run, stage.run) + position;
    kernel::Stores stores;
    AppendWrite(stage.records, index, record, stores);
    if (stage.records.empty())
      stores = {StoreOf(sort_.result, index, builder_.Cast(Op::kConvertU, record.back(), Type::kI32))};
    writer.Store(stores);
  }

  // Sorts each tile of each row, as far as its first k records go.
  Stage SortTiles(const Stage& from, int64_t tile) {
    const int64_t tiles = llvm::divideCeilSigned(from.length(), tile), all_tiles = sort_.rows * tiles;
    const int64_t group = std::clamp<int64_t>(kMinSortTile / tile, 1, all_tiles), size = group * tile;
    const Stage to = NewStage(tiles, std::min(sort_.k, tile));
    const int64_t threads = std::max<int64_t>(llvm::PowerOf2Ceil(size >> kSortStepsPerPass), kWarpThreads);
    Writer::AddLaunch(kernel_, static_cast<int>(threads), [&](Writer& writer) {
      const Team block(writer, Scope::kBlock);
      Records shared;
      for (int part = 0; part < parts_; ++part) shared.push_back(writer.NewShared(size * BytesOf(kPartTypes[part])));
      writer.ForEachBlock(llvm::divideCeilSigned(all_tiles, group), [&](Expr number) {
        block.ForEach(size, [&](Expr place) {
          const Expr own = Times(number, group) + builder_.FloorDiv(place, tile);
          const Expr position = Times(builder_.FloorMod(own, tiles), tile) + builder_.FloorMod(place, tile);
          kernel::Stores stores;
          AppendWrite(shared, place, ReadStage(from, builder_.FloorDiv(own, tiles), position, IsBelow(own, all_tiles)),
                      stores);
          writer.Store(stores);
        });
        writer.Barrier();
        SortInBlock(block, shared, size, tile, static_cast<int64_t>(llvm::PowerOf2Ceil(to.run)));
        block.ForEach(group * to.run, [&](Expr kept) {
          const Expr member = builder_.FloorDiv(kept, to.run), position = builder_.FloorMod(kept, to.run);
          writer.IfBelow(Times(number, group) + member, all_tiles, [&](Expr own) {
            WriteStage(writer, to, own, position, Read(shared, Times(member, tile) + position, builder_.Bool(true)));
          });
        });
        writer.Barrier();
      });
    });
    return to;
  }

  // Merges runs that are `apart` places apart, again and again. Once they are `kept` long, the upper half is dropped.
  void SortInBlock(const Team& block, const Records& shared, int64_t size, int64_t tile, int64_t kept) {
    for (int64_t apart = 1; apart < tile; apart *= 2) {
      const int64_t half = std::min(apart, kept), pairs = size / (2 * apart);
      // Each pass sorts `span` records as far as blocks of `span >> steps`.
      for (int64_t span = 2 * half; span > 1;) {
        const int steps = std::min<int>(kSortStepsPerPass, llvm::Log2_64(span));
        const bool is_first = span == 2 * half;
        const int64_t stride = span >> steps, live = is_first || half < kept ? 2 * half : half;
        block.ForEach(pairs * live >> steps, [&](Expr item) {
          const auto digits = Delinearize(item, {pairs, live / span, stride});
          llvm::SmallVector<Expr> places;
          for (int64_t i = 0; i < span; i += stride) {
            // The first step compares a run with the other one reversed.
            const Expr offset =
                is_first && i >= half ? Plus(Times(digits[2], -1), apart - half + i + stride - 1) : Plus(digits[2], i);
            places.push_back(Times(digits[0], 2 * apart) + Times(digits[1], span) + offset);
          }
          SortPlaces(block.writer(), shared, places, is_first,
                     is_first && half == kept ? places.size() / 2 : places.size());
        });
        block.writer().Barrier();
        span = stride;
      }
    }
  }

  // Only the first `kept` are written back.
  void SortPlaces(Writer& writer, const Records& shared, llvm::ArrayRef<Expr> places, bool mirrored, size_t kept) {
    auto records = llvm::map_to_vector(places, [&](Expr place) { return Read(shared, place, builder_.Bool(true)); });
    for (size_t distance = places.size() / 2; distance > 0; distance /= 2, mirrored = false) {
      for (size_t i = 0; i < places.size(); ++i) {
        if (i & distance) continue;
        Record &low = records[i], &high = records[mirrored ? places.size() - 1 - i : i + distance];
        const Expr swap = Precedes(high, low);
        std::tie(low, high) = std::pair(Choose(swap, high, low), Choose(swap, low, high));
      }
    }
    kernel::Stores stores;
    for (size_t i = 0; i < kept; ++i) AppendWrite(shared, places[i], records[i], stores);
    writer.Store(stores);
  }

  // Each record finds, by bisection, how many of the other run go before it. A missing last run is all padding.
  Stage MergePairs(const Stage& from) {
    const int64_t pairs = llvm::divideCeilSigned(from.runs, 2), run = from.run;
    const Stage to = NewStage(pairs, std::min(sort_.k, 2 * run));
    Writer::AddLaunch(kernel_, kBlockThreads, [&](Writer& writer) {
      Team(writer, Scope::kGrid).ForEach(sort_.rows * pairs * 2 * run, [&](Expr item) {
        const auto digits = Delinearize(item, {sort_.rows, pairs, 2, run});
        const Expr row = digits[0], pair = digits[1], side = digits[2], position = digits[3];
        const Expr start = Times(pair, 2 * run), other_start = start + Times(Plus(Times(side, -1), 1), run);
        const Record own(writer.Let(ReadStage(from, row, start + Times(side, run) + position, builder_.Bool(true))));
        Expr before = builder_.Index(0);
        for (auto step = static_cast<int64_t>(llvm::bit_floor<uint64_t>(run)); step > 0; step /= 2) {
          const Expr probe = Plus(before, step - 1), inside = IsBelow(probe, run);
          const Record other = ReadStage(from, row, other_start + probe, inside);
          // Paddings are equal, and those of the first run go first.
          const Expr goes_before = Select(IsBelow(side, 1), Precedes(other, own), ~Precedes(own, other));
          before = writer.Let(Select(inside & goes_before, Plus(before, step), before));
        }
        writer.IfBelow(position + before, to.run,
                       [&](Expr place) { WriteStage(writer, to, Times(row, pairs) + pair, place, own); });
      });
    });
    return to;
  }

  const Argsort& sort_;
  kernel::Kernel& kernel_;
  kernel::Builder& builder_;
  const int parts_;
  Records current_, spare_;
};

}  // namespace

void ScheduleArgsort(const Argsort& sort, kernel::Kernel& kernel) { Sorter(sort, kernel).Schedule(); }

}  // namespace ferry::cuda
