// Owning C++17 handles for spvload.h, with errors as exceptions. get() gives the C handle.
#ifndef SPVLOAD_HPP
#define SPVLOAD_HPP

#include <spvload.h>

#include <memory>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace spvload {

// The calling thread's last error, copied.
class Error : public std::runtime_error {
 public:
  explicit Error(spvload_status status) : std::runtime_error(spvload_error_message()), status_(status) {
    size_t size = 0;
    const char *log = spvload_error_log(&size);
    log_.assign(log, size);
    for (size_t i = 0; i < spvload_error_missing_count(); i++) missing_.emplace_back(spvload_error_missing(i));
  }

  spvload_status status() const noexcept { return status_; }
  const std::string &log() const noexcept { return log_; }
  const std::vector<std::string> &missing() const noexcept { return missing_; }

 private:
  spvload_status status_;
  std::string log_;
  std::vector<std::string> missing_;
};

inline void check(spvload_status status) {
  if (status != SPVLOAD_SUCCESS) throw Error(status);
}

// One of spvload.h's structs, zeroed and with its struct_size set.
template <class Struct> Struct make() noexcept {
  Struct value{};
  value.struct_size = sizeof value;
  return value;
}

// Unloads its module when it is destroyed, and keeps the loader alive until then.
class Module {
 public:
  Module() = default;
  Module(Module &&other) noexcept { *this = std::move(other); }
  Module &operator=(Module &&other) noexcept {
    if (this != &other) {
      reset();
      loader_ = std::move(other.loader_);
      module_ = std::exchange(other.module_, nullptr);
    }
    return *this;
  }
  ~Module() { reset(); }

  spvload_module *get() const noexcept { return module_; }

  void reset() noexcept {
    if (module_) spvload_module_unload(loader_.get(), std::exchange(module_, nullptr));
    loader_.reset();
  }

  void register_function(const void *address, const char *name) const {
    check(spvload_register_function(loader_.get(), module_, address, name));
  }

  void register_variable(const void *address, const char *name) const {
    check(spvload_register_variable(loader_.get(), module_, address, name));
  }

  const void *function(const char *name) const {
    const void *handle = nullptr;
    check(spvload_name_to_handle(loader_.get(), module_, name, &handle));
    return handle;
  }

  spvload_variable variable(const char *name, _cl_device_id *device = nullptr) const {
    auto found = make<spvload_variable>();
    check(spvload_variable_by_name(loader_.get(), module_, name, device, &found));
    return found;
  }

  void build(_cl_device_id *device = nullptr) const {
    check(spvload_modules_build(loader_.get(), &module_, 1, device, 1, nullptr));
  }

 private:
  friend class Loader;
  std::shared_ptr<spvload_loader> loader_;
  spvload_module *module_ = nullptr;
};

// Copies share one loader.
class Loader {
 public:
  explicit Loader(const spvload_options &options = make<spvload_options>()) {
    spvload_loader *loader = nullptr;
    check(spvload_loader_create(&options, &loader));
    loader_.reset(loader, spvload_loader_destroy);
  }

  spvload_loader *get() const noexcept { return loader_.get(); }

  Module load(const spvload_source &source) const { return add(spvload_module_load, source); }
  Module register_module(const spvload_source &source) const { return add(spvload_module_register, source); }

  void launch(const void *function, const spvload_launch_config &config, _cl_event **event = nullptr) const {
    check(spvload_launch(get(), function, &config, event));
  }

  spvload_variable variable(const void *address, _cl_device_id *device = nullptr) const {
    auto found = make<spvload_variable>();
    check(spvload_variable_by_address(get(), address, device, &found));
    return found;
  }

  spvload_counters counters() const {
    auto found = make<spvload_counters>();
    check(spvload_loader_counters(get(), &found));
    return found;
  }

 private:
  template <class Call> Module add(Call call, const spvload_source &source) const {
    Module added;
    check(call(get(), &source, &added.module_));
    added.loader_ = loader_;
    return added;
  }

  std::shared_ptr<spvload_loader> loader_;
};

}  // namespace spvload

#endif
