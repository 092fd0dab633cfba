// Paddle's names for yuloh/extension.h, for sources that keep to what that header offers.
#pragma once

#include "../yuloh/extension.h"

namespace paddle = yuloh;

#define PD_BUILD_OP YULOH_OP
#define PD_BUILD_GRAD_OP(name) YULOH_OP(name##_grad)
#define PD_BUILD_DOUBLE_GRAD_OP(name) YULOH_OP(name##_grad_grad)
#define PD_KERNEL(...) (__VA_ARGS__)
#define PD_INFER_SHAPE(...) (__VA_ARGS__)
#define PD_INFER_DTYPE(...) (__VA_ARGS__)
#define PD_CHECK YULOH_CHECK
#define PD_THROW YULOH_THROW
#define PD_DISPATCH_FLOATING_TYPES YULOH_DISPATCH_FLOATING_TYPES
#define PD_DISPATCH_INTEGRAL_TYPES YULOH_DISPATCH_INTEGRAL_TYPES
#define PD_DISPATCH_FLOATING_AND_INTEGRAL_TYPES YULOH_DISPATCH_FLOATING_AND_INTEGRAL_TYPES
