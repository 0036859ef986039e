//! Cuts out what some kernels reach, as a module of its own.
//!
//! Ids are numbered in the order in which a walk from the kernels meets them, and names and
//! debug information go. So a slice does not depend on what else its module held.

use rspirv::spirv::{Capability, LinkageType, Op};

use crate::spirv::ir::Field::{Callee, Target};
use crate::spirv::ir::{Draft, Inst, Result, function_id, refuse};
use crate::spirv::{HashMap, Spirv};

#[derive(Clone, Copy)]
enum Place {
    Set(usize),
    Source(usize),
    AliasScope(usize),
    Global(usize),
    Function(usize),
}

pub struct Slicer {
    whole: Draft,
    places: HashMap<u32, Place>,
    /// Positions in each section, by the id that they are about.
    annotations: HashMap<u32, Vec<usize>>,
    modes: HashMap<u32, Vec<usize>>,
    forward_pointers: HashMap<u32, usize>,
    descriptions: Descriptions,
}

/// What `clGetKernelArgInfo` is answered from.
#[derive(Default)]
struct Descriptions {
    names: HashMap<u32, Inst>,
    /// By a kernel's name: the strings that give its arguments' types.
    types: HashMap<Vec<u8>, Vec<Inst>>,
}

impl Descriptions {
    fn of(whole: &Draft) -> Self {
        let names = whole.names.iter().filter(|inst| inst.op() == Op::Name);
        let mut types: HashMap<Vec<u8>, Vec<Inst>> = HashMap::default();
        for inst in &whole.sources {
            // Such as "kernel_arg_type.scale.float*,float,".
            if let [b"kernel_arg_type" | b"kernel_arg_type_qual", kernel, ..] =
                inst.text().split(|&byte| byte == b'.').collect::<Vec<&[u8]>>()[..]
            {
                types.entry(kernel.to_vec()).or_default().push(inst.clone());
            }
        }
        Self { names: names.map(|inst| (inst.get(Target), inst.clone())).collect(), types }
    }
}

impl Slicer {
    /// Refuses a module in which not every reference can be followed.
    pub fn new(module: &Spirv<'_>, keeps_descriptions: bool) -> Result<Self> {
        let mut whole = Draft::new(module)?;
        whole.require_known_instructions()?;
        if module.declares(Capability::FunctionPointersINTEL) {
            return refuse("it uses function pointers");
        }
        if module.declares(Capability::DeviceEnqueue) && whole.functions.iter().flatten().any(enqueues) {
            return refuse("its kernels enqueue other kernels");
        }
        let descriptions =
            if keeps_descriptions { Descriptions::of(&whole) } else { Descriptions::default() };
        whole.strip_debug_info();
        whole.entry_points.retain(Inst::is_kernel);
        // Nothing links to a slice, and a driver can drop a function only if it is internal.
        let functions: crate::spirv::HashSet<u32> = whole.functions.iter().map(|f| function_id(f)).collect();
        whole.annotations.retain(|inst| {
            !(functions.contains(&inst.get(Target))
                && inst.linkage().is_some_and(|(_, kind)| kind != Some(LinkageType::Import)))
        });

        let mut places: HashMap<u32, Place> = HashMap::default();
        let mut forward_pointers: HashMap<u32, usize> = HashMap::default();
        let sections = [
            (&whole.sets, Place::Set as fn(usize) -> Place),
            (&whole.sources, Place::Source),
            (&whole.alias_scopes, Place::AliasScope),
            (&whole.globals, Place::Global),
        ];
        for (section, place) in sections {
            for (at, inst) in section.iter().enumerate() {
                if let Some(id) = inst.id {
                    places.insert(id, place(at));
                } else if inst.op() == Op::TypeForwardPointer {
                    forward_pointers.insert(inst.get(Target), at);
                } else {
                    return refuse(format!("it declares something with {:?}", inst.op()));
                }
            }
        }
        let functions = whole.functions.iter().enumerate();
        places.extend(functions.map(|(at, function)| (function_id(function), Place::Function(at))));
        let (annotations, modes) = (by_target(&whole.annotations), by_target(&whole.modes));
        Ok(Self { whole, places, annotations, modes, forward_pointers, descriptions })
    }

    /// The module of these kernels alone, in the order given.
    pub fn slice(&self, kernels: &[usize]) -> Result<Spirv<'static>> {
        self.draft(kernels)?.finish()
    }

    /// The same as one kernel, which is told which of them to be.
    pub fn fused_slice(&self, kernels: &[usize]) -> Result<Spirv<'static>> {
        let mut draft = self.draft(kernels)?;
        draft.fuse_kernels()?;
        draft.finish()
    }

    fn draft(&self, kernels: &[usize]) -> Result<Draft> {
        let whole = &self.whole;
        let mut part = Draft::default();
        part.version = whole.version;
        part.generator = whole.generator;
        part.capabilities = whole.capabilities.clone();
        part.extensions = whole.extensions.clone();
        part.memory_model = whole.memory_model.clone();

        let mut numbering = Numbering::default();
        for &kernel in kernels {
            let Some(mut entry) = whole.entry_points.get(kernel).cloned() else {
                return refuse("a kernel is out of its place");
            };
            entry.operands.truncate(entry.text_range().end);
            if !numbering.numbers.contains_key(&entry.get(Callee)) {
                let modes = self.modes.get(&entry.get(Callee)).into_iter().flatten();
                part.modes.extend(modes.map(|&at| numbering.copy(&whole.modes[at])));
            }
            part.entry_points.push(numbering.copy(&entry));
            let types = self.descriptions.types.get(&entry.text()).into_iter().flatten();
            part.sources.extend(types.map(|string| numbering.copy(string)));
        }
        let mut scopes: Vec<(usize, Inst)> = Vec::new();
        let mut next: usize = 0;
        while let Some(&id) = numbering.met.get(next) {
            next += 1;
            match self.places.get(&id) {
                Some(&Place::Set(at)) => part.sets.push(numbering.copy(&whole.sets[at])),
                Some(&Place::Source(at)) => part.sources.push(numbering.copy(&whole.sources[at])),
                Some(&Place::AliasScope(at)) => scopes.push((at, numbering.copy(&whole.alias_scopes[at]))),
                Some(&Place::Global(at)) => {
                    let declarations = self.forward_pointers.get(&id).into_iter().chain([&at]);
                    part.globals.extend(declarations.map(|&at| numbering.copy(&whole.globals[at])));
                }
                Some(&Place::Function(at)) => {
                    part.functions
                        .push(whole.functions[at].iter().map(|inst| numbering.copy(inst)).collect());
                }
                None => {}
            }
            part.names.extend(self.descriptions.names.get(&id).map(|name| numbering.copy(name)));
            let annotations = self.annotations.get(&id).into_iter().flatten();
            part.annotations.extend(annotations.map(|&at| numbering.copy(&whole.annotations[at])));
        }
        scopes.sort_by_key(|&(at, _)| at);
        part.alias_scopes = scopes.into_iter().map(|(_, inst)| inst).collect();
        part.bound = numbering.met.len() as u32 + 1;
        part.order_globals();
        part.refresh_interfaces();
        (part.capabilities, part.extensions) = part.requirements();
        Ok(part)
    }
}

fn enqueues(inst: &Inst) -> bool {
    inst.op() == Op::EnqueueKernel
}

fn by_target(section: &[Inst]) -> HashMap<u32, Vec<usize>> {
    let mut positions: HashMap<u32, Vec<usize>> = HashMap::default();
    for (at, inst) in section.iter().enumerate() {
        positions.entry(inst.get(Target)).or_default().push(at);
    }
    positions
}

#[derive(Default)]
struct Numbering {
    numbers: HashMap<u32, u32>,
    /// The old ids in the order met. It doubles as the queue of the walk.
    met: Vec<u32>,
}

impl Numbering {
    fn copy(&mut self, inst: &Inst) -> Inst {
        let mut copy = inst.clone();
        copy.map_ids(|id| {
            *self.numbers.entry(id).or_insert_with(|| {
                self.met.push(id);
                self.met.len() as u32
            })
        });
        copy
    }
}
