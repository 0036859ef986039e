//! `spvload inspect`.

use std::collections::HashMap;
use std::path::PathBuf;

use serde::Serialize;
use serde_json::{Value, json};
use spvload::spirv::{Argument, Import, KernelInfo};
use spvload::unstable::driver_arguments;
use spvload::unstable::program::{Prepared, Shipped};
use spvload::unstable::text::{display_name, escape, hex};
use spvload::{Passing, Source};

use crate::Status;
use crate::args::InspectArgs;
use crate::inputs::{self, Remark};
use crate::output::{self, BAD, Output, SCHEMA, STRONG, count, summary_of};

/// Every OpenCL module declares these, so they say nothing about a kernel.
const BASIC_CAPABILITIES: &[&str] = &["Addresses", "Kernel", "Linkage", "Int8", "Int16", "Int64"];

#[derive(Serialize)]
struct ModuleFacts {
    source: String,
    sha256: String,
    bytes: usize,
    spirv: String,
    address_bits: u32,
    capabilities: Vec<String>,
    extensions: Vec<String>,
    kernels: Vec<KernelFacts>,
    imports: Vec<ImportFacts>,
    exports: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    disassembly: Option<String>,
}

#[derive(Serialize)]
struct KernelFacts {
    name: String,
    helper: bool,
    arguments: Vec<ArgumentFacts>,
    work_group_size: Option<[u32; 3]>,
    subgroup_size: Option<u32>,
    capabilities: Vec<String>,
    imports: Vec<String>,
}

#[derive(Serialize)]
struct ArgumentFacts {
    kind: String,
    size: usize,
    alignment: usize,
    /// "direct", "widened", "spilled" or "hidden".
    passing: &'static str,
    /// The size of the host's value, where that is widened or spilled.
    host_size: Option<usize>,
    /// The device variable that a hidden argument points to.
    variable: Option<String>,
}

impl ArgumentFacts {
    fn new(argument: &Argument, passing: Option<&Passing>) -> Self {
        let (passing, host_size, variable) = match passing {
            Some(Passing::Widened(size)) => ("widened", Some(*size), None),
            Some(Passing::Spilled(size)) => ("spilled", Some(*size), None),
            Some(Passing::Variable(name)) => ("hidden", None, Some(name.clone())),
            _ => ("direct", None, None),
        };
        let (kind, size, alignment) = (argument.kind().to_string(), argument.size(), argument.alignment());
        Self { kind, size, alignment, passing, host_size, variable }
    }
}

#[derive(Serialize)]
struct ImportFacts {
    symbol: String,
    variable: bool,
    /// "driver", "spvload", "SYCL", or null where nothing is known to supply it.
    supplied_by: Option<&'static str>,
    kernels: Vec<String>,
    /// Whether the list of kernels is incomplete.
    cut: bool,
}

pub fn run(args: &InspectArgs, out: &mut Output) -> Status {
    let mut modules: Vec<ModuleFacts> = Vec::new();
    let mut damaged: Vec<Remark> = Vec::new();
    let mut left = inputs::for_each_module(&args.inputs.paths, &mut |source, found| match found {
        Ok(module) if args.json => modules.push(facts(source, &module, args.disassemble)),
        Ok(module) => show(&facts(source, &module, args.disassemble), args.verbose, out),
        Err(error) => damaged.push(Remark::new(source, summary_of(&error))),
    });
    let units = || {
        left.builds
            .iter()
            .flat_map(|(source, build)| build.units().iter().map(move |unit| (source, build, unit)))
    };
    let mut opencl_c: Vec<Value> = Vec::new();
    for (source, build, unit) in units() {
        let (bytes, headers): (usize, Vec<&PathBuf>) =
            (build.file(&unit.text).len(), unit.headers.iter().map(|(path, _)| path).collect());
        opencl_c
            .push(json!({ "source": source, "bytes": bytes, "options": unit.options, "headers": headers }));
        if !args.json {
            let options = escape(unit.options.as_deref().unwrap_or_default());
            out.line(format_args!(
                "{STRONG}{}{STRONG:#}: OpenCL C, {bytes} bytes, {}, options \"{options}\"",
                escape(source),
                count(headers.len(), "header")
            ));
        }
    }
    left.warn_of_unchecked();
    let status = if damaged.is_empty() { Status::Passed } else { Status::Failed }.and(left.print_errors());
    damaged.iter().for_each(|remark| output::error(&format!("{}: {}", remark.source, remark.message)));
    if args.json {
        left.errors.append(&mut damaged);
        out.json(
            &json!({ "schema": SCHEMA, "modules": modules, "opencl_c": opencl_c, "errors": left.errors, "skipped": left.skipped }),
        );
    }
    status
}

fn facts(source: String, shipped: &Shipped, disassemble: bool) -> ModuleFacts {
    let module = &shipped.spirv;
    let exported: Vec<String> = shipped.libraries.iter().flat_map(|(_, library)| library.exports()).collect();
    let is_from_sycl =
        |symbol: &str| shipped.requirements.is_supplied(symbol) || exported.iter().any(|name| name == symbol);
    let import = |import: &Import| ImportFacts {
        symbol: import.symbol().to_owned(),
        variable: import.is_variable(),
        supplied_by: import
            .is_built_in()
            .then_some("driver")
            .or(spvload::is_supplied(import.symbol()).then_some("spvload"))
            .or(is_from_sycl(import.symbol()).then_some("SYCL")),
        kernels: import.chains().iter().map(|chain| chain.kernel().to_owned()).collect(),
        cut: import.is_cut(),
    };
    let imports: Vec<ImportFacts> = module.imports().iter().map(import).collect();
    let mut reached: HashMap<&str, Vec<String>> = HashMap::new();
    for import in &imports {
        import
            .kernels
            .iter()
            .for_each(|kernel| reached.entry(kernel).or_default().push(import.symbol.clone()));
    }
    // If the compiler's notes in a module cannot be understood, the module is shown without them.
    let prepared = Prepared::new(&mut Source::bytes(module.bytes())).ok();
    let arguments = |index: usize, kernel: &KernelInfo| {
        let described =
            prepared.as_ref().map(|prepared| driver_arguments(prepared, index)).unwrap_or_default();
        let facts = |(at, argument)| {
            ArgumentFacts::new(argument, described.get::<usize>(at).map(|found| &found.passing))
        };
        kernel.arguments().iter().enumerate().map(facts).collect()
    };
    let kernels = module.kernels().iter().enumerate().zip(module.kernel_capabilities()).map(
        |((index, kernel), capabilities)| KernelFacts {
            name: kernel.name().to_owned(),
            helper: spvload::is_helper_kernel(kernel.name()),
            arguments: arguments(index, kernel),
            work_group_size: kernel.work_group_size(),
            subgroup_size: kernel.subgroup_size(),
            capabilities,
            imports: reached.remove(kernel.name()).unwrap_or_default(),
        },
    );
    ModuleFacts {
        source,
        sha256: hex(module.sha256()),
        bytes: module.bytes().len(),
        spirv: format!("{}.{}", module.version().0, module.version().1),
        address_bits: module.address_bits(),
        capabilities: module.capabilities(),
        extensions: module.extensions().to_vec(),
        kernels: kernels.collect(),
        imports,
        exports: module.exports(),
        disassembly: disassemble.then(|| module.disassemble()),
    }
}

fn show(module: &ModuleFacts, verbose: bool, out: &mut Output) {
    fn list(out: &mut Output, label: &str, items: impl IntoIterator<Item = String>) {
        let items: Vec<String> = items.into_iter().collect();
        if !items.is_empty() {
            out.line(format_args!("{label}: {}", escape(&items.join(", "))));
        }
    }
    let kernels: Vec<&KernelFacts> =
        module.kernels.iter().filter(|kernel| verbose || !kernel.helper).collect();
    out.line(format_args!(
        "{STRONG}{}{STRONG:#}: SPIR-V {}, {}-bit, {} bytes, {}",
        escape(&module.source),
        module.spirv,
        module.address_bits,
        module.bytes,
        count(kernels.len(), "kernel")
    ));
    out.line(format_args!("  sha256: {}", module.sha256));
    list(out, "  capabilities", module.capabilities.iter().cloned());
    list(out, "  extensions", module.extensions.iter().cloned());
    for kernel in kernels {
        let shown = display_name(&kernel.name, verbose);
        out.line(format_args!(
            "  kernel {STRONG}{shown}{STRONG:#}{}",
            if kernel.helper { " (helper)" } else { "" }
        ));
        if kernel.name.starts_with("_Z") && (verbose || kernel.name.len() <= 80) {
            out.line(format_args!("    symbol: {}", escape(&kernel.name)));
        }
        for (index, argument) in kernel.arguments.iter().enumerate() {
            let layout = format!(", {}, aligned to {}", count(argument.size, "byte"), argument.alignment);
            let origin = match (argument.host_size, &argument.variable) {
                (Some(size), _) => format!(", {} from a value of {}", argument.passing, count(size, "byte")),
                (_, Some(name)) => format!(", hidden, to the variable {}", display_name(name, verbose)),
                _ => String::new(),
            };
            out.line(format_args!(
                "    argument {index}: {}{}{origin}",
                argument.kind,
                if argument.kind == "value" { &layout } else { "" }
            ));
        }
        let group = kernel.work_group_size.map(|[x, y, z]| format!("work-groups of {x}×{y}×{z}"));
        let subgroup = kernel.subgroup_size.map(|size| format!("subgroups of {size}"));
        let notable = kernel.capabilities.iter().filter(|name| !BASIC_CAPABILITIES.contains(&name.as_str()));
        list(out, "    requires", group.into_iter().chain(subgroup).chain(notable.cloned()));
        list(out, "    imports", kernel.imports.iter().map(|symbol| display_name(symbol, verbose)));
    }
    for import in &module.imports {
        let origin = import.supplied_by.map_or_else(
            || format!("{BAD}unresolved{BAD:#}"),
            |who| format!("supplied by {}", who.replace("driver", "the driver")),
        );
        out.line(format_args!(
            "  import {}: {origin}, reached by {}{}",
            display_name(&import.symbol, verbose),
            count(import.kernels.len(), "kernel"),
            if import.cut { " or more" } else { "" }
        ));
    }
    module.disassembly.iter().for_each(|text| out.line(text));
}
