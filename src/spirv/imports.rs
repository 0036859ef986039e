//! Imports, and the chains of calls that lead from kernels to them.

use super::graph::{Linkage, Node, NodeKind};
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
        self.imports_where(|symbol| !builtins::is_built_in(symbol))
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
        let import = |(index, node): (usize, &Node)| {
            let symbol = self.name_of(node);
            wanted(&symbol).then(|| Import {
                variable: node.kind == NodeKind::Variable,
                built_in: builtins::is_built_in(&symbol),
                symbol: symbol.into_owned(),
                chains: self.chains_to(index, &kernels_at),
            })
        };
        let nodes = self.nodes().iter().enumerate();
        nodes.filter(|(_, n)| n.linkage == Linkage::Import && !n.built_in).filter_map(import).collect()
    }

    fn chains_to(&self, import: usize, kernels_at: &HashMap<usize, Vec<usize>>) -> Vec<Chain> {
        let towards_import = self.index.users.shortest_paths(import);
        let reaching = towards_import.keys().filter_map(|node| kernels_at.get(node));
        let mut kernels: Vec<usize> = reaching.flatten().copied().collect();
        kernels.sort_unstable();
        let chain = |kernel: usize| {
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
        };
        kernels.into_iter().map(chain).collect()
    }
}
