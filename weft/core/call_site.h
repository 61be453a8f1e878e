#pragma once

#include <source_location>
#include <string>

namespace weft {

using SourceLocation = std::source_location;

// The user's call that is under way on this thread, which errors and IR locations name. The
// outermost counts, so an op or a layer that is built from other ops stays the one named.
class CallSite {
 public:
  CallSite(const char* name, SourceLocation where);
  ~CallSite();
  CallSite(const CallSite&) = delete;
  CallSite& operator=(const CallSite&) = delete;

  // While it lives, the next op is a call of the user's.
  class Suspended {
   public:
    Suspended();
    ~Suspended();
    Suspended(const Suspended&) = delete;
    Suspended& operator=(const Suspended&) = delete;

   private:
    const CallSite* site_;
  };

  static const CallSite* current();
  const char* name() const { return name_; }
  SourceLocation where() const { return where_; }

 private:
  const char* name_;
  SourceLocation where_;
};

// Throws the Error "name: message (file:line)", or only the message outside any call site.
[[noreturn]] void throw_at_call_site(const std::string& message);

}  // namespace weft
