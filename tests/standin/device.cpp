// A stand-in accelerator: PrivateUse1 tensors in host memory. Operators run on the CPU, but mixing devices is an error.
// Results are laid out as torch_npu lays them out. plugin.py builds and loads it.
#include <ATen/EmptyTensor.h>
#include <ATen/core/Tensor.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <ATen/native/CPUFallback.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_strided.h>
#include <ATen/ops/from_blob.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <c10/core/impl/alloc_cpu.h>
#include <torch/library.h>

using namespace at;
constexpr auto KIND = c10::DeviceType::PrivateUse1;

struct Memory : c10::Allocator {
  c10::DataPtr allocate(size_t n) override { void* p = c10::alloc_cpu(n); return {p, p, &c10::free_cpu, Device(KIND, 0)}; }
  c10::DeleterFnPtr raw_deleter() const override { return &c10::free_cpu; }
  void copy_data(void* to, const void* from, size_t n) const override { default_copy_data(to, from, n); }
};
static Memory memory;

struct Guard : c10::impl::NoOpDeviceGuardImpl<KIND> {
  Device getDevice() const override { return Device(KIND, 0); }
  Device exchangeDevice(Device) const override { return Device(KIND, 0); }
  c10::Stream getStream(Device) const noexcept override { return c10::Stream(c10::Stream::DEFAULT, Device(KIND, 0)); }
  c10::Stream getDefaultStream(Device d) const override { return getStream(d); }
  c10::Stream exchangeStream(c10::Stream s) const noexcept override { return s; }
  void record(void**, const c10::Stream&, const c10::DeviceIndex, const c10::EventFlag) const override {}
  void block(void*, const c10::Stream&) const override {}
  bool queryEvent(void*) const override { return true; }
};
C10_REGISTER_GUARD_IMPL(PrivateUse1, Guard);

struct Hooks : PrivateUse1HooksInterface {
  bool hasPrimaryContext(c10::DeviceIndex) const override { return true; }
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  c10::Allocator* getPinnedMemoryAllocator() const override { return c10::GetCPUAllocator(); }
  void resizePrivateUse1Bytes(const c10::Storage& s, size_t n) const override {
    auto fresh = memory.allocate(n);
    if (n && s.data()) memcpy(fresh.get(), s.data(), std::min(n, s.nbytes()));
    s.set_data_ptr_noswap(std::move(fresh)); s.set_nbytes(n);
  }
};
static Hooks hooks;
static bool ready = (c10::SetAllocator(KIND, &memory), RegisterPrivateUse1HooksInterface(&hooks), true);
static const c10::DispatchKeySet KEYS(c10::DispatchKey::PrivateUse1);

static Tensor dense(IntArrayRef size, std::optional<ScalarType> t, std::optional<Layout>, std::optional<Device>,
                    std::optional<bool>, std::optional<MemoryFormat> f) {
  TORCH_CHECK(!f || f == MemoryFormat::Contiguous, "Only c10::MemoryFormat::Contiguous is supported for creating a npu tensor");
  return at::detail::empty_generic(size, &memory, KEYS, c10::dtype_or_default(t), f);
}

// It ignores both the memory format and the input's order of axes.
static Tensor like(const Tensor& x, std::optional<ScalarType> t, std::optional<Layout> l, std::optional<Device> d,
                   std::optional<bool> pin, std::optional<MemoryFormat>) {
  return at::empty(x.sizes(), x.options().merge_in(TensorOptions().dtype(t).layout(l).device(d).pinned_memory(pin)));
}

static Tensor cloned(const Tensor& x, std::optional<MemoryFormat> f) {
  bool keeps = (!f || f == MemoryFormat::Preserve) && x.is_non_overlapping_and_dense();
  Tensor y = keeps ? at::empty_strided(x.sizes(), x.strides(), x.options()) : at::empty(x.sizes(), x.options());
  return x._is_zerotensor() ? y.zero_() : y.copy_(x);
}

static Tensor strided(IntArrayRef size, IntArrayRef stride, std::optional<ScalarType> t, std::optional<Layout>,
                      std::optional<Device>, std::optional<bool>) {
  return at::detail::empty_strided_generic(size, stride, &memory, KEYS, c10::dtype_or_default(t));
}

static Tensor host(const Tensor& t) {
  if (t.is_cpu()) return t;
  Tensor alias = from_blob(t.data_ptr(), t.sizes(), t.strides(), TensorOptions().dtype(t.dtype()));
  alias._set_conj(t.is_conj()); alias._set_neg(t.is_neg());
  return alias;
}

static Tensor copy(const Tensor& from, const Tensor& to, bool) { if (to.numel()) host(to).copy_(host(from)); return to; }

static const Tensor& resize(const Tensor& t, IntArrayRef size, std::optional<MemoryFormat>) {
  if (t.sizes() == size) return t;
  t.unsafeGetTensorImpl()->set_sizes_contiguous(size);
  size_t n = (t.numel() + t.storage_offset()) * t.itemsize();
  if (n > t.storage().nbytes()) hooks.resizePrivateUse1Bytes(t.storage(), n);
  return t;
}

static Tensor copy_resized(const Tensor& from, const Tensor& to) { return copy(from, resize(to, from.sizes(), {}), false); }

static void as_on_cpu(const c10::OperatorHandle& op, torch::jit::Stack* s) {
  op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), s);
}

static void fallback(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  std::string name = op.schema().name();
  auto check = [&](const Tensor& t) {
    if (!t.defined()) return;
    TORCH_CHECK(!t.is_cpu() || t.dim() == 0, "Expected all tensors to be on the same device, in ", name);
  };
  for (auto& arg : torch::jit::last(*stack, op.schema().arguments().size())) {
    if (arg.isTensor()) check(arg.toTensor());
    else if (arg.isTensorList()) for (const auto& t : arg.toTensorVector()) check(t);
  }
  native::cpu_fallback(op, stack);
}

static void made_contiguous(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  fallback(op, stack);
  Tensor result = stack->back().toTensor();
  stack->back() = cloned(result, MemoryFormat::Contiguous);
}

TORCH_LIBRARY_IMPL(aten, PrivateUse1, m) {
  m.impl("empty_like", like); m.impl("clone", cloned);
  for (auto name : {"flip", "roll", "cat", "stack", "constant_pad_nd"})
    m.impl(name, torch::CppFunction::makeFromBoxedFunction<&made_contiguous>());
  m.impl("empty.memory_format", dense); m.impl("empty_strided", strided); m.impl("resize_", resize);
  m.impl("_copy_from", copy); m.impl("_copy_from_and_resize", copy_resized);
  for (auto name : {"as_strided", "view", "_reshape_alias", "unfold", "view_as_real", "view_as_complex",
                    "set_.source_Storage", "set_.source_Tensor", "set_.source_Storage_storage_offset",
                    "_local_scalar_dense"})
    m.impl(name, torch::CppFunction::makeFromBoxedFunction<&as_on_cpu>());
}

TORCH_LIBRARY_IMPL(_, PrivateUse1, m) { m.fallback(torch::CppFunction::makeFromBoxedFunction<&fallback>()); }
