//! Imports, and the chains of calls that lead from kernels to them.

use super::graph::{Linkage, NodeKind};
use super::{HashMap, Spirv, builtins};

/// A longer chain keeps its start and its end.
const LONGEST_CHAIN: usize = 32;

/// A function or variable that a module declares and does not define.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Import {
    symbol: String,
    variable: bool,
    built_in: bool,
    chains: Vec<Chain>,
    is_cut: bool,
}

impl Import {
    /// The linkage name, not demangled.
    pub fn symbol(&self) -> &str {
        &self.symbol
    }

    /// Whether it is a variable rather than a function.
    pub fn is_variable(&self) -> bool {
        self.variable
    }

    /// Whether drivers are known to supply it.
    pub fn is_built_in(&self) -> bool {
        self.built_in
    }

    /// The shortest chain from each kernel that reaches it.
    pub fn chains(&self) -> &[Chain] {
        &self.chains
    }

    /// Whether [`chains`](Self::chains) may have only some of the kernels, because in this module
    /// they would all take far more memory than the module does. Each import that is reached still
    /// has a chain, and each kernel that reaches an import is in one.
    pub fn is_cut(&self) -> bool {
        self.is_cut
    }

    pub(crate) fn retain_kernels(&mut self, keep: impl Fn(&str) -> bool) {
        self.chains.retain(|chain| keep(chain.kernel()));
    }
}

/// How a kernel reaches an import.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Chain {
    /// The kernel, what lies between, and the import.
    steps: Vec<String>,
}

impl Chain {
    /// The kernel's name.
    pub fn kernel(&self) -> &str {
        &self.steps[0]
    }

    /// The names from the kernel to the import, both included. In a chain of more than 32
    /// steps, `…` stands for the rest.
    pub fn steps(&self) -> &[String] {
        &self.steps
    }
}

impl Spirv<'_> {
    /// Every import but the built-in variables, such as the global id.
    pub fn imports(&self) -> Vec<Import> {
        self.imports_where(|_| true)
    }

    /// The imports that no driver is known to supply.
    pub fn unresolved(&self) -> Vec<Import> {
        self.unresolved_where(|_| true)
    }

    pub(crate) fn unresolved_where(&self, wanted: impl Fn(&str) -> bool) -> Vec<Import> {
        self.imports_where(|symbol| !builtins::is_built_in(symbol) && wanted(symbol))
    }

    /// The names that this module defines for others.
    pub fn exports(&self) -> Vec<String> {
        self.symbols(Linkage::Export).map(String::from).collect()
    }

    pub(crate) fn symbols(&self, linkage: Linkage) -> impl Iterator<Item = std::borrow::Cow<'_, str>> {
        let nodes = self.nodes().iter().filter(move |node| node.linkage == linkage);
        nodes.map(|node| self.name_of(node))
    }

    fn imports_where(&self, wanted: impl Fn(&str) -> bool) -> Vec<Import> {
        let mut kernels_at: HashMap<usize, Vec<usize>> = HashMap::default();
        for (index, kernel) in self.kernels().iter().enumerate() {
            kernels_at.entry(kernel.node).or_default().push(index);
        }
        let is_wanted = |&node: &usize| {
            let node = &self.nodes()[node];
            node.linkage == Linkage::Import && !node.built_in && wanted(&self.name_of(node))
        };
        let nodes: Vec<usize> = (0..self.nodes().len()).filter(is_wanted).collect();
        // In bytes, roughly.
        let mut budget = (8usize << 20).saturating_add(16 * self.bytes().len());
        let mut chains: Vec<Vec<Chain>> = Vec::new();
        while let Some(&import) = nodes.get(chains.len()).filter(|_| budget > 0) {
            let towards = self.index.users.shortest_paths([import]);
            let mut kernels: Vec<usize> =
                towards.keys().filter_map(|node| kernels_at.get(node)).flatten().copied().collect();
            kernels.sort_unstable();
            let found: Vec<Chain> =
                kernels.into_iter().map(|kernel| self.chain(kernel, &towards, import)).collect();
            let text: usize = found.iter().flat_map(Chain::steps).map(|step| 64 + step.len()).sum();
            budget = budget.saturating_sub(text + 16 * towards.len());
            chains.push(found);
        }
        let complete = chains.len();
        chains.extend(self.some_chains(&nodes[complete..], &kernels_at));
        let import = |(position, (node, chains)): (usize, (usize, Vec<Chain>))| {
            let (node, is_cut) = (&self.nodes()[node], position >= complete && !chains.is_empty());
            let symbol = self.name_of(node).into_owned();
            Import {
                variable: node.kind == NodeKind::Variable,
                built_in: builtins::is_built_in(&symbol),
                symbol,
                chains,
                is_cut,
            }
        };
        nodes.into_iter().zip(chains).enumerate().map(import).collect()
    }

    /// For each import, the kernels that it is the nearest for, or else the kernel nearest to it.
    /// These chains leave out what lies between.
    fn some_chains(&self, imports: &[usize], kernels_at: &HashMap<usize, Vec<usize>>) -> Vec<Vec<Chain>> {
        if imports.is_empty() {
            return Vec::new();
        }
        let mut nearest_import = self.index.users.shortest_paths(imports.iter().copied());
        let mut nearest_kernel =
            self.index.uses.shortest_paths(self.kernels().iter().map(|kernel| kernel.node));
        let mut kernels: HashMap<usize, Vec<usize>> = HashMap::default();
        for (index, kernel) in self.kernels().iter().enumerate() {
            if let Some(import) = start_of(&mut nearest_import, kernel.node) {
                kernels.entry(import).or_default().push(index);
            }
        }
        let mut of_import = |import: usize| {
            let nearest = start_of(&mut nearest_kernel, import).map(|node| vec![kernels_at[&node][0]]);
            let chain = |kernel: usize| {
                let steps = [self.kernels()[kernel].name(), "…", &self.name_of(&self.nodes()[import])]
                    .map(str::to_owned);
                Chain { steps: steps.into() }
            };
            kernels.remove(&import).or(nearest).unwrap_or_default().into_iter().map(chain).collect()
        };
        imports.iter().map(|&import| of_import(import)).collect()
    }

    fn chain(&self, kernel: usize, towards_import: &HashMap<usize, usize>, import: usize) -> Chain {
        let kernel = &self.kernels()[kernel];
        let mut steps = vec![kernel.name.clone()];
        let mut node = towards_import[&kernel.node];
        for _ in 0..LONGEST_CHAIN {
            if node == import {
                break;
            }
            let name = self.name_of(&self.nodes()[node]);
            // An entry point often only wraps a function of the same name.
            let wrapped = name.strip_prefix("__clang_ocl_kern_imp_").unwrap_or(&name);
            if !name.is_empty() && wrapped != kernel.name {
                steps.push(name.into_owned());
            }
            node = towards_import[&node];
        }
        if node != import {
            steps.push("…".to_owned());
        }
        steps.push(self.name_of(&self.nodes()[import]).into_owned());
        Chain { steps }
    }
}

/// Follows a node's path back to its start, and shortens the path for the next call.
fn start_of(found_from: &mut HashMap<usize, usize>, node: usize) -> Option<usize> {
    let mut path = vec![node];
    while let Some(&next) = found_from.get(path.last()?).filter(|&next| Some(next) != path.last()) {
        path.push(next);
    }
    let start = *path.last().filter(|_| found_from.contains_key(&node))?;
    found_from.extend(path.into_iter().map(|step| (step, start)));
    Some(start)
}
