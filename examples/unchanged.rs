//! A plain OpenCL program, to be started by `spvload run`. It builds a SPIR-V file, and lists its
//! kernels. Nothing of spvload is used but its copy of the `opencl3` bindings.

use spvload::opencl3::context::Context;
use spvload::opencl3::device::{CL_DEVICE_TYPE_ALL, Device, get_all_devices};
use spvload::opencl3::program::Program;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args().nth(1).ok_or("usage: unchanged FILE.spv")?;
    let takes_spirv = |device: &Device| device.il_version().is_ok_and(|versions| versions.contains("SPIR-V"));
    let device = get_all_devices(CL_DEVICE_TYPE_ALL)?.into_iter().map(Device::new).find(takes_spirv);
    let context = Context::from_device(&device.ok_or("no device takes SPIR-V")?)?;
    let mut program = Program::create_from_il(&context, &std::fs::read(&path)?)?;
    match program.build(context.devices(), "") {
        Ok(()) => println!("{path} has the kernels {}", program.get_kernel_names()?),
        Err(error) => println!("{path} did not build: {error}"),
    }
    Ok(())
}
