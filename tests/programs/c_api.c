// The C interface, on the program's own context. It runs in a folder that has the fixtures.
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <malloc.h>
#include <pthread.h>
#include <spvload.h>

#include "check.h"

static cl_device_id device;
static cl_context context;
static cl_command_queue queue;
static spvload_loader *loader;
static uint32_t *out;
static int live_allocations;

static uint64_t allocate(void *data, cl_device_id id, size_t size, size_t alignment, cl_mem *buffer) {
  TRUE(data == &live_allocations && id == device && alignment <= 128 && buffer);
  live_allocations++;
  return (uint64_t)clSVMAlloc(context, CL_MEM_READ_WRITE, size, 0);
}

static void release(void *data, cl_device_id id, uint64_t address, cl_mem buffer) {
  TRUE(data == &live_allocations && id == device && !buffer);
  live_allocations--;
  clSVMFree(context, (void *)address);
}

static size_t list(void *data, cl_device_id id, uint64_t *addresses, size_t capacity) {
  TRUE(data == &live_allocations && id == device);
  if (capacity) addresses[0] = (uint64_t)out;
  return 1;
}

static void start(spvload_options options) {
  cl_platform_id platform;
  OK(clGetPlatformIDs(1, &platform, NULL));
  OK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
  context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
  out = clSVMAlloc(context, CL_MEM_READ_WRITE, 64, 0);
  spvload_allocator allocator = {sizeof allocator, &live_allocations, allocate, release, list};
  options.struct_size = sizeof options, options.context = context, options.allocator = &allocator;
  OK(spvload_loader_create(&options, &loader));
}

static void stop(void) {
  spvload_loader_destroy(loader);
  EQUAL(live_allocations, 0);
  clSVMFree(context, out);
  clReleaseCommandQueue(queue);
  clReleaseContext(context);
  EQUAL(counted("references"), 0);
}

static spvload_module *load(spvload_source source) {
  spvload_module *module;
  source.struct_size = sizeof source;
  OK(spvload_module_load(loader, &source, &module));
  return module;
}

static spvload_module *enrol(spvload_source source) {
  spvload_module *module;
  source.struct_size = sizeof source;
  OK(spvload_module_register(loader, &source, &module));
  return module;
}

static const void *find(spvload_module *module, const char *name) {
  const void *function;
  OK(spvload_name_to_handle(loader, module, name, &function));
  return function;
}

static spvload_launch_config one_thread(void *const *parameters) {
  return (spvload_launch_config){.struct_size = sizeof(spvload_launch_config), .queue = queue,
                                 .grid = {1, 1, 1}, .block = {1, 1, 1}, .parameters = parameters};
}

static spvload_status launch(const void *function, uint32_t value) {
  void *parameters[] = {&out, &value};
  spvload_launch_config config = one_thread(parameters);
  return spvload_launch(loader, function, &config, NULL);
}

static uint32_t fetch(const void *address) {
  uint32_t value;
  OK(clEnqueueSVMMemcpy(queue, CL_TRUE, &value, address, sizeof value, 0, NULL, NULL));
  return value;
}

static uint32_t run(const void *function, uint32_t value) {
  OK(launch(function, value));
  return fetch(out);
}

static spvload_counters counters(void) {
  spvload_counters found = {.struct_size = sizeof found};
  OK(spvload_loader_counters(loader, &found));
  return found;
}

static void images(void) {
  start((spvload_options){0});
  size_t size;
  char *spirv = read_guarded("basic.spv", &size), *bundle = read_guarded("basic.bundle", NULL);
  struct wrapper wrapper = {WRAPPER_MAGIC, 1, bundle, NULL}, kpack = {KPACK_MAGIC, 1, unreadable_page(), NULL};
  EQUAL(run(find(load((spvload_source){.image = spirv, .image_size = size}), "fill"), 1), 1);
  EQUAL(run(find(load((spvload_source){.image = spirv}), "fill"), 2), 2);
  EQUAL(run(find(load((spvload_source){.image = bundle}), "fill"), 3), 3);
  EQUAL(run(find(load((spvload_source){.image = &wrapper}), "fill"), 4), 4);
  EQUAL(counters().builds + counters().disk_hits, 1);

  const void *function;
  EQUAL(spvload_name_to_handle(loader, enrol((spvload_source){.image = &kpack}), "fill", &function), 801);
  EQUAL(spvload_name_to_handle(loader, enrol((spvload_source){.image = spirv, .image_size = size - 4}), "fill", &function), 200);
  EQUAL(spvload_name_to_handle(loader, enrol((spvload_source){.path = "absent.spv"}), "fill", &function), 301);
  TRUE(strstr(spvload_error_message(), "absent.spv"));

  // Registering and unloading never read the image.
  spvload_module *unread = enrol((spvload_source){.image = unreadable_page()});
  OK(spvload_register_function(loader, unread, &size, "anything"));
  OK(spvload_module_unload(loader, unread));

  spvload_source library = {.struct_size = sizeof library, .path = "library.spv"};
  const spvload_source *libraries[] = {&library};
  EQUAL(run(find(load((spvload_source){.path = "imports.spv", .libraries = libraries, .library_count = 1}), "biased"), 0), 42);
  stop();
}

static void registry(void) {
  start((spvload_options){0});
  static char stub, counter;
  spvload_module *first = enrol((spvload_source){.path = "state.spv"}), *second = enrol((spvload_source){.path = "state.spv"});
  spvload_module *both[] = {first, second};
  for (int i = 0; i < 2; i++) {
    OK(spvload_register_function(loader, both[i], &stub, "count"));
    OK(spvload_register_variable(loader, both[i], &counter, "counter"));
  }
  const void *handle;
  OK(spvload_address_to_handle(loader, &stub, &handle));
  TRUE(handle == find(first, "count"));
  EQUAL(counters().builds, 0);
  EQUAL(run(&stub, 0), 101);
  EQUAL(run(handle, 0), 102);

  spvload_variable variable = {.struct_size = sizeof variable};
  OK(spvload_variable_by_address(loader, &counter, device, &variable));
  TRUE(variable.size == 4 && fetch((void *)variable.address) == 102 && live_allocations > 0);
  OK(spvload_reset_variables(loader, device));
  EQUAL(fetch((void *)variable.address), 100);
  EQUAL(spvload_variable_by_name(loader, first, "absent", NULL, &variable), 13);
  EQUAL(variable.address, 0);

  EQUAL(run(&stub, 0), 101);
  OK(spvload_module_unload(loader, first));
  EQUAL(run(&stub, 0), 101);
  for (int i = 0; i < 100; i++) find(load((spvload_source){.path = "state.spv"}), "count");
  const void *strangers[] = {handle, NULL, unreadable_page(), &counter, second, (void *)-1};
  for (size_t i = 0; i < sizeof strangers / sizeof *strangers; i++) EQUAL(launch(strangers[i], 0), 98);
  EQUAL(spvload_module_unload(loader, first), 400);
  OK(spvload_module_unload(loader, second));
  EQUAL(launch(&stub, 0), 98);
  EQUAL(spvload_variable_by_address(loader, &counter, device, &variable), 13);
  stop();
}

static void *build_in_background(void *module) {
  return (void *)(intptr_t)spvload_modules_build(loader, (spvload_module **)&module, 1, NULL, 1, NULL);
}

static void lookups_during_a_build(void) {
  start((spvload_options){.cache_dir = ""});
  static char stub;
  spvload_module *module = load((spvload_source){.path = "basic.spv"});
  set_faults("hang=fill");
  pthread_t builder;
  pthread_create(&builder, NULL, build_in_background, module);
  while (counted("clBuildProgram") == 0) usleep(1000);
  const void *handle;
  size_t count;
  OK(spvload_register_function(loader, module, &stub, "fill"));
  OK(spvload_address_to_handle(loader, &stub, &handle));
  OK(spvload_function_argument_count(loader, handle, &count));
  OK(spvload_module_unload(loader, module));
  set_faults("");
  void *status;
  pthread_join(builder, &status);
  TRUE(!status);
  stop();
}

static void kernels(void) {
  start((spvload_options){0});
  spvload_module *module = load((spvload_source){.path = "basic.spv"});
  const void *function;
  char name[6];
  size_t length, count;
  OK(spvload_index_to_handle(loader, module, 2, &function));
  OK(spvload_function_name(loader, function, name, sizeof name, &length));
  TRUE(length == 9 && strcmp(name, "group") == 0);
  OK(spvload_function_argument_count(loader, function, &count));
  spvload_argument argument = {.struct_size = sizeof argument};
  OK(spvload_function_argument(loader, function, 2, &argument));
  TRUE(count == 3 && argument.kind == SPVLOAD_ARGUMENT_LOCAL);
  EQUAL(spvload_function_argument(loader, function, 3, &argument), 1);
  EQUAL(spvload_index_to_handle(loader, module, 3, &function), 500);

  function = find(module, "fill");
  spvload_attributes attributes = {.struct_size = sizeof attributes};
  OK(spvload_function_attributes(loader, function, device, &attributes));
  TRUE(attributes.max_block_threads >= 64);

  struct { void *out; uint32_t first; } packed = {out, 77};
  cl_event event;
  spvload_launch_config config = one_thread(NULL);
  config.packed = &packed, config.packed_size = 12, config.device = device;
  OK(spvload_launch(loader, function, &config, &event));
  OK(clWaitForEvents(1, &event));
  clReleaseEvent(event);
  EQUAL(fetch(out), 77);
  config.packed_size = 11;
  EQUAL(spvload_launch(loader, function, &config, &event), 1);
  TRUE(!event);

  cl_program program;
  cl_kernel own[2];
  OK(spvload_module_cl_program(loader, module, device, &program));
  own[0] = clCreateKernel(program, "fill", NULL);
  OK(spvload_function_create_cl_kernel(loader, function, device, &own[1]));
  for (uint32_t i = 0; i < 2; i++) {
    OK(clSetKernelArgSVMPointer(own[i], 0, out));
    OK(clSetKernelArg(own[i], 1, sizeof i, &i));
    OK(clEnqueueNDRangeKernel(queue, own[i], 1, NULL, &(size_t){1}, NULL, 0, NULL, NULL));
    EQUAL(fetch(out), i);
    clReleaseKernel(own[i]);
  }
  EQUAL(run(function, 77), 77);
  OK(spvload_module_warm(loader, module, NULL));
  stop();
}

static int records;

static void record(void *data, int32_t level, const char *message) {
  // The count is atomic, because every thread that builds calls this.
  __atomic_fetch_add((int *)data, level == SPVLOAD_LOG_DEBUG && strstr(message, "building solver"), __ATOMIC_SEQ_CST);
}

static void failures(void) {
  start((spvload_options){.cache_dir = ""});
  OK(spvload_set_log_callback(record, &records, SPVLOAD_LOG_DEBUG));
  spvload_module *modules[] = {load((spvload_source){.path = "basic.spv"}), load((spvload_source){.path = "broken.spv", .name = "solver"})};
  spvload_status statuses[2];
  EQUAL(spvload_modules_build(loader, modules, 2, NULL, 0, statuses), 303);
  TRUE(statuses[0] == 0 && statuses[1] == 303 && records == 1);
  size_t size;
  TRUE(strstr(spvload_error_log(&size), "damp") && size == strlen(spvload_error_log(NULL)));

  set_faults("mali");
  EQUAL(launch(find(load((spvload_source){.path = "broken.spv"}), "k_ok"), 0), 303);
  TRUE(spvload_error_missing_count() == 1 && strcmp(spvload_error_missing(0), "k_bad") == 0 && !spvload_error_missing(1));
  TRUE(strstr(spvload_error_message(), "damp(float), which nothing defines"));
  EQUAL(counters().failures, 2);
  OK(spvload_set_log_callback(NULL, NULL, 0));
  stop();
}

static void misuse(void) {
  start((spvload_options){0});
  spvload_module *module = load((spvload_source){.path = "basic.spv"}), *blank = module;
  const void *function = find(module, "fill"), *handle = function;
  spvload_source source = {.struct_size = sizeof source, .path = "basic.spv"};
  spvload_launch_config config = one_thread(NULL);
  spvload_variable variable = {.struct_size = sizeof variable};
  spvload_status statuses[] = {
      spvload_loader_create(NULL, NULL),
      spvload_loader_device(NULL, 0, &(cl_device_id){0}, NULL),
      spvload_loader_device(loader, 0, NULL, NULL),
      spvload_loader_counters(loader, NULL),
      spvload_loader_counters(loader, &(spvload_counters){0}),
      spvload_module_load(NULL, &source, &blank),
      spvload_module_load(loader, &source, NULL),
      spvload_module_register(loader, NULL, &blank),
      spvload_module_register(loader, &(spvload_source){.struct_size = sizeof source}, &blank),
      spvload_module_unload(loader, NULL),
      spvload_modules_build(loader, NULL, 1, NULL, 0, NULL),
      spvload_module_warm(NULL, module, NULL),
      spvload_module_cl_program(loader, module, NULL, NULL),
      spvload_register_function(loader, module, NULL, "fill"),
      spvload_register_variable(loader, module, &source, NULL),
      spvload_name_to_handle(loader, module, NULL, &handle),
      spvload_address_to_handle(loader, function, NULL),
      spvload_index_to_handle(loader, NULL, 0, &handle),
      spvload_function_name(loader, function, NULL, 8, &(size_t){0}),
      spvload_function_argument_count(loader, function, NULL),
      spvload_function_argument(loader, function, 0, NULL),
      spvload_function_attributes(loader, function, NULL, NULL),
      spvload_function_create_cl_kernel(loader, function, NULL, NULL),
      spvload_variable_by_name(loader, module, NULL, NULL, &variable),
      spvload_variable_by_address(loader, &source, NULL, NULL),
      spvload_reset_variables(NULL, NULL),
      spvload_launch(loader, function, NULL, NULL),
      spvload_launch(loader, function, &config, NULL),
      spvload_set_log_callback(record, NULL, 99),
  };
  for (size_t i = 0; i < sizeof statuses / sizeof *statuses; i++) EQUAL(i * 1000 + statuses[i], i * 1000 + 1);
  TRUE(!blank && !handle);
  EQUAL(spvload_module_warm(loader, module, unreadable_page()), 101);
  spvload_loader_destroy(NULL);

  // A program built against an older header has shorter structs, and one against a newer has longer.
  spvload_loader *other;
  struct { spvload_options options; size_t added; } newer = {{.struct_size = sizeof newer}, 1};
  EQUAL(spvload_loader_create(&newer.options, &other), 801);
  newer.added = 0;
  OK(spvload_loader_create(&newer.options, &other));
  spvload_loader_destroy(other);
  spvload_counters older = {.struct_size = offsetof(spvload_counters, memory_hits), .memory_hits = 99};
  OK(spvload_loader_counters(loader, &older));
  EQUAL(older.memory_hits, 99);
  stop();
}

static void options(void) {
  start((spvload_options){.build_mode = SPVLOAD_BUILD_KERNEL, .quirks = "none", .dump_dir = "dumped"});
  spvload_module *module = load((spvload_source){.path = "broken.spv"});
  EQUAL(launch(find(module, "k_bad"), 0), 303);
  OK(access("dumped", R_OK));

  uint32_t value = 5;
  void *parameters[] = {&out, &value};
  cl_event gate = clCreateUserEvent(context, NULL), event;
  spvload_launch_config config = one_thread(parameters);
  config.wait_list = &gate, config.wait_count = 1;
  OK(spvload_launch(loader, find(module, "k_other"), &config, &event));
  cl_int state;
  usleep(200000);
  OK(clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL));
  TRUE(state > CL_RUNNING);
  OK(clSetUserEventStatus(gate, CL_COMPLETE)), OK(clWaitForEvents(1, &event));
  clReleaseEvent(gate), clReleaseEvent(event);
  stop();

  start((spvload_options){.isolate = SPVLOAD_ON, .worker = "./absent", .cache_dir = ""});
  EQUAL(launch(find(load((spvload_source){.path = "basic.spv"}), "fill"), 0), 3);
  TRUE(strstr(spvload_error_message(), "./absent"));
  stop();

  spvload_options wrong[] = {{.pointer_kind = 9}, {.build_mode = 9}, {.trust_cache = 9}, {.quirks = "unheard-of"}};
  for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++) {
    wrong[i].struct_size = sizeof *wrong;
    EQUAL(spvload_loader_create(&wrong[i], &loader), 1);
  }
}

static void cycle(const char *image, size_t size, int times) {
  static char stub;
  for (int i = 0; i < times; i++) {
    spvload_module *module = enrol((spvload_source){.image = image, .image_size = size});
    OK(spvload_register_function(loader, module, &stub, "fill"));
    OK(launch(i % 2 ? &stub : find(module, "fill"), i));
    OK(spvload_module_unload(loader, module));
    EQUAL(fetch(out), i);
  }
}

static void cycles(void) {
  start((spvload_options){0});
  size_t size;
  const char *image = read_guarded("basic.spv", &size);
  cycle(image, size, 1000);
  int64_t references = counted("references"), descriptors = open_descriptors(), heap = mallinfo2().uordblks;
  cycle(image, size, 10000);
  // Allow a few references, because the last module's objects may be released only at the next unload.
  TRUE(llabs(counted("references") - references) <= 3);
  EQUAL(open_descriptors(), descriptors);
  int64_t growth = (int64_t)mallinfo2().uordblks - heap;
  printf("figure: the heap grew by %ld bytes in 10,000 cycles\n", growth);
  TRUE(growth < 10000 * 8);
  stop();
}

static void short_cases(void) { images(), registry(), kernels(), misuse(); }

static void own_launches(void) {
  start((spvload_options){0});
  spvload_module *module = load((spvload_source){.path = "chip_arguments.spv"});
  spvload_driver_argument found = {.struct_size = sizeof found};
  OK(spvload_function_driver_argument(loader, find(module, "spilled"), NULL, 2, &found));
  TRUE(found.passing == SPVLOAD_PASSING_SPILLED && found.kind == SPVLOAD_ARGUMENT_POINTER && found.host_size == 2400);
  OK(spvload_function_driver_argument(loader, find(module, "hidden"), NULL, 3, &found));
  TRUE(found.passing == SPVLOAD_PASSING_VARIABLE && !strcmp(found.variable, "second"));
  EQUAL(spvload_function_driver_argument(loader, find(module, "hidden"), NULL, 4, &found), SPVLOAD_ERROR_NOT_FOUND);

  // The launch must return while its kernel still waits for the host.
  const void *guarded = find(load((spvload_source){.path = "chip_variables.spv"}), "guarded");
  cl_event gate = clCreateUserEvent(context, NULL), launched;
  uint32_t fails = 1;
  spvload_arg arguments[] = {{SPVLOAD_ARGUMENT_POINTER, 0, &out}, {SPVLOAD_ARGUMENT_VALUE, sizeof fails, &fails}};
  spvload_launch_config config = {.struct_size = sizeof config, .queue = queue, .grid = {1, 1, 1}, .block = {1, 1, 1},
                                  .arguments = arguments, .argument_count = 2, .flags = SPVLOAD_LAUNCH_WITHOUT_WAITING};
  config.wait_list = &gate, config.wait_count = 1;
  OK(spvload_launch(loader, guarded, &config, &launched));
  OK(spvload_check_abort(loader, NULL));
  OK(clSetUserEventStatus(gate, CL_COMPLETE) || clWaitForEvents(1, &launched));
  EQUAL(spvload_check_abort(loader, NULL), SPVLOAD_ERROR_LAUNCH_FAILURE);
  OK(spvload_check_abort(loader, NULL));

  arguments[1].kind = SPVLOAD_ARGUMENT_LOCAL;
  EQUAL(spvload_launch(loader, guarded, &config, NULL), SPVLOAD_ERROR_INVALID_VALUE);
  config.flags = 2;
  EQUAL(spvload_launch(loader, guarded, &config, NULL), SPVLOAD_ERROR_NOT_SUPPORTED);
  spvload_loader_destroy(loader);
}

int main(int count, char **arguments) {
  TRUE(count == 2);
  CASE(images);
  CASE(registry);
  CASE(lookups_during_a_build);
  CASE(kernels);
  CASE(failures);
  CASE(misuse);
  CASE(options);
  CASE(own_launches);
  CASE(cycles);
  CASE(short_cases);
  return 2;
}
