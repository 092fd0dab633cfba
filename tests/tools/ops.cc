#include "paddle/extension.h"

using paddle::Tensor;

template <class F>
Tensor each(const Tensor& x, F formula) {
  Tensor out = paddle::empty_like(x);
  PD_DISPATCH_FLOATING_TYPES(x.dtype(), "each", [&] {
    for (int64_t i = 0; i < x.numel(); ++i) out.data<data_t>()[i] = formula(data_t(), i);
  });
  return out;
}
#define AT(x) x.data<decltype(zero)>()[i]

std::vector<Tensor> cube(const Tensor& x, double scale) {
  return {each(x, [&](auto zero, int64_t i) { return scale * AT(x) * AT(x) * AT(x); })};
}
std::vector<Tensor> cube_grad(const Tensor& x, const Tensor& g, double scale) {
  return {each(x, [&](auto zero, int64_t i) { return 3 * scale * AT(x) * AT(x) * AT(g); })};
}
std::vector<Tensor> cube_grad_grad(const Tensor& x, const Tensor& g, const Tensor& h, double scale) {
  return {each(x, [&](auto zero, int64_t i) { return 6 * scale * AT(x) * AT(g) * AT(h); }),
          cube_grad(x, h, scale)[0]};
}
PD_BUILD_OP(cube).Inputs({"X"}).Outputs({"Out"}).Attrs({"scale: double"}).SetKernelFn(PD_KERNEL(cube));
PD_BUILD_GRAD_OP(cube)
    .Inputs({"X", paddle::Grad("Out")})
    .Outputs({paddle::Grad("X")})
    .Attrs({"scale: double"})
    .SetKernelFn(PD_KERNEL(cube_grad));
PD_BUILD_DOUBLE_GRAD_OP(cube)
    .Inputs({"X", paddle::Grad("Out"), paddle::Grad(paddle::Grad("X"))})
    .Outputs({paddle::Grad("X"), paddle::Grad(paddle::Grad("Out"))})
    .Attrs({"scale: double"})
    .SetKernelFn(PD_KERNEL(cube_grad_grad));

std::vector<Tensor> total(const std::vector<Tensor>& xs, const paddle::optional<Tensor>& bias,
                          const std::vector<float>& weights) {
  PD_CHECK(xs.size() == weights.size(), "There are ", weights.size(), " weights.");
  return {each(xs[0], [&](auto zero, int64_t i) {
    auto sum = bias ? AT((*bias)) : zero;
    for (size_t k = 0; k < xs.size(); ++k) sum += weights[k] * AT(xs[k]);
    return sum;
  })};
}
std::vector<Tensor> total_grad(const Tensor& g, const paddle::optional<Tensor>& bias,
                               const std::vector<float>& weights) {
  std::vector<Tensor> grads;
  for (float w : weights) grads.push_back(each(g, [&](auto zero, int64_t i) { return w * AT(g); }));
  if (bias) grads.push_back(g);
  return grads;
}
YULOH_OP(total)
    .Inputs({yuloh::Vec("Xs"), yuloh::Optional("Bias")})
    .Outputs({"Out"})
    .Attrs({"weights: std::vector<float>"})
    .SetKernelFn(total);
YULOH_OP(total_grad)
    .Inputs({yuloh::Grad("Out"), yuloh::Optional("Bias")})
    .Outputs({yuloh::Grad(yuloh::Vec("Xs")), yuloh::Grad(yuloh::Optional("Bias"))})
    .Attrs({"weights: std::vector<float>"})
    .SetKernelFn(total_grad);

std::vector<Tensor> label(const Tensor& x, const std::string& text, int width) {
  return {yuloh::full({x.shape()[0], width}, text.size(), yuloh::DataType::INT64), x};
}
std::vector<yuloh::Shape> label_shapes(const yuloh::Shape& x, const std::string&, int width) {
  return {{x[0], width}, x};
}
std::vector<yuloh::DataType> label_dtypes(yuloh::DataType x) { return {yuloh::DataType::INT64, x}; }
YULOH_OP(label)
    .Inputs({"X"})
    .Outputs({"Lengths", "Same"})
    .Attrs({"text: std::string", "width: int"})
    .SetKernelFn(label)
    .SetInferShapeFn(label_shapes)
    .SetInferDtypeFn(label_dtypes);

std::vector<Tensor> unlike(const Tensor&) { return {yuloh::full({7}, 0)}; }
YULOH_OP(unlike).Inputs({"X"}).Outputs({"Out"}).SetKernelFn(unlike);
