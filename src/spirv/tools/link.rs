//! Links a library into a module.
//!
//! The module keeps its ids and its code is not touched: a definition from the library takes
//! over the id of the import that it satisfies. So only the library must be fully understood.

use rspirv::spirv::{LinkageType, Op};

use crate::spirv::ir::Field::{Callee, Signature, Storage, Target};
use crate::spirv::ir::{Draft, Function, Id, Inst, Literal, Result, function_id, refuse};
use crate::spirv::{HashMap, HashSet};

/// Adds `library` to `module`, and returns the lines of the link log.
pub fn link(module: &mut Draft, mut library: Draft) -> Result<Vec<String>> {
    library.require_known_instructions()?;
    if module.memory_model != library.memory_model {
        return refuse("one has 32-bit pointers and the other 64-bit ones");
    }
    if module.globals.iter().any(|inst| inst.id.is_none() && inst.op() != Op::TypeForwardPointer) {
        return refuse("the module has an unknown instruction among its declarations");
    }
    library.strip_debug_info();
    let mut linker = Linker { module, ids: HashMap::default(), dropped: HashSet::default(), log: Vec::new() };
    linker.drop_repeated_kernels(&mut library);
    linker.share_declarations(&library);
    linker.resolve(&mut library)?;
    linker.append(library);
    linker.module.make_names_unique();
    linker.module.order_globals();
    linker.module.refresh_interfaces();
    Ok(linker.log)
}

struct Linker<'a> {
    module: &'a mut Draft,
    /// From the library's ids to the module's.
    ids: HashMap<u32, u32>,
    /// Library ids whose definitions the module has already.
    dropped: HashSet<u32>,
    log: Vec<String>,
}

/// A function or variable with a linkage name.
#[derive(Clone, Copy)]
struct Symbol {
    id: u32,
    /// A function's type, or the type of the pointer to a variable.
    ty: u32,
    is_function: bool,
    is_import: bool,
}

fn symbols(draft: &Draft) -> Vec<(Vec<u8>, Symbol)> {
    let variables = draft.globals.iter().filter_map(|inst| Some((inst.id?, (inst.ty?, false))));
    let functions = draft.functions.iter().map(|f| (function_id(f), (f[0].get(Signature), true)));
    let types: HashMap<u32, (u32, bool)> = variables.chain(functions).collect();
    let symbol = |inst: &Inst| {
        let ((name, kind), id) = (inst.linkage()?, inst.get(Target));
        let &(ty, is_function) = types.get(&id)?;
        Some((name, Symbol { id, ty, is_function, is_import: kind == Some(LinkageType::Import) }))
    };
    draft.annotations.iter().filter_map(symbol).collect()
}

/// The ids with decorations that make them differ from an equal declaration without.
fn decorations(draft: &Draft) -> HashMap<u32, Vec<Inst>> {
    let mut found: HashMap<u32, Vec<Inst>> = HashMap::default();
    for inst in draft.annotations.iter().filter(|inst| !inst.operands.is_empty()) {
        let untargeted = Inst::new(inst.op(), inst.operands[1..].iter().copied());
        found.entry(inst.get(Target)).or_default().push(untargeted);
    }
    found
}

impl Linker<'_> {
    fn id(&mut self, library_id: u32) -> u32 {
        *self.ids.entry(library_id).or_insert_with(|| self.module.fresh_id())
    }

    fn drop_repeated_kernels(&mut self, library: &mut Draft) {
        let taken: HashSet<Vec<u8>> = self.module.entry_points.iter().map(|e| e.text()).collect();
        library.entry_points.retain(|entry| {
            let name = entry.text();
            if taken.contains(&name) {
                self.log.push(format!("kept the first kernel {}", String::from_utf8_lossy(&name)));
            }
            !taken.contains(&name)
        });
        let kept: HashSet<u32> = library.entry_points.iter().map(|entry| entry.get(Callee)).collect();
        library.modes.retain(|mode| kept.contains(&mode.get(Target)));
    }

    /// Reuses the module's instruction sets and types: SPIR-V forbids declaring most types twice.
    fn share_declarations(&mut self, library: &Draft) {
        let (ours, theirs) = (decorations(self.module), decorations(library));
        let key = |inst: &Inst, decorations: Option<&Vec<Inst>>| {
            (Inst { id: None, ..inst.clone() }, decorations.cloned().unwrap_or_default())
        };
        // Integer constants count because array types name them.
        let shareable = |inst: &&Inst| inst.is_type() || inst.op() == Op::Constant;
        let mut known: HashMap<(Inst, Vec<Inst>), u32> = HashMap::default();
        for inst in self.module.sets.iter().chain(&self.module.globals).filter(shareable) {
            let id = inst.id.unwrap_or(0);
            known.entry(key(inst, ours.get(&id))).or_insert(id);
        }
        for inst in library.sets.iter().chain(&library.globals).filter(shareable) {
            let Some(id) = inst.id else { continue };
            if self.ids.contains_key(&id) || !inst.references().all(|part| self.dropped.contains(&part)) {
                continue;
            }
            let mut translated = Inst { id: None, ..inst.clone() };
            translated.map_ids(|part| self.id(part));
            if let Some(&existing) = known.get(&key(&translated, theirs.get(&id))) {
                self.ids.insert(id, existing);
                self.dropped.insert(id);
            }
        }
    }

    fn resolve(&mut self, library: &mut Draft) -> Result<()> {
        let mut ours: HashMap<Vec<u8>, Symbol> = symbols(self.module).into_iter().collect();
        let mut satisfied: HashSet<u32> = HashSet::default();
        let mut adapters: Vec<(Vec<u8>, Symbol, Symbol)> = Vec::new();
        for (name, theirs) in symbols(library) {
            let Some(ours) = ours.remove(&name) else { continue };
            let shown = String::from_utf8_lossy(&name).into_owned();
            if ours.is_function != theirs.is_function {
                return refuse(format!("{shown} is a function in one and a variable in the other"));
            }
            let same_type = self.id(theirs.ty) == ours.ty;
            let library_defines = ours.is_import && !theirs.is_import;
            if library_defines {
                satisfied.insert(ours.id);
            } else {
                self.dropped.insert(theirs.id);
            }
            match (ours.is_import, theirs.is_import) {
                (true, true) => {}
                (false, false) => self.log.push(format!("kept the first definition of {shown}")),
                _ => self.log.push(format!("resolved {shown}")),
            }
            if same_type {
                self.ids.insert(theirs.id, ours.id);
            } else {
                let theirs = Symbol { id: self.id(theirs.id), ty: self.id(theirs.ty), ..theirs };
                let (declared, defined) = if library_defines { (ours, theirs) } else { (theirs, ours) };
                adapters.push((name, declared, defined));
            }
        }
        self.module.remove_definitions(&satisfied);
        library.remove_definitions(&self.dropped);
        self.renumber(library);
        for (name, declared, defined) in adapters {
            if self.adapt(library, declared, defined).is_none() {
                let name = String::from_utf8_lossy(&name);
                return refuse(format!("{name} is declared with one type and defined with another"));
            }
        }
        Ok(())
    }

    fn renumber(&mut self, library: &mut Draft) {
        library.sections().into_iter().flatten().for_each(|inst| inst.map_ids(|id| self.id(id)));
        library.functions.iter_mut().flatten().for_each(|inst| inst.map_ids(|id| self.id(id)));
    }

    /// Defines `declared` in terms of `defined`, where their types differ only in what pointers
    /// point to. Since LLVM's pointers became opaque, a compiler can only guess that for an import.
    fn adapt(&mut self, library: &mut Draft, declared: Symbol, defined: Symbol) -> Option<()> {
        let globals = || self.module.globals.iter().chain(&library.globals);
        let declaration = |id: u32| globals().find(|inst| inst.id == Some(id));
        let storage = |id: u32| declaration(id)?.find(Storage);
        let castable =
            |from: u32, to: u32| from == to || storage(from).is_some_and(|s| storage(to) == Some(s));
        if !declared.is_function {
            castable(defined.ty, declared.ty).then_some(())?;
            let cast = [Literal(Op::Bitcast as u32), Id(defined.id)];
            library.globals.push(Inst::value(Op::SpecConstantOp, declared.ty, declared.id, cast));
            return Some(());
        }
        let outer: Vec<u32> = declaration(declared.ty)?.references().collect();
        let inner: Vec<u32> = declaration(defined.ty)?.references().collect();
        let fits = outer.len() == inner.len() && outer.iter().zip(&inner).all(|(&a, &b)| castable(a, b));
        let returns_nothing = declaration(*outer.first().filter(|_| fits)?)?.op() == Op::TypeVoid;
        library.functions.push(self.thunk(declared, defined.id, &outer, &inner, returns_nothing));
        Some(())
    }

    /// `outer` and `inner` are the two signatures, each with its return type first.
    fn thunk(
        &mut self,
        declared: Symbol,
        callee: u32,
        outer: &[u32],
        inner: &[u32],
        returns_nothing: bool,
    ) -> Function {
        let module = &mut *self.module;
        let mut function =
            vec![Inst::value(Op::Function, outer[0], declared.id, [Literal(0), Id(declared.ty)])];
        let parameters: Vec<u32> = outer[1..].iter().map(|_| module.fresh_id()).collect();
        for (&ty, &id) in outer[1..].iter().zip(&parameters) {
            function.push(Inst::value(Op::FunctionParameter, ty, id, []));
        }
        function.push(Inst::label(module.fresh_id()));
        let returned = module.fresh_id();
        let mut cast = |function: &mut Function, value: u32, from: u32, to: u32| {
            if from == to {
                return Id(value);
            }
            let id = module.fresh_id();
            function.push(Inst::value(Op::Bitcast, to, id, [Id(value)]));
            Id(id)
        };
        let mut call = vec![Id(callee)];
        for (index, &parameter) in parameters.iter().enumerate() {
            call.push(cast(&mut function, parameter, outer[index + 1], inner[index + 1]));
        }
        function.push(Inst::value(Op::FunctionCall, inner[0], returned, call));
        let result = cast(&mut function, returned, inner[0], outer[0]);
        function.push(if returns_nothing {
            Inst::new(Op::Return, [])
        } else {
            Inst::new(Op::ReturnValue, [result])
        });
        function.push(Inst::new(Op::FunctionEnd, []));
        function
    }

    fn append(&mut self, mut library: Draft) {
        let module = &mut *self.module;
        module.version = module.version.max(library.version);
        library.capabilities.iter().for_each(|&capability| module.require_capability(capability));
        for extension in library.extensions.drain(..) {
            if !module.extensions.contains(&extension) {
                module.extensions.push(extension);
            }
        }
        library.memory_model.clear();
        for (ours, theirs) in module.sections().into_iter().zip(library.sections()) {
            ours.append(theirs);
        }
        module.functions.extend(library.functions);
    }
}
