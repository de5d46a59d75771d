// Indexing and autograd ask C++ for the current CUDA device and stream, which Python cannot answer for them.
// This library answers "device 0, default stream", so that they work on simulated tensors without a driver.
#include <ATen/detail/CUDAHooksInterface.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

namespace {
const c10::Device only_device(c10::kCUDA, 0);
const c10::Stream only_stream(c10::Stream::DEFAULT, only_device);

struct OneDeviceGuard : c10::impl::NoOpDeviceGuardImpl<c10::kCUDA> {
  c10::Device getDevice() const override { return only_device; }
  c10::Device exchangeDevice(c10::Device) const override { return only_device; }
  c10::Stream getStream(c10::Device) const noexcept override { return only_stream; }
  c10::Stream getDefaultStream(c10::Device) const override { return only_stream; }
  c10::Stream exchangeStream(c10::Stream) const noexcept override { return only_stream; }
  void record(void**, const c10::Stream&, const c10::DeviceIndex, const c10::EventFlag) const override {}
  void block(void*, const c10::Stream&) const override {}
};
const OneDeviceGuard guard;
}  // namespace

// Called after torch is imported, which in a CUDA build registers the real guard.
extern "C" void replace_device_guard() { c10::impl::DeviceGuardImplRegistrar(c10::kCUDA, &guard); }

namespace at {
struct OneDeviceHooks : CUDAHooksInterface {
  explicit OneDeviceHooks(CUDAHooksArgs) {}
  bool isBuilt() const override { return true; }
  void init() const override {}
  bool hasPrimaryContext(DeviceIndex) const override { return true; }
  DeviceIndex deviceCount() const override { return 1; }
};
// The priority lets these hooks replace the real ones in a CUDA build of torch.
C10_REGISTER_CLASS_WITH_PRIORITY(CUDAHooksRegistry, CUDAHooks, c10::REGISTRY_PREFERRED, OneDeviceHooks)
}  // namespace at
