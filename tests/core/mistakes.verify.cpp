// Mistakes that must not compile. Clang's -verify requires each error that a comment names, and no
// other, so a wrong signature may give only its one static_assert.

#include "weft/core/core.h"
#include "weft/optim/optimizers.h"

using namespace weft;

template <typename T>
struct OmitsAField {
  T w, b;
  WEFT_FIELDS(w);
};

struct Base {
  Tensor w;
};
struct OmitsItsBase : Base {
  Tensor b;
  WEFT_FIELDS(b);
};

void omitted_fields() {
  // expected-error@*:* 2 {{WEFT_FIELDS must name every field}}
  (void)leaves(OmitsAField<Tensor>());
  (void)leaves(OmitsItsBase());
}

void discarded_results(Tensor x, Tensor y, const optim::Sgd& sgd) {
  x[0] = y;                             // expected-error {{no viable overloaded '='}}
  x + y;                                // expected-error {{ignoring return value}}
  scatter(x, 0, y);                     // expected-error {{ignoring return value}}
  sgd.update(x, y, sgd.init(x));        // expected-error {{ignoring return value}}
  jit([](Tensor v) { return v; })(x);   // expected-error {{ignoring return value}}
  grad([](Tensor v) { return v; })(x);  // expected-error {{ignoring return value}}
}

void numbers_that_are_no_axes(Tensor x) {
  (void)max(x, 0.0F);    // expected-error {{deleted}}
  (void)eye(2.5);        // expected-error {{deleted}}
  (void)cumsum(x, 1.0);  // expected-error {{deleted}}
}

void wrong_signatures(Tensor x) {
  const auto binary = [](Tensor a, Tensor b) { return a + b; };
  // expected-error@*:* {{jit: the function must take these arguments}}
  jit(binary)(x);
  // expected-error@*:* {{grad: the function must take these arguments}}
  grad(binary)(x);
  // expected-error@*:* {{the function must take}}
  vmap(binary)(x);
  // expected-error@*:* {{scan: the body must take (carry, x)}}
  scan(binary, x, x);
  // expected-error@*:* {{while_loop: the condition and the body}}
  while_loop(binary, binary, x);
}
