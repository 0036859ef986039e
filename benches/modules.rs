//! The modules under test.

use std::path::{Path, PathBuf};

use crate::harness::{Bench, Result, output_of};

impl Bench {
    /// What clang makes of `count` kernels, `k0` and so on, that each compute `y = a * x + index`.
    /// An edit changes the last one.
    pub fn kernels(&self, count: usize, is_edited: bool) -> Result<String> {
        let name = format!("{count}{}", if is_edited { "-edited" } else { "" });
        let kernel =
            |index: usize| kernel(index, &(index + usize::from(is_edited && index == count - 1)).to_string());
        self.compiled(&name, &(0..count).map(kernel).collect::<String>())
    }

    /// The SPIR-V of some HIP.
    pub fn compiled(&self, name: &str, source: &str) -> Result<String> {
        let module = self.folder.join(format!("{name}.spv"));
        if !module.exists() {
            let file = module.with_extension("hip");
            std::fs::write(&file, source)?;
            let options = ["--offload-device-only", "--no-gpu-bundle-output", "-o"];
            output_of(self.hipcc().args(options).args([&module, &file]))?;
        }
        Ok(module.to_string_lossy().into_owned())
    }
}

/// `y = a * x + term`
pub fn kernel(index: usize, term: &str) -> String {
    format!(
        "extern \"C\" __global__ void k{index}(float *y, const float *x, float a) {{
        int i = blockIdx.x * blockDim.x + threadIdx.x; y[i] = a * x[i] + {term}; }}\n"
    )
}

/// rocThrust's set operations from chipStar's tests: 1.9 MB and 73 kernels.
pub fn lookback() -> Option<String> {
    let Some(corpus) = std::env::var_os("SPVLOAD_CORPUS") else {
        eprintln!("SPVLOAD_CORPUS is not set, so lookback_set_ops.spv is left out");
        return None;
    };
    Some(Path::new(&corpus).join("chipstar/lookback_set_ops.spv").to_string_lossy().into_owned())
}

/// The corpus's modules, but for [`lookback`].
pub fn corpus() -> Vec<String> {
    let entries =
        |folder: &Path| std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let root = std::env::var_os("SPVLOAD_CORPUS").unwrap_or_default();
    let files = entries(root.as_ref()).flat_map(|folder| entries(&folder).collect::<Vec<PathBuf>>());
    let names = files.map(|file| file.to_string_lossy().into_owned());
    names.filter(|name| name.ends_with(".spv") && !name.ends_with("lookback_set_ops.spv")).collect()
}

/// The kernel whose slice has the median size.
pub fn median_kernel(module: &str) -> Result<String> {
    let mut slices =
        spvload::unstable::program::slices(&spvload::spirv::Spirv::parse(std::fs::read(module)?)?)?;
    slices.sort_by_key(|slice| slice.bytes().len());
    Ok(slices[slices.len() / 2].kernels()[0].name().to_owned())
}
