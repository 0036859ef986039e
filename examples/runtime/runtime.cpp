// A small HIP-like runtime. It owns its context, queue and memory, and leaves modules to spvload.
// Usage: runtime basic.spv broken.spv   (both are in spirv/fixtures, with chip_arguments.spv beside them)
#include <filesystem>
#include <iostream>
#include <spvload.hpp>

#include "device.hpp"

// What a hipTextureObject_t points to: one pixel whose red is 0.25.
struct Texture {
  cl_mem image;
  cl_sampler sampler;

  explicit Texture(cl_context context) {
    float pixel[4] = {0.25f, 0, 0, 1};
    cl_image_format format = {CL_RGBA, CL_FLOAT};
    cl_image_desc shape = {};
    shape.image_type = CL_MEM_OBJECT_IMAGE2D, shape.image_width = shape.image_height = 1;
    image = clCreateImage(context, CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR, &format, &shape, pixel, nullptr);
    cl_sampler_properties properties[] = {CL_SAMPLER_NORMALIZED_COORDS, CL_FALSE, 0};
    sampler = clCreateSamplerWithProperties(context, properties, nullptr);
  }

  ~Texture() {
    clReleaseSampler(sampler);
    clReleaseMemObject(image);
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
  options.allocator = device.memory == Memory::buffers ? nullptr : &allocator;
  options.pointer_kind = device.memory == Memory::usm ? SPVLOAD_POINTER_USM : SPVLOAD_POINTER_SVM;
  options.resolve_texture = [](void *, uint64_t texture, cl_mem *image, cl_sampler *sampler) {
    *image = reinterpret_cast<Texture *>(texture)->image;
    *sampler = reinterpret_cast<Texture *>(texture)->sampler;
  };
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
  int launch(const void *function, uint32_t blocks, uint32_t threads, std::vector<void *> parameters) {
    spvload_launch_config config = spvload::make<spvload_launch_config>();
    config.queue = device.queue;
    config.grid[0] = blocks, config.grid[1] = config.grid[2] = 1;
    config.block[0] = threads, config.block[1] = config.block[2] = 1;
    config.memory_epoch = device.epoch;
    std::vector<spvload_arg> arguments;
    if (device.memory == Memory::buffers) {
      arguments = typed(function, parameters.data());
      config.arguments = arguments.data(), config.argument_count = arguments.size();
    } else {
      config.parameters = parameters.data();
    }
    return spvload_launch(loader.get(), function, &config, nullptr);
  }

  // Without pointers, each argument says what it is. This runtime gives no dynamic shared memory.
  std::vector<spvload_arg> typed(const void *function, void **parameters) {
    size_t count = 0;
    spvload::check(spvload_function_argument_count(loader.get(), function, &count));
    std::vector<spvload_arg> arguments;
    Texture *texture = nullptr;
    for (size_t index = 0; index < count; index++) {
      auto layout = spvload::make<spvload_argument>();
      spvload::check(spvload_function_argument(loader.get(), function, index, &layout));
      if (layout.kind == SPVLOAD_ARGUMENT_VALUE) arguments.push_back({layout.kind, layout.size, *parameters++});
      if (layout.kind == SPVLOAD_ARGUMENT_POINTER) arguments.push_back({SPVLOAD_ARGUMENT_BUFFER, 0, *parameters++});
      if (layout.kind == SPVLOAD_ARGUMENT_LOCAL) arguments.push_back({layout.kind, 0, nullptr});
      if (layout.kind == SPVLOAD_ARGUMENT_IMAGE) texture = *static_cast<Texture **>(*parameters++);
      if (layout.kind == SPVLOAD_ARGUMENT_IMAGE) arguments.push_back({layout.kind, 0, &texture->image});
      if (layout.kind == SPVLOAD_ARGUMENT_SAMPLER) arguments.push_back({layout.kind, 0, &texture->sampler});
    }
    return arguments;
  }
};

// A compiler would register its host stubs. Any distinct addresses will do.
static char fill_stub, healthy_stub;

bool run_kernels(Runtime &runtime, char **arguments) {
  spvload::Module basic = runtime.register_module(arguments[1]);
  basic.register_function(&fill_stub, "fill");
  uint32_t first = 100, numbers[8] = {};
  void *out = runtime.device.allocate(sizeof numbers);
  spvload::check(runtime.launch(&fill_stub, 2, 4, {&out, &first}));
  runtime.device.read(numbers, out, sizeof numbers);
  std::cout << "fill wrote " << numbers[0] << " to " << numbers[7];

  // These kernels have device variables, an argument too large for a driver, and a texture.
  spvload::Module chip = runtime.register_module(std::filesystem::path(arguments[1]).replace_filename("chip_arguments.spv").c_str());
  uint32_t two = 2, large[600] = {21}, found[3] = {};
  spvload::check(runtime.launch(chip.function("hidden"), 1, 1, {&out, &two}));
  spvload::check(runtime.launch(chip.function("spilled"), 1, 1, {&out, &two, large, &two}));
  runtime.device.read(found, out, sizeof found);
  Texture texture(runtime.device.context), *object = &texture;
  float red = 0;
  spvload::check(runtime.launch(chip.function("textured"), 1, 1, {&out, &object}));
  runtime.device.read(&red, out, sizeof red);
  std::cout << ", a variable is " << found[0] << ", a large argument gave " << found[2] << ", a pixel is " << red << "\n";
  runtime.device.release(out);
  return numbers[7] == 107 && found[0] == 30 && found[2] == 42 && red == 0.25f;
}

bool run_broken_module(Runtime &runtime, const char *path) {
  spvload::Module broken = runtime.register_module(path);
  broken.register_function(&healthy_stub, "k_ok");
  void *nothing = nullptr;
  int once = runtime.launch(&healthy_stub, 1, 1, {&nothing, &nothing});
  int twice = runtime.launch(&healthy_stub, 1, 1, {&nothing, &nothing});
  std::cout << "the broken module gave " << once << " and " << twice << "\n" << spvload_error_message() << "\n";
  return once == SPVLOAD_ERROR_SHARED_OBJECT_INIT_FAILED && twice == once;
}

int main(int count, char **arguments) try {
  if (count != 3) throw std::runtime_error("usage: runtime basic.spv broken.spv");
  bool is_right = true;
  for (auto [memory, name] : {std::pair{Memory::svm, "SVM"}, {Memory::usm, "USM"}, {Memory::buffers, "buffers"}}) {
    Runtime runtime{Device(memory)};
    std::cout << name << ": ";
    if (runtime.device.has_memory()) is_right &= run_kernels(runtime, arguments);
    else std::cout << "the device has none\n";
    if (memory == Memory::buffers) is_right &= run_broken_module(runtime, arguments[2]);
  }
  return is_right ? 0 : 1;
} catch (const std::exception &error) {
  std::cerr << error.what() << "\n";
  return 1;
}
