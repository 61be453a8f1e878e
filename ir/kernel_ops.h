#ifndef WEFT_IR_KERNEL_OPS_H_
#define WEFT_IR_KERNEL_OPS_H_

#include "weft/ir/ops.h"

#define GET_OP_CLASSES
#include "weft/ir/kernel_ops.h.inc"

#endif  // WEFT_IR_KERNEL_OPS_H_
