// Linked into every test program. Neither it nor its children touch the user's cache, and they
// verify the IR after every pass.

#include "tests/scratch_folder.h"

namespace weft {
namespace {

const ScratchFolder folder;
[[maybe_unused]] const int has_cache = setenv("WEFT_CACHE_DIR", folder.path().c_str(), 1);
[[maybe_unused]] const int verifies = setenv("WEFT_VERIFY_PASSES", "1", 1);

}  // namespace
}  // namespace weft
