//! Keeps a function's values in variables, so that its blocks can be joined up in any way.
//! The driver's optimiser turns the variables back into values.

use rspirv::spirv::{Op, StorageClass};

use crate::spirv::HashMap;
use crate::spirv::ir::{Emitter, Id, Inst, Literal};

/// A function's private variables, which must all be declared at its start.
#[derive(Default)]
pub struct Variables(pub Vec<Inst>);

impl Variables {
    pub fn add(&mut self, emitter: &mut Emitter<'_>, ty: u32) -> u32 {
        let (pointer, id) = (emitter.pointer(StorageClass::Function, ty), emitter.draft.fresh_id());
        self.0.push(Inst::value(Op::Variable, pointer, id, [Literal(StorageClass::Function as u32)]));
        id
    }

    /// Each phi becomes a load from a variable, which its parents write.
    pub fn replace_phis(&mut self, emitter: &mut Emitter<'_>, mut code: Vec<Inst>) -> Vec<Inst> {
        let mut stores: HashMap<u32, Vec<Inst>> = HashMap::default();
        for phi in code.iter_mut().filter(|inst| inst.op() == Op::Phi) {
            let variable = self.add(emitter, phi.ty.unwrap_or(0));
            for (value, parent) in phi.incoming() {
                stores.entry(parent).or_default().push(Inst::new(Op::Store, [Id(variable), Id(value)]));
            }
            (phi.opcode, phi.operands) = (Op::Load as u16, vec![Id(variable)]);
        }
        let mut block: u32 = 0;
        for inst in code {
            if inst.op() == Op::Label {
                block = inst.id.unwrap_or(0);
            } else if inst.ends_block() {
                emitter.code.extend(stores.remove(&block).into_iter().flatten());
            }
            emitter.code.push(inst);
        }
        emitter.take_code()
    }

    /// Each value that is used outside its own block is stored there, and loaded where it is used.
    pub fn confine_values(&mut self, emitter: &mut Emitter<'_>, code: Vec<Inst>) -> Vec<Inst> {
        let blocks = || code.chunk_by(|_, next| next.op() != Op::Label).enumerate();
        let mut homes: HashMap<u32, (usize, u32)> = HashMap::default();
        for (index, block) in blocks() {
            homes.extend(block.iter().filter_map(|inst| Some((inst.id?, (index, inst.ty?)))));
        }
        let mut variables: HashMap<u32, u32> = HashMap::default();
        for (index, block) in blocks() {
            for id in block.iter().flat_map(Inst::references) {
                if let Some(&(_, ty)) = homes.get(&id).filter(|(home, _)| *home != index) {
                    variables.entry(id).or_insert_with(|| self.add(emitter, ty));
                }
            }
        }
        for (index, block) in blocks() {
            let mut loaded: HashMap<u32, u32> = HashMap::default();
            for mut inst in block.iter().cloned() {
                inst.map_ids(|id| match homes.get(&id) {
                    Some(&(home, ty)) if home != index => {
                        *loaded.entry(id).or_insert_with(|| emitter.compute(Op::Load, ty, [variables[&id]]))
                    }
                    _ => id,
                });
                let store =
                    inst.id.and_then(|id| Some(Inst::new(Op::Store, [Id(*variables.get(&id)?), Id(id)])));
                emitter.code.extend([inst].into_iter().chain(store));
            }
        }
        emitter.take_code()
    }
}
