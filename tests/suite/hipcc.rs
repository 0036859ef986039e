//! The HIP compiler, and the build systems that call it.

use crate::support::install::prefix;
use crate::support::{Run, Sandbox, first_driver};

const LIBRARY: &str = "extern __shared__ int cells[];
    static __device__ int offset;
    int start(int value) { return hipMemcpyToSymbol(offset, &value, 4); }
    __device__ int shifted(int i) { return cells[i] + offset; }";
const PROGRAM: &str = r#"#include <hip/hip_runtime.h>
    extern __shared__ int cells[];
    #ifdef APART
    __device__ int shifted(int);
    int start(int);
    #else
    __device__ int shifted(int i) { return cells[i] + 30; }
    int start(int) { return 0; }
    #endif
    __global__ void fill(int *out) { cells[threadIdx.x] = 4 * threadIdx.x, __syncthreads(), *out = shifted(3); }
    int main() {
      int *out;
      if (start(30) || hipMallocManaged(&out, 4)) return 1;
      fill<<<1, 4, 16>>>(out);
      if (hipDeviceSynchronize()) return 1;
    #ifdef __OPTIMIZE__
      printf("optimised %d\n", *out);
    #else
      printf("plain %d\n", *out);
    #endif
    }"#;

fn with_sources() -> Sandbox {
    let sandbox = Sandbox::new(&first_driver());
    sandbox.write("library.hip", LIBRARY);
    sandbox.write("main.cpp", PROGRAM);
    sandbox
}

#[test]
#[ignore = "needs clang 19 and llvm-spirv"]
fn device_code_links_across_objects_and_static_libraries() {
    let sandbox = with_sources();
    sandbox.write("inputs", "-lparts \"libparts.a\"");
    let line = "spvload-hipcc -fgpu-rdc -c library.hip && ar rc libparts.a library.o &&
        spvload-hipcc -fgpu-rdc -DAPART --hip-link main.cpp -L. @inputs -lamdhip64 -o app && ./app && spvload verify app";
    sandbox.shell(line).exits(0).says("optimised 42").says("1 verified");
}

#[test]
#[ignore = "needs clang 19 and llvm-spirv"]
fn a_makefile_finds_hipcc_and_a_debug_build_stays_one() {
    let sandbox = with_sources();
    sandbox.write("Makefile", "app:\n\thipcc --offload-arch=gfx90a -g main.cpp --std c++17 -DHIP_API_PER_THREAD_DEFAULT_STREAM -o app\n");
    let line = format!("PATH={}/libexec/spvload/bin:$PATH make && ./app", prefix().display());
    sandbox.shell(&line).exits(0).says("plain 42");
}

#[test]
#[ignore = "needs clang 19 and llvm-spirv"]
fn cmake_finds_hip_for_stock_clang_and_for_ours() {
    let sandbox = with_sources();
    sandbox.write("host.c", "#include <hip/hip_runtime_api.h>\nint start(void) { return hipInit(0); }");
    let project = "cmake_minimum_required(VERSION 3.16)\nproject(app C CXX)\nfind_package(hip 6 REQUIRED)
        find_package(hiprtc REQUIRED)\nadd_library(host host.c)\ntarget_link_libraries(host hip::host hiprtc::hiprtc)
        add_executable(app main.cpp)\ntarget_link_libraries(app hip::device host)\n";
    sandbox.write("CMakeLists.txt", project);
    for compiler in ["clang++-19", "spvload-hipcc"] {
        let configure =
            format!("cmake -B {compiler} -DCMAKE_CXX_COMPILER={compiler} -DCMAKE_BUILD_TYPE=Debug");
        sandbox
            .shell(&format!("{configure} && make -C {compiler} && {compiler}/app"))
            .exits(0)
            .says("plain 42");
    }
}

#[test]
#[ignore = "needs clang 19 and llvm-spirv"]
fn c_is_compiled_as_c() {
    let sandbox = with_sources();
    for file in ["plain.c", "other.txt"] {
        sandbox.write(file, format!("int {}(void) {{ int class = sizeof 'a'; return class; }}", &file[..5]));
    }
    sandbox.write("user.hip", r#"extern "C" int plain(), other(); int main() { return plain() + other(); }"#);
    sandbox.shell("spvload-hipcc user.hip plain.c -x c other.txt -o app && ./app").exits(8);
}

#[test]
#[ignore = "needs clang 19 and llvm-spirv"]
fn what_is_left_out_is_named_with_the_way_out() {
    let sandbox = Sandbox::new("none");
    let source = "#include <hipblas/hipblas.h>
        void f(hipGraph_t graph) { hipGraphLaunch(0, 0); }
        __device__ float g() { return tex2D<float>(0, 0, 0); }";
    sandbox.write("absent.hip", source);
    let ran = sandbox.shell("spvload-hipcc -c absent.hip").exits(1);
    for what in ["<hipblas/hipblas.h>", "graphs", "textures, surfaces or arrays"] {
        assert!(ran.stderr.contains(&format!("has no {what}; use chipStar")), "{}", ran.stderr);
    }
}

#[test]
#[ignore = "needs clang and llvm-spirv, versions 15 and 19"]
fn a_clang_or_translator_that_cannot_work_is_named() {
    let sandbox = with_sources();
    let fails = |setting: &str| sandbox.shell(&format!("{setting} spvload-hipcc -c library.hip")).exits(1);
    fails("SPVLOAD_CLANG=nothing").says("nothing is not on PATH. Install clang-19");
    fails("SPVLOAD_CLANG=g++").says("g++ is not clang");
    fails("SPVLOAD_CLANG=clang++-15").says("is clang 15, which is too old");
    sandbox.shell("mkdir old broken; ln -s $(which llvm-spirv-15) old/llvm-spirv-19; ln -s /bin/false broken/llvm-spirv-19").exits(0);
    fails("PATH=$PWD/old:$PATH").says("is for LLVM 15, and cannot read what clang 19 writes");
    fails("PATH=$PWD/broken:$PATH").says("llvm-spirv-19 does not work");
}
