// Linked into every test program, so that neither it nor its children touch the user's cache.

#include "scratch_folder.h"

namespace weft {
namespace {

const ScratchFolder folder;
[[maybe_unused]] const int status = setenv("WEFT_CACHE_DIR", folder.path().c_str(), 1);

}  // namespace
}  // namespace weft
