//! The entry points that the header calls under `-fgpu-default-stream=per-thread`. Each makes the
//! ordinary call, with the stream 0 meaning the calling thread's own stream.

use std::ffi::c_void;

use super::launch::dim3;
use super::stream::{HostFunction, StreamCallback};
use super::{launch, memory, pitched, stream, symbol};
use crate::core::{Status, with_per_thread_default};

type List = *const *const c_void;

macro_rules! per_thread {
    ($($name:ident = $module:ident::$plain:ident($($argument:ident: $ty:ty),*);)*) => {$(
        #[unsafe(no_mangle)]
        #[allow(unused_unsafe)]
        pub unsafe extern "C" fn $name($($argument: $ty),*) -> Status {
            // SAFETY: the contract is the same.
            with_per_thread_default(|| unsafe { $module::$plain($($argument),*) })
        }
    )*};
}

per_thread! {
    hipLaunchCooperativeKernel_spt = launch::hipLaunchCooperativeKernel(
        function: usize, grid: dim3, block: dim3, parameters: List, shared: u32, stream: usize);
    hipLaunchKernel_spt = launch::hipLaunchKernel(
        function: usize, grid: dim3, block: dim3, parameters: List, shared: usize, stream: usize);
    hipModuleLaunchKernel_spt = launch::hipModuleLaunchKernel(
        function: usize, grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32, block_y: u32, block_z: u32,
        shared: u32, stream: usize, parameters: List, extra: List);
    hipMemcpy_spt = memory::hipMemcpy(to: usize, from: usize, size: usize, kind: i32);
    hipMemcpyAsync_spt = memory::hipMemcpyAsync(to: usize, from: usize, size: usize, kind: i32, stream: usize);
    hipMemcpyHtoD_spt = memory::hipMemcpyHtoD(to: usize, from: usize, size: usize);
    hipMemcpyDtoH_spt = memory::hipMemcpyDtoH(to: usize, from: usize, size: usize);
    hipMemcpyDtoD_spt = memory::hipMemcpyDtoD(to: usize, from: usize, size: usize);
    hipMemset_spt = memory::hipMemset(to: usize, value: i32, size: usize);
    hipMemsetAsync_spt = memory::hipMemsetAsync(to: usize, value: i32, size: usize, stream: usize);
    hipMemsetD16Async_spt = memory::hipMemsetD16Async(to: usize, value: u16, count: usize, stream: usize);
    hipMemsetD32Async_spt = memory::hipMemsetD32Async(to: usize, value: i32, count: usize, stream: usize);
    hipMemcpy2D_spt = pitched::hipMemcpy2D(
        to: usize, to_pitch: usize, from: usize, from_pitch: usize, width: usize, height: usize, kind: i32);
    hipMemcpy2DAsync_spt = pitched::hipMemcpy2DAsync(
        to: usize, to_pitch: usize, from: usize, from_pitch: usize, width: usize, height: usize, kind: i32,
        stream: usize);
    hipMemset2D_spt = pitched::hipMemset2D(to: usize, pitch: usize, value: i32, width: usize, height: usize);
    hipMemset2DAsync_spt = pitched::hipMemset2DAsync(
        to: usize, pitch: usize, value: i32, width: usize, height: usize, stream: usize);
    hipMemcpyToSymbol_spt = symbol::hipMemcpyToSymbol(to: usize, from: usize, size: usize, offset: usize, kind: i32);
    hipMemcpyFromSymbol_spt = symbol::hipMemcpyFromSymbol(to: usize, from: usize, size: usize, offset: usize, kind: i32);
    hipMemcpyToSymbolAsync_spt = symbol::hipMemcpyToSymbolAsync(
        to: usize, from: usize, size: usize, offset: usize, kind: i32, stream: usize);
    hipMemcpyFromSymbolAsync_spt = symbol::hipMemcpyFromSymbolAsync(
        to: usize, from: usize, size: usize, offset: usize, kind: i32, stream: usize);
    hipStreamSynchronize_spt = stream::hipStreamSynchronize(stream: usize);
    hipStreamQuery_spt = stream::hipStreamQuery(stream: usize);
    hipStreamWaitEvent_spt = stream::hipStreamWaitEvent(stream: usize, event: usize, flags: u32);
    hipEventRecord_spt = stream::hipEventRecord(event: usize, stream: usize);
    hipLaunchHostFunc_spt = stream::hipLaunchHostFunc(stream: usize, function: Option<HostFunction>, data: usize);
    hipStreamAddCallback_spt = stream::hipStreamAddCallback(
        stream: usize, callback: Option<StreamCallback>, data: usize, flags: u32);
}
