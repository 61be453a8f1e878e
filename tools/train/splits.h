// Tells a dataset's splits, such as Train and Test, from its classes.

#pragma once

#include <string>
#include <vector>

namespace weft::train {

struct Splits {
  std::vector<std::string> train;
  std::vector<std::string> held_out;  // Those for validation, and then those for testing.
  std::vector<std::string> others;
};

// Sorts the names of sibling folders. A word such as "train" or "val" names a split, in any case,
// if it stands alone ("Training Set", "val2017") or both kinds of split share the rest of the name
// ("seg_train" and "seg_test", but not "freight train" and "test tube").
Splits find_splits(const std::vector<std::string>& names);

}  // namespace weft::train
