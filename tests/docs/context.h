// The names that the manual's fragments take for granted.

#pragma once

#include <weft/weft.h>

#include <iostream>

using namespace weft;

struct Params {
  Tensor w, b;
  WEFT_FIELDS(w, b);
};

struct Batch {
  Tensor x, y;
  WEFT_FIELDS(x, y);
};

extern Params params;
extern Batch batch;
extern Tensor x, y, w, value;
extern int64_t steps;

Tensor loss(const Params& p, const Batch& batch);
Batch make_batch(int64_t index);
void train_step();
