//! Runs a compiled kernel on the first device that takes SPIR-V, and checks its numbers.

use std::ptr::null_mut;

use spvload::opencl3::command_queue::CommandQueue;
use spvload::opencl3::memory::{Buffer, CL_MEM_READ_WRITE};
use spvload::opencl3::types::CL_BLOCKING;
use spvload::{Arg, Launch, Loader};

const COUNT: usize = 1000;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let loader = Loader::new()?;
    let device = loader.default_device()?;
    let context = device.context()?;
    let queue = CommandQueue::create_default(&context, 0)?;
    let saxpy = loader.load(include_bytes!("../spirv/fixtures/basic.spv"))?.kernel("saxpy")?;

    let mut numbers: Vec<f32> = (0..COUNT).map(|index| index as f32).collect();
    // SAFETY: the kernel touches one element for each work-item, and the buffer has that many.
    unsafe {
        let mut buffer = Buffer::<f32>::create(&context, CL_MEM_READ_WRITE, COUNT, null_mut())?;
        queue.enqueue_write_buffer(&mut buffer, CL_BLOCKING, 0, &numbers, &[])?;
        saxpy.launch(
            &Launch::new(&queue, [COUNT]),
            &[Arg::value(&2f32), Arg::buffer(&buffer), Arg::buffer(&buffer)],
        )?;
        queue.enqueue_read_buffer(&buffer, CL_BLOCKING, 0, &mut numbers, &[])?;
    }
    if let Some(wrong) = (0..COUNT).find(|&index| numbers[index] != 3.0 * index as f32) {
        return Err(format!("element {wrong} is {}", numbers[wrong]).into());
    }
    println!(
        "saxpy on {}: all {COUNT} results are right, such as 2 × 999 + 999 = {}",
        device.name(),
        numbers[999]
    );
    let counters = loader.counters();
    println!("builds: {}, cache hits: {}", counters.builds, counters.disk_hits);
    Ok(())
}
