// A small HIP-like runtime. It owns its context, queue and memory, and leaves modules to spvload.
// Usage: runtime basic.spv broken.spv   (both are in spirv/fixtures)
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>

#include <algorithm>
#include <atomic>
#include <iostream>
#include <mutex>
#include <set>
#include <spvload.hpp>

// The runtime's own OpenCL objects and allocations.
struct Device {
  cl_device_id id = nullptr;
  cl_context context = nullptr;
  cl_command_queue queue = nullptr;
  std::mutex mutex;
  std::set<uint64_t> allocations;
  std::atomic<uint64_t> epoch{1};

  Device() {
    cl_platform_id platform = nullptr;
    if (clGetPlatformIDs(1, &platform, nullptr) || clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &id, nullptr))
      throw std::runtime_error("there is no OpenCL device");
    context = clCreateContext(nullptr, 1, &id, nullptr, nullptr, nullptr);
    queue = clCreateCommandQueueWithProperties(context, id, nullptr, nullptr);
  }

  ~Device() {
    clReleaseCommandQueue(queue);
    clReleaseContext(context);
  }

  void *allocate(size_t size) {
    void *pointer = clSVMAlloc(context, CL_MEM_READ_WRITE, size, 0);
    std::lock_guard lock(mutex);
    if (pointer) allocations.insert(reinterpret_cast<uint64_t>(pointer));
    epoch++;
    return pointer;
  }

  void release(void *pointer) {
    std::lock_guard lock(mutex);
    allocations.erase(reinterpret_cast<uint64_t>(pointer));
    epoch++;
    clSVMFree(context, pointer);
  }

  size_t list(uint64_t *addresses, size_t capacity) {
    std::lock_guard lock(mutex);
    std::copy_n(allocations.begin(), std::min(capacity, allocations.size()), addresses);
    return allocations.size();
  }
};

spvload::Loader make_loader(Device &device) {
  auto allocator = spvload::make<spvload_allocator>();
  allocator.user_data = &device;
  allocator.allocate = [](void *self, cl_device_id, size_t size, size_t, cl_mem *) {
    return reinterpret_cast<uint64_t>(static_cast<Device *>(self)->allocate(size));
  };
  allocator.release = [](void *self, cl_device_id, uint64_t address, cl_mem) {
    static_cast<Device *>(self)->release(reinterpret_cast<void *>(address));
  };
  allocator.list = [](void *self, cl_device_id, uint64_t *addresses, size_t capacity) {
    return static_cast<Device *>(self)->list(addresses, capacity);
  };

  auto options = spvload::make<spvload_options>();
  options.context = device.context;
  options.allocator = &allocator;
  options.pointer_kind = SPVLOAD_POINTER_SVM;
  return spvload::Loader(options);
}

struct Runtime {
  Device device;
  spvload::Loader loader = make_loader(device);

  // __hipRegisterFatBinary would set source.image to its wrapper instead.
  spvload::Module register_module(const char *path) {
    auto source = spvload::make<spvload_source>();
    source.path = path;
    return loader.register_module(source);
  }

  // hipLaunchKernel. The status is already a hipError_t.
  int launch(const void *function, uint32_t blocks, uint32_t threads, void **parameters) {
    spvload_launch_config config = spvload::make<spvload_launch_config>();
    config.queue = device.queue;
    config.grid[0] = blocks, config.grid[1] = config.grid[2] = 1;
    config.block[0] = threads, config.block[1] = config.block[2] = 1;
    config.parameters = parameters;
    config.memory_epoch = device.epoch;
    return spvload_launch(loader.get(), function, &config, nullptr);
  }
};

// A compiler would register its host stubs. Any distinct addresses will do.
static char fill_stub, healthy_stub;

int main(int count, char **arguments) try {
  if (count != 3) throw std::runtime_error("usage: runtime basic.spv broken.spv");
  Runtime runtime;
  spvload::Module basic = runtime.register_module(arguments[1]);
  basic.register_function(&fill_stub, "fill");
  spvload::Module broken = runtime.register_module(arguments[2]);
  broken.register_function(&healthy_stub, "k_ok");

  uint32_t first = 100, numbers[8] = {};
  void *out = runtime.device.allocate(sizeof numbers);
  void *parameters[] = {&out, &first};
  spvload::check(runtime.launch(&fill_stub, 2, 4, parameters));
  clEnqueueSVMMemcpy(runtime.device.queue, CL_TRUE, numbers, out, sizeof numbers, 0, nullptr, nullptr);
  std::cout << "fill wrote " << numbers[0] << " to " << numbers[7] << "\n";

  int once = runtime.launch(&healthy_stub, 1, 1, parameters);
  int twice = runtime.launch(&healthy_stub, 1, 1, parameters);
  std::cout << "the broken module gave " << once << " and " << twice << "\n" << spvload_error_message() << "\n";
  runtime.device.release(out);
  return numbers[7] == 107 && once == SPVLOAD_ERROR_SHARED_OBJECT_INIT_FAILED && twice == once ? 0 : 1;
} catch (const std::exception &error) {
  std::cerr << error.what() << "\n";
  return 1;
}
