// spvload: builds SPIR-V on OpenCL, and proves that every kernel exists.
// Generated from crates/capi. Do not edit.
//
// Status     Functions return SPVLOAD_SUCCESS or an error whose number is HIP's. The calling
//            thread can then read the details with spvload_error_*.
// Pointers   A null pointer is SPVLOAD_ERROR_INVALID_VALUE unless it is said to be optional.
//            On failure, outputs are zeroed. Strings and structs are copied during the call.
// Structs    Zero one, and set struct_size to its sizeof. Fields are only added at the end, and
//            zero always asks for the default.
// Threads    Any thread may call any function at any time, except that nothing may use a loader
//            during or after spvload_loader_destroy. Callbacks may come from any thread that is
//            inside spvload, and must neither throw nor call spvload.
// Functions  A "function" is a registered host address or a handle from spvload_*_handle. It is
//            only compared, never read through.
// Devices    A null device stands for the first one that takes SPIR-V.
// OpenCL     The `struct _cl_*` pointers are OpenCL's own cl_context, cl_device_id and so on.

#ifndef SPVLOAD_H
#define SPVLOAD_H

#include <stddef.h>
#include <stdint.h>

#define SPVLOAD_ARGUMENT_VALUE 1

#define SPVLOAD_ARGUMENT_POINTER 2

// Dynamic shared memory, which has no slot in a launch's arguments.
#define SPVLOAD_ARGUMENT_LOCAL 3

#define SPVLOAD_ARGUMENT_IMAGE 4

#define SPVLOAD_ARGUMENT_SAMPLER 5

#define SPVLOAD_ARGUMENT_OPAQUE 6

// In a launch, a `cl_mem` for an argument of the kind `SPVLOAD_ARGUMENT_POINTER`.
#define SPVLOAD_ARGUMENT_BUFFER 7

#define SPVLOAD_PASSING_DIRECT 1

// The host's value, extended with zeros to the size that the driver takes.
#define SPVLOAD_PASSING_WIDENED 2

// A buffer or a pointer that leads to a copy of the host's value.
#define SPVLOAD_PASSING_SPILLED 3

// A hidden argument that points to a device variable.
#define SPVLOAD_PASSING_VARIABLE 4

// A hidden argument that points to the loader's table of variables.
#define SPVLOAD_PASSING_VARIABLE_TABLE 5

// Returns at once even for a kernel that can call `abort`. See `spvload_check_abort`.
#define SPVLOAD_LAUNCH_WITHOUT_WAITING 1

#define SPVLOAD_LOG_ERROR 1

#define SPVLOAD_LOG_WARNING 2

#define SPVLOAD_LOG_INFO 3

#define SPVLOAD_LOG_DEBUG 4

#define SPVLOAD_POINTER_SVM 0

#define SPVLOAD_POINTER_USM 1

#define SPVLOAD_POINTER_DEVICE_ADDRESS 2

#define SPVLOAD_BUILD_MODULE 1

#define SPVLOAD_BUILD_KERNEL 2

#define SPVLOAD_BUILD_PARALLEL 3

#define SPVLOAD_BUILD_AUTO 4

#define SPVLOAD_ON 1

#define SPVLOAD_OFF 2

// `cl_command_queue`
typedef struct _cl_command_queue _cl_command_queue;

// `cl_context`
typedef struct _cl_context _cl_context;

// `cl_device_id`
typedef struct _cl_device_id _cl_device_id;

// `cl_event`
typedef struct _cl_event _cl_event;

// `cl_kernel`
typedef struct _cl_kernel _cl_kernel;

// `cl_mem`
typedef struct _cl_mem _cl_mem;

// `cl_program`
typedef struct _cl_program _cl_program;

// `cl_sampler`
typedef struct _cl_sampler _cl_sampler;

// The caches, and the modules loaded for one set of devices.
typedef struct spvload_loader spvload_loader;

// A pointer to this is a module's handle. It is never dereferenced, and is not reused after the
// module is unloaded.
typedef struct spvload_module spvload_module;

// `SPVLOAD_SUCCESS` or one of `SPVLOAD_ERROR_*`. Later releases may add errors.
typedef int32_t spvload_status;

// The layout of one argument.
typedef struct spvload_argument {
    size_t struct_size;
    // The size in bytes, including any padding at the end.
    size_t size;
    size_t alignment;
    // One of `SPVLOAD_ARGUMENT_*`.
    int64_t kind;
} spvload_argument;

// One argument of `clSetKernelArg`. Hidden ones come last, so the others keep their index.
typedef struct spvload_driver_argument {
    size_t struct_size;
    // The size to pass to `clSetKernelArg`.
    size_t size;
    // One of `SPVLOAD_ARGUMENT_*`.
    int64_t kind;
    // One of `SPVLOAD_PASSING_*`.
    int64_t passing;
    // The size of the host's value, or 0 for a hidden one.
    size_t host_size;
    // With `SPVLOAD_PASSING_VARIABLE`, the variable's name. It stays valid until the thread next
    // calls `spvload_function_driver_argument`.
    const char *variable;
} spvload_driver_argument;

// What a kernel needs and allows on one device. Sizes are in bytes.
typedef struct spvload_attributes {
    size_t struct_size;
    size_t max_block_threads;
    uint64_t static_shared_memory;
    uint64_t max_dynamic_shared_memory;
    uint64_t private_memory;
    // Not 0 if a launch must declare all live allocations with `clSetKernelExecInfo`.
    uint32_t follows_pointers;
    // Not 0 if it can call `abort`.
    uint32_t can_abort;
} spvload_attributes;

// One typed argument of a launch. Unlike the other structs, this one never grows.
typedef struct spvload_arg {
    // One of `SPVLOAD_ARGUMENT_*`, but not `SPVLOAD_ARGUMENT_OPAQUE`.
    int64_t kind;
    // The size in bytes of a value, or of local memory. Other kinds ignore it.
    size_t size;
    // Points to the value, the pointer, the `cl_mem` or the `cl_sampler`. Local memory ignores it.
    const void *value;
} spvload_arg;

// One launch, in HIP's terms.
typedef struct spvload_launch_config {
    size_t struct_size;
    // The host's queue. The loader retains it, at most until the kernel's module is unloaded.
    struct _cl_command_queue *queue;
    // The queue's device. If it is null and the loader has several, the driver is asked.
    struct _cl_device_id *device;
    // Blocks along each axis. None may be 0.
    uint32_t grid[3];
    // Threads in a block along each axis. None may be 0.
    uint32_t block[3];
    // Bytes of dynamic shared memory.
    size_t shared_memory;
    // A pointer to each argument's value, as in HIP's `kernelParams`. Local memory has no entry.
    // An image and its sampler share one entry, which points to a texture object.
    void *const *parameters;
    // In place of `parameters`, the values laid out as the members of a struct, as in HIP's `extra`.
    const void *packed;
    size_t packed_size;
    // Events that must complete first.
    struct _cl_event *const *wait_list;
    size_t wait_count;
    // A number that the host changes whenever it allocates or frees device memory. With 0,
    // pointer arguments and the allocator's list go to the driver at every launch.
    uint64_t memory_epoch;
    // In place of `parameters` and `packed`, one for each argument, local ones and samplers too.
    // Only this form can pass buffers.
    const struct spvload_arg *arguments;
    size_t argument_count;
    // `SPVLOAD_LAUNCH_*`, or 0.
    uint64_t flags;
} spvload_launch_config;

// Where device variables get their memory. It must work until
// `spvload_loader_destroy` returns.
typedef struct spvload_allocator {
    size_t struct_size;
    // Passed to each callback.
    void *user_data;
    // Returns a device address, or 0. With `SPVLOAD_POINTER_DEVICE_ADDRESS`, it also sets
    // `*buffer` to the buffer that starts there. With SVM or USM, the alignment is at most 128, which
    // is `clSVMAlloc`'s default.
    uint64_t (*allocate)(void *user_data,
                         struct _cl_device_id *device,
                         size_t size,
                         size_t alignment,
                         struct _cl_mem **buffer);
    // Frees an allocation once no launch uses it, which may be some time after its module is unloaded.
    void (*release)(void *user_data, struct _cl_device_id *device, uint64_t address, struct _cl_mem *buffer);
    // Returns how many allocations are live on the device, the host's own and those from
    // `allocate`, and writes the starts of up to `capacity` of them.
    size_t (*list)(void *user_data, struct _cl_device_id *device, uint64_t *addresses, size_t capacity);
} spvload_allocator;

// A loader's settings. If a field is zero or null, the environment variable that its comment names
// is used.
typedef struct spvload_options {
    size_t struct_size;
    // The host's context, which the loader retains. If null, the loader opens devices itself.
    struct _cl_context *context;
    // If null, the loader allocates SVM itself, and does not know of the host's allocations.
    const struct spvload_allocator *allocator;
    // One of `SPVLOAD_POINTER_*`: what pointer arguments and the allocator's addresses are.
    int32_t pointer_kind;
    // One of `SPVLOAD_BUILD_*` (`SPVLOAD_BUILD`).
    int32_t build_mode;
    // Extra options for the driver (`SPVLOAD_BUILD_OPTIONS`).
    const char *build_options;
    // Without a context, which device to open (`SPVLOAD_DEVICE`).
    const char *device;
    // The cache folder, or "" for none (`SPVLOAD_CACHE_DIR`).
    const char *cache_dir;
    // The cache's size limit in bytes (`SPVLOAD_CACHE_SIZE`).
    uint64_t cache_size;
    // `SPVLOAD_ON` uses a folder that others can write to (`SPVLOAD_CACHE_TRUST`).
    int32_t trust_cache;
    // `SPVLOAD_ON` builds again with `-cl-opt-disable` if kernels are dropped (`SPVLOAD_RETRY_UNOPTIMISED`).
    int32_t retry_unoptimised;
    // `SPVLOAD_ON` builds in a child process (`SPVLOAD_ISOLATE`).
    int32_t isolate;
    // How long a build in a child process may take. The default is 600.
    uint32_t worker_timeout_seconds;
    // The `spvload` command that runs those builds. The default is the one on `PATH`.
    const char *worker;
    // Switches quirks, as in "all,-subgroup-size" (`SPVLOAD_QUIRKS`).
    const char *quirks;
    // Where to save failed modules (`SPVLOAD_DUMP_DIR`).
    const char *dump_dir;
    // Sets the image and the sampler of a texture object in `parameters` or `packed`. It leaves
    // them null for one that the host does not know. Optional.
    void (*resolve_texture)(void *user_data,
                            uint64_t texture,
                            struct _cl_mem **image,
                            struct _cl_sampler **sampler);
    void *texture_user_data;
    // The bytes that a module gets for `malloc` in device code. The default is 8 MiB, and the least 1 MiB.
    size_t device_heap_size;
} spvload_options;

// What a loader has done. Each field is a number of programs.
typedef struct spvload_counters {
    size_t struct_size;
    // Builds from SPIR-V, whether or not they passed.
    uint64_t builds;
    // Programs that were reused in memory, from another load of the same bytes.
    uint64_t memory_hits;
    // Programs loaded from the disk cache and verified again.
    uint64_t disk_hits;
    // Programs that had to be built because the disk cache did not have them.
    uint64_t disk_misses;
    // Builds that were rejected or failed the check.
    uint64_t failures;
} spvload_counters;

// Takes one of `SPVLOAD_LOG_*` and a message that lasts for the call.
typedef void (*spvload_log_callback)(void *user_data, int32_t level, const char *message);

// Where a module comes from. Give `image` or `path`.
typedef struct spvload_source {
    size_t struct_size;
    // SPIR-V, an offload bundle, a fat-binary wrapper, or an ELF file that has one module.
    const void *image;
    // The image's length, or 0 to work it out from the content. An ELF file, or SPIR-V without
    // kernels, needs the length.
    size_t image_size;
    // A file with one module.
    const char *path;
    // The name in errors. Optional.
    const char *name;
    // Driver options for this module, after the loader's. Optional.
    const char *build_options;
    // Pointers to sources to link in. The first definition of a name wins.
    const struct spvload_source *const *libraries;
    size_t library_count;
} spvload_source;

// Where a device variable is, for as long as its module is loaded.
typedef struct spvload_variable {
    size_t struct_size;
    uint64_t address;
    size_t size;
    // The buffer that holds the variable, or null. It is the allocator's buffer, if that gave one.
    // On a device that has only buffers it is the loader's, and the address is 0.
    struct _cl_mem *buffer;
    // Where it starts in that buffer.
    size_t offset;
} spvload_variable;

#define SPVLOAD_SUCCESS 0

#define SPVLOAD_ERROR_INVALID_VALUE 1

#define SPVLOAD_ERROR_OUT_OF_MEMORY 2

#define SPVLOAD_ERROR_NOT_INITIALIZED 3

#define SPVLOAD_ERROR_INVALID_CONFIGURATION 9

#define SPVLOAD_ERROR_INVALID_SYMBOL 13

#define SPVLOAD_ERROR_INVALID_DEVICE_FUNCTION 98

#define SPVLOAD_ERROR_NO_DEVICE 100

#define SPVLOAD_ERROR_INVALID_DEVICE 101

#define SPVLOAD_ERROR_INVALID_IMAGE 200

#define SPVLOAD_ERROR_NO_BINARY_FOR_GPU 209

#define SPVLOAD_ERROR_FILE_NOT_FOUND 301

#define SPVLOAD_ERROR_SHARED_OBJECT_INIT_FAILED 303

#define SPVLOAD_ERROR_INVALID_HANDLE 400

#define SPVLOAD_ERROR_NOT_FOUND 500

#define SPVLOAD_ERROR_LAUNCH_OUT_OF_RESOURCES 701

#define SPVLOAD_ERROR_LAUNCH_FAILURE 719

#define SPVLOAD_ERROR_NOT_SUPPORTED 801

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The cause of this thread's last error, with advice, or "" if there was none. It is safe to
// print. What the `spvload_error_*` functions return stays valid until the thread's next failed
// call.
const char *spvload_error_message(void);

// The whole link and build log of the last error, or "". It need not be UTF-8. `size` is optional.
const char *spvload_error_log(size_t *size);

// How many kernels the last error found missing.
size_t spvload_error_missing_count(void);

// The exact name of a missing kernel, or null past the last.
const char *spvload_error_missing(size_t index);

// Registers a kernel under a host address, without reading the module. The first registration
// wins. If the module turns out to lack the kernel, the whole module fails.
spvload_status spvload_register_function(struct spvload_loader *loader,
                                         struct spvload_module *module,
                                         const void *address,
                                         const char *name);

// The handle of a module's kernel, by its exact name. This builds nothing.
spvload_status spvload_name_to_handle(struct spvload_loader *loader,
                                      struct spvload_module *module,
                                      const char *name,
                                      const void **function);

// The handle of the kernel registered under a host address. This builds nothing.
spvload_status spvload_address_to_handle(struct spvload_loader *loader,
                                         const void *address,
                                         const void **function);

// The handle of the module's kernel at `index`, not counting helper kernels. Past the last, the
// status is `SPVLOAD_ERROR_NOT_FOUND`.
spvload_status spvload_index_to_handle(struct spvload_loader *loader,
                                       struct spvload_module *module,
                                       size_t index,
                                       const void **function);

// Sets `length` to the length of a kernel's exact name. If `capacity` is not 0, it also writes as
// much of the name as fits, with a NUL.
spvload_status spvload_function_name(struct spvload_loader *loader,
                                     const void *function,
                                     char *name,
                                     size_t capacity,
                                     size_t *length);

// How many arguments a kernel has. Those that a compiler hid are not counted.
spvload_status spvload_function_argument_count(struct spvload_loader *loader,
                                               const void *function,
                                               size_t *count);

// The layout of a kernel's argument.
spvload_status spvload_function_argument(struct spvload_loader *loader,
                                         const void *function,
                                         size_t index,
                                         struct spvload_argument *argument);

// Describes the argument at `index` as `clSetKernelArg` takes it on a device, for a host that
// launches by itself. Past the last, the status is `SPVLOAD_ERROR_NOT_FOUND`. This builds nothing.
spvload_status spvload_function_driver_argument(struct spvload_loader *loader,
                                                const void *function,
                                                struct _cl_device_id *device,
                                                size_t index,
                                                struct spvload_driver_argument *argument);

// A kernel's limits on a device. This builds it.
spvload_status spvload_function_attributes(struct spvload_loader *loader,
                                           const void *function,
                                           struct _cl_device_id *device,
                                           struct spvload_attributes *attributes);

// A new kernel object, for a host that launches by itself. Its hidden arguments are set, and
// `spvload_function_driver_argument` says how to pass the rest. The host releases it, and keeps the
// module loaded while it runs.
spvload_status spvload_function_create_cl_kernel(struct spvload_loader *loader,
                                                 const void *function,
                                                 struct _cl_device_id *device,
                                                 struct _cl_kernel **kernel);

// Queues a kernel, after building its module if this is the first use on the queue's device.
// A kernel that can call `abort` is waited for, unless a flag says not to. `event` is optional, and the host releases it.
spvload_status spvload_launch(struct spvload_loader *loader,
                              const void *function,
                              const struct spvload_launch_config *config,
                              struct _cl_event **event);

// Gives `SPVLOAD_ERROR_LAUNCH_FAILURE`, once, if a kernel of a loaded module has called `abort` on
// the device in a launch that was not waited for. It waits for none, so synchronise first.
spvload_status spvload_check_abort(struct spvload_loader *loader, struct _cl_device_id *device);

// The library's version, such as "0.1.0".
const char *spvload_version(void);

// Makes a loader. `options` is optional. Without a context this calls no driver.
spvload_status spvload_loader_create(const struct spvload_options *options, struct spvload_loader **loader);

// Unloads every module, waits up to 10 s for their launches, and frees the loader. Null is ignored.
void spvload_loader_destroy(struct spvload_loader *loader);

// The device at `index` and its context, both borrowed from the loader. `context` is optional.
// Past the last device, the status is `SPVLOAD_ERROR_INVALID_DEVICE`.
spvload_status spvload_loader_device(struct spvload_loader *loader,
                                     size_t index,
                                     struct _cl_device_id **device,
                                     struct _cl_context **context);

// Reads the counters.
spvload_status spvload_loader_counters(struct spvload_loader *loader, struct spvload_counters *counters);

// Sends the process's log records up to `level` to `callback`. With a null callback they go to
// standard error again, at the level of `SPVLOAD_LOG`. The old callback is not called after this returns.
spvload_status spvload_set_log_callback(spvload_log_callback callback, void *user_data, int32_t level);

// Reads and scans a module now, so the image can be freed afterwards. It is built at first use.
spvload_status spvload_module_load(struct spvload_loader *loader,
                                   const struct spvload_source *source,
                                   struct spvload_module **module);

// Takes a module without reading it or calling the driver. The images must last until it is
// unloaded, and whatever is wrong with them shows at its first use.
spvload_status spvload_module_register(struct spvload_loader *loader,
                                       const struct spvload_source *source,
                                       struct spvload_module **module);

// Unloads a module with its addresses and handles. Launches in flight finish, and are not waited for.
spvload_status spvload_module_unload(struct spvload_loader *loader, struct spvload_module *module);

// Builds and verifies modules ahead of use, on up to `threads` threads, where 0 means one for each
// core. It returns the first failure. `statuses` is optional, and gets each module's status.
spvload_status spvload_modules_build(struct spvload_loader *loader,
                                     struct spvload_module *const *modules,
                                     size_t count,
                                     struct _cl_device_id *device,
                                     size_t threads,
                                     spvload_status *statuses);

// Builds a module, and fills the disk cache even where that is slow, as on PoCL.
spvload_status spvload_module_warm(struct spvload_loader *loader,
                                   struct spvload_module *module,
                                   struct _cl_device_id *device);

// Lends the verified program, with its variables set up, until the module is unloaded.
// With `SPVLOAD_BUILD_KERNEL` there is no one program; use `spvload_function_create_cl_kernel`.
spvload_status spvload_module_cl_program(struct spvload_loader *loader,
                                         struct spvload_module *module,
                                         struct _cl_device_id *device,
                                         struct _cl_program **program);

// Registers a variable under a host address, without reading the module. The first registration wins.
spvload_status spvload_register_variable(struct spvload_loader *loader,
                                         struct spvload_module *module,
                                         const void *address,
                                         const char *name);

// Finds a variable by its registered address. This builds its module and sets up its variables.
spvload_status spvload_variable_by_address(struct spvload_loader *loader,
                                           const void *address,
                                           struct _cl_device_id *device,
                                           struct spvload_variable *variable);

// Finds a variable by its exact name. This builds the module and sets up its variables.
spvload_status spvload_variable_by_name(struct spvload_loader *loader,
                                        struct spvload_module *module,
                                        const char *name,
                                        struct _cl_device_id *device,
                                        struct spvload_variable *variable);

// Gives every module's variables on a device their initial values again, at the same addresses.
// The host sees to it that no kernel is running there.
spvload_status spvload_reset_variables(struct spvload_loader *loader, struct _cl_device_id *device);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* SPVLOAD_H */
