// The CSV file of --log.

#pragma once

#include <fstream>
#include <optional>

#include "tools/train/settings.h"

namespace weft::train {

class Log {
 public:
  // Refuses a file that the run reads or saves to. A resumed run keeps the rows up to its step.
  Log(const Settings& settings, bool data_is_text, std::optional<int64_t> resumed_step);

  // Fails if the row cannot be written.
  void add(int64_t step, double loss, double seconds);

 private:
  void write(const std::string& text);

  std::string path_;
  std::ofstream file_;
};

}  // namespace weft::train
