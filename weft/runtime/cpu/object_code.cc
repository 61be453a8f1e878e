#include "weft/runtime/cpu/object_code.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <string_view>
#include <vector>

#include "weft/runtime/base/status.h"

namespace weft {
namespace {

// jmp *2(%rip), two bytes of padding, and the target's address: both the call stub and the global
// offset table entry of one symbol.
struct Stub {
  uint8_t jump[8] = {0xff, 0x25, 0x02, 0, 0, 0, 0xcc, 0xcc};
  void* target;
};

absl::Status damaged() { return invalid("the object code is damaged"); }

bool fits(uint64_t offset, uint64_t size, uint64_t limit) {
  return offset <= limit && size <= limit - offset;
}

template <typename T>
std::vector<T> records_in(std::string_view bytes) {
  std::vector<T> records(bytes.size() / sizeof(T));
  if (!records.empty()) std::memcpy(records.data(), bytes.data(), records.size() * sizeof(T));
  return records;
}

struct ElfObject {
  std::string_view bytes;
  std::vector<Elf64_Shdr> sections;
  std::vector<int64_t> offsets;  // Of each section in the image; -1 if it is not loaded.
  std::vector<Elf64_Sym> symbols;
  std::string_view names;

  std::string_view contents(const Elf64_Shdr& section) const {
    return bytes.substr(section.sh_offset, section.sh_size);
  }
  std::string name_of(const Elf64_Sym& symbol) const {
    const std::string_view rest = names.substr(std::min<size_t>(symbol.st_name, names.size()));
    return std::string(rest.substr(0, rest.find('\0')));
  }
  bool is_loaded(size_t section) const {
    return section != SHN_UNDEF && section < offsets.size() && offsets[section] >= 0;
  }
};

absl::StatusOr<ElfObject> parse(std::string_view bytes) {
  if (bytes.size() < sizeof(Elf64_Ehdr) || !bytes.starts_with(ELFMAG)) return damaged();
  const Elf64_Ehdr header = records_in<Elf64_Ehdr>(bytes.substr(0, sizeof(Elf64_Ehdr)))[0];
  if (header.e_type != ET_REL || header.e_machine != EM_X86_64) {
    return invalid("the object code is not relocatable x86-64 code");
  }
  const size_t table_bytes = header.e_shnum * sizeof(Elf64_Shdr);
  if (!fits(header.e_shoff, table_bytes, bytes.size())) return damaged();
  ElfObject object{bytes, records_in<Elf64_Shdr>(bytes.substr(header.e_shoff, table_bytes))};
  for (const Elf64_Shdr& section : object.sections) {
    if (!fits(section.sh_offset, section.sh_size, bytes.size())) return damaged();
  }
  for (const Elf64_Shdr& section : object.sections) {
    if (section.sh_type != SHT_SYMTAB) continue;
    if (section.sh_link >= object.sections.size()) return damaged();
    object.symbols = records_in<Elf64_Sym>(object.contents(section));
    object.names = object.contents(object.sections[section.sh_link]);
  }
  for (const Elf64_Sym& symbol : object.symbols) {
    const bool has_section =
        symbol.st_shndx != SHN_UNDEF && symbol.st_shndx < object.sections.size();
    if (has_section &&
        !fits(symbol.st_value, symbol.st_size, object.sections[symbol.st_shndx].sh_size))
      return damaged();
  }
  return object;
}

}  // namespace

// Generated code has no writable data, so the whole image is one read-only, executable mapping.
class Linker {
 public:
  explicit Linker(const SymbolTable& imports) : imports_(imports) {}

  absl::StatusOr<ObjectCode> link(std::span<const std::string> files) {
    for (const std::string& file : files) {
      WEFT_ASSIGN_OR_RETURN(objects_.emplace_back(), parse(file));
    }
    WEFT_RETURN_IF_ERROR(map_sections());
    for (const ElfObject& object : objects_) {
      for (const Elf64_Sym& symbol : object.symbols) {
        if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || !object.is_loaded(symbol.st_shndx))
          continue;
        code_.functions_[object.name_of(symbol)] = {address_of(object, symbol), symbol.st_size};
      }
    }
    for (const ElfObject& object : objects_) WEFT_RETURN_IF_ERROR(relocate(object));
    if (mprotect(image(), image_bytes_, PROT_READ | PROT_EXEC) != 0) return refused();
    return std::move(code_);
  }

 private:
  static absl::Status refused() {
    return absl::ResourceExhaustedError(
        absl::StrCat("cannot map memory for generated code: ", std::strerror(errno)));
  }

  std::byte* image() const { return code_.image_.get(); }

  std::byte* address_of(const ElfObject& object, const Elf64_Sym& symbol) const {
    return image() + object.offsets[symbol.st_shndx] + symbol.st_value;
  }

  int64_t reserve(int64_t bytes, int64_t alignment) {
    const int64_t offset = (image_bytes_ + alignment - 1) / alignment * alignment;
    image_bytes_ = offset + bytes;
    return offset;
  }

  absl::Status map_sections() {
    int64_t symbol_count = 1;
    for (ElfObject& object : objects_) {
      symbol_count += object.symbols.size();
      for (const Elf64_Shdr& section : object.sections) {
        const bool wanted = section.sh_type == SHT_PROGBITS && (section.sh_flags & SHF_ALLOC);
        const int64_t alignment = std::clamp<uint64_t>(section.sh_addralign, 1, 4096);
        object.offsets.push_back(wanted ? reserve(section.sh_size, alignment) : -1);
      }
    }
    next_stub_ = reserve(symbol_count * sizeof(Stub), sizeof(Stub));
    void* memory =
        mmap(nullptr, image_bytes_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) return refused();
    code_.image_.reset(static_cast<std::byte*>(memory),
                       [bytes = image_bytes_](std::byte* start) { munmap(start, bytes); });
    for (const ElfObject& object : objects_) {
      for (size_t i = 0; i < object.sections.size(); ++i) {
        const std::string_view contents = object.contents(object.sections[i]);
        if (!object.is_loaded(i)) continue;
        std::memcpy(image() + object.offsets[i], contents.data(), contents.size());
      }
    }
    return absl::OkStatus();
  }

  Stub* stub_for(void* target) {
    Stub*& stub = stubs_[target];
    if (stub == nullptr) {
      stub = new (image() + next_stub_) Stub{.target = target};
      next_stub_ += sizeof(Stub);
    }
    return stub;
  }

  // An import may be anywhere in the address space, so it is reached through its stub.
  absl::StatusOr<void*> resolve(const ElfObject& object, const Elf64_Sym& symbol) {
    if (object.is_loaded(symbol.st_shndx)) return address_of(object, symbol);
    const std::string name = object.name_of(symbol);
    if (const auto import = imports_.find(name); import != imports_.end()) {
      code_.imported_.insert(name);
      return stub_for(import->second);
    }
    return code_.find(name);
  }

  absl::Status relocate(const ElfObject& object) {
    for (const Elf64_Shdr& section : object.sections) {
      if (section.sh_type != SHT_RELA || !object.is_loaded(section.sh_info)) continue;
      for (const Elf64_Rela& relocation : records_in<Elf64_Rela>(object.contents(section))) {
        const size_t symbol = ELF64_R_SYM(relocation.r_info);
        if (symbol >= object.symbols.size() ||
            !fits(relocation.r_offset, sizeof(int32_t), object.sections[section.sh_info].sh_size)) {
          return damaged();
        }
        WEFT_ASSIGN_OR_RETURN(void* target, resolve(object, object.symbols[symbol]));
        switch (const int type = ELF64_R_TYPE(relocation.r_info)) {
          case R_X86_64_PC32:
          case R_X86_64_PLT32:
            break;
          case R_X86_64_GOTPCREL:
          case R_X86_64_GOTPCRELX:
          case R_X86_64_REX_GOTPCRELX:
            target = &stub_for(target)->target;
            break;
          default:
            return invalid("the object code has a relocation of the unsupported type ", type);
        }
        std::byte* place = image() + object.offsets[section.sh_info] + relocation.r_offset;
        int32_t distance = 0;
        if (__builtin_add_overflow(static_cast<std::byte*>(target) - place, relocation.r_addend,
                                   &distance))
          return damaged();
        std::memcpy(place, &distance, sizeof distance);
      }
    }
    return absl::OkStatus();
  }

  const SymbolTable& imports_;
  std::vector<ElfObject> objects_;
  ObjectCode code_;
  int64_t image_bytes_ = 0;
  int64_t next_stub_ = 0;
  absl::flat_hash_map<void*, Stub*> stubs_;
};

absl::StatusOr<ObjectCode> ObjectCode::load(std::span<const std::string> objects,
                                            const SymbolTable& imports) {
  return Linker(imports).link(objects);
}

absl::StatusOr<void*> ObjectCode::find(const std::string& name) const {
  const auto function = functions_.find(name);
  if (function == functions_.end()) {
    return absl::UnimplementedError(
        absl::StrCat("the object code needs the function '", name, "', which this runtime lacks"));
  }
  return function->second.address;
}

void ObjectCode::tell_perf() const {
  // perf fixes the path, in a folder that others can write to: so the file must be a new one.
  static const int descriptor = [] {
    const std::string path = absl::StrCat("/tmp/perf-", getpid(), ".map");
    unlink(path.c_str());
    return open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0600);
  }();
  if (descriptor < 0) return;
  for (const auto& [name, function] : functions_) {
    dprintf(descriptor, "%zx %zx weft::%s\n", reinterpret_cast<size_t>(function.address),
            function.bytes, name.c_str());
  }
}

}  // namespace weft
