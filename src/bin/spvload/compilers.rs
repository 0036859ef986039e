//! The GPU compilers that run with no GPU, for `verify --compile-for`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;
use spvload::unstable::program::Ocloc;
use spvload::unstable::program::worker::Flags;

use crate::worker::{Client, DeviceReport};

/// Some of the devices that `ocloc` knows. It takes many more names.
pub const INTEL_TARGETS: [&str; 4] = ["intel:tgllp", "intel:dg2", "intel:bmg", "intel:pvc"];

/// A GPU that one of Mesa's shims stands in for. The shim answers the driver's calls to the kernel.
pub struct MesaGpu {
    pub target: &'static str,
    driver: &'static str,
    shim: &'static str,
    /// The variable by which the shim learns the model, and its value.
    model: Option<(&'static str, &'static str)>,
}

pub const MESA_GPUS: [MesaGpu; 5] = [
    MesaGpu {
        target: "mesa:mali-g52",
        driver: "panfrost",
        shim: "panfrost",
        model: Some(("PAN_GPU_ID", "7212")),
    },
    MesaGpu {
        target: "mesa:mali-g610",
        driver: "panfrost",
        shim: "panfrost",
        model: Some(("PAN_GPU_ID", "a867")),
    },
    MesaGpu {
        target: "mesa:adreno-660",
        driver: "freedreno",
        shim: "freedreno",
        model: Some(("FD_GPU_ID", "660")),
    },
    MesaGpu { target: "mesa:apple-m1", driver: "asahi", shim: "asahi", model: None },
    MesaGpu {
        target: "mesa:radeon-navi21",
        driver: "radeonsi",
        shim: "amdgpu",
        model: Some(("AMDGPU_GPU_ID", "navi21")),
    },
];

fn find_library(name: &str) -> Option<PathBuf> {
    let multiarch = format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH);
    let usual =
        ["/usr/local/lib", "/usr/local/lib64", &multiarch, "/usr/lib64", "/usr/lib"].map(PathBuf::from);
    let chosen = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let mut files = std::env::split_paths(&chosen).chain(usual).map(|folder| folder.join(name));
    // Opened, because qemu redirects that into the emulated system's folders, and does not redirect `statx`.
    files.find(|file| std::fs::File::open(file).is_ok()).and_then(|file| std::path::absolute(file).ok())
}

impl MesaGpu {
    /// A client whose workers see this GPU, and the GPU. The error says how to get its compiler.
    pub fn open(&self, flags: Flags, timeout: Duration) -> Result<(Client, DeviceReport), String> {
        let advice = if self.driver == "panfrost" && std::env::consts::ARCH != "aarch64" {
            "distributions build it only for Arm, so run spvload for aarch64 under qemu, as docs/command.md shows"
        } else {
            "install Mesa 25 or later with its shims, which Debian has as mesa-opencl-icd and mesa-drm-shim"
        };
        let find = |name: &str| find_library(name).ok_or_else(|| format!("{name} was not found; {advice}"));
        let (driver, shim) =
            (find("libRusticlOpenCL.so.1")?, find(&format!("lib{}_noop_drm_shim.so", self.shim))?);
        let mut environment: Vec<(&str, OsString)> = vec![
            ("RUSTICL_ENABLE", self.driver.into()),
            ("LD_PRELOAD", shim.into()),
            // ocl-icd reads the first, and Khronos's loader the second.
            ("OCL_ICD_VENDORS", driver.clone().into()),
            ("OCL_ICD_FILENAMES", driver.into()),
        ];
        environment.extend(self.model.map(|(variable, model)| (variable, model.into())));
        let environment =
            environment.into_iter().map(|(variable, value)| (variable.to_owned(), value)).collect();
        let client = Client::new(flags, timeout).with_environment(environment);
        let device = client
            .devices(&[])
            .unwrap_or_default()
            .into_iter()
            .find(|device| device.platform == "rusticl" && device.takes_spirv);
        let device = device
            .ok_or_else(|| format!("this Mesa has no {} driver that takes SPIR-V; {advice}", self.driver))?;
        Ok((client, device))
    }
}

#[derive(Serialize)]
pub struct Found {
    /// Its name and version.
    pub compiler: String,
    pub targets: Vec<String>,
}

pub fn find_all() -> Vec<Found> {
    let mut found: Vec<Found> = Vec::new();
    if let Ok(ocloc) = Ocloc::find() {
        let known = INTEL_TARGETS.iter().filter(|target| ocloc.profile(&target["intel:".len()..]).is_ok());
        found.push(Found {
            compiler: format!("ocloc {}", ocloc.version),
            targets: known.map(|&target| target.to_owned()).collect(),
        });
    }
    let mut mesa: Option<Found> = None;
    for gpu in &MESA_GPUS {
        if let Ok((_, device)) =
            gpu.open(Flags { no_cache: true, ..Flags::default() }, Duration::from_secs(60))
        {
            let new = || Found { compiler: format!("Mesa {}", device.driver), targets: Vec::new() };
            mesa.get_or_insert_with(new).targets.push(gpu.target.to_owned());
        }
    }
    found.extend(mesa);
    found
}
