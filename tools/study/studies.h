// The studies of `weft study`. To add one, copy one, and give it a row in study_command.cc.

#pragma once

#include "tools/study/study.h"

namespace weft::study {

void loop_runtime(Study& study, int64_t size);
void optimizer(Study& study, int64_t size);
void gpt2(Study& study, int64_t size);
void fair_bench(Study& study, int64_t size);
void sharded_while(Study& study, int64_t size);

}  // namespace weft::study
