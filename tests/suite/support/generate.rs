//! Makes modules that are too many, too large or too odd to commit.

use rspirv::spirv::{Capability, Op};

/// Words in the order written. Ids 1 to 4 are declared by [`Words::types`].
pub struct Words(pub Vec<u32>);

pub const VOID: u32 = 1;
pub const UINT: u32 = 2;
pub const POINTER: u32 = 3;
/// `void(global uint*)`
pub const SIGNATURE: u32 = 4;
pub const FIRST_FREE: u32 = 10;

pub fn text(text: &str) -> Vec<u32> {
    let mut bytes = text.as_bytes().to_vec();
    bytes.resize(text.len() / 4 * 4 + 4, 0);
    bytes.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect()
}

impl Words {
    pub fn new(bound: u32) -> Self {
        let mut words = Self(vec![0x0723_0203, 0x0001_0000, 0, bound, 0]);
        for capability in [Capability::Addresses, Capability::Kernel, Capability::Linkage] {
            words.op(Op::Capability, &[capability as u32]);
        }
        words.op(Op::MemoryModel, &[2, 2]);
        words
    }

    pub fn op(&mut self, op: Op, operands: &[u32]) -> &mut Self {
        self.0.push((operands.len() as u32 + 1) << 16 | op as u32);
        self.0.extend(operands);
        self
    }

    pub fn kernel(&mut self, function: u32, name: &str) -> &mut Self {
        self.op(Op::EntryPoint, &[vec![6, function], text(name)].concat())
    }

    pub fn import(&mut self, id: u32, name: &str) -> &mut Self {
        self.op(Op::Decorate, &[vec![id, 41], text(name), vec![1]].concat())
    }

    pub fn types(&mut self) -> &mut Self {
        self.op(Op::TypeVoid, &[VOID]).op(Op::TypeInt, &[UINT, 32, 0]);
        self.op(Op::TypePointer, &[POINTER, 5, UINT]).op(Op::TypeFunction, &[SIGNATURE, VOID, POINTER])
    }

    /// Takes the ids `id` to `id + 2`. The parameter is `id + 1`.
    pub fn begin(&mut self, id: u32) -> &mut Self {
        self.op(Op::Function, &[VOID, id, 0, SIGNATURE])
            .op(Op::FunctionParameter, &[POINTER, id + 1])
            .op(Op::Label, &[id + 2])
    }

    pub fn declare(&mut self, id: u32) -> &mut Self {
        self.op(Op::Function, &[VOID, id, 0, SIGNATURE])
            .op(Op::FunctionParameter, &[POINTER, id + 1])
            .op(Op::FunctionEnd, &[])
    }

    pub fn end(&mut self) -> &mut Self {
        self.op(Op::Return, &[]).op(Op::FunctionEnd, &[])
    }

    pub fn bytes(&self) -> Vec<u8> {
        self.0.iter().flat_map(|word| word.to_le_bytes()).collect()
    }
}

/// Kernels that each store a number through their one argument.
pub fn storing(kernels: &[(impl AsRef<str>, u32)]) -> Vec<u8> {
    let id = |index: usize| FIRST_FREE + 4 * index as u32;
    let mut words = Words::new(id(kernels.len()));
    for (index, (name, _)) in kernels.iter().enumerate() {
        words.kernel(id(index), name.as_ref());
    }
    words.types();
    for (index, (_, value)) in kernels.iter().enumerate() {
        words.op(Op::Constant, &[UINT, id(index) + 3, *value]);
    }
    for index in 0..kernels.len() {
        words.begin(id(index)).op(Op::Store, &[id(index) + 1, id(index) + 3]).end();
    }
    words.bytes()
}

/// One kernel, "k", that stores `value`.
pub fn one_off(value: u32) -> Vec<u8> {
    storing(&[("k", value)])
}

/// `length` functions that each call the next. The last calls the import, or else the second.
pub fn call_chain(kernel: &str, length: u32, import: Option<&str>) -> Vec<u8> {
    let id = |index: u32| FIRST_FREE + 4 * index;
    let mut words = Words::new(id(length + 1));
    words.kernel(id(0), kernel);
    match import {
        Some(name) => words.import(id(length), name).types().declare(id(length)),
        None => words.types(),
    };
    for index in 0..length {
        let callee = if index + 1 < length || import.is_some() { id(index + 1) } else { id(1) };
        words.begin(id(index)).op(Op::FunctionCall, &[VOID, id(index) + 3, callee, id(index) + 1]).end();
    }
    words.bytes()
}

/// A table of `length` numbers, as clang writes a long one, and a kernel "last" that reads its end.
pub fn long_table(length: u32) -> Vec<u8> {
    let [zero, last, count, array, pointer, values, table, cell, value, kernel] =
        std::array::from_fn(|index| FIRST_FREE + index as u32);
    let mut words = Words::new(kernel + 3);
    let memory_model = words.0.split_off(words.0.len() - 3);
    words.op(Op::Capability, &[Capability::LongCompositesINTEL as u32]);
    words.op(Op::Extension, &text("SPV_INTEL_long_constant_composite")).0.extend(memory_model);
    words.kernel(kernel, "last").types();
    for (id, number) in [(zero, 0), (last, length - 1), (count, length)] {
        words.op(Op::Constant, &[UINT, id, number]);
    }
    words.op(Op::TypeArray, &[array, UINT, count]).op(Op::TypePointer, &[pointer, 5, array]);
    let operands = [vec![array, values], vec![zero; length as usize - 1], vec![last]].concat();
    for (index, part) in operands.chunks(65534).enumerate() {
        words.op(if index == 0 { Op::ConstantComposite } else { Op::ConstantCompositeContinuedINTEL }, part);
    }
    words.op(Op::Variable, &[pointer, table, 5, values]).begin(kernel);
    words
        .op(Op::InBoundsPtrAccessChain, &[POINTER, cell, table, zero, last])
        .op(Op::Load, &[UINT, value, cell]);
    words.op(Op::Store, &[kernel + 1, value]).end().bytes()
}

/// A plain offload bundle.
pub fn bundle(entries: &[(&str, &[u8])]) -> Vec<u8> {
    let mut bytes = [b"__CLANG_OFFLOAD_BUNDLE__", &(entries.len() as u64).to_le_bytes()[..]].concat();
    let mut offset = bytes.len() + entries.iter().map(|(id, _)| 24 + id.len()).sum::<usize>();
    for (id, payload) in entries {
        bytes.extend(
            [offset, payload.len(), id.len()].into_iter().flat_map(|number| (number as u64).to_le_bytes()),
        );
        bytes.extend(id.as_bytes());
        offset += payload.len();
    }
    entries.iter().for_each(|(_, payload)| bytes.extend(*payload));
    bytes
}

pub fn our_bundle(module: &[u8]) -> Vec<u8> {
    bundle(&[("host-x86_64-unknown-linux", b""), ("hip-spirv64----generic", module)])
}
