// Why a program takes the time that it does. docs/explain.md describes the causes.

#pragma once

#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace weft {

enum class Cause : uint8_t {
  arithmetic,
  memory,
  copy_in_loop,
  not_donated,
  tiny_steps,
  tiny_program,
  waiting_lanes,
  collective_in_condition,
  collective,
  large_temporary,
  stacked_residual,
  unintended_f64,
  scalar,
  one_thread,
  library,
  host_call,
  retracing,
  compile_time,
  flags,
};

// As it is spelt above, and in JSON.
std::string_view name_of(Cause cause);

struct Finding {
  // The program was changed in one way, and the two were called in turn.
  struct Test {
    std::string change;  // "--runtime=thunk"
    double milliseconds = 0, changed_milliseconds = 0;
    bool is_within_noise = true;
  };

  Cause cause = Cause::arithmetic;
  std::string file;  // Empty if the program has no locations.
  int line = 0;
  std::string text;                    // Of that line, if its file is at hand.
  std::vector<std::string> arguments;  // The nearest of those that it depends on.
  double milliseconds = 0;             // Of a call.
  std::string why, advice;
  std::optional<Test> test;
};

struct Explanation {
  // The same function on JAX's own back end.
  struct Peer {
    std::optional<double> milliseconds;
    std::optional<bool> agrees;
    std::string note;  // Why it did not run, or how the results differ.
  };

  // Half a screen: the times, and the findings that cost most.
  std::string to_text() const;
  // These have all findings. The first is an element, as a notebook shows it.
  std::string to_html() const;
  std::string to_page() const;
  std::string to_json() const;
  // Writes a page, JSON or text, as the name ends in .html, .json or .txt.
  void save(const std::string& path) const;
  // Throws what `save` would for any other ending.
  static void check_file_name(const std::string& path);

  std::string name;
  std::string machine;  // With the settings.
  double milliseconds = 0;
  std::optional<double> floor_milliseconds;  // The least that the machine allows. Not for a GPU.
  double compile_milliseconds = 0;
  bool is_near_floor = false;  // The text then says only that.
  std::optional<Peer> peer;
  std::vector<Finding> findings;  // The most expensive first.
};

std::ostream& operator<<(std::ostream& stream, const Explanation& explanation);

}  // namespace weft
