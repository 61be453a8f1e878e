#include "weft/backends/driver/cache_key.h"

#include <link.h>

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/BLAKE3.h"

#include "weft/backends/cpu/processor.h"
#include "weft/passes/pipeline.h"
#include "weft/runtime/base/flags.h"
#include "weft/runtime/program/disk_cache.h"

namespace weft {
namespace {

std::string build_id_of(const dl_phdr_info& object) {
  for (const Elf64_Phdr& segment : std::span(object.dlpi_phdr, object.dlpi_phnum)) {
    if (segment.p_type != PT_NOTE) continue;
    const char* notes = reinterpret_cast<const char*>(object.dlpi_addr + segment.p_vaddr);
    const size_t alignment = std::max<size_t>(segment.p_align, 4);
    for (size_t at = 0; at + sizeof(Elf64_Nhdr) <= segment.p_memsz;) {
      const auto& note = *reinterpret_cast<const Elf64_Nhdr*>(notes + at);
      at = llvm::alignTo(at + sizeof note + note.n_namesz, alignment);
      if (note.n_type == NT_GNU_BUILD_ID) return {notes + at, note.n_descsz};
      at = llvm::alignTo(at + note.n_descsz, alignment);
    }
  }
  return "";
}

// The linker's hashes of the binary that holds weft, and of its libraries. Empty if the first has
// none, since one build could then not be told from the next.
std::string compiler_build() {
  struct Ids {
    std::string weft, libraries;
  } ids;
  dl_iterate_phdr(
      [](dl_phdr_info* object, size_t, void* found) {
        Ids& ids = *static_cast<Ids*>(found);
        const uintptr_t offset = reinterpret_cast<uintptr_t>(&build_id_of) - object->dlpi_addr;
        for (const Elf64_Phdr& segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
          if (segment.p_type == PT_LOAD && offset - segment.p_vaddr < segment.p_memsz) {
            ids.weft = build_id_of(*object);
          }
        }
        const llvm::StringRef name = object->dlpi_name;
        if (name.contains("libLLVM") || name.contains("libMLIR") || name.contains("libweft")) {
          ids.libraries += build_id_of(*object);
        }
        return 0;
      },
      &ids);
  return ids.weft.empty() ? "" : ids.weft + ids.libraries;
}

}  // namespace

std::string digest_of(llvm::ArrayRef<llvm::StringRef> parts) {
  llvm::BLAKE3 hash;
  for (const llvm::StringRef part : parts) {
    hash.update(std::to_string(part.size()) + ":");
    hash.update(part);
  }
  return llvm::toHex(hash.final(), /*LowerCase=*/true);
}

std::optional<std::string> disk_key(const std::string& program, Options options) {
  static const std::string& build = *new std::string(compiler_build());
  if (!options.dump_to.empty() || build.empty() || DiskCache::folder_for(options).empty())
    return std::nullopt;
  // The key cannot tell what a plug-in's pass would do today.
  if (!options.plugin.empty() || !registered_passes().empty()) return std::nullopt;
  const Processor& host = Processor::host();
  std::vector<std::string> parts = {program, build, host.cpu, host.features,
                                    std::to_string(host.cache_bytes)};
  for (const Flag& flag : option_flags(options)) {
    if (flag.name != "cache_dir") parts.push_back(flag.value());
  }
  return digest_of(std::vector<llvm::StringRef>(parts.begin(), parts.end()));
}

}  // namespace weft
