#include "compiler/cpu/emit/object_cache.h"

#include <mutex>
#include <unordered_map>

#include <llvm/Bitcode/BitcodeWriter.h>

#include "compiler/cpu/target/tuning.h"

namespace ferry::cpu {
namespace {

struct Cache {
  std::mutex mutex;
  std::unordered_map<std::string, std::string> objects;  // By the module's bitcode and the settings
  size_t bytes = 0;
};

}  // namespace

std::string CompileModuleOnce(llvm::Module& module, const Target& target, Effort effort) {
  auto compile = [&] { return CompileModule(module, target, llvm::CodeGenFileType::ObjectFile, effort); };
  if (module.getInstructionCount() > kMaxCachedInstructions) return compile();
  std::string key;
  llvm::raw_string_ostream out(key);
  out << target.triple << ' ' << target.cpu << ' ' << target.features << ' ' << static_cast<int>(effort);
  llvm::WriteBitcodeToFile(module, out);

  static auto& cache = *new Cache;
  std::unique_lock lock(cache.mutex);
  if (const auto found = cache.objects.find(key); found != cache.objects.end()) return found->second;
  lock.unlock();
  std::string object = compile();
  lock.lock();
  if (cache.bytes > kObjectCacheBytes) {
    cache.objects.clear();
    cache.bytes = 0;
  }
  cache.bytes += key.size() + object.size();
  cache.objects.emplace(std::move(key), object);
  return object;
}

}  // namespace ferry::cpu
