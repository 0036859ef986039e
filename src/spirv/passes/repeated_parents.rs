//! Where several cases of a switch share a target, the translator names their block once for each
//! in the target's phis. SPIR-V wants it once, and LLVM once for each edge. So the cases get a block
//! of their own on the way, which suits both.

use super::prelude::*;

pub const PASS: Pass = Pass {
    name: "repeated-parents",
    reason: "translators name a block twice in a phi, where cases of a switch share a target",
    rewrite: "lead those cases through one new block",
    ..Pass::new(run)
};

fn run(work: &mut Work<'_>) -> Outcome {
    let has_repeats = |phi: &Inst| phi.op() == Op::Phi && !repeated_parents(phi).is_empty();
    if !work.draft.code().any(has_repeats) {
        return Ok(false);
    }
    let mut functions = std::mem::take(&mut work.draft.functions);
    for function in &mut functions {
        let detours = mend_phis(&mut work.draft, function);
        add_detours(function, &detours);
    }
    work.draft.functions = functions;
    Ok(true)
}

fn repeated_parents(phi: &Inst) -> Vec<u32> {
    let mut seen: HashSet<u32> = HashSet::default();
    phi.incoming().map(|(_, parent)| parent).filter(|&parent| !seen.insert(parent)).collect()
}

/// Returns the label of the new block for each edge, which is given by its two ends.
fn mend_phis(draft: &mut Draft, function: &mut Function) -> HashMap<(u32, u32), u32> {
    let mut detours: HashMap<(u32, u32), u32> = HashMap::default();
    for block in function.chunk_by_mut(|_, next| next.op() != Op::Label) {
        let target = block[0].id.unwrap_or(0);
        for parent in block.iter().filter(|inst| inst.op() == Op::Phi).flat_map(repeated_parents) {
            detours.entry((parent, target)).or_insert_with(|| draft.fresh_id());
        }
        for phi in block.iter_mut().filter(|inst| inst.op() == Op::Phi) {
            let mut seen: HashSet<u32> = HashSet::default();
            let once = phi.incoming().filter(|&(_, parent)| seen.insert(parent));
            phi.operands = once
                .flat_map(|(value, parent)| {
                    [Id(value), Id(*detours.get(&(parent, target)).unwrap_or(&parent))]
                })
                .collect();
        }
    }
    detours
}

fn add_detours(function: &mut Function, detours: &HashMap<(u32, u32), u32>) {
    let mut block: u32 = 0;
    for mut inst in std::mem::take(function) {
        let mut taken: Vec<(u32, u32)> = Vec::new();
        if inst.op() == Op::Label {
            block = inst.id.unwrap_or(0);
        } else if inst.ends_block() {
            inst.map_ids(|target| {
                let detour = detours.get(&(block, target)).copied();
                taken.extend(detour.map(|detour| (detour, target)).filter(|edge| !taken.contains(edge)));
                detour.unwrap_or(target)
            });
        }
        function.push(inst);
        function.extend(
            taken
                .into_iter()
                .flat_map(|(detour, target)| [Inst::label(detour), Inst::new(Op::Branch, [Id(target)])]),
        );
    }
}
