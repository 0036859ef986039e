// A runtime's own OpenCL objects and memory. Nothing here knows of spvload.
#pragma once
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <set>
#include <stdexcept>

enum class Memory { svm, usm, buffers };

class Device {
 public:
  const Memory memory;
  cl_device_id id = nullptr;
  cl_context context = nullptr;
  cl_command_queue queue = nullptr;
  // It changes at each allocation and release.
  std::atomic<uint64_t> epoch{1};

  explicit Device(Memory memory) : memory(memory) {
    if (clGetPlatformIDs(1, &platform_, nullptr) || clGetDeviceIDs(platform_, CL_DEVICE_TYPE_ALL, 1, &id, nullptr))
      throw std::runtime_error("there is no OpenCL device");
    context = clCreateContext(nullptr, 1, &id, nullptr, nullptr, nullptr);
    queue = clCreateCommandQueueWithProperties(context, id, nullptr, nullptr);
  }

  ~Device() {
    clReleaseCommandQueue(queue);
    clReleaseContext(context);
  }

  bool has_memory() const {
    const cl_device_info usm_capabilities = 0x4191;
    cl_bitfield abilities = 0;
    clGetDeviceInfo(id, memory == Memory::usm ? usm_capabilities : CL_DEVICE_SVM_CAPABILITIES, sizeof abilities, &abilities, nullptr);
    return memory == Memory::buffers || abilities != 0;
  }

  // A pointer, or else a cl_mem.
  void *allocate(size_t size) {
    void *block = nullptr;
    if (memory == Memory::svm) block = clSVMAlloc(context, CL_MEM_READ_WRITE, size, 0);
    if (memory == Memory::usm) block = usm<void *>("clDeviceMemAllocINTEL", context, id, nullptr, size, cl_uint{128}, nullptr);
    if (memory == Memory::buffers) block = clCreateBuffer(context, CL_MEM_READ_WRITE, size, nullptr, nullptr);
    std::lock_guard lock(mutex_);
    if (block) live_.insert(reinterpret_cast<uint64_t>(block));
    epoch++;
    return block;
  }

  void release(void *block) {
    std::lock_guard lock(mutex_);
    live_.erase(reinterpret_cast<uint64_t>(block));
    epoch++;
    if (memory == Memory::svm) clSVMFree(context, block);
    if (memory == Memory::usm) usm<cl_int>("clMemBlockingFreeINTEL", context, block);
    if (memory == Memory::buffers) clReleaseMemObject(static_cast<cl_mem>(block));
  }

  void read(void *to, void *block, size_t size) {
    const cl_bool blocking = CL_TRUE;
    if (memory == Memory::svm) clEnqueueSVMMemcpy(queue, blocking, to, block, size, 0, nullptr, nullptr);
    if (memory == Memory::usm) usm<cl_int>("clEnqueueMemcpyINTEL", queue, blocking, to, block, size, cl_uint{0}, nullptr, nullptr);
    if (memory == Memory::buffers) clEnqueueReadBuffer(queue, static_cast<cl_mem>(block), blocking, 0, size, to, 0, nullptr, nullptr);
  }

  size_t list(uint64_t *addresses, size_t capacity) {
    std::lock_guard lock(mutex_);
    std::copy_n(live_.begin(), std::min(capacity, live_.size()), addresses);
    return live_.size();
  }

 private:
  template <class Result, class... Arguments> Result usm(const char *name, Arguments... arguments) {
    return reinterpret_cast<Result (*)(Arguments...)>(clGetExtensionFunctionAddressForPlatform(platform_, name))(arguments...);
  }

  cl_platform_id platform_ = nullptr;
  std::mutex mutex_;
  std::set<uint64_t> live_;
};
