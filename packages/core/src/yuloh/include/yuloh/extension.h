// Operations for yuloh in C++17 or CUDA. There is nothing to link. See docs/extending.md.
//
// Python talks to a library through the two C functions at the end of this file. The structures
// in `detail` have their mirror in yuloh/utils/cpp_extension/_library.py.
#pragma once

#include <complex>
#include <cstdint>
#include <cstring>
#include <deque>
#include <functional>
#include <optional>
#include <sstream>
#include <stdexcept>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#ifdef __CUDACC__
#include <cuda_runtime.h>
#endif

#define YULOH_THROW(...) ::yuloh::detail::fail(__FILE__, __LINE__, "", ##__VA_ARGS__)
#define YULOH_CHECK(condition, ...)                                                     \
  do {                                                                                  \
    if (!(condition))                                                                   \
      ::yuloh::detail::fail(__FILE__, __LINE__, "expected " #condition ". ", ##__VA_ARGS__); \
  } while (0)

// Each library keeps its own operations, even beside another that has the same names.
#pragma GCC visibility push(hidden)

namespace yuloh {

// Kernels see FLOAT16 and BFLOAT16 as FLOAT32.
enum class DataType : int32_t {
  BOOL, UINT8, INT8, INT16, INT32, INT64, FLOAT16, BFLOAT16, FLOAT32, FLOAT64, COMPLEX64, COMPLEX128
};

inline std::ostream& operator<<(std::ostream& out, DataType dtype) {
  static const char* const names[] = {"bool",    "uint8",    "int8",    "int16",   "int32",     "int64",
                                      "float16", "bfloat16", "float32", "float64", "complex64", "complex128"};
  return out << names[static_cast<int>(dtype)];
}

struct Place {
  int32_t gpu = -1;  // the number of a GPU, or -1 for the CPU
  bool operator==(Place other) const { return gpu == other.gpu; }
  bool operator!=(Place other) const { return gpu != other.gpu; }
};
inline Place CPUPlace() { return {}; }
inline Place GPUPlace(int32_t index = 0) { return {index}; }

using Shape = std::vector<int64_t>;
template <class T>
using optional = std::optional<T>;

namespace detail {

template <class... Parts>
[[noreturn]] void fail(const char* file, int line, const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts) << " (" << file << ":" << line << ")";
  throw std::runtime_error(text.str());
}

struct Array {
  void* data;
  const int64_t* shape;
  int32_t ndim, dtype, gpu;
  int32_t handle;  // Python's number for the memory, or -1 where there is none
};

// One argument: tensors, or the items of an attribute.
struct Argument {
  int64_t count;
  const Array* arrays;
  const int64_t* integers;
  const double* reals;
  const char* const* texts;
};

struct Host {
  int32_t (*allocate)(Array*);  // sets `data` and `handle`, and returns 0 if it cannot
  void (*give)(const Array*);
  void (*say)(const char*);
};

inline thread_local const Host* host = nullptr;

template <class T>
constexpr DataType dtype_of() {
  if constexpr (std::is_same_v<T, bool>) return DataType::BOOL;
  else if constexpr (std::is_same_v<T, uint8_t>) return DataType::UINT8;
  else if constexpr (std::is_same_v<T, int8_t>) return DataType::INT8;
  else if constexpr (std::is_same_v<T, int16_t>) return DataType::INT16;
  else if constexpr (std::is_same_v<T, int32_t>) return DataType::INT32;
  else if constexpr (std::is_same_v<T, int64_t>) return DataType::INT64;
  else if constexpr (std::is_same_v<T, float>) return DataType::FLOAT32;
  else if constexpr (std::is_same_v<T, double>) return DataType::FLOAT64;
  else if constexpr (std::is_same_v<T, std::complex<float>>) return DataType::COMPLEX64;
  else {
    static_assert(std::is_same_v<T, std::complex<double>>, "no tensor holds this type");
    return DataType::COMPLEX128;
  }
}

}  // namespace detail

// Contiguous, row-major memory that lasts until the kernel returns. Never write to an input.
class Tensor {
 public:
  Tensor() = default;
  explicit Tensor(const detail::Array& array)
      : array_(array), shape_(array.shape, array.shape + array.ndim) {}

  const Shape& shape() const { return shape_; }
  DataType dtype() const { return static_cast<DataType>(array_.dtype); }
  DataType type() const { return dtype(); }
  Place place() const { return {array_.gpu}; }
  bool is_cpu() const { return array_.gpu < 0; }
  bool is_gpu() const { return array_.gpu >= 0; }
  bool initialized() const { return array_.handle >= 0; }
  int64_t size() const { return numel(); }
  int64_t numel() const {
    int64_t count = 1;
    for (int64_t length : shape_) count *= length;
    return count;
  }

  template <class T>
  const T* data() const {
    if (dtype() != detail::dtype_of<T>())
      YULOH_THROW("a tensor of ", dtype(), " was read as ", detail::dtype_of<T>());
    return static_cast<const T*>(array_.data);
  }
  template <class T>
  T* data() {
    return const_cast<T*>(std::as_const(*this).template data<T>());
  }

#ifdef __CUDACC__
  cudaStream_t stream() const { return cudaStreamLegacy; }  // the one that yuloh works in
#endif

  detail::Array array() const {
    detail::Array described = array_;
    described.shape = shape_.data();
    return described;
  }

 private:
  detail::Array array_{nullptr, nullptr, 0, 0, -1, -1};
  Shape shape_;
};

// Return new memory that holds anything. Call it in the thread that the kernel was called in.
inline Tensor empty(const Shape& shape, DataType dtype = DataType::FLOAT32, Place place = {}) {
  detail::Array array{nullptr, shape.data(), int32_t(shape.size()), int32_t(dtype), place.gpu, -1};
  if (!detail::host) YULOH_THROW("tensors are made only by the thread that runs a kernel");
  if (!detail::host->allocate(&array)) YULOH_THROW("a tensor could not be made");
  return Tensor(array);
}

inline Tensor empty_like(const Tensor& x) { return empty(x.shape(), x.dtype(), x.place()); }

}  // namespace yuloh

// The dispatchers call the lambda with `data_t` as the element type that goes with `dtype`.
#define YULOH_CASE_(type, ...)                 \
  case ::yuloh::detail::dtype_of<type>(): {    \
    using data_t [[maybe_unused]] = type;      \
    return __VA_ARGS__();                      \
  }
#define YULOH_FLOATING_(...) YULOH_CASE_(float, __VA_ARGS__) YULOH_CASE_(double, __VA_ARGS__)
#define YULOH_INTEGRAL_(...)                                         \
  YULOH_CASE_(uint8_t, __VA_ARGS__) YULOH_CASE_(int8_t, __VA_ARGS__) \
  YULOH_CASE_(int16_t, __VA_ARGS__) YULOH_CASE_(int32_t, __VA_ARGS__) YULOH_CASE_(int64_t, __VA_ARGS__)
#define YULOH_SWITCH_(dtype, name, ...)                      \
  [&] {                                                      \
    switch (dtype) {                                         \
      __VA_ARGS__                                            \
      default: YULOH_THROW(name, " does not take ", dtype);  \
    }                                                        \
  }()
#define YULOH_DISPATCH_FLOATING_TYPES(dtype, name, ...) \
  YULOH_SWITCH_(dtype, name, YULOH_FLOATING_(__VA_ARGS__))
#define YULOH_DISPATCH_INTEGRAL_TYPES(dtype, name, ...) \
  YULOH_SWITCH_(dtype, name, YULOH_INTEGRAL_(__VA_ARGS__))
#define YULOH_DISPATCH_FLOATING_AND_INTEGRAL_TYPES(dtype, name, ...) \
  YULOH_SWITCH_(dtype, name, YULOH_FLOATING_(__VA_ARGS__) YULOH_INTEGRAL_(__VA_ARGS__))

namespace yuloh {

// Return a tensor in main memory that holds `value` throughout.
inline Tensor full(const Shape& shape, double value, DataType dtype = DataType::FLOAT32,
                   Place place = {}) {
  if (place != CPUPlace()) YULOH_THROW("full makes tensors on the CPU only; fill one in a kernel");
  Tensor out = empty(shape, dtype);
  YULOH_DISPATCH_FLOATING_AND_INTEGRAL_TYPES(out.dtype(), "full", [&] {
    data_t* elements = out.data<data_t>();
    for (int64_t i = 0, count = out.numel(); i < count; ++i) elements[i] = data_t(value);
  });
  return out;
}

inline Tensor full_like(const Tensor& x, double value) {
  return full(x.shape(), value, x.dtype(), x.place());
}

// In the lists of an operation: the gradient of `name`, a list of tensors, one that may be None.
inline std::string Grad(const std::string& name) { return name + "@GRAD"; }
inline std::string Vec(const std::string& name) { return name + "@VECTOR"; }
inline std::string Optional(const std::string& name) { return name + "@OPTIONAL"; }

namespace detail {

template <class T> struct is_vector : std::false_type {};
template <class T> struct is_vector<std::vector<T>> : std::true_type {};
template <class T> struct is_optional : std::false_type {};
template <class T> struct is_optional<std::optional<T>> : std::true_type {};

// Read an argument as a parameter's type. A rule gets a shape or a dtype for each tensor.
template <class T>
T read(const Argument& given, int64_t index = 0, bool whole = true) {
  if constexpr (is_optional<T>::value) {
    return given.count ? T(read<typename T::value_type>(given)) : T();
  } else if constexpr (is_vector<T>::value) {
    if constexpr (std::is_same_v<T, Shape>) {
      if (given.arrays) return read<Tensor>(given, index, whole).shape();
    }
    T items;
    for (int64_t i = 0; i < given.count; ++i)
      items.push_back(read<typename T::value_type>(given, i, false));
    return items;
  } else {
    if (!whole || given.count == 1) {
      if constexpr (std::is_same_v<T, Tensor>) {
        if (given.arrays) return Tensor(given.arrays[index]);
      } else if constexpr (std::is_same_v<T, DataType>) {
        if (given.arrays) return DataType(given.arrays[index].dtype);
      } else if constexpr (std::is_same_v<T, std::string>) {
        if (given.texts) return given.texts[index];
      } else if constexpr (std::is_floating_point_v<T>) {
        if (given.reals) return T(given.reals[index]);
      } else {
        static_assert(std::is_integral_v<T>, "an operation cannot take this type");
        if (given.integers) {
          if (int64_t(T(given.integers[index])) != given.integers[index])
            YULOH_THROW(given.integers[index], " does not fit the type of its parameter");
          return T(given.integers[index]);
        }
      }
    }
    YULOH_THROW("a function's parameters do not match the operation's Inputs and Attrs");
  }
}

inline Array described(const Tensor& x) { return x.array(); }
inline Array described(const Shape& s) { return {nullptr, s.data(), int32_t(s.size()), 0, -1, -1}; }
inline Array described(DataType dtype) { return {nullptr, nullptr, 0, int32_t(dtype), -1, -1}; }

using Function = std::function<void(const Argument*, size_t)>;

template <class Result, class... Parameters, size_t... I>
Function adapted(std::vector<Result> (*function)(Parameters...), std::index_sequence<I...>) {
  return [function]([[maybe_unused]] const Argument* given, size_t count) {
    // A rule may leave out the attributes.
    if (std::is_same_v<Result, Tensor> ? count != sizeof...(I) : count < sizeof...(I))
      YULOH_THROW("a function takes ", sizeof...(I), " arguments, but Inputs and Attrs list ", count);
    std::tuple<std::decay_t<Parameters>...> arguments{read<std::decay_t<Parameters>>(given[I])...};
    for (const Result& result : std::apply(function, arguments)) {
      Array array = described(result);
      host->give(&array);
    }
  };
}

struct Operation {
  std::string name;
  std::vector<std::string> lists[3];  // inputs, outputs and attributes
  Function functions[3];              // the kernel, the rule for shapes and that for dtypes
};

inline std::deque<Operation>& operations() {
  static std::deque<Operation> all;
  return all;
}

class Builder {
 public:
  explicit Builder(const char* name) : op_(&operations().emplace_back()) { op_->name = name; }
  Builder& Inputs(std::vector<std::string> names) { return list(0, names); }
  Builder& Outputs(std::vector<std::string> names) { return list(1, names); }
  Builder& Attrs(std::vector<std::string> names_and_types) { return list(2, names_and_types); }
  template <class... P>
  Builder& SetKernelFn(std::vector<Tensor> (*function)(P...)) { return set(0, function); }
  template <class... P>
  Builder& SetInferShapeFn(std::vector<Shape> (*function)(P...)) { return set(1, function); }
  template <class... P>
  Builder& SetInferDtypeFn(std::vector<DataType> (*function)(P...)) { return set(2, function); }

 private:
  Builder& list(int which, const std::vector<std::string>& items) {
    op_->lists[which] = items;
    return *this;
  }
  template <class Result, class... P>
  Builder& set(int which, std::vector<Result> (*function)(P...)) {
    op_->functions[which] = adapted(function, std::index_sequence_for<P...>());
    return *this;
  }
  Operation* op_;
};

}  // namespace detail
}  // namespace yuloh

#pragma GCC visibility pop

// Declares an operation. The one called `name_grad` is the gradient of `name`, to any order.
#define YULOH_OP(name) \
  [[maybe_unused]] static ::yuloh::detail::Builder yuloh_op_##name = ::yuloh::detail::Builder(#name)

#define YULOH_EXPORT_ extern "C" __attribute__((weak, visibility("default")))

// Say each operation's name, which functions it has, and its three lists, each ended by "".
YULOH_EXPORT_ void yuloh_describe_1(void (*say)(const char*)) {
  for (const auto& op : yuloh::detail::operations()) {
    std::string has;
    for (const auto& function : op.functions) has += function ? '1' : '0';
    say(op.name.c_str());
    say(has.c_str());
    for (const auto& list : op.lists) {
      for (const auto& item : list) say(item.c_str());
      say("");
    }
  }
}

// Run one function of one operation. If it throws, say why.
YULOH_EXPORT_ void yuloh_call_1(int32_t op, int32_t function, const yuloh::detail::Argument* given,
                                int32_t count, const yuloh::detail::Host* host) {
  yuloh::detail::host = host;
  try {
    yuloh::detail::operations()[op].functions[function](given, count);
  } catch (const std::exception& error) {
    host->say(error.what());
  } catch (...) {
    host->say("it threw something that is no std::exception");
  }
  yuloh::detail::host = nullptr;
}
